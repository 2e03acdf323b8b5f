"""Rewrites what tests do because they were written as a script: start a runner, or exit."""

import ast
import re

from hive.sandbox import reports
from hive.sandbox.syntax import LEAVES, hook, hook_at, place

# Without one of these, the tree is not read.
SIGNS = ("__main__", "main(", " main as ", "exit", "Exit", "quit(", *reports.SIGNS)
RUNNERS = ("unittest", "pytest")  # they would look for a file, so hive does their work
ENDINGS = {"unittest": "main", "pytest": "main", "sys": "exit", "os": "_exit"}


def as_script(tree: ast.Module, source: str) -> list[ast.stmt]:
    """Its statements, with those of its `__main__` block among them."""
    if not any(sign in source for sign in SIGNS):
        return tree.body
    tree.body = _with_main_block(tree.body)
    nodes = [node for node in ast.walk(tree) if type(node) not in LEAVES]
    spellings = _spellings(nodes)
    for node in nodes:
        if isinstance(node, ast.Compare):
            _compare_as_main(node)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name | ast.Attribute):
            if (library := spellings.get(_dotted(node.func))) in RUNNERS:
                vars(node).update(vars(hook_at(node, "__run_tests__", library)))
            elif library:
                node.func = hook_at(node, "__leave__").func
        elif isinstance(node, ast.FunctionDef) and re.search(rf"[Ee]xit\({node.name}\(", source):
            _note_statuses(node)
        for field in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, field, None), list):
                block[:] = [_as_leave(part, part is block[-1]) or part for part in block]
    if any(sign in source for sign in reports.SIGNS):
        reports.Reports(nodes).watch()
    return tree.body


def _with_main_block(body: list[ast.stmt]) -> list[ast.stmt]:
    guards = ("__name__ == '__main__'", "'__main__' == __name__")
    return [
        part
        for node in body
        for part in (node.body if isinstance(node, ast.If) and ast.unparse(node.test) in guards else [node])
    ]


def _compare_as_main(node: ast.Compare) -> None:
    if getattr(node.left, "id", "") == "__name__" and "'__main__'" in ast.unparse(node):
        node.left = ast.Constant("__main__", **place(node))


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return getattr(node, "id", "?")


def _spellings(nodes: list[ast.AST]) -> dict[str, str]:
    """The library behind each name by which the tests can call a runner or an exit."""
    found = {f"{library}.{function}": library for library, function in ENDINGS.items()}
    for node in nodes:
        if isinstance(node, ast.Import):
            aliases = (alias for alias in node.names if alias.name in ENDINGS)
            found |= {f"{alias.asname}.{ENDINGS[alias.name]}": alias.name for alias in aliases}
        elif isinstance(node, ast.ImportFrom) and node.module in ENDINGS:
            aliases = (alias for alias in node.names if alias.name in (ENDINGS[node.module], "*"))
            found |= {alias.asname or ENDINGS[node.module]: node.module for alias in aliases}
    if any(isinstance(node, ast.FunctionDef) and node.name == "main" for node in nodes):
        found.pop("main", None)
    return found


def _as_leave(node: ast.stmt, is_last: bool) -> ast.stmt | None:
    """The tests' own exit, marked so that it is not taken for the code's."""
    match node:
        case ast.Raise(ast.Name("SystemExit")):
            arguments: list[ast.expr] = []
        case ast.Raise(ast.Call(ast.Name("SystemExit"), arguments)):
            pass
        case ast.Expr(ast.Call(ast.Name("exit" | "quit"), arguments)) if is_last:  # or it is the code's own
            pass
        case _:
            return None
    leave = hook_at(node, "__leave__")
    leave.args = arguments
    return ast.copy_location(ast.Expr(leave), node)


def _note_statuses(function: ast.FunctionDef) -> None:
    """What it returns is the exit status, so `return 1` rejects as `sys.exit(1)` does."""
    for node in ast.walk(function):
        if isinstance(node, ast.Return) and node.value:
            node.value = hook("__status__", node.value)
