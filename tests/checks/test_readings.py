"""The numbers and dates that can be read from a text, and those that cannot."""

import math
import subprocess
import sys
import unicodedata
from datetime import date, datetime

import pytest
from babel.dates import format_date
from babel.numbers import format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from hive.checks.source import Reading
from hive.checks.source.dates import LANGUAGES, dates_in, order_of, unread_date
from hive.checks.source.numbers import numbers_in

NUMBERS = {
    "RM 1,204.50": {"1,204.50": 1204.5},
    "RM1,204.50": {"1,204.50": 1204.5},
    "1.204,50 €": {"1.204,50": 1204.5},
    "1 204,50": {"1": 1, "1 204,50": 1204.5, "204,50": 204.5},
    "1\u00a0204,50": {"1\u00a0204,50": 1204.5},
    "1\u202f204": {"1\u202f204": 1204},
    "1'204.50": {"1'204.50": 1204.5},
    "5'10": {"5": 5, "10": 10},
    "1,20,450": {"1,20,450": 120450},
    "120 and 60.30.": {"120": 120, "60.30": 60.3},
    "10.00": {"10.00": 10.0},
    "$.50": {".50": 0.5},
    "No.53, total....60": {"53": 53, "60": 60},
    "-5.59": {"-5.59": -5.59},
    "-$5": {"-$5": -5},
    "10-12, A-5": {"10": 10, "12": 12, "5": 5},
    "10%, 3rd, 2x": {"10": 10, "3": 3, "2": 2},
    "1/2": {"1": 1, "1/2": 0.5, "2": 2},
    "½": {"½": 0.5},
    "1½": {"1": 1, "1½": 1.5, "½": 0.5},
    "3 1/2": {"3": 3, "3 1/2": 3.5, "1": 1, "1/2": 0.5, "2": 2},
    "1/0": {"1": 1, "0": 0},
    "1/2/2019": {"1": 1, "2": 2, "2019": 2019},
    "1.5 million": {"1.5": 1.5, "1.5 million": 1500000},
    "3k": {"3": 3, "3k": 3000},
    "3km, 5m": {"3": 3, "5": 5},
    "$5m": {"5": 5, "5m": 5000000},
    "12,13,14": {"12": 12, "13": 13, "14": 14},
    "1.5,2.5": {"1.5": 1.5, "2.5": 2.5},
    "1.2.3": {},
    "١٢٫٥ १२": {"١٢٫٥": 12.5, "१२": 12},
    "１，２０４": {"１，２０４": 1204},
    "1e-3": {"1e-3": 0.001},
    "1e999 1e-999 nan inf": {},
    "0.12345678901234567890123": {},
    "123456789012345678901234567890": {"123456789012345678901234567890": 123456789012345678901234567890},
    "1，2": {"1": 1, "2": 2},
    "10² m²": {"10": 10},
    "1\t204 or 2  305": {"1": 1, "204": 204, "2": 2, "305": 305},
    "1\u00ad204,5\u200b0": {"1\u00ad204,5\u200b0": 1204.5},
    "ﬁfty  thousand": {"ﬁfty  thousand": 50000},
    "0,125": {"0,125": 0.125},
    "Twelve, twenty-one": {"Twelve": 12, "twenty-one": 21},
    "one hundred and five": {"one hundred and five": 105},
    "a hundred thousand": {"a hundred thousand": 100000},
    "two million three thousand and six": {"two million three thousand and six": 2003006},
    "five and six": {"five": 5, "six": 6},
    "one hundred and two hundred": {"one hundred": 100, "two hundred": 200},
    "two thousand and three thousand": {"two thousand": 2000, "three thousand": 3000},
    "two and a half": {"two and a half": 2.5},
    "a dozen eggs": {"a dozen": 12},
    "two dozen": {"two": 2, "two dozen": 24},
    "half a dozen": {"half a dozen": 6},
    "half a million": {"half a million": 500000},
    "a pear, an apple, someone often, the twenty-first, a millionaire": {},
}
OCTOBER = [
    "19/10/2018", "10/19/2018", "19-10-18", "19.10.2018", "19.10.18", "2018-10-19", "2018/10/19",
    "19 Oct 2018", "19 OCT 18", "19-OCT-18", "19OCT2018", "October 19th, 2018", "Oct. 19 2018", "Oct 19, '18",
    "19th of October 2018", "2018-Oct-19", "2018年10月19日", "19. Oktober 2018", "19 de octubre de 2018",
    "١٩/١٠/٢٠١٨", "19  October\t2018", "19\r\nOctober\r\n2018", "19 / 10 / 2018", "19. 10. 2018",
    "19–10–2018", "19 - Oct - 2018", "October 19 , 2018", "19 Oc\u00adtober 2018", "１９／１０／２０１８",
    "Oct\u00a019,\u202f2018", "19 PAZDZIERNIKA 2018", "19 paz\u0301dziernika 2018", "19 октябрь 2018",
]  # fmt: skip
NO_DATES = [
    "19 October", "October 2018", "10/2018", "yesterday", "31/02/2018", "2018-19-10", "07-3507405",
    "03-12-3456", "01.02.03.04.05", "10.10.10.10", "192.168.10.12", "3.11.10", "v10.12.14",
    "19.10", "19 Oct 20:49", "19 Oct 10 am", "1 MAY 12.50", "10 - 12 - 14", "October 19, 12 people",
]  # fmt: skip
TIMES = {
    "20:49:59": ["20:49:59"],
    "8:01 PM": ["20:01:00"],
    "8pm": ["20:00:00"],
    "8.30 p.m.": ["20:30:00"],
    "12:05am": ["00:05:00"],
    "20:49 PM": ["20:49:00"],
    "20:49:59.25Z": ["20:49:59.250000+00:00"],
    "20:49:59 -0500": ["20:49:59-05:00"],
    "20:49 GMT+8": ["20:49:00+08:00"],
    "09:00-11:00": ["09:00:00", "11:00:00"],
    "09:00:00–11:00": ["09:00:00", "11:00:00"],
    "8:01\u202f PM": ["20:01:00"],
    "09:00:00-11:00:00": ["09:00:00", "11:00:00"],
    "20:49:59 -10.00": ["20:49:59"],
    "25:00, 10:61, 8.30, 2 amps, 00:11:22:33:44:55": [],
}
DATE_TIMES = {
    "19/10/2018 20:49:59": ["2018-10-19T20:49:59"],
    "19/10/2018 8:01 PM": ["2018-10-19T20:01:00"],
    "October 19, 2018 at 8pm": ["2018-10-19T20:00:00"],
    "8pm on 19 Oct 2018": ["2018-10-19T20:00:00"],
    "19/10/2018\nTIME: 20:49": ["2018-10-19T20:49:00"],
    "2018-10-19T20:49:59+05:30": ["2018-10-19T20:49:59+05:30"],
    "2018-10-19T20:49-05:00": ["2018-10-19T20:49:00-05:00"],
    "09/01/2019 8:01": ["2019-01-09T08:01:00", "2019-09-01T08:01:00"],
    "19/10/2018, open until 20:00": [],
}
PIECES = [
    *"0123456789.,'/:-+() eTZ\n½٣ſİ",
    "00",
    "2018",
    "pm",
    "Oct",
    "GMT",
    "half ",
    "a ",
    "one ",
    "million ",
]
ANY_TEXT = st.text(max_size=40) | st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
quick = settings(max_examples=60)
DAYS = st.dates(date(1900, 1, 1), date(2099, 12, 31))


