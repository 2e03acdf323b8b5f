"""Puts a piece of a reply into a node of a file's tree, and keeps the rest of that node as it is.

Each graft takes the node last, and returns it changed.
"""

import ast
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any, TypeVar

import libcst as cst
from libcst import matchers
from libcst.helpers import get_full_name_for_node

from hive.jobs import layout
from hive.jobs.parts import DOCSTRING, key_of
from hive.jobs.source import meaning, meanings, sense

Scope = cst.Module | cst.ClassDef
Holder = TypeVar("Holder", bound=Scope | cst.FunctionDef)
Trimming = cst.Decorator | cst.Arg  # a decorator, a base, or a keyword such as `metaclass`

BLANK = cst.EmptyLine(indent=False)
DEFAULT = cst.MaybeSentinel.DEFAULT
GROUPS = ("posonly_params", "params", "star_arg", "kwonly_params", "star_kwarg")
PLAIN_COMMA = matchers.Comma(whitespace_after=matchers.SimpleWhitespace())
ELISION = re.compile(
    r"^#\W*(?:\.\.\.|…|(?:unchanged|same as (?:before|above)|as before|etc)\W*$)|\bomitted\b|"
    r"^#\W*(?:keep |the |your |all )*(?:rest|existing|remaining|other|previous|original)\b.*"
    r"(?:\b(?:code|logic|implementation|function|method|entries|here|unchanged|same|before)\b|\.\.\.|…)",
    re.I,
)
ABOUT_THE_FILE = re.compile(r"^#!|coding[:=]|copyright|licen[cs]e|^# ///|^# \w+: ", re.I)


def lines_of(holder: Scope | cst.FunctionDef) -> list[Any]:
    """The body's lines. A body on the same line as its colon counts as one line."""
    if isinstance(holder, cst.Module):
        return list(holder.body)
    if isinstance(holder.body, cst.SimpleStatementSuite):
        return [cst.SimpleStatementLine(holder.body.body)]
    return list(holder.body.body)


def with_lines(holder: Holder, lines: Sequence[Any]) -> Holder:
    if isinstance(holder, cst.Module):
        return holder.with_changes(body=lines)
    suite: Any = holder.body
    lines = lines or [cst.SimpleStatementLine([cst.Pass()])]
    if isinstance(suite, cst.IndentedBlock):
        suite = suite.with_changes(body=lines)
    elif len(lines) == 1 and isinstance(lines[0], cst.SimpleStatementLine):
        suite = suite.with_changes(body=lines[0].body)
    else:
        suite = cst.IndentedBlock(lines, header=suite.trailing_whitespace)
    return holder.with_changes(body=suite)  # type: ignore[return-value]


def docstring_of(holder: Scope | cst.FunctionDef) -> list[Any]:
    """The docstring's line in a list, or an empty list."""
    first = lines_of(holder)[:1]
    return [line for line in first if key_of(meaning(line)) == DOCSTRING and len(line.body) == 1]


def docstring(new: cst.SimpleStatementLine, holder: Holder) -> Holder:
    old = docstring_of(holder)
    line = old[0].with_changes(body=new.body) if old else cst.SimpleStatementLine(new.body)
    return with_lines(holder, [line, *lines_of(holder)[len(old) :]])


def function(new: cst.FunctionDef, old: cst.FunctionDef) -> cst.FunctionDef:
    """Rewrites `old`, keeping its decorators, docstring, line ends and the comments of remaining lines."""
    suite: Any = old.body
    ending = suite.header if isinstance(suite, cst.IndentedBlock) else suite.trailing_whitespace
    new = cst.ensure_type(matchers.replace(new, matchers.Newline(), ending.newline), cst.FunctionDef)
    kept = docstring_of(old)
    ours, theirs = lines_of(old)[len(kept) :], lines_of(new)[len(docstring_of(new)) :]
    return with_lines(_signature(new, old), [*kept, *_aligned(theirs, ours)])


