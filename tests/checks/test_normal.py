"""The normal form of a source, and the way back to its offsets."""

import json
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hive
from hive.checks.source.normal import Normal
from hive.checks.source.spans import chunks_in, strings_in

PIECES = [*"ab1-( \t\r\nﬁ’—…é한²Ａ٣\u00ad\u200b\u00a0\u0301\u0323\u1161\ufe0f\ufeff"]
TEXTS = st.text(st.sampled_from(PIECES), max_size=20) | st.text(max_size=20)
WORDS = st.lists(
    st.sampled_from(["office", "café", "O'Neil", "Việt", "한국", "A-1", "42"]), min_size=1, max_size=4
)
DISGUISES = [
    lambda text: normalize("NFD", text),
    lambda text: text.replace("ffi", "ﬃ"),
    lambda text: text.replace("ce", "\u00adce").replace("2", "\u200b2"),
    lambda text: text.replace("'", "’").replace("-", "‑"),
    lambda text: text.replace(" ", "\u00a0\t\r\n"),
    lambda text: text.replace("A", "Ａ").replace("4", "４"),
]


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        ("Ver\u00adtrag", "Vertrag"),
        ("Ver\u00ad\ntrag", "Vertrag"),
        ("ﬁnal waﬄe", "final waffle"),
        ("O’Neil’s “Best”", "O'Neil's \"Best\""),
        ("Cre\u0300me", "Crème"),
        ("Crème", "Cre\u0300me"),
        ("Acme\u00a0 Ltd", "Acme Ltd"),
        ("Ac\u200bme\u2060 Ltd", "acme ltd"),
        ("ＡＣＭＥ　Ｌｔｄ", "ACME Ltd"),
        ("ﾃﾞｰﾀ", "データ"),
        ("Jean‑Luc", "Jean-Luc"),
        ("now—then", "now-then"),
        ("wait…", "wait..."),
        ("❤\ufe0f", "❤"),
    ],
)
def test_a_value_typed_plainly_is_served_as_the_source_spells_it(written, typed):
    source = f"\ufeffThe  ﬁrst:\r\n{written}\u200e, and so on"
    report = hive.check(json.dumps(typed), source=source, schema={"type": "string"})
    assert report.value == source[slice(*report.fields["$"].span)] == written


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("Ver\u00adtrag", "trag"),
        ("cafe\u0301", "cafe"),
        ("10²", "102"),
        ("1½", "11/2"),
        ("a \u200b b", "\u200b"),
    ],
)
def test_the_normal_form_makes_no_new_words(source, wanted):
    assert strings_in(source, wanted) == []


def test_a_raised_mark_does_not_join_its_word():
    assert [reading.span for reading in strings_in("Acme™", "Acme")] == [(0, 4)]


def test_a_value_is_served_plainly_if_only_that_fits_its_field():
    report = hive.check('"INV-13"', source="INV‑13", schema={"type": "string", "pattern": r"^INV-\d+$"})
    assert (report.status, report.value, report.fields["$"].span) == ("pass", "INV-13", (0, 6))


@given(TEXTS)
def test_composed_and_decomposed_texts_have_one_form(text):
    composed, decomposed = (Normal(normalize(form, f"a{text}")).text for form in ("NFC", "NFD"))
    assert composed == decomposed and "  " not in composed


@given(TEXTS)
def test_each_character_leads_back_to_what_it_was_made_from(text):
    normal = Normal(text)
    spans = [normal.in_source((at, at + 1)) for at in range(len(normal.text))]
    assert spans == sorted(spans) and len(normal.detailed) == len(normal.text)
    for at, (start, end) in enumerate(spans):
        first, last = normal.in_text((start, end))
        assert first <= at < last and Normal(text[start:end]).text == normal.text[first:last]


@given(TEXTS.filter(lambda text: Normal(text).text))
def test_the_chunks_of_a_text_lose_nothing_in_either_form(text):
    written, plain = zip(*chunks_in(text), strict=True)
    assert ("".join(written), "".join(plain)) == (text, Normal(text).text)


@given(TEXTS, WORDS.map(" ".join), st.lists(st.sampled_from(DISGUISES), unique=True), TEXTS)
def test_disguised_words_are_found_at_the_sources_own_offsets(before, typed, disguises, after):
    written = typed
    for disguise in disguises:
        written = disguise(written)
    span = len(before) + 2, len(before) + 2 + len(written)
    source = f"{before};<{written}>;{after}"
    assert span in [reading.span for reading in strings_in(source, written)]
    assert Normal(source).text[slice(*Normal(source).in_text(span))].split() == typed.split()
    assert [reading.value for reading in strings_in(f"<{written}>", typed)] == [written]