def values(text, format="date", order=None):
    return [reading.value for reading in dates_in(text, format, order)]


def unaccented(text):
    return "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))


def placed(before, written, after):
    return f"{before}; {written}; {after}", (len(before) + 2, len(before) + 2 + len(written))


@pytest.mark.parametrize("text", NUMBERS)
def test_a_text_gives_exactly_these_numbers(text):
    read = [(text[slice(*reading.span)], repr(reading.value)) for reading in numbers_in(text)]
    assert read == [(written, repr(value)) for written, value in NUMBERS[text].items()]


@pytest.mark.parametrize(
    ("text", "mark", "sure", "unsure"),
    [
        ("1.250", None, [], [1.25, 1250]),
        ("1.250 million", None, [], [1.25, 1250, 1250000, 1250000000]),
        ("1.250 and 2.500", None, [], [1.25, 1250]),
        ("1.250 and 3,50", None, [1250], []),
        ("1.250 and 1.000.000", None, [1250], []),
        ("1.250 and 3.50", None, [1.25], []),
        ("1.250 and 3.50 and 4,50", None, [], [1.25, 1250]),
        ("1.250 and 3,50 4,50 5,50 at 8.30", None, [1250], []),
        ("1.250", ",", [1250], []),
        ("1.250 and 3,50", ".", [1.25], []),
        ("1.25", ",", [1.25], []),
        ("1,250", None, [1250], []),
        ("1,250", ",", [1.25], []),
        ("1,250 and 3,50", None, [1.25], [1250]),
        ("1,250 and 3,50 and 4.50", None, [], [1250, 1.25]),
    ],
)
def test_a_mark_that_may_group_or_divide_follows_the_other_numbers(text, mark, sure, unsure):
    first = [reading for reading in numbers_in(text, mark) if reading.span[0] == 0]
    assert [reading.value for reading in first if not reading.rivals] == sure
    assert [reading.value for reading in first if reading.rivals] == unsure


