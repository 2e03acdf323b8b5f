"""Compares two versions of a file, and lists each piece of the old one that the new one lacks or has changed.

Nothing is run here. Each piece comes with the mutations by which `losses.py` asks the tests about it.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from hive.jobs.pairing import COLLECTIONS, Dict, head, is_within, likeness, paired, sort_of, twin_of
from hive.jobs.source import (
    BLOCKS,
    FUNCTIONS,
    callee,
    defined_by,
    filled,
    is_stub,
    parameters,
    renamed_parameters,
)
from hive.kinds.code.solution import DEFINITIONS, names, words

HINTS, DEFAULTS = ("annotation", "returns"), ("defaults", "kw_defaults")
ENTRIES = ("elts", "keywords", "decorator_list", "bases", "ifs", *HINTS)  # fields of nodes
CRASH = ast.Name("__crash__", ast.Load())  # a test that reaches this ends differently

Mutation = tuple[ast.AST, dict[str, Any]]  # a node, and other values for some of its fields


class Piece(NamedTuple):
    text: str
    put_back: list[Mutation]  # of the new version
    taken_out: list[Mutation]  # of the old one
    is_entry: bool = False  # of a collection, a signature, a class or a module: running it says nothing


class _Place(NamedTuple):
    """An index in a field of a node, and the item there, if there is one."""

    holder: Any
    name: str
    n: int
    item: Any

    def given(self, *items: Any, n_replaced: int = 1) -> Mutation:
        every = _items(self.holder, self.name)
        every[self.n : self.n + n_replaced] = items
        is_list = isinstance(getattr(self.holder, self.name), list)
        return self.holder, {self.name: every if is_list else next(iter(every), None)}


@dataclass(frozen=True)
class Comparison:
    added: list[Any]  # the definitions that only the new file has
    broken: set[str]  # the old calls that no longer fit their function
    # For the definition being walked: how much more often its new version has each text.
    surplus: Counter[str] = field(default_factory=Counter)
    is_local: bool = False

    def pieces(self, old: Any, near: Any) -> Iterator[Piece]:
        """Those inside `old`. `near` is its new version, or a node that may hold that, or None."""
        new = twin_of(old, near)
        if new and isinstance(old, FUNCTIONS):
            yield from _of_parameters(old, new)
        if self.is_local and new and isinstance(old, ast.Assign | ast.Return) and old.value and new.value:
            yield from _of_computed(old.value, new)
        for name in (name for name in old._fields if name not in ("targets", "target", "slice")):
            is_in_step = True
            for ours, theirs in _changed(old, new, name):
                item, partner = ours.item, theirs.item
                # Once a branch above is gone, a statement that is swapped back may run where it never did.
                is_in_step &= bool(partner) or not hasattr(item, "body")
                if not self._is_kept(ours, partner):
                    yield from self._of_item(ours, theirs, is_in_step)
                if isinstance(item, ast.Call) and self._is_gone(item, partner):
                    yield from self._of_call(ours, theirs)
                if isinstance(item, ast.expr) or name not in BLOCKS:
                    if name not in HINTS and (partner or not new or name not in ENTRIES):
                        yield from self.pieces(item, partner or new or near)
                elif self.is_local or partner:
                    yield from self._inside(item, partner).pieces(item, partner)

    def _of_item(self, ours: _Place, theirs: _Place, is_in_step: bool) -> Iterator[Piece]:
        (old, name, _, item), partner, text = ours, theirs.item, head(ours.item)
        is_missed, is_statement = self.surplus[text] < 0, name in BLOCKS and not isinstance(item, ast.expr)
        constants = [head(node) for node in ast.walk(item) if isinstance(node, ast.Constant)]
        drops_data = any(self.surplus[constant] < 0 and constant in text for constant in constants)
        if is_statement and self.is_local:  # as `names.append('root')` is, unless its value is now put to use
            is_adding = bool(filled(item)) or text.startswith("yield")
            is_entry = is_missed and is_adding and drops_data and type(partner or item) is type(item)
        elif is_statement:
            is_entry, is_missed = not (partner and defined_by(item) <= defined_by(partner)), True
        elif theirs.holder:
            is_entry = (name in ENTRIES or (name == "args" and not partner)) and head(old) not in self.broken
        else:
            is_entry = name == "elts" and is_missed
        # `a == 'x' or a == 'y'` may become `a in ('x', 'y')`.
        has_moved = (
            isinstance(old, ast.BoolOp)
            and re.fullmatch(r"\w+ [=!]= .*", text)
            and constants
            and not drops_data
        )
        is_branch = isinstance(old, ast.BoolOp | ast.IfExp) and name != "test" and not has_moved
        taken_out = _taken_out(ours) if self.is_local else []
        if is_entry:
            yield Piece(text, _put_back(item, theirs, is_statement or name == "elts"), taken_out, is_entry)
        elif is_missed and (is_statement or is_branch):
            is_like = partner and (not self.is_local or defined_by(item) or likeness(item, partner) > 0.5)
            # A line about other data may be wanted beside this one, but a new bound never is beside the old.
            beside = drops_data and " <" not in text and " >" not in text
            yield Piece(text, _put_back(item, theirs, beside) if is_like and is_in_step else [], taken_out)

    def _is_gone(self, call: ast.Call, partner: Any) -> bool:
        """The same method with other strings, as in `text.replace('<', '')`, counts as another call."""
        if sort_of(call) != sort_of(partner):
            return self.surplus[f"{callee(call)}()"] < 0
        strings = (text for node in call.args if isinstance(text := getattr(node, "value", None), str))
        return isinstance(call.func, ast.Attribute) and any(
            self.surplus[repr(text)] < 0 and text not in head(partner) for text in strings
        )

    def _of_call(self, ours: _Place, theirs: _Place) -> Iterator[Piece]:
        """A call that is gone goes back around the one in its place, or gives way to each of its operands."""
        call, other, put_back = ours.item, theirs.item, []
        if isinstance(ours.holder, ast.Expr) and not theirs.holder:  # it is judged as a statement
            return
        is_method, operands = isinstance(call.func, ast.Attribute), _operands(call)
        if isinstance(other, ast.Call) and head(operands[0]) == head(_operands(other)[0]):
            around = ast.Call(ast.Attribute(other, callee(call)), call.args, call.keywords)
            if not is_method:
                around.func, around.args = call.func, [other, *call.args[1:]]
            put_back = [theirs.given(around)]
        if self.is_local or call.args or is_method:
            yield Piece(head(call), put_back, [ours.given(node) for node in operands if self.is_local])

    def _inside(self, old: Any, new: Any) -> Self:
        """For walking a statement. Its code may also move to a new definition that `new` uses."""
        if self.is_local or isinstance(old, ast.ClassDef):
            return self
        used = [node for node in self.added if defined_by(node) & words(ast.unparse(new))]
        surplus = Counter(text for node in [new, *used] for text in _texts(node))
        surplus.subtract(_texts(old))
        return replace(self, surplus=surplus, is_local=isinstance(old, FUNCTIONS))

    def _is_kept(self, ours: _Place, new: Any) -> bool:
        """Whether all that differs is inside it, grows a collection, or mends a broken call."""
        old, text = ours.item, head(ours.item)
        is_unwritten = isinstance(ours.holder, DEFINITIONS) and is_stub(ours.holder.body)
        if text == "pass" or (is_unwritten and ours.name == "body" and not defined_by(old)):
            return True
        if new is None or isinstance(old, DEFINITIONS):
            return twin_of(old, new) is not None
        value = old.values[0] if isinstance(old, ast.Dict) else getattr(old, "value", old)
        if text == head(new) or (isinstance(value, COLLECTIONS) and is_within(old, new)):
            return True
        around = (text.partition(call) for call in self.broken if call in text)
        return any(head(new).startswith(before) and head(new).endswith(after) for before, _, after in around)


def _changed(old: Any, new: Any, name: str) -> Iterator[tuple[_Place, _Place]]:
    """The items of a field that `new` lacks, each with the place of its new version."""
    ours, theirs = _items(old, name), _items(new, name)
    is_listed = name in (*BLOCKS, *ENTRIES) or isinstance(old, ast.BoolOp)
    in_order = {n: n if n < len(theirs) else None for n in range(len(ours))}
    partners = paired(ours, theirs) if is_listed and isinstance(getattr(old, name), list) else in_order
    for n, m in partners.items():
        yield _Place(old, name, n, ours[n]), _Place(new, name, *((n, None) if m is None else (m, theirs[m])))


def _put_back(item: Any, place: _Place, beside: bool) -> list[Mutation]:
    """In the place of its new version, and `beside` it. If it has none, at its old index."""
    if not place.item:  # also in another entry's place, or a test of length would excuse dropping any
        ways = range(1 + (place.name == "elts")) if place.holder else ()
        return [place.given(item, n_replaced=n) for n in ways]
    old, new = copy(item), place.item
    if type(old) is type(new) and not isinstance(old, ast.expr):  # what is inside is compared piece by piece
        vars(old).update({block: getattr(new, block) for block in BLOCKS if hasattr(new, block)})
    # The first or the last may count.
    both = [old, new, old][: 2 if isinstance(old, ast.stmt) and defined_by(old) - defined_by(new) else 3]
    is_list = isinstance(getattr(place.holder, place.name), list)
    return [place.given(old), place.given(*both)][: 1 + (beside and is_list)]


def _taken_out(place: _Place) -> list[Mutation]:
    """A branch or a jump only has to be reached. Anything else has to be missed."""
    item, crash = place.item, ast.Expr(CRASH)
    if isinstance(place.holder, ast.IfExp):
        return [place.given(CRASH)]
    if isinstance(item, ast.expr | ast.keyword):
        return [place.given()]
    if isinstance(item, ast.With | ast.AsyncWith | ast.Try):
        return [place.given(*item.body)]
    if hasattr(item, "body"):
        return [(item, {block: [crash]}) for block in ("body", "orelse")[: 1 + isinstance(item, ast.If)]]
    is_jump = isinstance(item, ast.Return | ast.Raise | ast.Break | ast.Continue)
    return [place.given(crash if is_jump else ast.Pass())]


def _operands(call: ast.Call) -> list[ast.expr]:
    owner = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    return owner + [node for node in call.args if not isinstance(node, ast.Starred)] or [ast.Constant(None)]


def _of_parameters(old: Any, new: Any) -> Iterator[Piece]:
    theirs, renamed, signature = parameters(new), renamed_parameters(old, new), new.args
    for name, default in parameters(old).items():
        if (name := renamed.get(name, name)) not in theirs:
            more = {"kwonlyargs": ast.arg(name), "kw_defaults": default}
            changed = {key: [*getattr(signature, key), more[key]] for key in more}
            yield Piece(name, [(signature, changed)], [])
        elif default and not (theirs[name] and head(default) == head(theirs[name])):
            swap = {theirs[name]: default} if theirs[name] else {}
            changed = {key: [swap.get(v, v) for v in getattr(signature, key)] for key in DEFAULTS}
            yield Piece(f"{name}={head(default)}", [(signature, changed)], [])


def _of_computed(old: ast.expr, holder: Any) -> Iterator[Piece]:
    """Where one value is written out and the other computed, what the old one had is joined to the new."""
    new = holder.value
    ours, theirs = (node.args[0] if isinstance(node, ast.Call) and node.args else node for node in (old, new))
    written: Any = ours if isinstance(ours, COLLECTIONS) else theirs
    if isinstance(old, ast.BinOp):
        yield from (piece for side in (old.left, old.right) for piece in _of_computed(side, holder))
    elif isinstance(written, COLLECTIONS) and not (twin_of(written, old) and twin_of(written, new)):
        spread = {
            n: ast.Dict([None], [n]) if isinstance(written, Dict) else ast.Starred(n) for n in (old, new)
        }
        parts = written.elts if written is ours else [old] if names(old) and written.elts else []
        for part in (part for part in parts if not is_within(part, new)):
            vars(joined := copy(written))["elts"] = [spread.get(part, part), spread[new]]
            yield Piece(head(part), [(holder, {"value": joined})], [])


def _items(node: Any, name: str) -> list[Any]:
    value = getattr(node, name, None)
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, ast.AST)]


def _texts(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr | ast.excepthandler | ast.match_case):
            yield head(node)
        if isinstance(node, ast.Call):
            yield f"{callee(node)}()"
