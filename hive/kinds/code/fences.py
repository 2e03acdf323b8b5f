"""Finds the fenced blocks of Markdown text, as models write them rather than as the standard has them."""

import re
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

# Backticks may open a block after prose, and tildes only on a line of their own.
OPENING = re.compile(
    r"(?:^(?P<margin>[ \t>]*+)(?P<fence>`{3,}+|~{3,}+)|(?<!`)(?P<late>`{3,}+))"
    r"[^\S\n]*+\{?\.?(?P<language>[\w+-]*+)(?:[ :,}][^\n`]{0,80}+)?[^\S\n]*+\n",
    re.MULTILINE,
)
AT_MARGIN = re.compile(r"\s*+\Z|\r?\n[\r\n]*+ {0,3}\S")
STRINGS = re.compile(
    r"""#[^\n]*+|(\"\"\"|''')(?:\\.|.)*?(?:\1|(?P<open>\Z))|(["'])(?:\\.|[^\n])*?(?:\3|$)""",
    re.DOTALL | re.MULTILINE,
)
MOST_AHEAD = 5000  # characters, in which to find that a comment's fence was not the last
MOST_INNER = 20  # fences inside the strings of one block


class Block(NamedTuple):
    language: str  # in lower case
    body: str  # without the indentation or the quoting that all its lines have
    start: int
    end: int
    is_quoted: bool


def blocks(text: str) -> Iterator[Block]:
    """One that is never closed runs to the end of the text."""
    position = 0
    while opening := OPENING.search(text, position):
        fence, start = opening["fence"] or opening["late"], opening.end()
        depth = (opening["margin"] or "").count(">")
        stop, position = _closing(text, start, fence, depth)
        yield Block(
            opening["language"].lower(), _body(text[start:stop], depth), opening.start(), position, depth > 0
        )


def ends_in_string(code: str) -> bool:
    """Whether Python source stops inside triple quotes."""
    if '"""' not in code and "'''" not in code:
        return False
    return any(token["open"] is not None for token in STRINGS.finditer(code))


def _body(lines: str, depth: int) -> str:
    return textwrap.dedent(re.sub(rf"(?m)^(?: *+> ?){{1,{depth}}}", "", lines) if depth else lines)


def _closing(text: str, start: int, fence: str, depth: int) -> tuple[int, int]:
    """The span of the first closing fence that is outside a string; or of the first, if all are inside."""
    first = None
    for number, span in enumerate(_closers(text, start, fence, depth)):
        if not ends_in_string(text[start : span[0]]):
            return span
        first = first or span
        if number == MOST_INNER:
            return first
    return first if first and ends_in_string(text[start:]) else (len(text), len(text))


def _closers(text: str, start: int, fence: str, depth: int) -> Iterator[tuple[int, int]]:
    """A block closes at the margin or after code. An indented fence with more code below it is a string's."""
    for found in re.compile(f"{fence}{fence[0]}*+").finditer(text, start):
        line_start = text.rfind("\n", 0, found.start()) + 1
        before = text[max(line_start, found.start() - 200) : found.start()]
        if not before.strip(" \t>" if depth else " \t"):
            if (
                depth
                or not before[3:]
                or AT_MARGIN.match(text, found.end())
                or _is_aligned(text, start, before)
            ):
                yield line_start, found.end()
        elif fence[0] == "`" and re.compile(r"[^\S\n]*+$", re.MULTILINE).match(text, found.end()):
            goes_on = re.compile(rf"\s*?\n[ \t]|(?:(?!\n{fence}).)*+\n{fence}\s*?$", re.DOTALL | re.MULTILINE)
            if "#" not in before or not goes_on.match(text, found.end(), found.end() + MOST_AHEAD):
                yield found.span()


def _is_aligned(text: str, start: int, indentation: str) -> bool:
    """With the fence that opened it, as in an item of a list."""
    return text.startswith((f"{indentation}`", f"{indentation}~"), text.rfind("\n", 0, start - 1) + 1)
