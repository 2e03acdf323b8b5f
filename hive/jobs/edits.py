"""Takes a reply apart into changes to a file, each of which adds or replaces one definition by name.

Any subset of them can be applied. What they do not touch stays byte for byte.
"""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import takewhile
from typing import Any

from hive.jobs.layout import ParsedFile, Span, laid_out
from hive.jobs.source import (
    FUNCTIONS,
    IMPORTS,
    Uneditable,
    defined_by,
    defined_in,
    filled,
    is_docstring,
    is_main,
    is_stub,
    keys_of,
    members,
    renamed_parameters,
    scopes,
    with_newline,
)
from hive.kinds.code.solution import DEFINITIONS, names, words

# From the least to the most likely to be meant. Of two changes that pass the same tests, the later is kept.
Action = IntEnum("Action", "REMOVE RESTATE DECORATORS SIGNATURE ADD REPLACE")


@dataclass(frozen=True, eq=False)
class Change:
    action: Action
    node: Any  # the reply's statement, or the file's if it is removed
    name: str  # as in `Shape.area`
    span: Span
    text: str


def applied(code: str, changes: Collection[Change]) -> str:
    """Of changes that overlap, the one that starts first is made."""

    def order(change: Change) -> tuple[object, ...]:
        node = change.node
        return change.span, change.action != Action.ADD, not is_docstring(node), not isinstance(node, IMPORTS)

    result, done = "", 0
    for change in sorted(changes, key=order):
        if change.span[0] >= done:
            result, done = result + code[done : change.span[0]] + change.text, change.span[1]
    return result + code[done:] if code[:1].isspace() else (result + code[done:]).lstrip()


