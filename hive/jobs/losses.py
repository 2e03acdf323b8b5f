"""Nothing of the user's disappears unless the tests vouch for its going.

They vouch for a piece if a test fails when it is put back into the new version. For a statement of a
function, it is also enough that a test ends differently when it is taken out of the old one.
"""

import ast
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, pairwise
from typing import Any

from hive.core.errors import brief
from hive.jobs.grading import Version
from hive.jobs.pieces import COLLECTIONS, Comparison, Mutation, Piece
from hive.jobs.source import (
    BLOCKS,
    defined_by,
    defined_in,
    keys_of,
    members,
    scopes,
    tree_of,
    undefined,
    words,
)
from hive.kinds.code.solution import names

MOST_PIECES = 200  # that one version may change; each takes a few runs of the tests
REMOVING = ("clear", "pop", "popitem", "remove", "discard", "update")  # of Python's lists, dicts and sets


def losses(users: str, code: str, grade: Callable[[str], Version]) -> Iterator[str]:
    """A reason for each piece of the `users` code that `code` lacks, and that no test vouches for."""
    old, new = (_Uniform().visit(tree_of(text)) for text in (users, code))
    before, after = ({name for scope in scopes(tree) for name in defined_in(scope)} for tree in (old, new))
    added = [node for scope in scopes(new) for node in members(scope) if defined_by(node) - before]
    for name in sorted(undefined(code) - undefined(users)):
        if (name := name.removeprefix("self.")) in before - after:
            uses = (node for node in members(new) if name in words(ast.unparse(node)))
            user = min((other for node in uses for other in defined_by(node)), default="the file")
            yield f"it removes {name}, which {user} still uses. Change {user} too"
    for name in sorted((_tables(old) & _read(old) & after) - _read(new)):
        yield f"it no longer uses {name}, so its entries would count for nothing. Change {name} instead"
    for text in sorted(_unreachable(new) - _unreachable(old)):
        yield f"`{brief(text, 80)}` can no longer be reached"
    for node in _overwriting(old, new):
        yield f"`{brief(ast.unparse(node), 80)}` overwrites a value. Write the whole definition of that value"

    def mutant(tree: ast.AST, mutation: Mutation) -> Version:
        node, fields = mutation
        saved = vars(node).copy()
        vars(node).update(fields)
        text = ast.unparse(tree)
        vars(node).clear()
        vars(node).update(saved)
        return grade(text)

    @cache
    def control(tree: ast.AST) -> Version:
        return mutant(tree, (tree, {}))

    def is_vouched_for(piece: Piece) -> bool:
        passing, tried = control(new).passing, [mutant(new, change) for change in piece.put_back]
        # An entry whose variables are gone cannot be put back, which says nothing about the tests.
        is_void = any(v.is_invalid or (piece.is_entry and v.says("raised NameError")) for v in tried)
        is_needed = all(passing - version.passing for version in tried)
        if tried and not is_void and (is_needed or piece.is_entry):
            return is_needed
        # Only those tests count that pass now, and that end alike each time on the user's code.
        endings = control(old).endings
        steady = [test for test in passing if grade(users).endings.get(test) == endings.get(test)]
        return bool(piece.taken_out) and all(
            not version.is_invalid and any(version.endings.get(test) != endings.get(test) for test in steady)
            for version in (mutant(old, change) for change in piece.taken_out)
        )

    pieces = Comparison(before - after, added).pieces(old, new)
    for piece in islice(pieces, MOST_PIECES):
        if not is_vouched_for(piece):
            yield f"it drops or changes `{brief(piece.text, 120)}`, which no test calls for. Keep it"
    if next(pieces, None):
        yield f"it drops or changes more than {MOST_PIECES} things. Change fewer"


def _read(tree: ast.Module) -> set[str]:
    return names(tree) | {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


def _tables(tree: ast.Module) -> set[str]:
    """The variables of the module and its classes that hold a collection."""
    every = (node for scope in scopes(tree) for node in members(scope) if not hasattr(node, "body"))
    tables = (node for node in every if any(isinstance(inner, COLLECTIONS) for inner in ast.walk(node)))
    return {name for node in tables for name in defined_by(node)}


def _unreachable(tree: ast.Module) -> set[str]:
    """The first line of each statement that follows a `return` or a `raise` in its block."""
    blocks = (getattr(node, name, None) for node in ast.walk(tree) for name in BLOCKS)
    pairs = (pair for block in blocks if isinstance(block, list) for pair in pairwise(block))
    return {
        ast.unparse(node).split("\n")[0] for above, node in pairs if isinstance(above, ast.Return | ast.Raise)
    }


def _overwriting(old: ast.Module, new: ast.Module) -> Iterator[ast.stmt]:
    """The module's new statements that may discard a value of the user's, as `TABLE['key'] = []` does."""
    known, owned = words(ast.unparse(old)), defined_in(old)
    spare = [key for node in members(old) for key in keys_of(node)]
    for node in members(new):
        if keys_of(node) <= {*spare}:  # it is one of the user's, or takes the place of one
            for key in keys_of(node):
                spare.remove(key)
            continue
        match node:
            case ast.Assign([ast.Subscript(owner) | ast.Attribute(owner) as target]):
                is_lossy: Any = names(owner) & owned and words(ast.unparse(target)) <= known
            case ast.Expr(ast.Call(ast.Attribute(owner, method))):
                is_lossy = names(owner) & owned and method.endswith(REMOVING)
            case ast.AugAssign(owner, operator):
                is_lossy = words(ast.unparse(owner)) & owned and not isinstance(operator, ast.Add)
            case _:
                rebinds = defined_by(node) & owned - {*spare} and not getattr(node, "decorator_list", None)
                is_lossy = rebinds or isinstance(node, ast.Delete)
        if is_lossy:
            yield node


class _Uniform(ast.NodeTransformer):
    """Writes out `dict(a=1)` and `'a b'.split()`, and gives each imported name a statement of its own."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match self.generic_visit(node):
            case ast.Call(ast.Name("dict"), [], pairs):
                keys = [ast.Constant(pair.arg) if pair.arg else None for pair in pairs]
                return ast.Dict([*keys], [pair.value for pair in pairs])
            case ast.Call(ast.Attribute(ast.Constant(str(text)), "split"), [] | [ast.Constant(str())], []):
                parts = text.split(getattr(next(iter(node.args), None), "value", None) or None)
                return ast.List([*map(ast.Constant, parts)], ast.Load())
        return node

    def visit_Import(self, node: Any) -> list[ast.AST]:
        return [type(node)(**vars(node) | {"names": [alias]}) for alias in node.names]

    visit_ImportFrom = visit_Import
