"""Finds the numbers that a text states, in numerals or in words, with their signs. Never a part of one.

The patterns here choose spans and decimal marks. Babel and `fractions` read the values.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache, reduce
from typing import Any

from hive.checks.source.normal import Normal, normal_of
from hive.checks.source.reading import Reading
from hive.checks.source.signs import UNIT, Odds, is_currency, sign_of
from hive.checks.source.spelled import scaled, words_in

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


def numbers_in(text: str, mark: str | None = None, unclear_sign: str | None = None) -> list[Reading]:
    """In order of position. Readings overlap where a span can be taken in several ways, as `1/2` can.

    The decimal `mark` and `unclear_sign` settle only what has two readings.
    """
    normal = normal_of(text)
    figures = _figures(normal)
    plain = [*_numerals(figures, mark), *_fractions(figures), *words_in(normal.text)]
    plain += [larger for reading in plain for larger in scaled(normal.text, reading)]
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
