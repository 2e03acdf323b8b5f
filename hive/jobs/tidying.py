"""Mends the habits of small models in a reply: tests, demonstrations, copies and missing imports."""

import ast
import re
import sys
from collections.abc import Collection, Mapping

from hive.checks.solution import BUILTINS, names, parse
from hive.jobs.edits import IMPORTS, MAIN, Part, definitions, merged, parts


def without_asserts(code: str) -> str:
    """Beside a contract, a model's own asserts can only reject code that is right."""
    return "\n".join(part.text for part in parts(code) if not isinstance(part.node, ast.Assert))


def tidied(reply: str, code: str, asked: str, elsewhere: Collection[str]) -> str:
    """The reply less what nobody has `asked` for, as an edit of `code`. `elsewhere` is for other files."""
    pieces, defined, present = parts(reply), definitions(reply), definitions(code)
    last = max((n for n, part in enumerate(pieces) if part.key in defined), default=len(pieces))
    used = {name for part in [*pieces[: last + 1], *parts(code)] for name in names(part.node)}
    used |= {name for part in pieces if part.key == MAIN for name in names(part.node)}
    words = set(re.findall(r"\w+", asked))

    def belongs(n: int, part: Part) -> bool:
        if part.key in defined and part.key not in present:
            is_copy = part.key in elsewhere and part.key != "main"
            is_stray = part.key not in used | words and (bool(present) or part.key.startswith("test"))
            return not (is_copy or is_stray)
        is_needed = part.key in (MAIN, *used) or part.key.isupper() or isinstance(part.node, IMPORTS)
        return n <= last or is_needed or "print" in asked.lower()

    return "\n".join(part.text for n, part in enumerate(pieces) if belongs(n, part))


def with_imports(code: str, homes: Mapping[str, str]) -> str:
    """Adds the imports that small models forget. `homes` has the module of each name that others define."""
    if not isinstance(tree := parse(code), ast.Module):
        return code
    nodes = list(ast.walk(tree))
    bound = {getattr(node, field, None) for node in nodes for field in ("name", "asname", "arg")}
    bound = {name.partition(".")[0] for name in bound if isinstance(name, str)} | names(tree, ast.Store)
    owners = {getattr(node.value, "id", "") for node in nodes if isinstance(node, ast.Attribute)}
    lines = [
        f"from {homes[name]} import {name}" if name in homes else f"import {name}"
        for name in sorted(names(tree) - bound - BUILTINS)
        if name in homes or (name in owners and (name in sys.stdlib_module_names or name in homes.values()))
    ]
    return merged(code, "\n".join(lines), ()) if lines and "*" not in bound else code