class Edit:
    """If the file `is_users`, its comments stay, and a definition's parts are replaced one by one."""

    def __init__(self, file: ParsedFile, reply: str, is_users: bool, keywords: Collection[str] = ()) -> None:
        self._file, self._reply, self._is_users = file, ParsedFile(with_newline(reply)), is_users
        self._keywords = keywords  # the names that the contract may want parameters to have

    def changes(self) -> Iterator[Change]:
        """A method that comes without its class goes to each class that has it, or to the only one."""
        _, *classes = scopes(self._file.tree)
        methods: list[Any] = [node for node in self._reply.tree.body if classes and _is_method(node)]
        for method in methods:
            homes = [scope for scope in classes if _rivals(method, scope)]
            if not homes and classes[1:]:
                raise Uneditable(f"has the method {method.name} outside a class. Put it in its class")
            for scope in homes or classes:
                yield from self._in_scope(scope, [method], f"{scope.name}.")
        yield from self._in_scope(self._file.tree, [n for n in self._reply.tree.body if n not in methods], "")

    def removals(self, unwanted: set[str]) -> Iterator[Change]:
        """For each definition with one of these names, and each line such as `names.append('name')`."""
        file, classes = self._file, [*scopes(self._reply.tree)][1:]
        rewritten = {scope.name for scope in classes if not is_stub(scope.body)}
        for scope in scopes(file.tree) if unwanted else ():
            for node in members(scope):
                for name in sorted(
                    unwanted & (defined_by(node) | (words(ast.unparse(node)) if filled(node) else set()))
                )[:1]:
                    start, end = file.span(node)
                    rest = file.text[end : file.starts[node.end_lineno]]
                    is_last = not scope.body[1:] and scope is not file.tree and scope.name not in rewritten
                    if node in scope.body and not is_last and not (file.before(start) + rest).strip():
                        above = file.text[: start - len(file.before(start))]
                        blank = "".join(takewhile(str.isspace, reversed(above.splitlines(keepends=True))))
                        yield Change(
                            Action.REMOVE, node, name, (len(above) - len(blank), end + len(rest)), ""
                        )
                    else:
                        yield Change(Action.REMOVE, node, name, (start, end), "pass")

    def _in_scope(self, scope: Any, body: Sequence[Any], prefix: str) -> Iterator[Change]:
        last = {_identity(node): node for node in body}  # a model that loops defines a function twice
        body = [node for node in body if last[_identity(node)] is node]
        rivals = [_rivals(node, scope) for node in body]
        repeated = {ast.dump(node) for node in body}
        for n, node in enumerate(body):
            name, meaning = prefix + min(defined_by(node), default=""), ast.dump(node)
            if meaning in map(ast.dump, rivals[n]) or (is_stub([node]) and not is_docstring(node)):
                continue
            is_definition = defined_by(node) and not isinstance(node, IMPORTS)
            if not (is_definition and rivals[n]):
                index = _place(scope, node, rivals[:n], rivals[n + 1 :])
                yield self._added(scope, node, name, index, body[n - 1] if n else None)
            for old in (old for old in rivals[n] if ast.dump(old) not in repeated):
                family = FUNCTIONS if self._is_users and isinstance(old, FUNCTIONS) else ast.ClassDef
                if isinstance(old, family) and isinstance(node, family):
                    yield from self._in_parts(old, node, name)
                    continue
                span = self._file.span(old)
                text = self._laid(self._reply.span(node), span, self._file.margin(old))
                if isinstance(old, ast.AnnAssign) and isinstance(node, ast.Assign):
                    text = text.replace(" =", f": {ast.unparse(old.annotation)} =", 1)
                shared = (defined_by(node) | defined_in(node)) & (defined_by(old) | defined_in(old))
                yield Change(
                    Action.REPLACE if shared - {"__doc__"} else Action.RESTATE, node, name, span, text
                )

    def _in_parts(self, old: Any, new: Any, name: str) -> Iterator[Change]:
        file, reply = self._file, self._reply
        renamed = renamed_parameters(old, new) if isinstance(old, FUNCTIONS) else {}
        if back := {other: own for own, other in renamed.items() if other not in self._keywords}:
            edit = Edit(file, reply.with_swapped(new, back), self._is_users, renamed.values())
            functions = (node for node in ast.walk(edit._reply.tree) if isinstance(node, FUNCTIONS))
            yield from edit._in_parts(old, next(f for f in functions if f.lineno == new.lineno), name)
            return
        margin, head, new_head = file.margin(old), file.signature(old), reply.signature(new)
        if _dumps(old.decorator_list) != _dumps(new.decorator_list):
            last = old.decorator_list[-1].end_lineno if old.decorator_list else old.lineno - 1
            span = file.starts[file.line(old)], file.starts[last]
            text = self._laid((reply.span(new)[0], new_head[0]), span, margin)
            yield Change(Action.DECORATORS, new, name, span, text and margin + text + file.newline)
        if _signature(old) != _signature(new):
            yield Change(Action.SIGNATURE, new, name, head, self._laid(new_head, head, margin))
        is_inline = bool(file.before(file.span(old.body[0])[0]).strip())
        if isinstance(old, ast.ClassDef) and not is_inline and not is_stub(old.body):
            yield from self._in_scope(old, new.body, f"{name}.")
            return
        if is_docstring(new.body[0]) and not is_inline:
            yield from self._in_scope(old, new.body[:1], f"{name}.")
        ours, theirs = (node.body[is_docstring(node.body[0]) :] for node in (old, new))
        if is_stub(theirs) or _dumps(ours) == _dumps(theirs):
            return
        end, inner = file.span(old)[1], margin + file.indent if is_inline else file.margin(old.body[0])
        start = end if not ours else head[1] if is_inline else file.span(ours[0])[0]
        text = self._laid(reply.span(theirs[0], theirs[-1]), (start, end), inner)
        fits = ours and not hasattr(theirs[0], "body") and len(text.splitlines()) == 1
        lead = "" if ours and not is_inline else " " if fits else file.newline + inner
        yield Change(Action.REPLACE, new, name, (start, end), lead + text)

    def _added(self, scope: Any, node: Any, name: str, index: int, above: Any) -> Change:
        """Below the scope's first `index` statements. `above` precedes it in the reply."""
        file, body = self._file, scope.body
        margin = file.margin(body[0]) if body else ""
        text = margin + self._laid(self._reply.span(node), (0, 0), margin) + file.newline
        is_apart = isinstance(node, DEFINITIONS) or (
            isinstance(above, DEFINITIONS) and not isinstance(node, IMPORTS)
        )
        gap = file.newline * is_apart * (1 if margin else 2)
        if body and not index:
            first = line = file.line(body[0])
            while line and file.lines[line - 1].lstrip().startswith("#"):
                line -= 1
            at = file.starts[line or first]  # comments at the very top are about the file
            return Change(Action.ADD, node, name, (at, at), text + gap)
        line = body[index - 1].end_lineno if index else len(file.lines) - 1
        while re.match(rf"{margin}[ \t]+#", file.lines[line]):  # it closes the block above
            line += 1
        at = file.starts[line]
        return Change(Action.ADD, node, name, (at, at), file.newline * bool(file.before(at)) + gap + text)

    def _laid(self, source: Span, span: Span, margin: str) -> str:
        old = self._file.rows(span) if self._is_users else []
        return laid_out(self._reply.rows(source), old, margin, self._file)


