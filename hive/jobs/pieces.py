"""Compares two versions of a file, and lists each piece of the old one that the new one lacks or has changed.

Nothing is run here. Each piece comes with the mutations by which `losses.py` asks the tests about it.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

from hive.jobs.source import BLOCKS, DEFINITIONS, FUNCTIONS, defined_by, is_stub, keys_of, tree_of, words
from hive.kinds.code.solution import names

MOST_PAIRED = 300  # changed items of one block or collection, since each is compared with each
SEQUENCES = (ast.List, ast.Tuple, ast.Set)
COLLECTIONS = (*SEQUENCES, ast.Dict)
FAMILIES = (SEQUENCES, FUNCTIONS, (ast.Assign, ast.AnnAssign))
TOKEN = re.compile(r"\w+|\S")
# Fields of nodes.
HINTS, DEFAULTS = ("annotation", "returns"), ("defaults", "kw_defaults")
ENTRIES = ("elts", "keys", "keywords", "decorator_list", "bases", "ifs", *HINTS)
BRANCHES = {ast.IfExp: ("body", "orelse"), ast.BoolOp: ("values",)}  # which may never be evaluated
CRASH = ast.Name("__crash__", ast.Load())  # a test that reaches this ends differently

Mutation = tuple[ast.AST, dict[str, Any]]  # a node, and other values for some of its fields


class Piece(NamedTuple):
    text: str
    put_back: list[Mutation]  # of the new version
    taken_out: list[Mutation]  # of the old one
    is_entry: bool = True  # of a collection, a signature, a class or a module: running it says nothing


@dataclass(frozen=True)
class Comparison:
    gone: set[str]  # the names that only the old file defines
    added: list[ast.stmt]  # the definitions that only the new one has
    # For the function or statement being walked: how much more often its new version has each text.
    surplus: Counter[str] = field(default_factory=Counter)
    variables: set[str] | None = None  # the old function's own; None outside functions
    dropped: set[str] = field(default_factory=set)  # those of them that the new function lacks

    def pieces(self, old: Any, new: Any) -> Iterator[Piece]:
        """Those inside `old`. `new` is its new version, or a node that may hold that, or None."""
        twin = _twin(old, new)
        if twin and isinstance(old, FUNCTIONS):
            yield from _of_parameters(old, twin)
        if twin and isinstance(old, ast.Assign | ast.AnnAssign | ast.Return) and old.value and twin.value:
            yield from _of_computed(old.value, twin)
        for name in (name for name in old._fields if name not in ("targets", "target", "slice")):
            if name in BLOCKS and isinstance(getattr(old, name), list):
                yield from self._of_block(old, twin, name)
            elif name in ENTRIES and (twin or isinstance(old, COLLECTIONS)):
                yield from self._of_entries(old, twin, name)
            elif name not in HINTS and not isinstance(old, ast.Dict):
                ours, theirs = _items(old, name), _items(twin, name)
                for n, item in enumerate(ours):
                    if name in BRANCHES.get(type(old), ()) and self.surplus[_text(item)] < 0:
                        yield Piece(_text(item), [], [_with(old, name, n, [CRASH])], is_entry=False)
                    yield from self.pieces(item, theirs[0] if len(theirs) == len(ours) == 1 else twin or new)

    def _of_entries(self, old: Any, twin: Any, name: str) -> Iterator[Piece]:
        for n, item, partner in _paired(old, twin, name):
            text = _text(item)
            has_moved = not twin and self.surplus[text] >= 0
            if not (has_moved or self._is_kept(item, partner) or text.strip("'") in self.gone):
                put_back = _put_back(twin, name, n, item, partner, beside=name == "elts")
                if twin and name == "elts" and not partner:  # or a test of the length would vouch for any
                    put_back.append(_with(twin, name, n, [item]))
                yield Piece(text, put_back, [_with(old, name, n, [])])
            if (partner or not twin) and name not in HINTS:
                yield from self.pieces(
                    *(_value(node) if name == "keys" else node for node in (item, partner))
                )

    def _of_block(self, old: Any, twin: Any, name: str) -> Iterator[Piece]:
        is_local, is_in_step = self.variables is not None, True
        is_unwritten = isinstance(old, DEFINITIONS) and is_stub(old.body)
        for n, item, partner in _paired(old, twin, name):
            text, defined = _text(item), defined_by(item)
            if text == "pass" or (is_unwritten and not defined):
                continue
            # Once a branch above is gone, a statement that is swapped back may run where it never did.
            is_in_step &= bool(partner) or not hasattr(item, "body")
            is_reassigned = bool(defined and partner and defined <= defined_by(partner))
            if self._is_kept(item, partner) or (is_local and self.surplus[text] >= 0):
                pass
            elif not is_reassigned and (
                _adds_entry(item, partner) or (not is_local and (defined or not partner))
            ):
                put_back = _put_back(twin, name, n, item, partner, beside=True)
                yield Piece(text, put_back, [_with(old, name, n, [ast.Pass()])])
            else:
                is_like = partner and (is_reassigned or not is_local or _likeness(item, partner) > 0.5)
                put_back = _put_back(twin, name, n, item, partner) if is_like and is_in_step else []
                taken_out = self._taken_out(old, name, n, is_reassigned) if is_local else []
                yield Piece(text, put_back, taken_out, is_entry=False)
            if is_local or (partner and isinstance(item, ast.ClassDef)):
                yield from self.pieces(item, partner)
            elif partner:
                yield from self._inside(item, partner).pieces(item, partner)

    def _inside(self, old: Any, new: Any) -> Self:
        """Code may also move to a new definition that `new` uses."""
        used = [node for node in self.added if defined_by(node) & words(ast.unparse(new))]
        surplus = Counter(text for node in [new, *used] for text in _texts(node))
        surplus.subtract(_texts(old))
        if not isinstance(old, FUNCTIONS):
            return replace(self, surplus=surplus)
        shared = {name for node in ast.walk(old) if isinstance(node, ast.Global) for name in node.names}
        variables = names(old, ast.Store) - shared
        dropped = variables - names(new, ast.Store) - _parameters(old).keys()
        return replace(self, surplus=surplus, variables=variables, dropped=dropped)

    def _taken_out(self, holder: Any, name: str, n: int, is_reassigned: bool) -> list[Mutation]:
        """Control flow and working variables only have to be reached. Anything else has to be missed."""
        item, crash = _items(holder, name)[n], [ast.Expr(CRASH)]
        if isinstance(item, ast.With | ast.AsyncWith | ast.Try):
            return [_with(holder, name, n, item.body)]
        if hasattr(item, "body"):
            return [(item, {block: crash}) for block in ("body", "orelse")[: 1 + isinstance(item, ast.If)]]
        is_own = is_reassigned and defined_by(item) <= (self.variables or set())
        is_jump = isinstance(item, ast.Return | ast.Raise | ast.Break | ast.Continue)
        is_working = is_jump or is_own or _tokens(item)[0] in self.dropped
        return [_with(holder, name, n, crash if is_working else [ast.Pass()])]

    def _is_kept(self, old: ast.AST, new: ast.AST | None) -> bool:
        """Whether all that differs is inside it, is added to a collection, or is a name that is gone."""
        if new is None or isinstance(old, DEFINITIONS):
            return _twin(old, new) is not None
        ours, theirs = (TOKEN.findall(_text(node)) for node in (old, new))
        is_same = (word == other or word in self.gone for word, other in zip(ours, theirs, strict=True))
        is_collection = any(
            isinstance(node, COLLECTIONS) for node in (_value(old), *[old] * hasattr(old, "elts"))
        )
        return (len(ours) == len(theirs) and all(is_same)) or (is_collection and _is_within(old, new))


def _of_parameters(old: Any, new: Any) -> Iterator[Piece]:
    ours, theirs, signature = _parameters(old), _parameters(new), new.args
    for n, (name, default) in enumerate(ours.items()):
        if name not in theirs and (other := next(iter([*theirs][n:]), None)) and other not in ours:
            renamed = tree_of(re.sub(rf"\b{other}\b", name, ast.unparse(new))).body[0]
            yield Piece(name, [(new, vars(renamed))], [])
        elif name not in theirs:
            more = {"kwonlyargs": ast.arg(name), "kw_defaults": default}
            yield Piece(name, [(signature, {key: [*getattr(signature, key), more[key]] for key in more})], [])
        elif default and not (theirs[name] and _text(default) == _text(theirs[name])):
            swap = {theirs[name]: default} if theirs[name] else {}
            changed = {key: [swap.get(v, v) for v in getattr(signature, key)] for key in DEFAULTS}
            yield Piece(f"{name}={_text(default)}", [(signature, changed)], [])


def _parameters(function: Any) -> dict[str, Any]:
    """Each name, and its default or None."""
    args = function.args
    plain = [*args.posonlyargs, *args.args]
    defaults = [*[None] * (len(plain) - len(args.defaults)), *args.defaults, *args.kw_defaults, None, None]
    every = zip([*plain, *args.kwonlyargs, args.vararg, args.kwarg], defaults, strict=True)
    return {parameter.arg: default for parameter, default in every if parameter}


def _of_computed(old: ast.expr, holder: Any) -> Iterator[Piece]:
    """Where one value is written out and the other computed, what the old one had is joined to the new."""
    new = holder.value
    ours, theirs = (node.args[0] if isinstance(node, ast.Call) and node.args else node for node in (old, new))
    written = ours if isinstance(ours, COLLECTIONS) else theirs
    if isinstance(old, ast.BinOp):
        yield from (piece for side in (old.left, old.right) for piece in _of_computed(side, holder))
    elif isinstance(written, COLLECTIONS) and not (_twin(written, old) and _twin(written, new)):
        name = "keys" if isinstance(written, ast.Dict) else "elts"
        spread = {
            node: ast.Dict([None], [node]) if name == "keys" else ast.Starred(node) for node in (old, new)
        }
        parts = (
            _items(ours, name) if written is ours else [old] if names(old) and _items(theirs, name) else []
        )
        for part in (part for part in parts if not _is_within(part, new)):
            joined, entries = copy(written), [spread.get(part, part), spread[new]]
            vars(joined).update(_with(written, name, 0, entries, len(_items(written, name)))[1])
            yield Piece(_text(part), [(holder, {"value": joined})], [], is_entry=False)


def _paired(old: Any, new: Any, name: str) -> list[tuple[int, Any, Any]]:
    """The items of a field that `new` lacks, each with its index and with its new version or None."""
    ours, theirs = _items(old, name), _items(new, name)

    def unmatched(items: list[Any], others: list[Any]) -> Iterator[tuple[int, Any]]:
        left = Counter(map(ast.unparse, others))
        for n, item in enumerate(items):
            left[text := ast.unparse(item)] -= 1
            if left[text] < 0:
                yield n, item

    missing, fresh, partners = dict(unmatched(ours, theirs)), dict(unmatched(theirs, ours)), {}
    couples = ((n, m) for n in [*missing][:MOST_PAIRED] for m in [*fresh][:MOST_PAIRED])
    for score, n, m in sorted((-_kinship(missing[n], fresh[m], name), n, m) for n, m in couples):
        if score and n not in partners and m in fresh:
            partners[n] = fresh.pop(m)
    return [(n, item, partners.get(n)) for n, item in missing.items()]


def _kinship(old: Any, new: Any, name: str) -> float:
    """How likely one is a new version of the other. 0 if it is not."""
    likeness = _likeness(old, new)
    if name in ("keys", "keywords"):
        ours, theirs = (node.arg if name == "keywords" else node.keys[0] for node in (old, new))
        return ours == theirs or (
            name == "keys" and None not in (ours, theirs) and _text(ours) == _text(theirs)
        )
    if name in HINTS or (name in BLOCKS and keys_of(old) & keys_of(new)):
        return 1 + likeness
    if name not in BLOCKS:
        return likeness * (likeness > 0.5 and not isinstance(old, ast.Constant))
    # A value that was discarded or printed may now be put to use.
    is_used = isinstance(old, ast.Expr) and words(_text(old)) - {"print"} <= words(_text(new))
    is_simple = not any(hasattr(node, "body") or hasattr(node, "names") for node in (old, new))
    return likeness * (is_simple and (likeness > 0.7 or is_used))


def _put_back(
    holder: Any, name: str, n: int, item: Any, partner: Any, beside: bool = False
) -> list[Mutation]:
    """At its index, or else in place of its partner and, if both could be there, also `beside` it."""
    if not holder or not partner:
        return [_with(holder, name, n, [item], 0)] if holder else []
    n = [*map(ast.unparse, _items(holder, name))].index(ast.unparse(partner))
    swapped = copy(item)
    if type(item) is type(partner) and name in BLOCKS:  # what is inside is compared piece by piece
        vars(swapped).update({block: getattr(partner, block) for block in BLOCKS if hasattr(partner, block)})
    both = [item, partner, item] if name == "elts" else [item, partner]  # the first or the last may count
    return [_with(holder, name, n, items) for items in ([swapped], both)[: 1 + beside]]


def _twin(old: Any, new: Any) -> Any:
    """`new`, if it is of the same sort. For a node that holds entries, the most alike within `new`."""

    def sort(node: Any) -> object:
        if isinstance(node, ast.Call | ast.arg):
            return type(node), node.arg if isinstance(node, ast.arg) else _tokens(node.func)[-1]
        return next((family for family in FAMILIES if isinstance(node, family)), type(node))

    if new is None or sort(old) == sort(new):
        return new
    holds = isinstance(old, (*COLLECTIONS, ast.comprehension, ast.arg)) or getattr(old, "keywords", None)
    found = [node for node in ast.walk(new) if sort(node) == sort(old)] if holds else []
    return max(found, key=lambda node: _likeness(old, node), default=None)


def _adds_entry(node: ast.AST, partner: ast.AST | None) -> bool:
    """As `table['key'] = value` and `names.append('root')` do, unless its value is now put to use."""
    match node:
        case ast.Assign([ast.Subscript(slice=entry)]) | ast.Expr(ast.Call(ast.Attribute(), [entry, *_])):
            return not names(entry) and type(partner or node) is type(node)
        case ast.Expr(ast.Yield(ast.Constant())):
            return True
    return isinstance(node, ast.AugAssign) and isinstance(node.value, COLLECTIONS)


def _value(node: Any) -> Any:
    """Of an assignment, a keyword or an entry of a dict."""
    return node.values[-1] if isinstance(node, ast.Dict) and node.values else getattr(node, "value", None)


def _items(node: Any, name: str) -> list[Any]:
    """The nodes in a field. Each entry of a dict comes as a dict of its own."""
    if name == "keys" and isinstance(node, ast.Dict):
        return [ast.Dict([key], [value]) for key, value in zip(node.keys, node.values, strict=True)]
    value = getattr(node, name, None)
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, ast.AST)]


def _with(node: Any, name: str, n: int, items: list[Any], n_replaced: int = 1) -> Mutation:
    """The mutation that puts `items` at an index of a field."""
    every = _items(node, name)
    every[n : n + n_replaced] = items
    if name == "keys":
        return node, {"keys": [pair.keys[0] for pair in every], "values": [pair.values[0] for pair in every]}
    return node, {name: every if isinstance(getattr(node, name, None), list) else next(iter(every), None)}


def _text(node: ast.AST) -> str:
    """Of a statement with a body, only its first line."""
    lines = (line for line in ast.unparse(node).strip().split("\n") if not line.startswith("@"))
    return next(lines, "")


def _texts(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr | ast.excepthandler | ast.match_case):
            yield from map(_text, [node, *_items(node, "keys")])


@lru_cache(maxsize=4096)
def _tokens(node: ast.AST) -> tuple[str, ...]:
    return tuple(TOKEN.findall(ast.unparse(node)))


def _likeness(old: ast.AST, new: ast.AST) -> float:
    """The share of their tokens that they have in common."""
    ours, theirs = _tokens(old), _tokens(new)
    return 2 * (Counter(ours) & Counter(theirs)).total() / (len(ours) + len(theirs))


def _is_within(old: ast.AST, new: ast.AST) -> bool:
    rest = iter(_tokens(new))
    return all(token in rest for token in _tokens(old))
