"""Mends the habits of small models in a reply: tests, demonstrations, copies and missing imports."""

import ast
import sys
from collections.abc import Collection, Mapping
from itertools import islice

from hive.core.thinking import reply_of
from hive.jobs.edits import Edit
from hive.jobs.parts import IMPORTS, MAIN, Part, bound_by, definitions, parts
from hive.jobs.wishes import Wishes
from hive.kinds.code.fences import Block, blocks
from hive.kinds.code.solution import BUILTINS, MOST_BLOCKS, names, parse


def without_asserts(code: str) -> str:
    """Beside a contract, a model's own asserts can only reject code that is right."""
    return "\n".join(part.text for part in parts(code) if not isinstance(part.node, ast.Assert))


def tidied(reply: str, code: str, wishes: Wishes, elsewhere: Collection[str], mends: bool = False) -> str:
    """The reply to `code`, less what nobody asked for. Names in `elsewhere` belong to other files."""
    pieces, defined, present = parts(reply), definitions(reply), definitions(code)
    last = max((n for n, part in enumerate(pieces) if part.key in defined), default=len(pieces))
    staying = [*pieces[: last + 1], *parts(code), *(part for part in pieces if part.key == MAIN)]
    used = {name for part in staying for name in _free(part.node)}
    wording = wishes.wording
    used |= {word for word in wishes.tested | wording.asked if len(word) > 2 or word in defined}
    used |= wording.mentioned.intersection(defined)

    def belongs(n: int, part: Part) -> bool:
        if part.key in defined and part.key not in present:
            is_copy = part.key in elsewhere and part.key != "main"
            is_stray = part.key not in used and (mends or part.key.startswith("test"))
            return not (is_copy or is_stray)
        is_needed = any(name in (MAIN, *used) or name.isupper() for name in bound_by(part.node))
        return n <= last or is_needed or isinstance(part.node, IMPORTS) or "print" in wording.affirmed.lower()

    return "\n".join(part.text for n, part in enumerate(pieces) if belongs(n, part))


def _free(node: ast.stmt) -> set[str]:
    arguments = {inner.arg for inner in ast.walk(node) if isinstance(inner, ast.arg)}
    return names(node) - arguments - names(node, ast.Store)


def own_blocks(reply: str, path: str, tested: Collection[str]) -> str:
    """Of a reply with a block for each file, those that define what is `tested`, or else that name `path`."""
    text = reply_of(reply)
    found = list(islice(blocks(text), MOST_BLOCKS))

    def label(block: Block) -> str:
        above = text[: block.start].rstrip().rpartition("\n")[2]
        return " ".join([above, *text[block.start : block.end].split("\n")[:2]])

    own = [block for block in found if set(definitions(block.body)) & set(tested)]
    own = own or [block for block in found if path.rpartition("/")[2] in label(block)]
    return "\n\n".join(text[block.start : block.end] for block in own) if own and len(found) > 1 else reply


def with_imports(reply: str, homes: Mapping[str, str], code: str = "") -> str:
    """Adds the imports that small models forget, and that `code`, the file to be edited, lacks too.

    `homes` has the module of each name that other files define.
    """
    tree, present = parse(reply), parse(code)
    if isinstance(tree, SyntaxError) or isinstance(present, SyntaxError):
        return reply
    nodes = [*ast.walk(tree), *ast.walk(present)]
    bound = {getattr(node, field, None) for node in nodes for field in ("name", "asname", "arg")}
    bound = {name.partition(".")[0] for name in bound if isinstance(name, str)}
    bound |= names(tree, ast.Store) | names(present, ast.Store)
    owners = {getattr(node.value, "id", "") for node in nodes if isinstance(node, ast.Attribute)}
    lines = [
        f"from {homes[name]} import {name}" if name in homes else f"import {name}"
        for name in sorted(names(tree) - bound - BUILTINS)
        if name in homes or (name in owners and (name in sys.stdlib_module_names or name in homes.values()))
    ]
    if not lines or "*" in bound:
        return reply
    edit = Edit(reply, "\n".join(lines))
    return edit.applied(edit.changes)
