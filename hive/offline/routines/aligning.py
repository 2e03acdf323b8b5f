"""Finds a key in its text, and compares it with a value, whatever its spacing, case or number format."""

import re
import unicodedata
from difflib import SequenceMatcher
from itertools import accumulate
from typing import Any

import numpy as np

from hive.checks.source.numbers import numbers_in
from hive.checks.source.spans import strings_in
from hive.kinds.sameness import NOTHING, is_same
from hive.routine.slots import Slot, name_of
from hive.routine.tagger import covering, readings_in
from hive.routine.words import spans_in

Run = tuple[int, int]  # the first and the last word

AMOUNT = re.compile(
    r"(?P<before>[A-Z]{2,3}|[$€£¥₹])? ?(?P<numeral>-?(?!0\d)\d[\d.,' ]*?) ?(?P<after>[$€£¥₹])?"
)
NEARLY, SHORTEST, LONGEST = 0.8, 12, 20_000  # alike; and in characters, a key and a text to compare loosely


def label_gist(label: Any) -> str:
    """A spreadsheet may write the label 1 as 1.0."""
    gist = "".join(unicodedata.normalize("NFKC", name_of(label)).casefold().split())
    return gist[:-2] if re.fullmatch(r"-?\d+\.0", gist) else gist


def amount(key: Any) -> float | None:
    if not isinstance(key, str):
        return key if isinstance(key, int | float) and not isinstance(key, bool) else None
    numeral = found["numeral"] if (found := AMOUNT.fullmatch(key.strip())) else ""
    return next((reading.value for reading in numbers_in(numeral) if reading.span == (0, len(numeral))), None)


def matches(slot: Slot, key: Any, value: Any) -> bool:
    if key in NOTHING or value is None:
        return key in NOTHING and value is None
    if slot.form == "label":
        return label_gist(key) == label_gist(value)
    if slot.form == "number":
        return bool(amount(key) == value)
    return is_same(key, value) or _is_same_amount(name_of(key), str(value))


def _is_same_amount(key: str, value: str) -> bool:
    """`RM 60.30` is `60.3`. But a whole number after letters may be a code, and two currencies differ."""
    found = [match for text in (key, value) if (match := AMOUNT.fullmatch(text.strip()))]
    if len(found) < 2 or all(match["numeral"].isdigit() for match in found):
        return False
    currencies = {match["before"] or match["after"] for match in found} - {None}
    return len(currencies) < 2 and amount(key) is not None and amount(key) == amount(value)


def runs_of(slot: Slot, key: Any, text: str) -> list[Run]:
    """Everywhere that the text gives this key."""
    spans = spans_in(text)
    if slot.form != "text":
        readings = readings_in(text, slot.form, slot.date_order)
        return [covering(spans, r.span) for r in readings if not r.rivals and matches(slot, key, r.value)]
    if exact := strings_in(text, name_of(key)):
        return [covering(spans, reading.span) for reading in exact]
    letters, owners = _letters(text, spans)
    wanted = _plain(name_of(key))
    places = [found.span() for found in re.finditer(re.escape(wanted), letters)] if wanted else []
    runs = [(owners[start], owners[end - 1]) for start, end in places]
    runs += [covering(spans, reading.span) for reading in numbers_in(text)] if amount(key) is not None else []
    return [(i, j) for i, j in dict.fromkeys(runs) if matches(slot, key, text[spans[i, 0] : spans[j, 1]])]


def near_run(key: Any, text: str) -> list[Run]:
    """Where a long key stands but for a few letters, as after OCR. It still shows a head what to look for."""
    wanted = _plain(name_of(key))
    if len(wanted) < SHORTEST or len(text) > LONGEST:
        return []
    letters, owners = _letters(text, spans_in(text))
    blocks = SequenceMatcher(None, letters, wanted, autojunk=False).get_matching_blocks()
    if not (blocks := [block for block in blocks if block.size >= 3]):
        return []
    start, end = blocks[0].a, blocks[-1].a + blocks[-1].size
    is_near = sum(block.size for block in blocks) > NEARLY * max(len(wanted), end - start)
    return [(owners[start], owners[end - 1])] if is_near else []


def _letters(text: str, spans: Any) -> tuple[str, list[int]]:
    """The text's letters and digits, and the word that each is in."""
    words = [_plain(text[start:end]) for start, end in spans.tolist()]
    ends = [0, *accumulate(map(len, words))]
    return "".join(words), (np.searchsorted(ends, np.arange(ends[-1]), "right") - 1).tolist()


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())
