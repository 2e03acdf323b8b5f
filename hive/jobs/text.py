"""A Python file as bytes, as text and as a tree."""

import ast
import re
from codecs import BOM_UTF8
from tokenize import detect_encoding

from hive.kinds.code.solution import parse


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
