"""Finds a text's numbers, in numerals or in English words, with their signs. Never a part of one.

The patterns here choose spans and decimal marks. Babel, `fractions` and number-parser read the values.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

from hive.checks.source import Reading
from hive.checks.source.normal import Normal, normal_of
from hive.checks.source.signs import SYMBOL, UNIT, Odds, is_currency, sign_of

MOST_DIGITS = 200  # so that every value fits a float, even in trillions
# An apostrophe stands for each mark that can only group.
FIGURES = {"\u00a0": "'", "，": "'", "٬": "'", "٫": ".", "−": "-", "–": "-"}
RUN = re.compile(r"(?:(?<![\w.])\.\d++(?![.,]\d)|\d+(?:[.,']\d+)*)(?:[eE][-+]?\d{1,3}(?!\w|[.,]\d))?")
SPACED = re.compile(r"(?<![\d.,])(?!0)\d{1,3}(?: \d{3}){1,6}(?:[.,]\d+)?(?![.,]?\d)")
# {0} is the decimal mark, {1} groups by threes, and {2} by twos as in India.
SHAPE = r"(?:\d*{0}\d+|(?!0)(?:\d{{1,3}}(?:{1}\d{{3}})+|\d\d?(?:{2}\d\d)+{2}\d{{3}})(?:{0}\d+)?|\d+)"
SHAPES = {  # by decimal mark
    ".": re.compile(SHAPE.format(r"\.", "[,' ]", ",") + r"(?:[eE][-+]?\d+)?"),
    ",": re.compile(SHAPE.format(",", "[.' ]", "'") + r"(?:[eE][-+]?\d+)?"),
}
FRACTION = re.compile(
    r"(?<![\d/])(?<!\d[.,])(?:(\d{1,6})[ '-]?)??"
    r"(?:(?<!\d)(\d{1,3}/\d{1,3})(?![./,]?\d)|([¼-¾⅐-⅞]))"
)
LONE = re.compile(rf"[-( ]*+({UNIT})?[-( ]*+(?P<numeral>(?!0\d)\.?\d(?:[\d.,' ]*\d)?+)[-) ]*+({UNIT})?[-) ]*")

SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}


def numbers_in(text: str, mark: str | None = None, unclear_sign: str | None = None) -> list[Reading]:
    """In order of position. Readings overlap where a span can be taken in several ways, as `1/2` can.

    The decimal `mark` and `unclear_sign` settle only what has two readings.
    """
    normal = normal_of(text)
    figures = _figures(normal)
    plain = [*_numerals(figures, mark), *_fractions(figures), *_in_words(normal.text)]
    plain += [larger for reading in plain for larger in _scaled(normal.text, reading)]
    readings = (signed for reading in plain for signed in _signed(normal, reading, unclear_sign))
    return sorted(readings, key=lambda reading: reading.span)


@lru_cache(maxsize=8)
def mark_of(text: str) -> str | None:
    """The decimal mark that the text's numerals show, if they clearly show one."""
    return _leader(_marks_shown(_runs(_figures(normal_of(text)))))


@lru_cache(maxsize=1024)
def amount_of(text: str, mark: str | None = None) -> Reading | None:
    """Its reading, if the text is one numeral with at most a sign and a currency."""
    if not (found := LONE.fullmatch(text := Normal(text).text)):
        return None
    (start, end), has_cents = found.span("numeral"), re.search(r"[.,]\d\d$", found["numeral"])
    for unit in filter(None, found.group(1, 3)):  # RM 7 and 7,00 kr are amounts. No 7 and 7.25m are not
        is_likely = len(unit) > 1 and (has_cents or (unit == found[1] and unit.isupper()))
        if not (is_likely or is_currency(unit)):
            return None
    return next((r for r in numbers_in(text, mark, "minus") if r.span[0] <= start and end <= r.span[1]), None)


def _figures(normal: Normal) -> str:
    return reduce(lambda text, pair: text.replace(*pair), FIGURES.items(), normal.detailed)


def _signed(normal: Normal, reading: Reading, unclear_sign: str | None) -> Iterator[Reading]:
    """With the source's offsets. Of two readings, one that is not the likelier has the other as its rival."""
    value, rivals, span = reading.value, reading.rivals, normal.in_source(reading.span)
    if not (sign := value and sign_of(normal, reading.span, unclear_sign)):
        yield Reading(value, span, rivals)
        return
    negated = (*(-rival for rival in rivals), *([value] if sign.odds <= Odds.EVEN else []))
    yield Reading(-value, normal.in_source(sign.span), negated, span if sign.odds == Odds.SURE else None)
    if sign.odds != Odds.SURE:
        yield Reading(value, span, (*rivals, *([-value] if sign.odds >= Odds.EVEN else [])))