def test_a_half_after_a_million_is_not_half_of_one():
    assert 1_000_000.5 not in [reading.value for reading in numbers_in("a million and a half")]


@pytest.mark.parametrize(
    "piece", ["9", "1,", "1.", "111 ", "1/", "one ", "(-", "1:", " ", "-1\n", "e\u0301", "\u0301\u0316"]
)
def test_long_runs_are_read_without_stalling(piece):
    text = piece * 10_000 + "x"
    assert all(math.isfinite(reading.value) for reading in numbers_in(text))
    assert dates_in(text, "date-time", None) == []


@pytest.mark.parametrize("written", OCTOBER)
def test_a_date_is_read_with_its_span(written):
    assert dates_in(f"On the {written}.", "date", None) == [Reading("2018-10-19", (7, 7 + len(written)))]


@pytest.mark.parametrize("text", NO_DATES)
def test_what_is_no_whole_date_is_not_read(text):
    assert values(text) == []


@pytest.mark.parametrize(
    "written",
    [
        *("21 Aralık 2024", "21. joulukuuta 2024", "21 de decembro de 2024", "21 tháng 12 năm 2024", "2 May"),
        *(
            "Decmber 21, 2024",
            "21.XII.2024",
            "2l/12/2024",
            "31/02/2024",
            "21 12 2024",
            "20241221",
            "May 2019",
        ),
    ],
)
def test_what_looks_like_a_date_is_known_to_be_unread(written):
    text = f"Sent 19/10/2018. Due: {written}; thanks"
    assert unread_date(text, "date", dates_in(text, "date", None)) == written


@pytest.mark.parametrize(
    "text",
    ["Sent 19 Oct 2018", "4 out of 6", "12 lamps for 2024.50", "Tel 07-3507405", "© 2024", "INV-2024-001"],
)
def test_a_text_may_have_no_unread_date(text):
    assert unread_date(text, "date", dates_in(text, "date", None)) is None


def test_an_ambiguous_date_names_its_rival():
    assert dates_in("09/01/2019", "date", None) == [
        Reading("2019-01-09", (0, 10), ("2019-09-01",)),
        Reading("2019-09-01", (0, 10), ("2019-01-09",)),
    ]


