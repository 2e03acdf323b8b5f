"""Small parts for rewriting tests. A hook is a call of one of the methods that end `trial.py`."""

import ast
import os
from threading import RLock
from typing import Any

_parsing = (
    RLock()
)  # some releases of Python 3.11 and 3.12 raise SystemError if two threads build trees at once
LOAD = ast.Load()
LEAVES = {ast.Constant, ast.Name, ast.Load, ast.Store, ast.Eq, ast.USub, str, int, type(None), bool}


def _unlock() -> None:
    global _parsing
    _parsing = RLock()


os.register_at_fork(after_in_child=_unlock)


def parse_tree(source: str, name: str) -> ast.Module:
    with _parsing:
        return ast.parse(source, name)


def place(node: ast.stmt | ast.expr) -> dict[str, Any]:
    return {"lineno": node.lineno, "col_offset": node.col_offset}


def hook(name: str, argument: ast.expr) -> ast.Call:
    at = place(argument)
    return ast.Call(ast.Name(name, LOAD, **at), [argument], [], **at)


def hook_at(node: ast.stmt | ast.expr, name: str, *values: int | str | None) -> ast.Call:
    at = place(node)
    return ast.Call(ast.Name(name, LOAD, **at), [ast.Constant(value, **at) for value in values], [], **at)


def statement(call: ast.expr) -> ast.Expr:
    return ast.Expr(call, **place(call))


def inside(manager: ast.expr, body: list[ast.stmt]) -> ast.With:
    return ast.With([ast.withitem(manager)], body, **place(manager))


def callee(node: ast.AST | None) -> str:
    """The last name of the function that a call calls."""
    function = getattr(node, "func", None)
    return getattr(function, "id", "") or getattr(function, "attr", "")


def rejects(node: ast.stmt) -> bool:
    """Whether a statement is a way to say "this should not be reached"."""
    match node:
        case ast.Raise() | ast.Assert(ast.Constant() | ast.Call(ast.Name("__holds__"), [ast.Constant()])):
            return True
        case ast.Expr(call) | ast.Return(call) if callee(call) in ("__leave__", "__status__"):
            return any(status.value for status in vars(call)["args"] if type(status) is ast.Constant)
        case ast.Expr(call):
            return callee(call) == "fail"
    return False