def _numerals(text: str, mark: str | None) -> Iterator[Reading]:
    shown = _marks_shown(runs := _runs(text))
    meant = mark or _leader(shown)
    may_be_lists = all(re.fullmatch(r"\d+,\d", run) for run, _ in runs if _marks(run) == ",")  # rooms 1,2
    for numeral, start in runs + [(run[0], run.start()) for run in SPACED.finditer(text)]:
        span, values = (start, start + len(numeral)), _values(numeral)
        # Where nothing shows a decimal comma, `1,250` is thousands. `1.250` has no such default.
        own = meant or ("." if "," in numeral and not shown[","] else None)
        if "," in numeral and own == "," and not mark and may_be_lists:
            own = None
        if len(values) == 1:
            yield Reading(values[0], span)
        elif values and not own:
            yield from (Reading(values[0], span, values[1:]), Reading(values[1], span, values[:1]))
        elif values:
            yield Reading(values[own == ","], span)
            # Commas also list, as in `sizes 8,10`, so a model that reads thousands is not overruled.
            if own == "," and "," in numeral and not mark:
                yield Reading(values[0], span, values[1:])


@lru_cache(maxsize=4096)
def _values(numeral: str) -> tuple[int | float, ...]:
    """Of two, the first takes a point for the decimal mark."""
    values = (_value(numeral, mark) for mark in _marks(numeral))
    return tuple(dict.fromkeys(value for value in values if value is not None))


def _runs(text: str) -> list[tuple[str, int]]:
    return [part for run in RUN.finditer(text) for part in _parts(run[0], run.start())]


def _marks_shown(runs: list[tuple[str, int]]) -> Counter[str]:
    return Counter(marks for numeral, _ in runs if len(marks := _marks(numeral)) == 1)


def _leader(shown: Counter[str]) -> str | None:
    return next((one for one, other in (".,", ",.") if shown[one] > 2 * shown[other]), None)


def _parts(run: str, start: int) -> Iterator[tuple[str, int]]:
    """The run if it is one numeral, else the numerals that it lists. A version such as 1.2.3 has none."""
    if _marks(run):
        yield run, start
    elif mark := "'" if "'" in run else "," if "," in run else None:
        for part in run.split(mark):
            yield from _parts(part, start)
            start += len(part) + 1


@lru_cache(maxsize=4096)
def _marks(numeral: str) -> str:
    """The decimal marks with which it can be read."""
    return "".join(mark for mark, shape in SHAPES.items() if numeral.isdecimal() or shape.fullmatch(numeral))


def _value(numeral: str, mark: str) -> int | float | None:
    if len(numeral) > MOST_DIGITS:
        return None
    if numeral.isdecimal():
        return int(numeral)
    from babel.numbers import parse_decimal

    exact = parse_decimal(numeral.replace("'", "").replace(" ", ""), _locale(mark))
    if exact.adjusted() > MOST_DIGITS:
        return None
    if int(exact.as_tuple().exponent) >= 0:
        return int(exact)
    return float(exact) if Decimal(repr(float(exact))) == exact else None  # a float would drop digits


@lru_cache
def _locale(mark: str) -> Any:
    from babel import Locale

    return Locale("en" if mark == "." else "de")


def _fractions(text: str) -> Iterator[Reading]:
    for found in FRACTION.finditer(text):
        whole, written, sign = found.groups()
        above, below = map(int, re.split("[/⁄]", written or unicodedata.normalize("NFKC", sign)))
        if below:
            yield Reading(above / below, (found.start(2 if written else 3), found.end()))
            if whole and above < below:
                yield Reading(float(int(whole) + Fraction(above, below)), found.span())


@lru_cache
def _word_patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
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


def _in_words(text: str) -> Iterator[Reading]:
    for found in _word_patterns()[0].finditer(text):
        if (value := _value_of_words(found[0].lower())) is not None:
            yield Reading(value, found.span())
            continue
        for part in re.finditer(r"(?:^|(?<= and )).+?(?= and |$)", found[0]):  # one million and two million
            if (value := _value_of_words(part[0].lower())) is not None:
                yield Reading(value, (found.start() + part.start(), found.start() + part.end()))


@lru_cache(maxsize=1024)
def _value_of_words(words: str) -> int | float | None:
    from number_parser import parse_number

    if words.startswith("half"):
        return (whole := _value_of_words(words[5:])) and _int_or_float(Fraction(whole) / 2)
    if words.endswith(" and a half"):
        whole = _value_of_words(words.removesuffix(" and a half"))
        return whole + 0.5 if whole and whole < 100 else None  # after a million, the half is of a million
    known = re.sub("^a[- ]", "", words).replace("dozen", "twelve")
    value: int | None = parse_number(known, "en")
    return value


def _scaled(text: str, reading: Reading) -> Iterator[Reading]:
    """With the scale that follows it, as in `3k` or `3 million`."""
    start, end = reading.span
    if not (suffix := _word_patterns()[1].match(text, end)):
        return
    name = suffix[0].lower().lstrip(" -")
    is_measure = name in ("m", "b") and not re.search(f"[{SYMBOL}]", text[max(start - 2, 0) : start])
    if not is_measure and (factor := _value_of_words(SCALES.get(name, name))):  # 5m is metres, and $5m is not
        values = [
            _int_or_float(Fraction(str(n)) * Fraction(factor)) for n in (reading.value, *reading.rivals)
        ]
        yield Reading(values[0], (start, suffix.end()), tuple(values[1:]))


def _int_or_float(value: Fraction) -> int | float:
    return int(value) if value.denominator == 1 else float(value)