@pytest.mark.parametrize(
    ("text", "order", "expected"),
    [
        ("05/05/2019", None, ["2019-05-05"]),
        ("09/01/2019", "DMY", ["2019-01-09"]),
        ("09/01/2019", "MDY", ["2019-09-01"]),
        ("09/01/2019", "YMD", ["2019-01-09", "2019-09-01"]),
        ("19/10/2018", "MDY", ["2018-10-19"]),
        ("2019-01-09", "DMY", ["2019-01-09"]),
        ("18-10-19", "YMD", ["2018-10-19"]),
        ("19/10/99", None, ["1999-10-19"]),
        ("Qty 2 Oct 19, 2018", None, ["2018-10-19"]),
        ("13/10/2018-19/10/2018", None, ["2018-10-13", "2018-10-19"]),
    ],
)
def test_an_order_settles_only_what_is_ambiguous(text, order, expected):
    assert values(text, "date", order) == expected


@pytest.mark.parametrize(
    ("text", "order"),
    [
        ("09/01/2019 and 19/10/2018", "DMY"),
        ("10/19/18", "MDY"),
        ("19/10/2018 and 10/19/2018", None),
        ("05/05/2019, 2018-10-19, 19 Oct 2018, 19.10.18.4", None),
    ],
)
def test_a_text_shows_its_order_by_its_unambiguous_dates(text, order):
    assert order_of(text) == order


@pytest.mark.parametrize("text", TIMES)
def test_a_text_gives_exactly_these_times(text):
    assert values(text, "time") == TIMES[text]


@pytest.mark.parametrize("text", DATE_TIMES)
def test_a_date_takes_the_time_next_to_it(text):
    read = [(reading.value, reading.span) for reading in dates_in(text, "date-time", None)]
    assert read == [(value, (0, len(text))) for value in DATE_TIMES[text]]


@quick
@given(ANY_TEXT, st.integers(0, 10**13), st.sampled_from(["en", "de", "fr", "en_IN"]), ANY_TEXT)
def test_an_amount_comes_back_from_any_text(before, cents, locale, after):
    pattern = "#,##,##0.00" if locale == "en_IN" else "#,##0.00"
    text, span = placed(before, format_decimal(cents / 100, pattern, locale), after)
    inside = [reading for reading in numbers_in(text) if span[0] <= reading.span[0] < span[1]]
    assert inside == [Reading(cents / 100, span)]


@quick
@given(
    ANY_TEXT,
    DAYS,
    st.sampled_from(LANGUAGES),
    st.sampled_from(["d MMMM y", "d  MMM y"]),
    st.booleans(),
    ANY_TEXT,
)
def test_a_named_date_comes_back_from_any_text(before, day, language, pattern, shouts, after):
    written = format_date(day, pattern, language)
    text, span = placed(before, unaccented(written).upper() if shouts else written, after)
    assert Reading(day.isoformat(), span) in dates_in(text, "date", None)


@quick
@given(ANY_TEXT, DAYS, st.times(), st.sampled_from(["DMY", "MDY", "YMD"]), st.sampled_from("/-."), ANY_TEXT)
def test_a_date_and_time_come_back_from_any_text(before, day, time, order, mark, after):
    moment = datetime.combine(day, time.replace(microsecond=0))
    pattern = mark.join({"D": "%d", "M": "%m", "Y": "%Y"}[letter] for letter in order)
    text, span = placed(before, moment.strftime(f"{pattern} %H:%M:%S"), after)
    assert Reading(moment.isoformat(), span) in dates_in(text, "date-time", order)


@given(ANY_TEXT, st.sampled_from(["date", "date-time", "time"]))
def test_any_text_gives_readings_in_order_and_in_bounds(text, format):
    for readings in numbers_in(text), dates_in(text, format, order_of(text)):
        spans = [reading.span for reading in readings]
        assert spans == sorted(spans)
        assert all(0 <= start < end <= len(text) for start, end in spans)


def test_the_libraries_load_only_when_they_are_needed():
    code = "import sys, hive.checks.source.dates, hive.checks.source.numbers; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"babel", "dateutil", "number_parser"}.isdisjoint(loaded.split())
