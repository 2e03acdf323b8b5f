"""A Python file as bytes, as text and as a LibCST tree, with nothing lost between them."""

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher
from functools import lru_cache
from tokenize import detect_encoding

import libcst as cst

from hive.kinds.code.solution import parse

LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")  # `splitlines` would also end one at a form feed
MOST_DEPTH = 1000  # far deeper, LibCST's parser overflows the stack and ends the process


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
    """In the encoding of the file that it replaces, with any byte order mark."""
    try:
        return text.encode(_encoding(like or text.encode()))
    except UnicodeEncodeError as error:
        raise Uneditable(
            f"has {error.object[error.start]!a}, which the file's encoding lacks. Write it as an escape"
        ) from None
    except (SyntaxError, LookupError):
        raise Uneditable("declares an unknown encoding") from None


def text_of(data: bytes) -> str:
    """The text of any file, with `\\n` line ends. It may be lossy, so it is never written back."""
    try:
        return with_newline(decoded(data), "\n")
    except Uneditable:
        return with_newline(data.decode(errors="replace"), "\n")


def with_newline(text: str, newline: str) -> str:
    return re.sub(r"\r\n?|\n", newline, text)


def _encoding(data: bytes) -> str:
    return detect_encoding(iter(data.splitlines(keepends=True)).__next__)[0]


@lru_cache(maxsize=32)
def tree_of(code: str) -> cst.Module:
    if isinstance(parsed := parse(code), SyntaxError):
        raise Uneditable(f"is not valid Python at line {parsed.lineno or 1}: {parsed.msg}")
    if _depth(parsed) > MOST_DEPTH:
        raise Uneditable("is nested too deeply")
    try:
        with shallow():
            tree = cst.parse_module(code).with_changes(has_trailing_newline=code.endswith(("\n", "\r")))
            if len(_lines(tree)) != len(LINE.findall(code)):
                raise Uneditable("has lines that LibCST would lose")
    except (cst.ParserSyntaxError, cst.CSTValidationError) as refusal:
        raise Uneditable(f"has syntax that LibCST cannot read ({refusal})") from None
    return tree


def _depth(tree: ast.AST) -> int:
    """The depth of LibCST's tree, in which each operand of `and` or `or` adds a level."""
    deepest, left = 0, [(tree, 0)]
    while left:
        node, depth = left.pop()
        depth += len(node.values) if isinstance(node, ast.BoolOp) else 1
        deepest = max(deepest, depth)
        left += ((child, depth) for child in ast.iter_child_nodes(node))
    return deepest


@contextmanager
def shallow() -> Iterator[None]:
    """Turns a RecursionError from LibCST's tree walks into `Uneditable`."""
    try:
        yield
    except RecursionError:
        raise Uneditable("is nested too deeply") from None


def printed(edited: cst.Module, code: str) -> str:
    """LibCST drops a form feed before a statement, and some spaces, so unedited lines come from `code`."""
    before, after, exact = _lines(tree_of(code)), LINE.findall(edited.code), LINE.findall(code)
    if before != exact:
        for old, new, size in SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks():
            after[new : new + size] = exact[old : old + size]
    return "".join(after)


@lru_cache(maxsize=32)
def _lines(tree: cst.Module) -> list[str]:
    return LINE.findall(tree.code)


@lru_cache(maxsize=4096)
def meaning(statement: cst.CSTNode) -> ast.stmt:
    """The statement's AST, which has no layout or comments."""
    return ast.parse(text_for(statement), "<answer>").body[0]


def meanings(line: cst.CSTNode) -> list[ast.stmt]:
    """The AST of each statement on a line, which semicolons may separate."""
    return [*map(meaning, line.body if isinstance(line, cst.SimpleStatementLine) else [line])]


def text_for(node: cst.CSTNode) -> str:
    return cst.Module([]).code_for_node(node)


def sense(statement: cst.CSTNode) -> str:
    """Equal for statements of the same meaning."""
    return ast.dump(meaning(statement))
