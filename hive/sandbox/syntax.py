"""Small parts for reading and rewriting tests. A hook is a call that `trial.py` provides."""

import ast
import os
from functools import cache
from threading import RLock

from hive.core.errors import TaskError, brief

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
EXPECTING = ("raises", "warns")  # pytest's assertions, which are not named `assert...`
EXITS = ("__leave__", "__status__")

# Some releases of Python 3.11 and 3.12 raise SystemError if two threads build trees at once.
_parsing = RLock()


def _unlock() -> None:
    global _parsing
    _parsing = RLock()


os.register_at_fork(after_in_child=_unlock)


def parse_tree(source: str, name: str) -> ast.Module:
    with _parsing:
        return ast.parse(source, name)


def unrunnable(reason: str) -> TaskError:
    return TaskError(f"the task's own tests cannot run: {brief(reason)}")


@cache
def _named(name: str) -> ast.Name:
    return ast.Name(name, ast.Load(), lineno=1, col_offset=0)


def hook(name: str, at: ast.stmt | ast.expr, *arguments: ast.expr) -> ast.Call:
    return ast.Call(_named(name), [*arguments], [], lineno=at.lineno, col_offset=at.col_offset)


def constant(value: int | str | None) -> ast.Constant:
    return ast.Constant(value, lineno=1, col_offset=0)


def inside(manager: ast.expr, body: list[ast.stmt]) -> ast.With:
    return ast.With([ast.withitem(manager)], body, lineno=body[0].lineno, col_offset=body[0].col_offset)


def callee(node: ast.AST | None) -> str:
    """The last name of the function that a call calls."""
    function = getattr(node, "func", None)
    return getattr(function, "id", "") or getattr(function, "attr", "")


def dotted(node: ast.expr) -> str:
    """As `os.path.join`. What is not a name stands as `?`."""
    return (
        f"{dotted(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "?")
    )


def is_assertion(call: ast.Call, tests: str) -> bool:
    """As `self.assertEqual(...)`, `pytest.raises(...)`, or an exit whose status the tests work out.

    A function that the `tests` define is judged by its body, and not by its name.
    """
    if (name := callee(call)) in EXITS:
        handed_on = (status for status in call.args if isinstance(status, ast.Call))
        names = (callee(part) for status in handed_on for part in ast.walk(status) if type(part) is ast.Call)
        is_computed = any(type(status) not in (ast.Constant, ast.JoinedStr) for status in call.args)
        return is_computed and not any(name == "__runner__" or f"def {name}(" in tests for name in names)
    return (name.startswith("assert") or name in EXPECTING) and f"def {name}(" not in tests


def rejects(node: ast.AST) -> bool:
    """Whether it is a statement that fails whenever it is reached."""
    match node:
        case ast.Assert(ast.Constant(value) | ast.Call(ast.Name("__holds__"), [ast.Constant(value)])):
            return not value
        case ast.Expr(ast.Call(args=statuses) as call) | ast.Return(ast.Call(args=statuses) as call):
            is_fault = any(
                type(status) is ast.JoinedStr or (type(status) is ast.Constant and status.value)
                for status in statuses
            )
            return callee(call) == "fail" or (callee(call) in EXITS and is_fault)
    return isinstance(node, ast.Raise)


def demands_error(node: ast.Try | ast.TryStar, siblings: list[ast.stmt]) -> bool:
    """Whether the tests fail unless the body of this `try` raises."""
    following = siblings[siblings.index(node) + 1 :][:1]
    jumps = any(isinstance(h.body[-1], ast.Continue | ast.Break | ast.Return) for h in node.handlers)
    return any(map(rejects, node.body + node.orelse + following * jumps))
