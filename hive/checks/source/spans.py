"""Finds a string in a text, however its white space and capitals were copied."""

import re
from collections.abc import Iterator
from itertools import islice

from hive.checks.source.reading import Reading

MOST_PLACES = 1000  # of one string
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"  # Thai, Chinese, …
# A copy starts and ends between these: a number, a word, some white space, or any other character.
CHUNK = re.compile(rf"\d+|(?:[^\W\d_{UNSPACED}][\u0300-\u036f\u0900-\u0903\u093a-\u094f]*)+|\s+|.", re.DOTALL)
# Lines that are joined into one, as those of an address are, often get a comma.
GAP, GAP_WITH_COMMA = r"\s+", r"(?:,\s+|[^\S\n]*\n\s*)"


def strings_in(text: str, wanted: str) -> list[Reading]:
    """The exact matches, or else the loose ones, as the text spells them. `male` is not in `female`."""
    if not wanted.strip():
        return []
    first, *parts = re.split(r"((?<=[^\s,]),\s+|\s+)", wanted.strip())
    loose = re.escape(first) + "".join(
        (GAP_WITH_COMMA if gap.startswith(",") else GAP) + re.escape(word)
        for gap, word in zip(parts[::2], parts[1::2], strict=True)
    )
    for pattern in (re.escape(wanted), loose, f"(?i){loose}"):
        if whole := list(islice((r for r in _matches(pattern, text) if _is_whole(text, r)), MOST_PLACES)):
            return whole
    return []


def _matches(pattern: str, text: str) -> Iterator[Reading]:
    return (Reading(found[0], found.span()) for found in re.finditer(pattern, text))


def _is_whole(text: str, reading: Reading) -> bool:
    pairs = (text[at - 1 : at + 1] for at in reading.span if 0 < at < len(text))
    return not any(pair.strip() and CHUNK.fullmatch(pair) for pair in pairs)
