"""Finds the fixed text that several texts have around the part that varies.

Fixed text ends at a line's end or at punctuation, unless it is long, so "How do I" is never a template.
Texts are grouped by their ends: the first clause and the last.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hive.proxy.records import Template

LONG = 32  # characters, that texts seldom share by chance
# Commas and apostrophes stand inside clauses, as do the marks in 1.5 and 12:30.
MARK = r"""(?:[\n?!;"`|=<>()\[\]{}“”«»—。：？！；「」【】（）؟।]|(?<!\d)[.:]|[.:](?!\d)|(?<= )-(?= ))"""
BREAK, LETTER = re.compile(MARK), re.compile(r"[^\W\d_]")
LAST_BREAK = re.compile(rf"(?s:.*){MARK}")


class End(NamedTuple):
    """A text's first or last clause."""

    is_last: bool
    clause: str


def varying(template: Template, text: str) -> str | None:
    """None if the template does not fit, or leaves nothing."""
    before, after = template
    if not (text.startswith(before) and text.endswith(after, len(before))):
        return None
    return text[len(before) : len(text) - len(after)].strip() or None


def ends_of(part: str) -> tuple[End, ...]:
    """Of a varying part. One that is a single short clause has none."""
    ends = End(False, _clause(part[: LONG + 1])), End(True, _clause(part[: -LONG - 2 : -1]))
    return tuple(end for end in ends if end.clause)


def narrowed(template: Template, texts: Sequence[str]) -> Template:
    """With all the fixed text that these texts share. They fit the template."""
    before = _fixed([text[: len(text) - len(template.after)] for text in texts], len(template.before))
    after = _fixed([text[len(before) :][::-1] for text in texts], len(template.after), is_last=True)
    return Template(before, after[::-1])


def _clause(start: str) -> str:
    """Up to the first break after a letter. A last clause is read, and kept, backwards."""
    letter = LETTER.search(start)
    if letter and (found := BREAK.search(start, letter.end())):
        return start[: found.start()].rstrip()
    return start[:LONG] if len(start) > LONG else ""


def _fixed(texts: list[str], known: int, is_last: bool = False) -> str:
    """Their common start, without whatever of it may be the users' own words."""
    first, last = min(texts), max(texts)
    shared = end = _shared(first, last)
    found = LAST_BREAK.match(first[: shared + 1], known, shared)
    if shared - (found.end() if found else known) < LONG:
        is_whole = all(BREAK.match(text[shared - 1 : shared + 2], 1) for text in texts)
        end = shared if is_whole else found.end() if found else known
    elif (space := first.rfind(" ", shared - LONG // 2, shared)) > 0:
        end = space
    fixed = first[known:end]
    if is_last:  # a text's own full stop comes before the fixed text that follows it
        fixed = fixed.rstrip(" .?!。？！؟।")
    return first[:known] + (fixed if LETTER.search(fixed) or len(fixed) >= LONG else "")


def _shared(one: str, other: str) -> int:
    """The length of their common start. Halving takes far fewer of Python's steps than a loop would."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one.startswith(other[low:middle], low) else (low, middle - 1)
    return low
