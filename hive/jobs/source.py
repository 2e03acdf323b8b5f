"""The names that a Python file's statements bind and use."""

import ast
import re
import symtable
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from hive.jobs.text import Uneditable, tree_of, with_newline
from hive.kinds.code.solution import BUILTINS, words

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")


def is_main(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)


def is_stub(body: list[ast.stmt]) -> bool:
    """Whether a body only holds the place of code."""
    lines = (ast.unparse(node) for node in body if not is_docstring(node))
    return all(line in ("pass", "...") or line.startswith("raise NotImplementedError") for line in lines)


def members(scope: Any) -> Iterator[Any]:
    """The statements of a module or a class, with those under an `if` or a `try`, but not the main block."""
    for node in (node for block in BLOCKS for node in getattr(scope, block, ())):
        yield node
        if not isinstance(node, DEFINITIONS) and not is_main(node):
            yield from members(node)


def scopes(scope: Any) -> Iterator[Any]:
    """A module, and its classes at any depth."""
    yield scope
    for node in members(scope):
        yield from scopes(node) if isinstance(node, ast.ClassDef) else ()


def defined_by(node: ast.AST) -> set[str]:
    """What a statement defines or assigns: names, or targets such as `table['key']`."""
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return {name}
        case ast.Import(aliases) | ast.ImportFrom(names=aliases):
            return {alias.asname or alias.name for alias in aliases}
        case ast.Assign(targets) | ast.Tuple(targets) | ast.List(targets):
            return {name for target in targets for name in defined_by(target)}
        case ast.AnnAssign(target) | ast.Starred(target):
            return defined_by(target)
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return {ast.unparse(node)}
    return {"__doc__"} if is_docstring(node) else set()


def defined_in(scope: ast.AST) -> set[str]:
    return {name for node in members(scope) for name in defined_by(node)}


def definitions(tree: Any) -> dict[str, Any]:
    """The statement that defines each `name` and `Class.name`, and the first that sets each `self.name`."""
    setters = [node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.AnnAssign)][::-1]
    found = {name: node for node in setters for name in defined_by(node) if re.fullmatch(r"self\.\w+", name)}
    for scope in scopes(tree):
        prefix = f"{scope.name}." if scope is not tree else ""
        found |= {prefix + name: node for node in members(scope) for name in defined_by(node)}
    return found


def keys_of(node: ast.AST) -> set[str]:
    """Two statements that share a key may be versions of each other."""
    match node:
        case ast.Expr(ast.Call(subject)) | ast.AugAssign(subject):
            return {f"{ast.unparse(subject)} ..."}
    return defined_by(node) or {f"<{type(node).__name__}>"}


def filled(node: ast.AST) -> str:
    """What a statement adds to or changes in place, as `table[key] = 1` and `names.append('root')` do."""
    match node:
        case (
            ast.Assign([ast.Subscript(owner)])
            | ast.AugAssign(owner)
            | ast.Expr(ast.Call(ast.Attribute(owner)))
        ):
            return ast.unparse(owner)
    return ""


@lru_cache(maxsize=16)
def undefined(code: str) -> frozenset[str]:
    """The globals and the attributes of `self` that code reads or exports, and does not define."""
    try:
        tree, tables = tree_of(code), [symtable.symtable(with_newline(code), "<answer>", "exec")]
    except (Uneditable, SyntaxError):
        return frozenset()
    read, bound = set[str](), set(BUILTINS)
    for table in tables:  # the loop appends to this list
        tables += table.get_children()
        for symbol in filter(symtable.Symbol.is_global, table.get_symbols()):
            (bound if symbol.is_assigned() or symbol.is_imported() else read).add(symbol.get_name())
    bound |= {f"self.{name}" for scope in [*scopes(tree)][1:] for name in defined_in(scope)}
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name("self" | "cls"), name, use):
                (bound if isinstance(use, ast.Store) else read).add(f"self.{name}")
            case ast.Assign([ast.Name("__all__")], ast.List() | ast.Tuple() as exports):
                read |= words(ast.unparse(exports))
    return frozenset(read - bound)
