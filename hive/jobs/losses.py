"""Nothing of the user's is dropped, changed or hidden unless a test depends on that.

A test depends on it if the test fails when the piece is put back into the new version. For a function's
code, it is also enough that a test ends differently when the piece is taken out of the old version.
"""

import ast
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from itertools import chain, islice, pairwise
from typing import Any

from hive.core.errors import brief
from hive.jobs.grading import Version
from hive.jobs.pairing import head, is_within, likeness, paired, sort_of, uniform
from hive.jobs.pieces import Comparison, Mutation, Piece
from hive.jobs.source import (
    BLOCKS,
    FUNCTIONS,
    IMPORTS,
    broken_calls,
    defined_by,
    defined_in,
    definitions,
    filled,
    members,
    parameters,
    scopes,
    undefined,
)
from hive.kinds.code.solution import names, words

MOST_PIECES = 200  # that one version may change; each takes a few runs of the tests
REMOVING = ("clear", "pop", "popitem", "remove", "discard", "update")  # of Python's lists, dicts and sets


def losses(
    original: str, code: str, grade: Callable[[str], Version], unwanted: Collection[str] = ()
) -> Iterator[str]:
    """A reason for each piece of the `original` that `code` loses. Only `unwanted` names may be renamed."""
    old, new = uniform(original), uniform(code)
    owned, old = definitions(old), _renamed(old, new, unwanted)
    for name in sorted(undefined(code) - undefined(original)):
        if name in owned or not ("." in name or "import *" in code):  # another attribute may be inherited
            yield f"the file still uses {name}, which is not defined. Define it, or change what uses it"
    for call in sorted(broken_calls(old, new, new)):
        yield f"the call `{brief(call, 80)}` would no longer work. Change it too"
    for text in sorted(_unreachable(new) - _unreachable(old)):
        yield f"`{brief(text, 80)}` can no longer be reached"
    yield from _bypassed(old, new)
    imported = {name for name, node in owned.items() if isinstance(node, IMPORTS)}
    imported |= undefined(original) if "import *" in original else set()
    imported -= {name for name in imported if grade(original).says(f"name '{name}'")}  # it was not there
    for node in chain(_hiding(old, new, imported), _overwriting(old, new)):
        yield f"`{brief(head(node), 80)}` overwrites or hides a value. Change that value where it is defined"

    def mutant(tree: ast.AST, mutation: Mutation) -> Version:
        node, fields = mutation
        saved = vars(node).copy()
        vars(node).update(fields)
        text = ast.unparse(tree)
        vars(node).update(saved)
        return grade(text)

    @cache
    def control(tree: ast.AST, suffix: str = "") -> Version:
        return grade(ast.unparse(tree) + suffix)

    def is_called_for(piece: Piece) -> bool:
        passing, tried = control(new).passing, [mutant(new, change) for change in piece.put_back]
        # An entry whose variables are gone cannot be put back, which says nothing about the tests.
        is_void = any(v.is_invalid or (piece.is_entry and v.says("raised NameError")) for v in tried)
        is_needed = all(passing - v.passing or v.waiting - control(new).waiting for v in tried)
        if tried and not is_void and (is_needed or piece.is_entry):
            return is_needed
        # Only those tests count that pass now, and that end alike in a second run of the user's code.
        endings = control(old).endings
        steady = [test for test in passing if control(old, "\n#").endings.get(test) == endings.get(test)]
        return bool(piece.taken_out) and all(
            not version.is_invalid and any(version.endings.get(test) != endings.get(test) for test in steady)
            for version in (mutant(old, change) for change in piece.taken_out)
        )

    added = [node for name, node in definitions(new).items() if name not in owned]
    pieces = Comparison(added, broken_calls(old, new, old)).pieces(old, new)
    for piece in islice(pieces, MOST_PIECES):
        if not is_called_for(piece):
            yield f"it drops or changes `{brief(piece.text, 120)}`, which no test calls for. Keep it"
    if next(pieces, None):
        yield f"it drops or changes more than {MOST_PIECES} things. Change fewer"


