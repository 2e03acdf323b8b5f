"""Finds the dates and times that a text states in full. Nothing is guessed, or filled in from today's date.

The patterns here choose spans and orders. Babel names the months, `strptime` reads dates and dateutil times.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache

from hive.checks.source.reading import Reading

Span = tuple[int, int]
Choice = tuple[list[str], Span]  # all that a span may mean

LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "sv", "da", "pl", "ru")
YEAR = "(?:1[0-9]|2[01])[0-9]{2}"
NUMERIC = re.compile(rf"(?<!\d)({YEAR}|\d\d?)([-/.])(\d\d?)\2({YEAR}|\d\d?)(?!\d|\2\d)")
LABEL = re.compile(r"(?:\b(?:v|ver|version|tel|phone|fax)[.: ]{0,3}|[$€£+])\Z", re.IGNORECASE)
DAY = r"(?P<D>\d\d?)(?:st|nd|rd|th|er|\.?[º°])?"
START, END = r"(?<!\d)(?<!\d[.:])", rf"(?![.:]?\d|,? {YEAR}\b| ?[ap]m\b)"
NAMED = (  # in order of trust. MONTH is any month's name.
    rf"{START}{DAY}(?:\s(?:of|de|day of)\s|[-/.]?\s?)MONTH\.?(?:\sdel?\s|[-/,]?\s?)(?P<Y>{YEAR})(?![.:]?\d)",
    rf"\bMONTH\.?(?:\sthe\s|[-/\s]?){DAY}(?:[-/,]\s?|\s)(?P<Y>{YEAR})(?![.:]?\d)",
    rf"{START}(?P<Y>{YEAR})([-/. ]?)MONTH\2{DAY}{END}",
    rf"(?<!\d)(?P<Y>{YEAR}) ?[年년] ?(?P<M>\d\d?) ?[月월] ?(?P<D>\d\d?) ?[日일号]",
    rf"{START}{DAY}([-/. ]?)MONTH\2['’]?(?P<Y>\d\d){END}",
    rf"\bMONTH\.?[-/ ]{DAY}(?:[-/]|,? ['’])(?P<Y>\d\d){END}",
)
ALSO_WORDS = {"set", "out", "ago", "gen", "mag", "lip", "sie"}  # "2 set 10" is no date
TIME = re.compile(
    r"(?<!\d)(?<!\d[:.])"
    r"(?P<clock>\d\d?:\d\d(?P<seconds>:\d\d(?:\.\d{1,9})?)?|\d\d?(?:\.\d\d)?(?= ?[ap]\.?m))"
    r"(?!:?\d)(?: ?(?P<half>[ap])(?:\.m\.|\.?m\b)|(?<=:\d\d)|(?(seconds)|(?!)))"  # 8 alone is no time
    r"(?P<zone> ?(?:UTC|GMT)(?:[-+]\d\d?(?::?\d\d)?)?\b|Z\b"
    # Without seconds or a T, 09:00-11:00 is a range.
    r"| ?(?:\+|(?(seconds)-|(?<=T\d\d:\d\d)-))(?:0\d|1[0-4])(?::?(?:00|30|45))?(?![:.]?\w| ?[ap]m\b))?",
    re.IGNORECASE,
)
JOINT = re.compile(r"T|[ \t,@|-]{0,8}(?:(?:at|on|um|à|a las|alle|om) )?|,?\s+(?:time|date) ?:? ?", re.I)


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
    text = _plain(text)
    if format == "time":
        return [Reading(time, span) for time, span in _times(text)]
    dates = sorted([*_numeric_dates(text, order), *_named_dates(text, order)], key=lambda date: date[1])
    return [
        Reading(value, span, tuple(rival for rival in values if rival != value))
        for values, span in (_with_times(text, dates) if format == "date-time" else dates)
        for value in values
    ]


def _plain(text: str) -> str:
    """With Latin digits and plain spaces and dashes, at the same offsets."""
    text = re.sub(r"[^\D0-9]", lambda digit: str(int(digit[0])), text)
    return text.translate(str.maketrans("\u00a0\u202f\u2009‑−／：", "   --/:"))


def _numeric(text: str) -> Iterator[tuple[tuple[str, ...], Span]]:
    for found in NUMERIC.finditer(text):
        first, mark, second, third = found.groups()
        before = text[max(found.start() - 12, 0) : found.start()]
        is_tail = before.endswith(mark) and before[-2:-1].isdigit()  # of an address or a phone number
        is_version = mark == "." and len(found[0]) < 8 and len(first) < 4
        if not (is_tail or is_version or LABEL.search(before)):
            yield (first, second, third), found.span()


def _numeric_dates(text: str, order: str | None) -> Iterator[Choice]:
    for parts, span in _numeric(text):
        if date := _date(parts, "YMD" if len(parts[0]) == 4 else order):
            yield [date], span
        else:
            yield sorted({date for other in ("DMY", "MDY") if (date := _date(parts, other))}), span


def _named_dates(text: str, order: str | None) -> Iterator[Choice]:
    months, patterns = _months()
    taken = bytearray(len(text))
    for pattern in patterns:
        for found in pattern.finditer(text):
            (start, end), name = found.span(), found["M"].lower()
            if any(taken[start:end]) or (name in ALSO_WORDS and len(found["Y"]) == 2 and " " in found[0]):
                continue
            parts = found["D"], months.get(name, name), found["Y"]
            may_turn = order == "YMD" and found.start("D") == start
            if date := (may_turn and _date(parts, "YMD")) or _date(parts, "DMY"):
                taken[start:end] = b"\1" * (end - start)
                yield [date], (start, end)


@lru_cache
def _months() -> tuple[dict[str, str], list[re.Pattern[str]]]:
    from babel.dates import get_month_names

    months = {
        name.lower().rstrip("."): str(number)
        for language in LANGUAGES
        for number, name in [
            *get_month_names("wide", locale=language).items(),
            *get_month_names("abbreviated", locale=language).items(),
        ]
    }
    names = rf"(?=[^\W\d]{{3}})(?P<M>{'|'.join(months)})"
    return months, [re.compile(pattern.replace("MONTH", names), re.IGNORECASE) for pattern in NAMED]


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


def _with_times(text: str, dates: list[Choice]) -> Iterator[Choice]:
    """Each date with the time just after it, or else with a time just before it that no other date has."""
    times = list(_times(text))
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
