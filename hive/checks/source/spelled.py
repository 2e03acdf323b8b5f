"""Finds numbers in English words, and scales such as `3k`. number-parser names and reads the words."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache

from hive.checks.source.reading import Reading
from hive.checks.source.signs import SYMBOL

LETTERS = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}


@lru_cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For a number in words, and for the scale after a numeral."""
    from number_parser.data.en import info  # type: ignore[import-untyped]

    units, teens, tens = ("|".join(info[name]) for name in ("UNIT_NUMBERS", "DIRECT_NUMBERS", "TENS"))
    large = rf"(?:{'|'.join(word for word, value in info['BIG_POWERS_OF_TEN'].items() if value > 100)})\b"
    small, joint = rf"(?>(?:{tens})(?:[- ](?:{units})\b)?|{teens}|{units})\b", r"(?:\sand)?\s"
    hundreds = rf"{small}(?:[- ]hundred\b(?:{joint}{small}(?![- ]hundred))?)?"
    words = (
        rf"\b(?ai:(?:half[- ])?(?:a[- ](?=hundred|{large})(?:hundred\b(?:{joint}{small})?)?|{hundreds})"
        rf"(?:\s?{large}(?:{joint}{hundreds})?){{0,4}}(?: and a half)?"
        r"|(?:half[- ]a|half|a)[- ]dozen)\b(?!(?<=ty)-(?:first|second|third|[a-z]{3,5}th)\b)"
    )
    return re.compile(words), re.compile(rf"(?ai:[ -]?(?:hundred(?: {large})?|{large}|dozen)|[kmb]| ?bn)\b")


def words_in(text: str) -> Iterator[Reading]:
    for found in _patterns()[0].finditer(text):
        if (value := _value(found[0].lower())) is not None:
            yield Reading(value, found.span())
            continue
        for part in re.finditer(r"(?:^|(?<= and )).+?(?= and |$)", found[0]):  # one million and two million
            if (value := _value(part[0].lower())) is not None:
                yield Reading(value, (found.start() + part.start(), found.start() + part.end()))


@lru_cache(maxsize=1024)
def _value(words: str) -> int | float | None:
    from number_parser import parse_number

    if words.startswith("half"):
        return (whole := _value(words[5:])) and _plain(Fraction(whole) / 2)
    if words.endswith(" and a half"):
        whole = _value(words.removesuffix(" and a half"))
        return whole + 0.5 if whole and whole < 100 else None  # after a million, the half is of a million
    known = re.sub("^a[- ]", "", words).replace("dozen", "twelve")
    value: int | None = parse_number(known, "en")
    return value


def scaled(text: str, reading: Reading) -> Iterator[Reading]:
    start, end = reading.span
    if not (suffix := _patterns()[1].match(text, end)):
        return
    name = suffix[0].lower().lstrip(" -")
    is_measure = name in ("m", "b") and not re.search(f"[{SYMBOL}]", text[max(start - 2, 0) : start])
    if not is_measure and (factor := _value(LETTERS.get(name, name))):  # 5m is metres, and $5m is not
        values = [_plain(Fraction(str(n)) * Fraction(factor)) for n in (reading.value, *reading.rivals)]
        yield Reading(values[0], (start, suffix.end()), tuple(values[1:]))


def _plain(value: Fraction) -> int | float:
    return int(value) if value.denominator == 1 else float(value)
