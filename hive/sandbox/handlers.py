"""Rewrites the places where tests catch an error, so that one which they merely hide still fails."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from hive.sandbox.reports import complain, printed, reports_success
from hive.sandbox.syntax import callee, hook_at, inside, place, rejects, statement

ASSERTIONS = ("__holds__", "__reached__")
BROAD = re.compile(r"\b(?:Exception|BaseException|AssertionError)\b")
FAILURE_WORDS = re.compile(r"(?i)fail|unexpected|crash|wrong|['\"]\W*error\b")
SUCCESS_WORDS = re.compile(
    r"(?i)['\"].*\b(?:ok|pass(?:ed)?|good|fine|correctly|expected|accept\w*|skip\w*)\b|[✅✓✔]"
)
NOT_RAISED = re.compile(
    r"(?i)\bshould (?:have|raise|throw)|\bexpected \w* ?(?:error|exception)"
    r"|(?:\bnot?|n't) (?:raise|throw|error|exception)"
)


EXPECTS, IGNORES, LOGS, FAILS = range(4)  # how a branch of a handler treats its error


class Branch(NamedTuple):
    """One path through the `if`s of a handler."""

    arm: list[ast.stmt]  # the block that only this path enters
    steps: list[ast.stmt]


class Handlers:
    def __init__(self, tree: ast.Module, verifiers: set[str]) -> None:
        self._tree, self._verifiers = tree, verifiers

    def watch_try(self, node: ast.Try | ast.TryStar, following: list[ast.stmt]) -> bool:
        """True if it expects an error, so that to arrive in a handler is to pass."""
        tried = node.body + node.orelse
        skips_rejection = any(map(rejects, following[:1])) and any(
            _jumps_out(handler.body) for handler in node.handlers
        )
        expects = skips_rejection or any(map(rejects, tried))
        wants_false = any(map(rejects, node.orelse)) and "AssertionError" in map(_caught, node.handlers)
        if wants_false:
            node.body = [inside(hook_at(node, "__may_fail__"), node.body)]
        else:
            _watch_missing_error(node)
        for handler in node.handlers:
            first = handler.body[0]
            hiding = [] if expects else self._hiding_branches(handler, tried)
            for branch in hiding:
                last_line = self._last_skipped(tried, handler, branch.steps, following)
                branch.arm.insert(0, statement(hook_at(first, "__caught__", True, last_line)))
            is_watched = wants_false or any(branch.arm is handler.body for branch in hiding)
            hooks = [hook_at(first, "__caught__", False, 0)] * (not is_watched)
            handler.body[:0] = map(statement, hooks + [hook_at(first, "__reached__", None)] * expects)
        return expects

    def watch_with(self, node: ast.With) -> None:
        for manager in [item.context_expr for item in node.items]:
            if isinstance(manager, ast.Call) and callee(manager) == "suppress":
                at = place(node)
                kinds = ast.Tuple(manager.args, ast.Load(), **at)
                tried = ast.Try(
                    node.body, [ast.ExceptHandler(kinds, None, [ast.Pass(**at)], **at)], [], [], **at
                )
                node.body = [tried]
                self.watch_try(tried, [])
            elif re.search(r"[Rr]aises.*\bAssertionError\b", ast.unparse(manager)):
                node.items.append(ast.withitem(hook_at(node, "__may_fail__")))

    def _hiding_branches(self, handler: ast.ExceptHandler, tried: list[ast.stmt]) -> list[Branch]:
        """The branches that hide an error. If a condition sorts the errors, only the harshest ones count."""
        branches, recorded = list(_branches(handler.body)), _recorded(handler.body)
        if len(branches) > 1 and any(_is_reason(fork, recorded) for fork in _statements(handler.body)):
            reactions = [
                FAILS if self._judges(branch.steps) else _reaction(branch.steps) for branch in branches
            ]
            branches = [
                branch
                for branch, reaction in zip(branches, reactions, strict=True)
                if reaction == max(reactions)
            ]
        hiding = [branch for branch in branches if self._hides(handler, branch.steps)]
        # What only the handler records, and a later assertion reads, is left to that assertion.
        own = recorded.difference(*map(_names, tried)) if hiding and recorded else ()
        end = handler.end_lineno or handler.lineno
        return [] if any(self._last_asserted.get(name, 0) > end for name in own) else hiding

    def _hides(self, handler: ast.ExceptHandler, steps: list[ast.stmt]) -> bool:
        """A handler that asserts on its error, or expects a particular type, does not hide it."""
        if self._judges(steps):
            return False
        if BROAD.search(_caught(handler)) or _reports_failure(steps):
            return True
        text = _text(steps)
        only_reports = bool(handler.name and re.search(rf"\b{handler.name}\b", text)) or "print_exc" in text
        return only_reports and not SUCCESS_WORDS.search(text)

    def _judges(self, steps: list[ast.stmt]) -> bool:
        return any(rejects(part) or self._asserts(part) for part in _statements(steps))

    @cached_property
    def _last_asserted(self) -> dict[str, int]:
        """The last line on which an assertion, or the tests' exit status, depends on each name."""
        lines: dict[str, int] = {}
        for node in sorted(_statements(self._tree.body), key=lambda node: node.lineno):
            if isinstance(node, ast.Assert) or (
                isinstance(node, ast.If) and any(map(rejects, node.body + node.orelse))
            ):
                lines |= dict.fromkeys(_names(node.test), node.lineno)
            elif isinstance(node, ast.Expr) and (self._asserts(node) or callee(node.value) == "__leave__"):
                lines |= dict.fromkeys(_names(node), node.lineno)
        return lines

    def _last_skipped(
        self,
        tried: list[ast.stmt],
        handler: ast.ExceptHandler,
        steps: list[ast.stmt],
        following: list[ast.stmt],
    ) -> int:
        """An error on this line or before it has kept an assertion from being made."""
        if _jumps_out(steps) and BROAD.search(_caught(handler)):
            ends_test = ast.unparse(steps[-1]) == "return" and any(map(self._asserts, _statements(following)))
            if ends_test or (following and _reports_failure(steps)):
                return sys.maxsize
        parts = [part for part in _statements(tried) if self._asserts(part)]
        if _caught(handler) == "AssertionError":  # a plain `assert_sorted(xs)` may be the function under test
            parts = [part for part in parts if not ast.unparse(part).startswith("__reached__(assert")]
        return max((part.end_lineno or 0 for part in parts), default=0)

    def _asserts(self, node: ast.stmt) -> bool:
        """By itself, and not by the statements that it holds."""
        own = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr | ast.withitem))
        called = (callee(part) for child in own for part in ast.walk(child))
        is_assertion = (
            name in ASSERTIONS or name in self._verifiers or name.startswith("assert") for name in called
        )
        return isinstance(node, ast.Assert) or any(is_assertion)


