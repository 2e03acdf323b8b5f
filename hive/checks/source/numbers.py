"""Finds the numbers that a text states, in numerals or in English words. Never a part of a numeral.

The patterns here choose spans and decimal marks. Babel, number-parser and `fractions` read the values.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from hive.checks.source.reading import Reading

MOST_DIGITS = 200  # so that every value fits a float, even in trillions
# One character for one, which keeps the offsets. An apostrophe stands for each mark that can only group.
PLAIN = str.maketrans("’\u00a0\u202f\u2009٬，" "٫．" "−–" "⁄", "''''''" ".." "--" "/")  # fmt: skip
GAP = r"(?:[ ']|\r?\n)"
RUN = re.compile(r"(?:(?<![\w.])\.\d++(?![.,]\d)|\d+(?:[.,']\d+)*)(?:[eE][-+]?\d{1,3}(?!\w|[.,]\d))?")
SPACED = re.compile(r"(?<![\d.,])(?!0)\d{1,3}(?: \d{3}){1,6}(?:[.,]\d+)?(?![.,]?\d)")
# {0} is the decimal mark, {1} groups by threes, and {2} by twos as in India.
SHAPE = r"(?:\d*{0}\d+|(?!0)(?:\d{{1,3}}(?:{1}\d{{3}})+|\d\d?(?:{2}\d\d)+{2}\d{{3}})(?:{0}\d+)?|\d+)"
SHAPES = {  # by a locale with that decimal mark
    "en": re.compile(SHAPE.format(r"\.", "[,' ]", ",") + r"(?:[eE][-+]?\d+)?"),
    "de": re.compile(SHAPE.format(",", "[.' ]", "'") + r"(?:[eE][-+]?\d+)?"),
}
FRACTION = re.compile(
    r"(?<![\d/])(?<!\d[.,])(?:(\d{1,6})[ '-]?)??"
    r"(?:(?<!\d)(\d{1,3}/\d{1,3})(?![./,]?\d)|([¼-¾⅐-⅞]))"
)
SIGN = re.compile(r"(?:(?<![\w%)-])-|\()(?:[A-Z]{0,2}[$€£¥₹] ?|[A-Z]{2,3} ?(?=[\d,]{1,20}\.\d))?(?=\.?\d)")

UNITS = "one|two|three|four|five|six|seven|eight|nine"
SMALL = (
    rf"(?>(?:twen|thir|for|fif|six|seven|eigh|nine)ty(?:[- ](?:{UNITS})\b)?"
    rf"|(?:thir|four|fif|six|seven|eigh|nine)teen|ten|eleven|twelve|zero|{UNITS})\b"
)
LARGE = r"(?:thousand|[mb]illion|trillion)\b"
AND = rf"(?:{GAP}and)?{GAP}"
HUNDREDS = rf"{SMALL}(?:[- ]hundred\b(?:{AND}{SMALL}(?![- ]hundred))?)?"
SCALE = rf"(?:hundred(?: {LARGE})?|{LARGE}|dozen)\b"
WORDS = re.compile(
    rf"\b(?ai:(?:half[- ])?(?:a[- ](?=hundred|{LARGE})(?:hundred\b(?:{AND}{SMALL})?)?|{HUNDREDS})"
    rf"(?:{GAP}?{LARGE}(?:{AND}{HUNDREDS})?){{0,4}}(?: and a half)?"
    r"|(?:half[- ]a|half|a)[- ]dozen)\b(?!(?<=ty)-(?:first|second|third|[a-z]{3,5}th)\b)"
)
SUFFIX = re.compile(rf"(?ai:[ '-]?{SCALE}|[kmb]| ?bn)\b")
LETTERS = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}


def numbers_in(text: str) -> list[Reading]:
    """In order of position. Readings overlap where a span can be taken in several ways, as `-5` can."""
    text = text.translate(PLAIN)
    readings = [*_numerals(text), *_fractions(text), *_words(text)]
    readings += [scaled for reading in readings for scaled in _scaled(text, reading)]
    signs = {sign.end(): sign.start() for sign in SIGN.finditer(text)}
    for value, (start, end), _ in readings[:]:
        if value and (sign := signs.get(start)) is not None:
            if text[sign] == "-":
                readings.append(Reading(-value, (sign, end)))
            elif text.startswith(")", end):  # as accountants write a loss
                readings.append(Reading(-value, (sign, end + 1)))
    return sorted(readings, key=lambda reading: reading.span)


def _numerals(text: str) -> Iterator[Reading]:
    runs = [part for run in RUN.finditer(text) for part in _parts(run[0], run.start())]
    shown = Counter(_locales(numeral) for numeral, _ in runs)
    lead = shown["en",] - shown["de",]
    for numeral, start in runs + [(run[0], run.start()) for run in SPACED.finditer(text)]:
        locales = _locales(numeral)
        # `1,250` and `1.250` keep their English reading, and get the other where the text leaves room for it.
        is_english = lead > 0 or (not lead and "." not in numeral)
        values = (_value(numeral, locale) for locale in (locales[:1] if is_english else locales))
        for value in dict.fromkeys(value for value in values if value is not None):
            yield Reading(value, (start, start + len(numeral)))


def _parts(run: str, start: int) -> Iterator[tuple[str, int]]:
    """The run if it is one numeral, else the numerals that it lists. A version such as 1.2.3 has none."""
    if _locales(run):
        yield run, start
    elif mark := "'" if "'" in run else "," if "," in run else None:
        for part in run.split(mark):
            yield from _parts(part, start)
            start += len(part) + 1


def _locales(numeral: str) -> tuple[str, ...]:
    if numeral.isdecimal():
        return "en", "de"
    return tuple(locale for locale, shape in SHAPES.items() if shape.fullmatch(numeral))


def _value(numeral: str, locale: str) -> int | float | None:
    if len(numeral) > MOST_DIGITS:
        return None
    if numeral.isdecimal():
        return int(numeral)
    exact = _decimal(numeral.replace("'", "").replace(" ", ""), locale)
    if exact.adjusted() > MOST_DIGITS:
        return None
    if int(exact.as_tuple().exponent) >= 0:
        return int(exact)
    return float(exact) if Decimal(repr(float(exact))) == exact else None  # a float would drop digits


@lru_cache(maxsize=1024)
def _decimal(numeral: str, locale: str) -> Decimal:
    from babel.numbers import parse_decimal

    return parse_decimal(numeral, _locale(locale))


@lru_cache
def _locale(name: str) -> Any:
    from babel import Locale

    return Locale(name)


def _fractions(text: str) -> Iterator[Reading]:
    for found in FRACTION.finditer(text):
        whole, written, sign = found.groups()
        above, below = map(int, re.split("[/⁄]", written or unicodedata.normalize("NFKC", sign)))
        if below:
            yield Reading(above / below, (found.start(2 if written else 3), found.end()))
            if whole and above < below:
                yield Reading(float(int(whole) + Fraction(above, below)), found.span())


def _words(text: str) -> Iterator[Reading]:
    for found in WORDS.finditer(text):
        if (value := _spelled(found[0].lower())) is not None:
            yield Reading(value, found.span())
            continue
        for part in re.finditer(r"(?:^|(?<= and )).+?(?= and |$)", found[0]):  # one million and two million
            if (value := _spelled(part[0].lower())) is not None:
                yield Reading(value, (found.start() + part.start(), found.start() + part.end()))


@lru_cache(maxsize=1024)
def _spelled(words: str) -> int | float | None:
    from number_parser import parse_number

    if words.startswith("half"):
        return (whole := _spelled(words[5:])) and _plain(Fraction(whole) / 2)
    if words.endswith(" and a half"):
        whole = _spelled(words.removesuffix(" and a half"))
        return whole + 0.5 if whole and whole < 100 else None  # after a million, the half is of a million
    known = re.sub("^a[- ]", "", words).replace("dozen", "twelve").replace("'", " ")
    value: int | None = parse_number(known, "en")
    return value


def _scaled(text: str, reading: Reading) -> Iterator[Reading]:
    start, end = reading.span
    if not (suffix := SUFFIX.match(text, end)):
        return
    name = suffix[0].lower().lstrip(" '-")
    if name in ("m", "b") and not text.endswith(tuple("$€£¥₹"), 0, start):  # metres and bytes
        return
    if factor := _spelled(LETTERS.get(name, name)):
        yield Reading(_plain(Fraction(str(reading.value)) * Fraction(factor)), (start, suffix.end()))


def _plain(value: Fraction) -> int | float:
    return int(value) if value.denominator == 1 else float(value)
