"""Which dashes and brackets are a number's sign."""

import json

import pytest
from babel.numbers import format_currency
from hypothesis import given
from hypothesis import strategies as st

import hive

NUMBER, TEXT = {"type": "number"}, {"type": "string"}

NEGATIVE = {
    130: [
        "Balance: -130", "Balance:-130", "-130 lamps", "x=-130", '{"a":-130}', "b,-130,c", "(-130)",
        "| -130 |", "**-130**", "_-130_", "Adjusted....-130", "from -130 to -5", "-130-10", "-200--130",
        "5\t-130", "-130\n-5", "-130 EUR\n-5 EUR", "Balance: - 130", "− 130", "minus 130",
        "-$130", "$-130", "US$-130", "-US$130", "-€ 130", "€ -130", "€ - 130", "-130 €", "-EUR 130",
        "EUR -130", "-kr 130", "Qty 2 $-130", "Discount (-)130", "negative 130", "-**130**",
        "Balance: 130-", "$130-", "130 €-",
        "Balance: (130)", "Net loss    (130)    (95)", "Loss\t(130)", "| (130) |", "$(130)", "($130)",
        "($ 130)", "(130 €)", "(130) €", "(USD 130)", "Sum: (130 kr)",
        "\u200e-\u200e130", "－１３０", "-١٣٠", *(f"Balance: {minus}130" for minus in "‐‑‒–−﹣－⁻₋➖˗⁒"),
    ],
    45.1: [
        "45.10-", "45.10- EUR", "45.10-EUR", "45,10 €-", "45,10 kr-", "RM45.10-", "Paid 45.10- today",
        "45.10−", "Fee 45.10- 120.00",
        "-kr 45,10", "kr -45,10", "kr-45,10", "kr.-45,10", "-RM45.10", "USD-45.10", "-R$ 45,10", "-Fr. 45.10",
        "Disc 10% -45.10", "-45.10 discount\n-0.01 rounding",
        "(45,10 €)", "Refund (45,10 €)", "Total: (45.10)", "( 45.10 )", "（45.10）", "(RM 45.10)",
        "(45,10 kr)", "(45,10 $ US)", "A loss of ($45.10) was booked",
    ],
    1204.5: ["-1,204.50", "1.204,50-", "-1 204,50", "(1 204,50)", "(1\u202f204,50\u00a0€)", "CHF-1'204.50"],
    12: ["minus twelve degrees"],
    1500000: ["-1.5 million", "-$1.5m", "($1.5 million)"],
    0.5: ["-1/2", "-.5", "-½"],
}  # fmt: skip
POSITIVE = {
    130: [
        "INV-130", "A-130", "No.-130", "Invoice-130", "AB-12-130", "C130-", "#130- 18", "café-130",
        "130-page book", "f(x)-130", "130,- €", "Rs. 130/-", "+/-130", "±130", "200 minus 130", "200 − 130",
        "10-130", "10–130", "10—130", "10 - 130", "130-140", "130 - 140", "130- 140", "$10-$130", "$130-$140",
        "10€-130€", "10 €-130 €", "5%-130%", "10 kg-130 kg", "10 °C-130 °C", "10元-130元",
        "555-130-4567", "(555)-130", "(130) 555-4567", "Tel: (130) 555-4567",
        "- 130 lamps", "Order:\n- 130 lamps\n- 5 bulbs", "– 130 lamps", "-> 130", "Lamps - 130",
        "Lamp - $130", "Total:- 130", "wait--130 more", "it was—130 of them", "We paid $130—too much.",
        "The lamp—$130—was sold.",
        "lamps (130) were sent", "Lamps (130)", "(130 lamps)", "Notes (see 130)", "(130) First item",
        "Tax (130%)", "Beer (130 BTL)",
    ],
    45.1: ["10.00-45.10", "45.10-50.00", "Lamp - 45.10", "Top-up 45.10", "(45.10 each)", "(only $45.10)"],
    19: ["2018-10-19", "19-10-2018", "01/10/2018 -19/10/2018", "9:00 -19:00", "19-Oct-2018"],
}  # fmt: skip
UNCLEAR = {
    130: ["-130 lamps\n-5 bulbs", "-cable\n-130 lamps", "130- and 140-page", "CAD-130", "余额-130", "a —130"],
    45.1: ["Total-45.10", "Lamp 45.10 -", "-tea 45.10\n-jam 2.00"],
}


