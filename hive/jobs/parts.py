"""What code defines and uses, and the extracts of it that prompts show. Nothing here edits a file."""

import ast
import re
from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import NamedTuple

from hive.kinds.code.solution import names, parse

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
MAIN, DOCSTRING = "__name__ == '__main__'", "__doc__"


class Part(NamedTuple):
    """A statement, with the comments and blank lines above it."""

    key: str
    text: str
    node: ast.stmt


def parts(code: str) -> list[Part]:
    """The top-level statements, or an empty list if the code is not Python."""
    tree = parse(code)
    return _parts(code.split("\n"), tree.body, 0, None) if isinstance(tree, ast.Module) else []


def _parts(lines: list[str], body: list[ast.stmt], start: int, last: int | None) -> list[Part]:
    found = []
    for node, following in zip(body, [*body[1:], None], strict=False):
        if following and following.lineno == node.end_lineno:  # statements on one line stay together
            continue
        end = node.end_lineno if following else last
        found.append(Part(key_of(node), "\n".join(lines[start:end]).rstrip(), node))
        start = end or 0
    return found


def key_of(node: ast.stmt) -> str:
    """The one name that it defines, if there is one."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return name
        case ast.Expr(ast.Constant(str())):
            return DOCSTRING
        case ast.If() if ast.unparse(node.test) == MAIN:
            return MAIN
    return ""


def bound_by(node: ast.AST) -> set[str]:
    """The names that a statement gives to its scope. `import a.b` gives `a` and `a.b`."""
    if isinstance(node, ast.stmt) and (key := key_of(node)):
        return {key}
    match node:
        case ast.alias(name, asname):
            return {asname} if asname else {name, name.partition(".")[0]}
        case ast.Name(name, ast.Store()):
            return {name}
        case ast.comprehension():
            return set()
    return {name for child in ast.iter_child_nodes(node) for name in bound_by(child)}


def written_by(node: ast.AST) -> set[str]:
    """The names that a statement binds or mutates, as `T` in `T[k] = 1` or `T.append(1)`. No loop targets."""
    match node:
        case ast.Name(name, ast.Store()):
            return {name}
        case (
            ast.Subscript(ctx=ast.Store())
            | ast.Attribute(ctx=ast.Store())
            | ast.Expr(ast.Call(ast.Attribute()))
        ):
            return {re.split(r"\W", ast.unparse(node))[0]} - {""}
        case ast.comprehension():
            return set()
    own = node.target if isinstance(node, ast.For) else None
    return {name for child in ast.iter_child_nodes(node) if child is not own for name in written_by(child)}


def used_by(node: ast.AST) -> set[str]:
    """The names and attributes that it reads, less its functions' own variables."""
    used = {name for child in ast.iter_child_nodes(node) for name in used_by(child)}
    match node:
        case ast.Name(name, ast.Load()) | ast.Attribute(attr=name) | ast.AugAssign(ast.Name(name)):
            return used | {name}
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            own = {inner.arg for inner in ast.walk(node.args) if isinstance(inner, ast.arg)}
            own |= names(node, ast.Store)
            for inner in ast.walk(node):
                own -= {*getattr(inner, "names", ()), getattr(inner, "attr", "")}  # `global n`, and `self.n`
            return used - (own - names(node.args))
    return used


def is_used(name: str, code: str) -> bool:
    """Whether code may read or import it, or list it as in `__all__`."""
    if name not in code:
        return False
    if isinstance(tree := parse(code), SyntaxError):
        return True
    imported = (node.name for node in ast.walk(tree) if isinstance(node, ast.alias))
    listed = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return name in (*used_by(tree), *imported, *listed)


def first_line(node: ast.stmt) -> int:
    """Where a statement begins, counting its decorators."""
    return min(inner.lineno for inner in (node, *getattr(node, "decorator_list", ())))


def _members(part: Part) -> tuple[str, list[Part]]:
    """A class's first line, and the parts of its body."""
    node = part.node
    if not isinstance(node, ast.ClassDef) or node.body[0].lineno == node.lineno:
        return part.text, []
    lines, again = part.text.split("\n"), ast.parse(part.text, "<answer>").body[-1]
    assert isinstance(again, ast.ClassDef)
    start = first_line(again.body[0]) - 1
    return "\n".join(lines[:start]), _parts(lines, again.body, start, None)


def without(code: str, keys: Collection[str]) -> str:
    """The code less these definitions, with a method as `Class.method`."""
    kept: list[str] = []
    for part in parts(code):
        head, members = _members(part)
        if part.key in keys:
            kept += takewhile(lambda line: line.lstrip()[:1] in ("", "#"), part.text.split("\n"))
        else:
            kept += [head, *(member.text for member in members if f"{part.key}.{member.key}" not in keys)]
    return "\n".join(kept)


def definitions(code: str) -> list[str]:
    return [part.key for part in parts(code) if isinstance(part.node, DEFINITIONS)]


def owners(code: str) -> dict[str, str]:
    """The class of each method."""
    return {member.key: part.key for part in parts(code) for member in _members(part)[1]}


def outline(code: str) -> str:
    """What a file offers: its signatures and the names of its constants."""
    return "\n".join(line for part in parts(code) for line in _outline(part.node, ""))


def _outline(node: ast.stmt, indent: str) -> Iterator[str]:
    if (key := key_of(node)).startswith("_") and key != "__init__":
        return
    if isinstance(node, FUNCTIONS):
        about = (ast.get_docstring(node) or "").partition("\n")[0][:80]
        word = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
        yield f"{indent}{word} {node.name}({ast.unparse(node.args)}): ...{f'  # {about}' * bool(about)}"
    elif isinstance(node, ast.ClassDef):
        yield f"{indent}class {node.name}:"
        yield from (line for inner in node.body for line in _outline(inner, f"{indent}    "))
    elif key.isidentifier():
        yield f"{indent}{key} = ..."
