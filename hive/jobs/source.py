"""Reads a Python file: its text and tree, the names that it binds and uses, and the calls that fit it."""

import ast
import re
import symtable
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from tokenize import detect_encoding
from typing import Any

from hive.kinds.code.solution import BUILTINS, DEFINITIONS, parse, words

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
IMPORTS = (ast.Import, ast.ImportFrom)
BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")


class Uneditable(Exception):
    """The message completes "the code ..."."""


def decoded(data: bytes) -> str:
    """The text with its line ends as they are."""
    try:
        text = data.decode(encoding := _encoding(data))
    except (SyntaxError, UnicodeError, LookupError):
        raise Uneditable("is not UTF-8, nor in an encoding that it declares") from None
    if text.encode(encoding) != data:
        raise Uneditable(f"would change if it were saved again as {encoding}")
    return text


def encoded(text: str, like: bytes) -> bytes:
    """In the encoding that it declares, with any byte order mark of the file that it replaces."""
    try:
        return text.encode("utf-8-sig" if like.startswith(BOM_UTF8) else _encoding(text.encode()))
    except UnicodeEncodeError as error:
        lacking = error.object[error.start]
        raise Uneditable(f"has {lacking!a}, which the file's encoding lacks. Write it as an escape") from None


def text_of(data: bytes) -> str:
    """The text of any file, with `\\n` line ends. It may be lossy, so it is never written back."""
    try:
        return with_newline(decoded(data))
    except Uneditable:
        return with_newline(data.decode(errors="replace"))


def with_newline(text: str, newline: str = "\n") -> str:
    return re.sub(r"\r\n?|\n", newline, text)


def _encoding(data: bytes) -> str:
    return detect_encoding(iter(data.splitlines(keepends=True)).__next__)[0]


def tree_of(code: str) -> ast.Module:
    if isinstance(tree := parse(with_newline(code)), SyntaxError):
        raise Uneditable(f"is not valid Python at line {tree.lineno or 1}: {tree.msg}")
    return tree


def is_main(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)


def is_stub(body: list[ast.stmt]) -> bool:
    """Whether a body only holds the place of code."""
    lines = (ast.unparse(node) for node in body if not is_docstring(node))
    return all(line in ("pass", "...") or line.startswith("raise NotImplementedError") for line in lines)


def members(scope: Any) -> Iterator[Any]:
    """The statements of a module or a class, with those under an `if` or a `try`, but not the main block."""
    for node in (node for block in BLOCKS for node in getattr(scope, block, ())):
        yield node
        if not isinstance(node, DEFINITIONS) and not is_main(node):
            yield from members(node)


def scopes(scope: Any) -> Iterator[Any]:
    """A module, and its classes at any depth."""
    yield scope
    for node in members(scope):
        yield from scopes(node) if isinstance(node, ast.ClassDef) else ()


def defined_by(node: ast.AST) -> set[str]:
    """What a statement defines or assigns: names, or targets such as `table['key']`."""
    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return {name}
        case ast.Import(aliases) | ast.ImportFrom(names=aliases):
            return {alias.asname or alias.name for alias in aliases}
        case ast.Assign(targets) | ast.Tuple(targets) | ast.List(targets):
            return {name for target in targets for name in defined_by(target)}
        case ast.AnnAssign(target) | ast.Starred(target):
            return defined_by(target)
        case ast.Name() | ast.Attribute() | ast.Subscript():
            return {ast.unparse(node)}
    return {"__doc__"} if is_docstring(node) else set()


def defined_in(scope: ast.AST) -> set[str]:
    return {name for node in members(scope) for name in defined_by(node)}


def definitions(tree: Any) -> dict[str, Any]:
    """The statement that defines each `name` and `Class.name`, and the first that sets each `self.name`."""
    setters = [node for node in ast.walk(tree) if isinstance(node, ast.Assign | ast.AnnAssign)][::-1]
    found = {name: node for node in setters for name in defined_by(node) if re.fullmatch(r"self\.\w+", name)}
    for scope in scopes(tree):
        prefix = f"{scope.name}." if scope is not tree else ""
        found |= {prefix + name: node for node in members(scope) for name in defined_by(node)}
    return found