def _renamed(old: Any, new: Any, unwanted: Collection[str]) -> Any:
    """With each name that is gone changed to that of the most alike new definition, to compare the two."""
    ours, theirs, code = definitions(old), definitions(new), ast.unparse(old)
    fresh = {name: node for name, node in theirs.items() if name not in ours}
    for name in sorted(ours.keys() - theirs.keys()):
        node, (owner, _, bare) = ours[name], name.rpartition(".")
        heirs = [n for n in fresh if n.rpartition(".")[0] == owner and sort_of(fresh[n]) == sort_of(node)]
        if bare not in unwanted:
            heirs = [n for n in heirs if owner == "self" and head(fresh[n]) == head(node).replace(name, n)]
        if heir := max(heirs, key=lambda other: likeness(node, fresh[other]), default=""):
            del fresh[heir]
            before, after = (n if owner == "self" else n.rpartition(".")[2] for n in (name, heir))
            code = after.join(re.split(rf"\b{re.escape(before)}\b", code))
    return uniform(code)


def _is_table(node: Any) -> bool:
    """Whether it gives one variable a value that holds a collection with entries."""
    value = getattr(node, "value", None) if node and len(defined_by(node)) == 1 else None
    return bool(value and any(getattr(inner, "elts", None) for inner in ast.walk(value)))


def _locals(node: Any) -> set[str]:
    return defined_in(node) | {*parameters(node)} if isinstance(node, FUNCTIONS) else set()


def _bypassed(old: Any, new: Any) -> Iterator[str]:
    """A definition may stop reading a table only to read another, and may not shadow a name that it read."""
    ours, theirs = definitions(old), definitions(new)
    kept = [name for name in ours if name in theirs and not name.startswith("self.")]
    tables = {name.rpartition(".")[2] for name in kept if _is_table(ours[name])}
    added = {name.rpartition(".")[2]: node for name, node in theirs.items() if name not in ours}

    def read(node: Any) -> set[str]:
        nodes = [node, *(added[name] for name in words(ast.unparse(node)) & added.keys())]
        attributes = {n.attr for each in nodes for n in ast.walk(each) if isinstance(n, ast.Attribute)}
        return attributes.union(*(names(each) - _locals(each) for each in nodes))

    for name in (name for name in kept if not isinstance(ours[name], ast.ClassDef)):
        before, after = read(ours[name]), read(theirs[name])
        hidden = _locals(theirs[name]) & names(ours[name]) & ours.keys() - _locals(ours[name])
        for other in sorted(hidden if tables & after - before else hidden | tables & before - after):
            yield f"{name} no longer uses {other}, which would then count for nothing. Change {other} instead"


def _unreachable(tree: ast.Module) -> set[str]:
    """The first line of each statement that follows a `return` or a `raise` in its block."""
    blocks = (getattr(node, name, None) for node in ast.walk(tree) for name in BLOCKS)
    pairs = (pair for block in blocks if isinstance(block, list) for pair in pairwise(block))
    return {head(node) for above, node in pairs if isinstance(above, ast.Return | ast.Raise)}


def _hiding(old: Any, new: Any, imported: set[str]) -> Iterator[ast.stmt]:
    """The new statements that hide an import, or a table of their class or its bases without keeping it."""
    ours, theirs = definitions(old), definitions(new)
    yield from (theirs[n] for n in sorted(imported & theirs.keys()) if not isinstance(theirs[n], IMPORTS))
    for scope in [*scopes(new)][1:]:
        for name, node in definitions(ast.Module([scope], [])).items():
            bare, value = name.rpartition(".")[2], getattr(node, "value", None)
            hidden: Any = (ours.get(f"{owner}.{bare}") for owner in (scope.name, *map(head, scope.bases)))
            if value and name not in ours and bare not in words(head(value)):
                yield from (
                    node for table in hidden if _is_table(table) and not is_within(table.value, value)
                )


def _overwriting(old: Any, new: Any) -> Iterator[ast.stmt]:
    """The module's new statements that may discard a value of the user's, as `TABLE['key'] = []` does."""
    owned = defined_in(old)
    statements = [*members(new)]
    for node in (statements[n] for n, m in paired(statements, [*members(old)]).items() if m is None):
        match node:
            case ast.Assign([ast.Subscript(owner) | ast.Attribute(owner) as target]):
                is_lossy: Any = names(owner) & owned and words(ast.unparse(target)) <= words(ast.unparse(old))
            case ast.Expr(ast.Call(ast.Attribute(attr=method))):
                is_lossy = words(filled(node)) & owned and method.endswith(REMOVING)
            case ast.AugAssign(op=operator):
                is_lossy = words(filled(node)) & owned and not isinstance(operator, ast.Add)
            case _:
                rebinds = defined_by(node) & owned and not getattr(node, "decorator_list", None)
                is_lossy = rebinds or isinstance(node, ast.Delete)
        if is_lossy:
            yield node