def _aligned(theirs: Sequence[Any], ours: Sequence[Any]) -> list[Any]:
    """The reply's statements. An unchanged one keeps the file's text, and a changed one its comments."""
    lines = list(theirs)
    before, after = ([tuple(map(ast.dump, meanings(line))) for line in side] for side in (ours, theirs))
    same = SequenceMatcher(None, before, after, autojunk=False)
    for kind, start, end, new_start, new_end in same.get_opcodes():
        for old, n in zip(ours[start:end], range(new_start, new_end), strict=False):
            lines[n] = old if kind == "equal" else _commented(layout.like(old, theirs[n]), old)
    return lines


def _commented(new: Any, old: Any) -> Any:
    """`new` with the comments of `old`, wherever it has none of its own."""
    kept: dict[str, object] = {}
    for place in ("leading_lines", "trailing_whitespace", "header", "footer"):
        if hasattr(new, place) and hasattr(old, place) and not layout.has_comment(getattr(new, place)):
            kept[place] = getattr(old, place)
    if isinstance(new, cst.IndentedBlock) and isinstance(old, cst.IndentedBlock):
        kept |= {"indent": old.indent, "body": _aligned(new.body, old.body)}
    elif type(new) is type(old):
        for place in ("body", "orelse", "finalbody"):
            if isinstance(getattr(new, place, None), cst.CSTNode) and getattr(old, place):
                kept[place] = _commented(getattr(new, place), getattr(old, place))
    return new.with_changes(**kept)


def closed_like(old: cst.FunctionDef, unit: str, new: cst.FunctionDef) -> cst.FunctionDef:
    """Restores the comments that end `old`. LibCST attaches them to inner blocks, which `new` may lack."""
    if not isinstance(old.body, cst.IndentedBlock) or not _closing(old.body, unit):
        return new
    kept = {comment for line in lines_of(new) for comment in matchers.findall(line, matchers.Comment())}
    inner = _closing(old.body.with_changes(footer=()), unit)
    lost = inner if any(line.comment and line.comment not in kept for line in inner) else []
    footer = [*(line for line in lost if line.comment not in kept), *old.body.footer]
    return new.with_changes(body=new.body.with_changes(footer=footer))


def _closing(node: cst.CSTNode, unit: str, indent: str | None = None) -> list[cst.EmptyLine]:
    """The footers of the blocks that end `node`, indented for the outermost. `unit` is the file's indent."""
    if isinstance(node, cst.IndentedBlock):
        indent = "" if indent is None else indent + (node.indent or unit)
        footer = [
            line.with_changes(whitespace=cst.SimpleWhitespace(indent + line.whitespace.value))
            if line.indent
            else line
            for line in node.footer
        ]
        return [*_closing(node.body[-1], unit, indent), *footer]
    if isinstance(node, cst.SimpleStatementLine | cst.SimpleStatementSuite) or not node.children:
        return []
    return _closing(node.children[-1], unit, indent)


def _signature(new: cst.FunctionDef, old: cst.FunctionDef) -> cst.FunctionDef:
    """`old` with the reply's signature, keeping any annotations that the reply omits."""
    known = parameters_of(old)

    def annotated(param: Any) -> Any:
        if isinstance(param, Sequence):
            return [*map(annotated, param)]
        if not isinstance(param, cst.Param) or param.annotation or not (mine := known.get(param.name.value)):
            return param
        equal = mine.equal if mine.default or mine.annotation else param.equal
        return param.with_changes(annotation=mine.annotation, equal=equal if param.default else DEFAULT)

    parameters = new.params.with_changes(**{name: annotated(getattr(new.params, name)) for name in GROUPS})
    decorators = old.decorators
    if receiver(new) != receiver(old):  # the first parameter and these decorators only make sense together
        kinds = ("staticmethod", "classmethod")
        decorators = [
            *(mark for mark in new.decorators if name_of(mark) in kinds),
            *(mark for mark in old.decorators if name_of(mark) not in kinds),
        ]
    changed = old.with_changes(
        params=parameters,
        whitespace_before_params=new.whitespace_before_params,
        returns=new.returns or old.returns,
        type_parameters=new.type_parameters or old.type_parameters,
        asynchronous=new.asynchronous,
        decorators=decorators,
    )
    return old if sense(changed) == sense(old) else layout.like(old, changed)


def parameters_of(node: cst.FunctionDef) -> dict[str, cst.Param]:
    return {child.name.value: child for child in node.params.children if isinstance(child, cst.Param)}


