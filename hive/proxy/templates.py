"""Reads the ends of texts, and finds the fixed text that several have around the part that varies."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hive.proxy.records import Template

SHORT, LONG = 8, 32  # characters that texts often share by chance, and that they seldom do
# What ends a clause. Commas and apostrophes do not, nor do the marks in 1.5 and 12:30.
MARK = r"""(?:[\n?!;"`|=<>()\[\]{}“”«»—。：？！；「」【】（）؟।]|(?<!\d)[.:]|[.:](?!\d)|(?<= )-(?= ))"""
BREAK, LAST_BREAK, LETTER = re.compile(MARK), re.compile(rf"(?s:.*){MARK}"), re.compile(r"[^\W\d_]")
STOPS = " .?!。？！؟।"


class End(NamedTuple):
    """How a text begins or ends. "Spam?" is a clause, and "How do I" is only its first few characters."""

    text: str  # backwards, if it is the last
    is_last: bool
    is_clause: bool


def varying(template: Template, text: str) -> str | None:
    """None if the template does not fit, or leaves nothing."""
    before, after = template
    if not (text.startswith(before) and text.endswith(after, len(before))):
        return None
    return text[len(before) : len(text) - len(after)].strip() or None


def ends_of(part: str) -> tuple[End, ...]:
    """On each side, its clause, which is cut short if it is long, and its first few characters."""
    ends = []
    for is_last, start in enumerate((part[:LONG], part[: -LONG - 1 : -1])):
        if not (letter := LETTER.search(start)):
            continue
        if found := BREAK.search(start, letter.end()):
            ends.append(End(start[: found.start()].rstrip(), bool(is_last), True))
        elif len(start) == LONG:
            ends.append(End(start, bool(is_last), True))
        if letter.end() < SHORT < len(part):
            ends.append(End(start[:SHORT], bool(is_last), False))
    return tuple(ends)


def narrowed(template: Template, texts: Sequence[str], end: End) -> Template:
    """With the fixed text that these texts share. They fit the template, and have this end within it."""
    cut = len(template.after)
    least = [SHORT if not end.is_clause and end.is_last == is_last else LONG for is_last in (False, True)]
    starts = [text[: len(text) - cut] for text in texts]
    before = template.before + _fixed(min(starts), max(starts), len(template.before), least[0])
    # Only so much is turned round as the first two share.
    room = min(map(len, texts)) - len(before)
    reach = min(room, _shared(texts[0][::-1], texts[1][::-1]) + 2)
    endings = [text[len(text) - reach :][::-1] for text in texts]
    after = _fixed(min(endings), max(endings), cut, least[1]).rstrip(STOPS)  # the stop is the user's
    return Template(before, after[::-1] + template.after)


def _fixed(first: str, last: str, known: int, least: int) -> str:
    """What follows the known part in both, up to its last break, or to a word's end if `least` more follow.

    So a word or two that the users' own texts happen to share are left to them.
    """
    shared = _shared(first, last)
    found = LAST_BREAK.match(first[known:shared] + "0")  # as a digit might follow
    end = known + (found.end() if found else 0)
    if all(BREAK.match(text, shared - 1) for text in (first, last)):
        end = shared
    elif shared - end >= (LONG if LETTER.search(first, known, end) else least):
        is_whole = not any(text[shared : shared + 1].isalnum() for text in (first, last))
        space = first.rfind(" ", max(end + 1, shared - LONG // 2), shared)
        end = shared if is_whole or space < 0 else space
    return first[known:end] if first[known:end].strip() else ""


def _shared(one: str, other: str) -> int:
    """The length of their common start. Halving takes far fewer of Python's steps than a loop would."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one.startswith(other[low:middle], low) else (low, middle - 1)
    return low
