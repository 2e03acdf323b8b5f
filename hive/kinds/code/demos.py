"""Takes out of a solution the statements that only show it at work, such as `print(f(input()))`."""

import ast
import re
from collections.abc import Iterator

from hive.kinds.code.solution import BUILTINS, DEFINITIONS, defined, names, parse

SHOWING = re.compile(r"\b(?:print|pprint|input|assert|stdin|stdout|argv|parse_args|main|testmod)\b")
MAY_SHOW = re.compile(r"^(?!def |async |class |import |from |[\s#@)]|$)", re.MULTILINE)


def without_demos(code: str, tests: str) -> Iterator[str]:
    """Yields the code without what prints, reads or asserts, and then also without other top-level calls."""
    own, wanted = defined(code), set(re.findall(r"\w+", tests))
    if not MAY_SHOW.search(code) or not (own & wanted or "def check(" in tests):
        return
    if not isinstance(tree := parse(code), ast.Module):
        return
    lines, previous = re.split(r"\r\n?|\n", code), set[ast.stmt]()
    for uses in (set(), own):
        if (demos := _demos(tree.body, uses, wanted)) != previous:
            yield _without(lines, tree.body, demos)
        previous = demos


def keeps_state(code: str) -> bool:
    """Whether running a demonstration could change what the code does afterwards."""
    return bool(re.search(r"\b(?:global|class)\b|^[\w.]++(?::[^=\n]*+)? ?=", code, re.MULTILINE))


def _demos(body: list[ast.stmt], uses: set[str], wanted: set[str]) -> set[ast.stmt]:
    definitions = {node for node in body if isinstance(node, DEFINITIONS)}
    needed = wanted.union(*map(free_in, definitions))
    # A name that only a demonstration uses, such as a plotting library, belongs to that demonstration.
    uses = uses.union(
        *(names(node) - needed - BUILTINS for node in set(body) - definitions if names(node) & uses)
    )
    demos: set[ast.stmt] = set()
    feeding: set[str] = set()
    for node in reversed([node for node in body if node not in definitions]):
        bound = bound_by(node) - _hidden(node)
        shows = bool(names(node) & uses or SHOWING.search(ast.unparse(node)))
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        if not bound & needed and (bound & feeding or (shows and not is_import)):
            demos.add(node)
            feeding |= names(node)
        else:
            needed |= names(node)
    return demos


def free_in(definition: ast.stmt) -> set[str]:
    """The names that it takes from the module."""
    nodes = list(ast.walk(definition))
    shared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    local = names(definition, ast.Store) | {node.arg for node in nodes if isinstance(node, ast.arg)}
    return names(definition) - local | shared


def bound_by(statement: ast.stmt) -> set[str]:
    """The names that it sets, or into whose values it stores."""
    bound = names(statement, ast.Store)
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, DEFINITIONS):
            bound.add(node.name)
        elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            bound |= names(node.value)
    return bound


def _hidden(statement: ast.stmt) -> set[str]:
    """As `area = area(2)` hides a function behind its result, where `f = cache(f)` only wraps it."""
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Name(called))) if name == called:
            return {name}
    return set()


def _without(lines: list[str], body: list[ast.stmt], demos: set[ast.stmt]) -> str:
    def numbers(nodes: set[ast.stmt]) -> set[int]:
        return {n for node in nodes for n in range(node.lineno, (node.end_lineno or node.lineno) + 1)}

    gone = numbers(demos) - numbers(set(body) - demos)
    return "\n".join(line for n, line in enumerate(lines, 1) if n not in gone).rstrip()
