"""Finds the dates and times that a text states in full. Nothing is guessed, or filled in from today's date.

The patterns here choose spans and orders. Babel names the months, `strptime` reads dates and dateutil times.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import product
from unicodedata import normalize

from hive.checks.source import Reading, Span
from hive.checks.source.normal import normal_of

Choice = tuple[list[str], Span]  # all that a span may mean

LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "sv", "da", "pl", "ru")
YEAR = "(?:1[0-9]|2[01])[0-9]{2}"
NUMERIC = re.compile(rf"(?<!\d)({YEAR}|\d\d?)( ?[-/.] ?)(\d\d?)\2({YEAR}|\d\d?)(?!\d|\2\d)")
DAY = r"(?P<D>\d\d?)(?:st|nd|rd|th|er|\.?[º°])?"
START, END = r"(?<!\d)(?<!\d[.:])", rf"(?![.:]?\d|,? {YEAR}\b| ?[ap]m\b)"
LAST_YEAR = rf"(?P<Y>{YEAR})(?![.:]?\d)"
NAMED = (  # in order of trust. MONTH is any month's name.
    rf"{START}{DAY}(?:\s(?:of|de|day of)\s|[-/.]?\s?)MONTH\.?(?:\sdel?\s| ?,\s?|[-/]?\s?){LAST_YEAR}",
    rf"{START}{DAY}( [-/] )MONTH\2{LAST_YEAR}",
    rf"\bMONTH\.?(?:\sthe\s|[-/\s]?){DAY}(?: ?,\s?|[-/]\s?|\s){LAST_YEAR}",
    rf"{START}(?P<Y>{YEAR})([-/. ]?)MONTH\2{DAY}{END}",
    rf"(?<!\d)(?P<Y>{YEAR}) ?[年년] ?(?P<M>\d\d?) ?[月월] ?(?P<D>\d\d?) ?[日일号]",
    rf"{START}{DAY}([-/. ]?)MONTH\2'?(?P<Y>\d\d){END}",
    rf"\bMONTH\.?[-/ ]{DAY}(?:[-/]|,? ')(?P<Y>\d\d){END}",
)
WORD, RECENT = r"[^\W\d]{3,}\.?", r"(?:19|2[05])\d\d"  # Thai years are 25xx
LIKE_A_DATE = "|".join(  # whether or not it can be read
    [
        rf"(?<![\d.,])\b{DAY}[-/., ]{{0,3}}(?:of |de )?MONTH\b",  # 2 May
        rf"\bMONTH\.?[-/, ]{{1,2}}(?:the )?(?:\d\d?|{RECENT})(?![.,]?\d)",  # May 2019
        rf"\b\d\d?[^\W\d]{{0,2}}\W\W?(?:{WORD}|[ivx]+|\w\w {WORD} \w\w|{WORD} \d\d? {WORD})\W\W?{RECENT}\b",
        rf"\b{WORD} \d\d?\w{{0,2}}, {RECENT}\b|\b{RECENT}\. {WORD} \d\d?\b",  # Mya 2, 2019
        rf"\b(?:(?=\w?\d)\w\w?[-/. ]){{2}}{RECENT}\b|\b\d\d?/\d\d?/\d\d\b",  # 31/02/2019
        rf"\b{RECENT}(?:[-/.]\w\w?\w?[-/.]\d\d?\b|[01]\d[0-3]\d(?!\d))|\d ?[月월] ?\d",  # 20190502
    ]
)
LIKE_A_TIME = re.compile(r"(?<![\d:])\b[012]?\d(?: ?h ?|:)[0-5]\d\b", re.IGNORECASE)
TIME = re.compile(
    r"(?<!\d)(?<!\d[:.])"
    r"(?P<clock>\d\d?:\d\d(?P<seconds>:\d\d(?:\.\d{1,9})?)?|\d\d?(?:\.\d\d)?(?= ?[ap]\.?m))"
    r"(?!:?\d)(?: ?(?P<half>[ap])(?:\.m\.|\.?m\b)|(?<=:\d\d)|(?(seconds)|(?!)))"  # 8 alone is no time
    r"(?P<zone> ?(?:UTC|GMT)(?:[-+]\d\d?(?::?\d\d)?)?\b|Z\b"
    # Without seconds or a T, 09:00-11:00 is a range.
    r"| ?(?:\+|(?(seconds)-|(?<=T\d\d:\d\d)-))(?:0\d|1[0-4])(?::?(?:00|30|45))?(?![:.]?\w| ?[ap]m\b))?",
    re.IGNORECASE,
)
JOINT = re.compile(r"T|[ ,@|-]{0,8}|,?\s[^\W\d]{1,4}(?: [^\W\d]{1,3})? ?:? ?")  # as "at" or "a las" is
UNACCENTED = {code: normalize("NFD", chr(code))[0] for code in range(0xC0, 0x500)}


@lru_cache(maxsize=8)
def order_of(text: str) -> str | None:
    """DMY or MDY, if the numeric dates that can be read in only one order all agree."""
    shown = set()
    for parts, _ in _numeric(_plain(text)):
        possible = [order for order in ("DMY", "MDY") if _date(parts, order)]
        if len(possible) == 1:
            shown.add(possible[0])
    return shown.pop() if len(shown) == 1 else None


def dates_in(text: str, format: str, order: str | None) -> list[Reading]:
    """ISO strings of a JSON Schema format, in order of position. An ambiguous date has two readings."""
    normal, plain = normal_of(text), _plain(text)
    # An en dash starts no zone, since it marks a range.
    times = (
        []
        if format == "date"
        else list(_times(re.sub(r"[\t\u00a0]", " ", normal.detailed).replace("−", "-")))
    )
    if format == "time":
        return [Reading(time, normal.in_source(span)) for time, span in times]
    dates = sorted([*_numeric_dates(plain, order), *_named_dates(plain, order)], key=lambda date: date[1])
    return [
        Reading(value, normal.in_source(span), tuple(rival for rival in values if rival != value))
        for values, span in (_with_times(plain, dates, times) if format == "date-time" else dates)
        for value in values
    ]


def unread_date(text: str, format: str, readings: list[Reading]) -> str | None:
    """Words that look like a date or a time, and that none of these readings touches."""
    normal, is_read = normal_of(text), bytearray(len(text))
    for start, end in (reading.span for reading in readings):
        is_read[start:end] = b"\1" * (end - start)
    pattern = LIKE_A_TIME if format == "time" else _like_a_date()
    spans = (slice(*normal.in_source(found.span())) for found in pattern.finditer(_plain(text)))
    return next((text[span] for span in spans if not any(is_read[span])), None)


def _plain(text: str) -> str:
    """Without accents, which capitals often lose. It has the offsets of the normal text."""
    plain = normal_of(text).text
    return plain if plain.isascii() else plain.translate(UNACCENTED)


def _numeric(text: str) -> Iterator[tuple[tuple[str, ...], Span]]:
    for found in NUMERIC.finditer(text):
        first, mark, second, third = found.groups()
        before = text[max(found.start() - 2, 0) : found.start()]
        is_tail = before.endswith(mark) and before[:1].isdigit()  # of an address or a phone number
        has_year = 4 in (len(first), len(third))
        is_version = mark == "." and (len(found[0]) < 8 or before[-1:].isalpha())
        if not is_tail and (has_year or not (is_version or " " in mark)):
            yield (first, second, third), found.span()


def _numeric_dates(text: str, order: str | None) -> Iterator[Choice]:
    for parts, span in _numeric(text):
        if date := _date(parts, "YMD" if len(parts[0]) == 4 else order):
            yield [date], span
        else:
            yield sorted({date for other in ("DMY", "MDY") if (date := _date(parts, other))}), span


def _named_dates(text: str, order: str | None) -> Iterator[Choice]:
    taken = bytearray(len(text))
    for pattern in _named():
        for found in pattern.finditer(text):
            (start, end), name = found.span(), found["M"].lower()
            if any(taken[start:end]):
                continue
            parts = found["D"], _months().get(name, name), found["Y"]
            may_turn = order == "YMD" and found.start("D") == start
            if date := (may_turn and _date(parts, "YMD")) or _date(parts, "DMY"):
                taken[start:end] = b"\1" * (end - start)
                yield [date], (start, end)


@lru_cache
def _months(languages: tuple[str, ...] = LANGUAGES) -> dict[str, str]:
    from babel.dates import get_month_names

    return {
        name.lower().rstrip(".").translate(UNACCENTED): str(number)
        for language, width, context in product(languages, ("wide", "abbreviated"), ("format", "stand-alone"))
        for number, name in get_month_names(width, context, language).items()  # type: ignore[arg-type]
    }


@lru_cache
def _named() -> list[re.Pattern[str]]:
    names = rf"(?=[^\W\d]{{3,12}}+\D{{0,6}}\d)(?P<M>{'|'.join(_months())})"  # the look ahead saves time
    return [re.compile(pattern.replace("MONTH", names), re.IGNORECASE) for pattern in NAMED]


@lru_cache
def _like_a_date() -> re.Pattern[str]:
    """Without a year, another language's three letters are more often a word, as in `4 out of 6`."""
    names = "|".join(name for name in _months() if len(name) > 3 or name in _months(("en",)))
    return re.compile(LIKE_A_DATE.replace("MONTH", f"(?:{names})"), re.IGNORECASE)


