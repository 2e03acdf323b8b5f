"""Finds a whole program in a chat reply: one that reads its input and prints."""

import ast
import re
from collections.abc import Iterator

from hive.kinds.code.demos import bound_by, free_in
from hive.kinds.code.solution import BUILTINS, DEFINITIONS, names, parse, python_blocks, solutions

READS = re.compile(r"\b(?:input|stdin|fileinput)\b|\b(?:open|read)\(0")
PRINTS = re.compile(r"\b(?:print|stdout|write)\b")


def programs(reply: str) -> Iterator[str]:
    """Each block, with what it needs from those before it. The last that reads and prints comes first."""
    if len(fenced := python_blocks(reply)) < 2:
        yield from solutions(reply)
        return
    earlier: list[ast.stmt] = []
    ranked = []
    for block in fenced:
        tree = parse(block.body)
        body = tree.body if isinstance(tree, ast.Module) else []
        program = "\n".join([*map(ast.unparse, _needed(body, earlier)), block.body])
        runs = not body or not all(
            isinstance(node, (*DEFINITIONS, ast.Import, ast.ImportFrom)) for node in body
        )
        is_whole = runs and bool(READS.search(program) and PRINTS.search(program))
        ranked.append(((is_whole, not block.is_quoted, runs, block.start), program))
        earlier += body
    yield from (program for _, program in sorted(ranked, reverse=True))


def _needed(body: list[ast.stmt], earlier: list[ast.stmt]) -> list[ast.stmt]:
    own = BUILTINS.union(*map(_binds, body))
    missing, needed = set[str]().union(*map(_reads, body)) - own, []
    for node in reversed(earlier):
        if _binds(node) & missing:
            needed.append(node)
            missing = (missing - _binds(node)) | (_reads(node) - own)
    return needed[::-1]


def _binds(node: ast.stmt) -> set[str]:
    return {node.name} if isinstance(node, DEFINITIONS) else bound_by(node)


def _reads(node: ast.stmt) -> set[str]:
    return free_in(node) if isinstance(node, DEFINITIONS) else names(node)
