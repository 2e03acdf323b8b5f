"""Says which node of a file's new version stands for which of the old one."""

import ast
import re
from collections import Counter
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from hive.jobs.source import FUNCTIONS, callee, keys_of, tree_of
from hive.kinds.code.solution import words

MOST_PAIRED = 300  # changed items of one block or collection, since each is compared with each


class Dict(ast.expr):
    """A dict whose `elts` are dicts of one entry, so that it can be treated as a list."""

    _fields = ("elts",)
    elts: list[Any]
    keys = property(lambda self: [entry.keys[0] for entry in self.elts])  # for `ast.unparse`
    values = property(lambda self: [entry.values[0] for entry in self.elts])


SEQUENCES = (ast.List, ast.Tuple, ast.Set)
COLLECTIONS = (*SEQUENCES, Dict)
FAMILIES = (SEQUENCES, FUNCTIONS, (ast.Assign, ast.AnnAssign), (ast.Import, ast.ImportFrom))


def uniform(code: str) -> Any:
    """Its tree, with `dict(a=1)` and `'a b'.split()` written out, and a statement for each imported name."""
    return _Uniform().visit(tree_of(code))


def paired(ours: list[Any], theirs: list[Any]) -> dict[int, int | None]:
    """The index of each of our items that they lack, and that of its new version, or None."""
    old, new = ([*map(ast.unparse, items)] for items in (ours, theirs))
    # Of several equal items, those that kept their places are the ones that stayed.
    same = [(n, n, 1) for n in range(len(old)) if old[n] == new[n]] if len(old) == len(new) else None
    runs = same or SequenceMatcher(None, old, new).get_matching_blocks()
    stayed = [{run[side] + n for run in runs for n in range(run[2])} for side in (0, 1)]
    missing, fresh = _excess(old, new, stayed[0]), _excess(new, old, stayed[1])
    partners: dict[int, int | None] = dict.fromkeys(missing)
    couples = ((n, m) for n in missing[:MOST_PAIRED] for m in fresh[:MOST_PAIRED])
    for score, n, m in sorted((-_kinship(ours[n], theirs[m]), n, m) for n, m in couples):
        if score and partners[n] is None and m in fresh:
            partners[n] = fresh.pop(fresh.index(m))
    return partners


def _excess(texts: list[str], others: list[str], stayed: set[int]) -> list[int]:
    """The indexes of the texts that have neither stayed nor moved."""
    spare, found = Counter(texts) - Counter(others), []
    for n, text in enumerate(texts):
        if spare[text] and n not in stayed:
            spare[text] -= 1
            found.append(n)
    return found


def _kinship(old: Any, new: Any) -> float:
    """How likely one is a new version of the other. 0 if it is not."""
    alike = likeness(old, new)
    if _keys(old) & _keys(new):
        return 1 + alike
    if not isinstance(old, ast.stmt):
        return alike * (alike > 0.5 and not _keys(old) and not isinstance(old, ast.Constant))
    # A value that was discarded or printed may now be put to use.
    is_used = isinstance(old, ast.Expr) and words(head(old)) - {"print"} <= words(head(new))
    is_simple = not any(hasattr(node, "body") or hasattr(node, "names") for node in (old, new))
    return alike * (is_simple and (alike > 0.7 or is_used))


def _keys(node: Any) -> set[str]:
    match node:
        case ast.Dict([key]):
            return {head(key) if key else "**"}
        case ast.keyword(name):
            return {name or "**"}
    return set() if isinstance(node, ast.expr) else keys_of(node)


def sort_of(node: Any) -> object:
    if isinstance(node, ast.Call | ast.arg):
        return type(node), node.arg if isinstance(node, ast.arg) else callee(node)
    return next((family for family in FAMILIES if isinstance(node, family)), type(node))


def twin_of(old: Any, new: Any) -> Any:
    """`new`, if it is of the same sort. For a node that holds entries, the most alike within `new`."""
    if new is None or sort_of(old) == sort_of(new):
        return new
    holds = isinstance(old, (*COLLECTIONS, ast.comprehension, ast.arg)) or getattr(old, "keywords", None)
    found = [node for node in ast.walk(new) if sort_of(node) == sort_of(old)] if holds else []
    return max(found, key=lambda node: likeness(old, node), default=None)


def head(node: ast.AST) -> str:
    """Its text. Of a statement with a body, only the first line."""
    return next((line for line in ast.unparse(node).strip().split("\n") if not line.startswith("@")), "")


def likeness(old: ast.AST, new: ast.AST) -> float:
    """The share of their tokens that they have in common."""
    ours, theirs = _tokens(old), _tokens(new)
    return 2 * (Counter(ours) & Counter(theirs)).total() / (len(ours) + len(theirs))


def is_within(old: ast.AST, new: ast.AST) -> bool:
    rest = iter(_tokens(new))
    return all(token in rest for token in _tokens(old))


@lru_cache(maxsize=4096)
def _tokens(node: ast.AST) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+|\S", ast.unparse(node)))


class _Uniform(ast.NodeTransformer):
    def visit_Dict(self, node: Any) -> ast.AST:
        pairs = zip(node.keys, node.values, strict=True)
        entries = Dict()
        entries.elts = [self.generic_visit(ast.Dict([key], [value])) for key, value in pairs]
        return entries

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("dict"), [], pairs):
                keys = [ast.Constant(pair.arg) if pair.arg else None for pair in pairs]
                return self.visit_Dict(ast.Dict([*keys], [pair.value for pair in pairs]))
            case ast.Call(ast.Attribute(ast.Constant(str(text)), "split"), [] | [ast.Constant(str())], []):
                parts = text.split(getattr(next(iter(node.args), None), "value", None) or None)
                return ast.List([*map(ast.Constant, parts)], ast.Load())
        return self.generic_visit(node)

    def visit_Import(self, node: Any) -> list[ast.AST]:
        return [type(node)(**vars(node) | {"names": [alias]}) for alias in node.names]

    visit_ImportFrom = visit_Import