def _date(parts: tuple[str, ...], order: str | None) -> str | None:
    """dateutil would swap an impossible day and month, and take the century from today's date."""
    if order:
        year, month, day = (parts[order.index(letter)] for letter in "YMD")
        with suppress(ValueError):
            read = datetime.strptime(f"{year} {month} {day}", "%Y %m %d" if len(year) == 4 else "%y %m %d")
            return read.date().isoformat()
    return None


def _times(text: str) -> Iterator[tuple[str, Span]]:
    for found in TIME.finditer(text):
        clock, half = found["clock"], (found["half"] or "").lower()
        if half == "p" and ":" in clock and int(clock.split(":")[0]) > 12:  # tills print 20:49 PM
            half = ""
        clock = clock if ":" in clock else clock.replace(".", ":") if "." in clock else f"{clock}:00"
        # dateutil takes GMT+8 as POSIX does, for eight hours behind.
        zone = found["zone"] and (found["zone"].upper().lstrip(" UTCGMZ") or "+00:00")
        if time := _time(f"{clock} {half and half + 'm'} {zone or ''}"):
            yield time, found.span()


@lru_cache(maxsize=1024)
def _time(written: str) -> str | None:
    from dateutil.parser import parse

    with suppress(ValueError):
        return str(parse(written, default=datetime(2000, 1, 1)).isoformat().partition("T")[2])
    return None


def _with_times(text: str, dates: list[Choice], times: list[tuple[str, Span]]) -> Iterator[Choice]:
    """Each date with the time just after it, or else with a time just before it that no other date has."""
    used = None
    for values, (start, end) in dates:
        after = bisect_left(times, end, key=lambda time: time[1][0])
        if after < len(times) and JOINT.fullmatch(text, end, times[after][1][0]):
            used = after
        elif after and used != after - 1 and JOINT.fullmatch(text, times[after - 1][1][1], start):
            used = after - 1
        else:
            continue
        time, span = times[used]
        yield [f"{date}T{time}" for date in values], (min(start, span[0]), max(end, span[1]))