def cases(table):
    return pytest.mark.parametrize(("size", "source"), [(n, s) for n, every in table.items() for s in every])


def checked(value, source, field=NUMBER):
    schema = {"type": "object", "properties": {"x": field}}
    return hive.check(json.dumps({"x": value}), source=source, schema=schema)


def passing(size, source, field=NUMBER):
    return [value for value in (size, -size) if checked(value, source, field).status == "pass"]


@cases(NEGATIVE)
def test_a_sign_belongs_to_its_number(size, source):
    assert passing(size, source) == [-size]


@cases(POSITIVE)
def test_a_hyphen_a_range_a_bullet_or_an_aside_is_no_sign(size, source):
    assert passing(size, source) == [size]


@cases(UNCLEAR)
def test_marks_that_may_be_either_pass_only_if_the_schema_settles_them(size, source):
    assert passing(size, source) == []
    assert "x-unclear-sign" in checked(size, source).findings[0].message
    assert passing(size, source, NUMBER | {"x-unclear-sign": "minus"}) == [-size]
    assert passing(size, source, NUMBER | {"x-unclear-sign": "punctuation"}) == [size]


def test_a_price_in_an_aside_is_not_called_missing_and_a_schema_can_settle_it():
    source = "The lamp ($45.10) was sent"
    assert "ambiguous" in checked(45.1, source).findings[0].message
    assert passing(45.1, source, NUMBER | {"x-unclear-sign": "punctuation"}) == [45.1]


def test_a_schema_cannot_take_away_a_sure_sign():
    assert passing(130, "Balance: -130", NUMBER | {"x-unclear-sign": "punctuation"}) == [-130]


@pytest.mark.parametrize("written", ["45.10-", "-kr\u00a045,10", "(45,10 €)", "−\u200e45.10"])
def test_a_negatives_span_holds_its_sign(written):
    source = f"ﬁnal   sum:  {written}\r\n"
    assert source[slice(*checked(-45.1, source).fields["$.x"].span)] == written


@pytest.mark.parametrize(
    ("source", "value", "holds"),
    [
        ("Balance: -130", "130", False),
        ("Balance: -130", "-130", True),
        ("Balance: −130", "-130", True),
        ("Balance: -130, items: 130", "130", True),
        ("-12 lamps", "12 lamps", False),
        ("-12 lamps", "lamps", True),
        ("-12 lamps\n-3 bulbs", "12 lamps", True),
        ("Sum 45.10-", "45.10", False),
        ("Sum: (12,50 €)", "12,50 €", False),
        ("Sum: (12,50 €)", "€", True),
        ("Refund (12,50 €)", "12,50", False),
        ("-kr 349,00", "kr 349,00", False),
        ("INV-130", "130", True),
        ("01/10/2018 -19/10/2018", "19/10/2018", True),
    ],
)
def test_a_string_takes_a_number_with_its_sign(source, value, holds):
    assert (checked(value, source, TEXT).status == "pass") == holds


@given(
    st.integers(1, 10**9),
    st.sampled_from("en_US de_DE de_CH fr_FR nl_NL sv_SE nb_NO da_DK pl_PL pt_BR en_IN ms_MY he_IL".split()),  # noqa: SIM905
    st.sampled_from(["USD", "EUR", "SEK", "NOK", "CHF", "MYR", "PLN", "BRL"]),
    st.sampled_from(["standard", "accounting"]),
    st.sampled_from([1, -1]),
)
def test_money_keeps_its_sign_as_any_locale_writes_it(cents, locale, currency, form, sign):
    written = format_currency(sign * cents / 100, currency, locale=locale, format_type=form)
    assert passing(cents / 100, f"Total: {written}\nThank you") == [sign * cents / 100]


def test_a_comma_that_may_list_does_not_settle_the_decimal_mark():
    source = "Total 1,250 for rooms 1,2 and 3"
    assert [checked(value, source).status for value in (1.25, 1250)] == ["fail", "fail"]