def _statements(block: Iterable[ast.AST]) -> Iterator[ast.stmt]:
    """Expressions are left unread, for speed."""
    for node in block:
        if isinstance(node, ast.stmt):  # and not a handler or a case
            yield node
        for field in ("body", "handlers", "orelse", "finalbody", "cases"):
            yield from _statements(getattr(node, field, []))


def _caught(handler: ast.ExceptHandler) -> str:
    return ast.unparse(handler.type) if handler.type else "BaseException"


def _text(steps: list[ast.stmt]) -> str:
    return "\n".join(map(ast.unparse, steps))


def _jumps_out(steps: list[ast.stmt]) -> bool:
    return bool(steps) and isinstance(steps[-1], ast.Continue | ast.Break | ast.Return)


def _reports_failure(steps: list[ast.stmt]) -> bool:
    return bool(FAILURE_WORDS.search(text := _text(steps))) and "as expected" not in text


def _reaction(steps: list[ast.stmt]) -> int:
    if _reports_failure(steps):
        return FAILS
    if not steps:
        return IGNORES
    is_quiet = all(isinstance(step, ast.Pass | ast.Continue) for step in steps)
    return (
        EXPECTS if is_quiet or SUCCESS_WORDS.search(_text(steps)) or reports_success(_text(steps)) else LOGS
    )


def _branches(block: list[ast.stmt]) -> Iterator[Branch]:
    for index, node in enumerate(block):
        if isinstance(node, ast.If) and not _only_logs(node):
            if _jumps_out(node.body) or rejects(node.body[-1]):  # what follows is its `else`
                node.orelse += block[index + 1 :]
                del block[index + 1 :]
            for branch in (*_branches(node.body), *_branches(node.orelse)):
                yield Branch(branch.arm, block[:index] + branch.steps + block[index + 1 :])
            return
    yield Branch(block, list(block))


def _only_logs(node: ast.If) -> bool:
    """As `if verbose: print(error)`."""
    only_talks = all(printed([part]) or isinstance(part, ast.Break) for part in node.body)
    return only_talks and not node.orelse and _reaction(node.body) == LOGS


def _is_reason(node: ast.stmt, recorded: set[str]) -> bool:
    """Unlike `isinstance(error, AssertionError)` or `x not in failures`, which only sort the failures."""
    if not isinstance(node, ast.If):
        return False
    return not BROAD.search(ast.unparse(node.test)) and recorded.isdisjoint(_names(node.test))


def _names(node: ast.AST) -> set[str]:
    return {ast.unparse(part) for part in ast.walk(node) if isinstance(part, ast.Name | ast.Attribute)}


def _recorded(block: list[ast.stmt]) -> set[str]:
    """The variables that it changes, other than to hold a part of the error."""
    names = set()
    for node in _statements(block):
        match node:
            case ast.Assign(_, ast.Call() | ast.Attribute()):
                pass
            case (
                ast.Assign([target])
                | ast.AugAssign(target)
                | ast.Expr(ast.Call(ast.Attribute(target, "append" | "add" | "extend" | "update")))
            ):
                names.add(ast.unparse(target.value if isinstance(target, ast.Subscript) else target))
    return names


def _watch_missing_error(node: ast.Try | ast.TryStar) -> None:
    """Where the tests go on to say "should have raised", and no handler objects to the error."""
    for block in (node.body[1:] and node.body, node.orelse):
        if block and isinstance(last := block[-1], ast.Raise) and block is node.body:
            if NOT_RAISED.search(ast.unparse(last)):  # a broad handler would take it for the error it wants
                complain(block, last)
        elif any(NOT_RAISED.search(text) and not reports_success(text) for text in printed(block[-1:])):
            demands = re.search(r"(?i)should (?!not)|expected (?!no)", printed(block[-1:])[0])
            if demands or all(_reaction(handler.body) == EXPECTS for handler in node.handlers):
                complain(block, block[-1])
