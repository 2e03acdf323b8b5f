"""Finds a key in its text, and compares it with a value, whatever its spacing, case or number format."""

import re
import unicodedata
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import accumulate, product
from typing import Any

import numpy as np

from hive.checks.source import Reading
from hive.checks.source.lookup import DECIMAL_MARK, HINTS, UNCLEAR_SIGN, Source
from hive.checks.source.normal import Normal
from hive.checks.source.numbers import amount_of, numbers_in
from hive.checks.source.signs import UNIT
from hive.checks.source.spans import copy_around, strings_in
from hive.kinds.sameness import NOTHING, is_same
from hive.routine.fields import FieldSpec, name_of
from hive.routine.tagger import covering, readings_of, spans_in

Run = tuple[int, int]  # the first and the last word

MISREAD = 10  # keys that a hint must settle for each that it misreads
NEARLY, SHORTEST, LONGEST = 0.8, 12, 20_000  # alike; and in characters, a key and a text to compare loosely


def label_gist(label: Any) -> str:
    """A spreadsheet may write the label 1 as 1.0."""
    gist = "".join(unicodedata.normalize("NFKC", name_of(label)).casefold().split())
    return gist[:-2] if re.fullmatch(r"-?\d+\.0", gist) else gist


def amount(key: Any) -> float | None:
    if not isinstance(key, str):
        return key if isinstance(key, int | float) and not isinstance(key, bool) else None
    return reading.value if (reading := amount_of(key, ".")) else None


def matches(field: FieldSpec, key: Any, value: Any) -> bool:
    if key in NOTHING or value is None:
        return key in NOTHING and value is None
    if field.form == "label":
        return label_gist(key) == label_gist(value)
    if field.form == "number":
        return bool(amount(key) == value)
    key, value = Normal(name_of(key)).text, Normal(str(value)).text
    if (first := amount(key)) is None or (second := amount(value)) is None:
        return is_same(key, value)
    # `RM 60.30` is `60.3`. But a whole number after letters may be a code, and two currencies differ.
    currencies = {unit.upper().rstrip(".") for unit in re.findall(UNIT, f"{key} {value}")}
    is_money = re.search(r"\d[.,' ]\d", f"{key}\n{value}") or (first < 0 and not currencies)
    return first == second and (is_same(key, value) or bool(is_money and len(currencies) < 2))


def runs_of(field: FieldSpec, key: Any, text: str) -> list[Run]:
    """Everywhere that the text gives this key. An unclear number counts, since `with_hints` settles it."""
    spans, readings = spans_in(text), _readings(field, key, text)
    runs = (covering(spans, r.span) for r in readings if field.form != "date" or not r.rivals)
    return list(dict.fromkeys(runs))


def with_hints(field: FieldSpec, pairs: list[tuple[Any, str]]) -> FieldSpec:
    """With the decimal mark and the reading of unclear signs that settle the most keys, if any need them."""
    found = [(pair, own) for pair in pairs if field.form != "date" and (own := _readings(field, *pair))]
    if all(any(not r.rivals for r in readings) for _, readings in found):
        return field

    def settled(hinted: FieldSpec) -> float:
        """A hint that misreads a key counts against it, as its two readings would only be withheld."""
        every = [_readings(hinted, *pair) for pair, _ in found]
        return sum(any(not r.rivals for r in readings) if readings else -MISREAD for readings in every)

    hints = product((None, *HINTS[DECIMAL_MARK]), (None, *HINTS[UNCLEAR_SIGN]))
    return max((replace(field, decimal_mark=mark, unclear_sign=sign) for mark, sign in hints), key=settled)


def _readings(field: FieldSpec, key: Any, text: str) -> list[Reading]:
    if field.form != "text":
        return [r for r in readings_of(field, Source(text, {})) if matches(field, key, r.value)]
    if exact := strings_in(text, name_of(key), field.unclear_sign):
        return exact
    spans, wanted = spans_in(text), _plain(name_of(key))
    letters, owners = _letters(text, spans)
    places = [found.span() for found in re.finditer(re.escape(wanted), letters)] if wanted else []
    places = [(int(spans[owners[start], 0]), int(spans[owners[end - 1], 1])) for start, end in places]
    places += [reading.span for reading in numbers_in(text)] if amount(key) is not None else []
    copies = (copy_around(text, place, field.unclear_sign) for place in places)
    return [copy for copy in copies if matches(field, key, copy.value)]


def near_run(key: Any, text: str) -> list[Run]:
    """Where a long key stands but for a few letters, as after OCR. It still teaches the tagger."""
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