def receiver(node: cst.FunctionDef) -> str:
    """`self` or `cls`, if that is its first parameter."""
    first = next(iter(parameters_of(node)), "")
    return first if first in ("self", "cls") else ""


def assignment(new: cst.Assign | cst.AnnAssign, old: cst.Assign | cst.AnnAssign) -> Any:
    if isinstance(new, cst.Assign):
        return layout.like(old, old.with_changes(value=new.value))
    return layout.like(old, new.with_changes(value=new.value or old.value, semicolon=old.semicolon))


def statement(new: Any, old: Any) -> Any:
    if isinstance(old, cst.BaseSmallStatement):
        return layout.like(old, new.with_changes(semicolon=old.semicolon))
    return _commented(layout.like(old, new), old).with_changes(leading_lines=old.leading_lines)


def name_of(trimming: Trimming) -> str:
    """As `cache` for `@functools.cache`, and `Generic` for `Generic[T]`."""
    node = trimming.decorator if isinstance(trimming, cst.Decorator) else trimming.keyword or trimming.value
    return (get_full_name_for_node(node) or "").rpartition(".")[2]


def trimming(field: str, name: str, new: Sequence[Trimming], holder: Holder) -> Holder:
    """Replaces, adds or drops the decorator, base or keyword of this name, to match `new`."""
    present: list[Any] = list(getattr(holder, field))
    ours, theirs = [*map(name_of, present)], [*map(name_of, new)]
    if name not in theirs:
        present = [kept for kept in present if name_of(kept) != name]
        if present and matchers.matches(present[-1], matchers.Arg(comma=PLAIN_COMMA)):
            present[-1] = present[-1].with_changes(comma=DEFAULT)
    else:
        wanted = new[theirs.index(name)]
        value = "decorator" if isinstance(wanted, cst.Decorator) else "value"
        if name in ours:
            at = ours.index(name)
            present[at] = present[at].with_changes(**{value: getattr(wanted, value)})
        else:
            at = next((n for n, other in enumerate(ours) if other in theirs[theirs.index(name) :]), len(ours))
            present.insert(at, wanted.with_changes(comma=DEFAULT) if isinstance(wanted, cst.Arg) else wanted)
    return holder.with_changes(**{field: present})  # type: ignore[return-value]


def insertion(new: Any, n_below: int, scope: Holder) -> Holder:
    """The place is counted from the end, so that insertions above it do not move it."""
    lines = lines_of(scope)
    at = max(len(lines) - n_below, 0)  # an import may have gone since the place was counted
    above, below = lines[:at], lines[at:]
    if isinstance(scope, cst.Module) and below and not above:
        scope, below[0] = _with_its_comment(scope, below[0])  # type: ignore[assignment]
    gap = [BLANK] * (2 if isinstance(scope, cst.Module) else 1)
    is_block = isinstance(new, cst.BaseCompoundStatement)
    is_apart = above and (is_block or isinstance(above[-1], cst.BaseCompoundStatement))
    comments = [line for line in new.leading_lines if line.comment and not ELISION.search(line.comment.value)]
    if is_block and below and all(line.comment for line in below[0].leading_lines[:1]):
        below[0] = below[0].with_changes(leading_lines=[*gap, *below[0].leading_lines])
    new = new.with_changes(leading_lines=[*gap, *comments] if is_apart else comments)
    return with_lines(scope, [*above, new, *below])


def _with_its_comment(module: cst.Module, first: Any) -> tuple[cst.Module, Any]:
    """Moves the comments just above the first definition to it. LibCST gives them to the module's header."""
    at = max((n + 1 for n, line in enumerate(module.header) if not line.comment), default=0)
    last = module.header[at:]
    if isinstance(first, cst.SimpleStatementLine) or any(
        line.comment and ABOUT_THE_FILE.search(line.comment.value) for line in last
    ):
        return module, first
    lines = [*last, *first.leading_lines]
    return module.with_changes(header=module.header[:at]), first.with_changes(leading_lines=lines)


def contents(new: cst.Module, empty: cst.Module) -> cst.Module:
    """For a file with no statement yet. Its comments stay on top."""
    header = [*empty.header, *empty.footer, *new.header]
    return new.with_changes(header=header, default_newline=empty.default_newline, has_trailing_newline=True)