def _rivals(node: Any, scope: Any) -> list[Any]:
    """The statements of the scope that this may be a new version of."""
    keys = _keys(node)
    rivals = [old for old in members(scope) if keys & _keys(old)]
    if not isinstance(node, FUNCTIONS):
        return rivals
    # A property's getter and setter share a name, as do overloads and registered functions.
    marks = [
        old for old in rivals if _dumps(getattr(old, "decorator_list", [])) == _dumps(node.decorator_list)
    ]
    alike = [old for old in rivals if isinstance(old, FUNCTIONS) and _signature(old) == _signature(node)]
    both = [old for old in marks if old in alike]
    if node.name == "_" or any(node.name in names(mark) for mark in node.decorator_list):
        return both if node.name == "_" else marks
    return both or marks or alike or rivals


def _identity(node: Any) -> object:
    is_plain = isinstance(node, DEFINITIONS) and not node.decorator_list
    return node.name if is_plain else node


def _keys(node: Any) -> set[str]:
    return keys_of(node) | ({f"from {node.module}"} if isinstance(node, ast.ImportFrom) else set())


def _place(scope: Any, node: Any, above: list[list[Any]], below: list[list[Any]]) -> int:
    """How many of the scope's statements come before a new one: as in the reply, but after what it needs."""
    body = scope.body
    top = len([*takewhile(lambda old: isinstance(old, IMPORTS) or is_docstring(old), body)])
    if is_docstring(node) or isinstance(node, IMPORTS):
        return 0 if is_docstring(node) else top

    def places(groups: list[list[Any]]) -> list[int]:
        olds = (old for group in groups for old in group if old in body[top:] and defined_by(old))
        return [body.index(old) for old in olds]

    end = next((n for n, old in enumerate(body) if is_main(old)), len(body))
    index = max(places(above)) + 1 if places(above) else min(places(below), default=end)
    used = set() if isinstance(node, FUNCTIONS) else words(ast.unparse(node))
    return max([index, *(n + 1 for n, old in enumerate(body[:end]) if used & defined_by(old))])


def _is_method(node: ast.stmt) -> bool:
    if not isinstance(node, FUNCTIONS):
        return False
    first = [argument.arg for argument in node.args.args[:1]]
    return first in (["self"], ["cls"]) or "staticmethod" in map(ast.unparse, node.decorator_list)


def _signature(node: Any) -> object:
    parts = [node.args, node.returns] if isinstance(node, FUNCTIONS) else node.bases + node.keywords
    return type(node), _dumps([part for part in parts if part])


def _dumps(nodes: list[Any]) -> list[str]:
    return [*map(ast.dump, nodes)]
