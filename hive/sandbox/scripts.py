"""Rewrites what tests do because they were written as a script: start a runner, or exit.

Their own exit is marked, so that the code cannot end the tests early with one of its own.
"""

import ast
import re

from hive.sandbox.syntax import constant, dotted, hook

SIGNS = ("__main__", "main(", " main as ", "exit", "Exit", "quit(")  # without one, the tree is not read
RUNNERS = ("unittest", "pytest")  # they would look for a file, so hive does their work
ENDINGS = {"unittest": "main", "pytest": "main", "sys": "exit", "os": "_exit"}


def as_script(tree: ast.Module, source: str) -> None:
    if not any(map(source.__contains__, SIGNS)):
        return
    tree.body = [part for node in tree.body for part in _without_main_guard(node)]
    nodes = list(ast.walk(tree))
    spellings = _spellings(nodes)
    for node in nodes:
        if isinstance(node, ast.Compare) and dotted(node.left) == "__name__":
            node.left = constant("__main__") if "'__main__'" in ast.unparse(node) else node.left
        elif isinstance(node, ast.Call) and (library := spellings.get(dotted(node.func))):
            runs = hook("__runner__", node, constant(library))
            vars(node).update(vars(runs if library in RUNNERS else hook("__leave__", node, *node.args)))
        elif isinstance(node, ast.FunctionDef) and re.search(rf"[Ee]xit\({node.name}\(", source):
            _note_statuses(node)
        for field in ("body", "orelse", "finalbody"):
            if isinstance(block := getattr(node, field, None), list):
                block[:] = [_as_leave(part, part is block[-1]) for part in block]


def _without_main_guard(node: ast.stmt) -> list[ast.stmt]:
    guards = ("__name__ == '__main__'", "'__main__' == __name__")
    return node.body if isinstance(node, ast.If) and ast.unparse(node.test) in guards else [node]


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


def _as_leave(node: ast.stmt, is_last: bool) -> ast.stmt:
    match node:
        case ast.Raise(ast.Name("SystemExit")):
            arguments: list[ast.expr] = []
        case ast.Raise(ast.Call(ast.Name("SystemExit"), arguments)):
            pass
        case ast.Expr(ast.Call(ast.Name("exit" | "quit"), arguments)) if is_last:  # or it is the code's own
            pass
        case _:
            return node
    return ast.copy_location(ast.Expr(hook("__leave__", node, *arguments)), node)


def _note_statuses(function: ast.FunctionDef) -> None:
    """What it returns is the exit status, so `return 1` rejects as `sys.exit(1)` does."""
    for node in ast.walk(function):
        if isinstance(node, ast.Return) and node.value:
            node.value = hook("__status__", node.value, node.value)