def keys_of(node: ast.AST) -> set[str]:
    """Two statements that share a key may be versions of each other."""
    match node:
        case ast.Expr(ast.Call(subject)) | ast.AugAssign(subject):
            return {f"{ast.unparse(subject)} ..."}
    return defined_by(node) or {f"<{type(node).__name__}>"}


def filled(node: ast.AST) -> str:
    """What a statement adds to or changes in place, as `table[key] = 1` and `names.append('root')` do."""
    match node:
        case (
            ast.Assign([ast.Subscript(owner)])
            | ast.AugAssign(owner)
            | ast.Expr(ast.Call(ast.Attribute(owner)))
        ):
            return ast.unparse(owner)
    return ""


@lru_cache(maxsize=16)
def undefined(code: str) -> frozenset[str]:
    """The globals and the attributes of `self` that code reads or exports, and does not define."""
    try:
        tree, tables = tree_of(code), [symtable.symtable(with_newline(code), "<answer>", "exec")]
    except (Uneditable, SyntaxError):
        return frozenset()
    read, bound = set[str](), set(BUILTINS)
    for table in tables:  # the loop appends to this list
        tables += table.get_children()
        for symbol in filter(symtable.Symbol.is_global, table.get_symbols()):
            (bound if symbol.is_assigned() or symbol.is_imported() else read).add(symbol.get_name())
    bound |= {f"self.{name}" for scope in [*scopes(tree)][1:] for name in defined_in(scope)}
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name("self" | "cls"), name, use):
                (bound if isinstance(use, ast.Store) else read).add(f"self.{name}")
            case ast.Assign([ast.Name("__all__")], ast.List() | ast.Tuple() as exports):
                read |= words(ast.unparse(exports))
    return frozenset(read - bound)


def callee(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


def parameters(function: Any) -> dict[str, Any]:
    """Each name, and its default or None."""
    args, plain = function.args, _positional(function)
    defaults = [*[None] * (len(plain) - len(args.defaults)), *args.defaults, *args.kw_defaults, None, None]
    others = [parameter and parameter.arg for parameter in (*args.kwonlyargs, args.vararg, args.kwarg)]
    return {name: default for name, default in zip(plain + others, defaults, strict=True) if name}


def renamed_parameters(old: Any, new: Any) -> dict[str, str]:
    """The new name of each parameter that has kept only its place."""
    ours, theirs = _positional(old), _positional(new)
    places = zip(ours, theirs, strict=False) if len(ours) <= len(theirs) else ()
    kept = parameters(old).keys() & parameters(new).keys()
    return {name: other for name, other in places if not kept & {name, other}}


def broken_calls(old: Any, new: Any, caller: Any) -> set[str]:
    """The calls in `caller` that fit a function of the `old` module, and none of the `new` one."""
    calls = [node for node in ast.walk(caller) if isinstance(node, ast.Call)]
    # `self.items.get(key)` is far more likely a dict's than the module's.
    calls = [call for call in calls if not isinstance(getattr(call.func, "value", None), ast.Attribute)]
    return _fitting(calls, old) - _fitting(calls, new)


def _fitting(calls: list[ast.Call], tree: Any) -> set[str]:
    functions = defaultdict[str, list[Any]](list)
    for name, node in definitions(tree).items():
        functions[name.removesuffix(".__init__").rpartition(".")[2]] += [node] * isinstance(node, FUNCTIONS)
    return {ast.unparse(call) for call in calls for node in functions[callee(call)] if _fits(call, node)}


def _fits(call: ast.Call, function: Any) -> bool:
    args, plain, every = function.args, _positional(function), parameters(function)
    keywords = {keyword.arg for keyword in call.keywords}
    if None in keywords or any(isinstance(argument, ast.Starred) for argument in call.args):
        return True
    n_given = len(call.args) + (plain[:1] in (["self"], ["cls"]))
    required = {name for name in (*plain[n_given:], *(arg.arg for arg in args.kwonlyargs)) if not every[name]}
    has_room = (args.vararg or n_given <= len(plain)) and (args.kwarg or keywords <= {*every})
    return bool(has_room) and required <= keywords


def _positional(function: Any) -> list[str]:
    return [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
