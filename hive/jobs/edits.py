"""Lays a reply's definitions over a file's, so that a model rewrites only what is wrong. Nothing is run."""

import ast
from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import NamedTuple

from hive.checks.prompt import is_filler
from hive.checks.solution import parse

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
IMPORTS = (ast.Import, ast.ImportFrom)
MAIN = "__name__ == '__main__'"


class Part(NamedTuple):
    """A statement, with the comments and blank lines above it."""

    key: str  # what it defines, or else what it says
    text: str
    node: ast.stmt


def parts(code: str) -> list[Part]:
    """None, if the code is not Python."""
    tree = parse(code)
    return _parts(code.split("\n"), tree.body, 0, None) if isinstance(tree, ast.Module) else []


def _parts(lines: list[str], body: list[ast.stmt], start: int, last: int | None) -> list[Part]:
    found = []
    for node, following in zip(body, [*body[1:], None], strict=False):
        if following and following.lineno == node.end_lineno:  # statements on one line stay together
            continue
        end = node.end_lineno if following else last
        found.append(Part(_key(node), "\n".join(lines[start:end]).rstrip(), node))
        start = end or 0
    return found


def _key(node: ast.stmt) -> str:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            roles = (one.attr for one in node.decorator_list if isinstance(one, ast.Attribute))
            return " ".join([node.name, *(role for role in roles if role in ("setter", "deleter"))])
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return name
        case ast.Expr(ast.Constant(str())):
            return "__doc__"
        case ast.If() if ast.unparse(node.test) == MAIN:
            return MAIN
    return ast.unparse(node)


def _members(part: Part) -> tuple[str, list[Part]]:
    """A class's first line, and the parts of its body."""
    node = part.node
    if not isinstance(node, ast.ClassDef) or node.body[0].lineno == node.lineno:
        return part.text, []
    lines, [again] = part.text.split("\n"), ast.parse(part.text, "<answer>").body
    assert isinstance(again, ast.ClassDef)
    start = min(one.lineno for one in (again.body[0], *getattr(again.body[0], "decorator_list", ()))) - 1
    return "\n".join(lines[:start]), _parts(lines, again.body, start, None)


def rewritten(code: str, reply: str) -> list[str]:
    """The definitions that both have and that differ, with a method as `Class.method`."""
    return list(_differences(parts(code), parts(reply), ""))


def _differences(old: list[Part], new: list[Part], prefix: str) -> Iterator[str]:
    known = {part.key: part for part in old}
    for part in (one for one in new if one.key in known):
        if _are_classes(known[part.key], part):
            yield from _differences(_members(known[part.key])[1], _members(part)[1], f"{part.key}.")
        elif ast.dump(known[part.key].node) != ast.dump(part.node) and not _is_placeholder(part.node):
            yield prefix + part.key


def _is_placeholder(node: ast.stmt) -> bool:
    """As in `def f(): ...  # unchanged`."""
    return isinstance(node, (*FUNCTIONS, ast.ClassDef)) and all(map(is_filler, node.body))


def _are_classes(old: Part, new: Part) -> bool:
    """Whether their bodies can be merged, which also needs the same indentation."""
    bodies = _members(old)[1], _members(new)[1]
    return all(bodies) and bodies[0][0].node.col_offset == bodies[1][0].node.col_offset


def merged(code: str, reply: str, taken: Collection[str]) -> str:
    """The file with all that is new in the reply, and with those of its `rewritten` that are `taken`."""
    if not (old := parts(code)):
        return f"{code.rstrip()}\n{reply}".strip() + "\n"
    return _merged(old, parts(reply), taken, "").strip("\n") + "\n"


def _merged(old: list[Part], new: list[Part], taken: Collection[str], prefix: str) -> str:
    result, known = list(old), {part.key for part in old}
    for n, part in enumerate(new):
        keys = [one.key for one in result]
        if part.key not in known:
            result.insert(
                _place_for(part, result, {one.key for one in new[n:]} & known), _spaced(part, prefix)
            )
            continue
        at = len(keys) - 1 - keys[::-1].index(part.key)  # the last is the one in force
        if not prefix and _are_classes(result[at], part):
            (head, ours), (new_head, theirs) = _members(result[at]), _members(part)
            body = _merged(ours, theirs, taken, f"{part.key}.")
            head = _under_comments(head, new_head) if getattr(part.node, "bases", ()) else head
            result[at] = result[at]._replace(text=f"{head}\n{body}")
        elif prefix + part.key in taken:
            result[at] = part._replace(text=_under_comments(result[at].text, part.text))
    return "\n".join(part.text for part in result)


def _place_for(part: Part, present: list[Part], following: set[str]) -> int:
    """An import goes below the others; anything else, above the first that may need it."""
    if isinstance(part.node, IMPORTS) or part.key == "__doc__":
        opens = [isinstance(one.node, IMPORTS) or one.key == "__doc__" for one in present]
        return 0 if part.key == "__doc__" or "__future__" in part.key else [*opens, False].index(False)
    needs = (one.key in following | {MAIN} and not isinstance(one.node, IMPORTS) for one in present)
    return [*needs, True].index(True)


def _spaced(part: Part, prefix: str) -> Part:
    gap = "" if isinstance(part.node, IMPORTS) else "\n" if prefix else "\n\n"
    return part._replace(text=gap + part.text.lstrip("\n"))


def _comments_above(text: str) -> list[str]:
    return list(takewhile(lambda line: line.lstrip()[:1] in ("", "#"), text.split("\n")))


def _under_comments(old: str, new: str) -> str:
    """The new statement, below the comments and blank lines that were above the old one."""
    return "\n".join(_comments_above(old) + new.split("\n")[len(_comments_above(new)) :])


def without(code: str, keys: Collection[str]) -> str:
    """The code less these definitions, with a method as `Class.method`."""
    kept = []
    for part in parts(code):
        head, members = _members(part)
        if part.key in keys:
            kept += _comments_above(part.text)
        else:
            kept += [head, *(one.text for one in members if f"{part.key}.{one.key}" not in keys)]
    return "\n".join(kept)


def definitions(code: str) -> list[str]:
    return [part.key for part in parts(code) if isinstance(part.node, (*FUNCTIONS, ast.ClassDef))]


def imports(code: str) -> list[str]:
    return [part.key for part in parts(code) if isinstance(part.node, IMPORTS)]


def owners(code: str) -> dict[str, str]:
    """The class of each method."""
    return {member.key: part.key for part in parts(code) for member in _members(part)[1]}


def outline(code: str) -> str:
    """What a file offers: its signatures and the names of its constants."""
    return "\n".join(line for part in parts(code) for line in _outline(part.node, ""))


def _outline(node: ast.stmt, indent: str) -> Iterator[str]:
    if (key := _key(node)).startswith("_") and key != "__init__":
        return
    if isinstance(node, FUNCTIONS):
        about = (ast.get_docstring(node) or "").partition("\n")[0][:80]
        word = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
        yield f"{indent}{word} {node.name}({ast.unparse(node.args)}): ...{f'  # {about}' * bool(about)}"
    elif isinstance(node, ast.ClassDef):
        yield f"{indent}class {node.name}:"
        yield from (line for inner in node.body for line in _outline(inner, f"{indent}    "))
    elif isinstance(node, ast.Assign | ast.AnnAssign) and key.isidentifier():
        yield f"{indent}{key} = ..."
