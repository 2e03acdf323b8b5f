"""The arithmetic check: what it verifies, what it rejects, and where it says nothing."""

import operator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hive


def status(text):
    return hive.check(text, kind="number").status


@pytest.mark.parametrize(
    ("form", "true", "false"),
    [
        ("17 × 24 = @", "408", "398"),
        ("So **17 * 24 = @** eggs.", "408", "398"),
        ("1. 17 x 24 = **@**", "408", "398"),
        ("17 times 24 = @", "408", "398"),
        (r"\( 6 \cdot \left(2 + 3\right) = @ \)", "30", "15"),
        (r"$\frac{3}{4} + \frac{1}{2} = \frac{@}{4}$", "5", "4"),
        (r"\[ 12 \div 4 = \boxed{@} \]", "3", "4"),
        ("Total = 3 * 4 + 5\n= 12 + 5\n= @", "17", "18"),
        ("Total = 3 * 4\nTotal = @", "12", "14"),
        ("\\begin{align}\nx &= 2 + 3 \\cdot 4 \\\\\n&= @\n\\end{align}", "14", "20"),
        ("3 boxes * 4 pens per box = @ pens", "12", "14"),
        (r"60 \text{ miles} \div 2 \text{ hours} = @", "30", "120"),
        ("$1,200 - $350 = $@", "850", "950"),
        ("€2.50 * 3 = €@", "7.50", "7.00"),
        (r"1{,}500 \times 2 = @", "3{,}000", "3{,}500"),
        ("20% of 50 = @", "10", "12"),
        ("3 / 4 = @%", "75", "70"),
        ("2^3^2 = @", "512", "64"),
        ("2 ** 10 = @", "1024", "1000"),
        ("5² + 1 = @", "26", "11"),
        ("-3^2 + 1 = @", "-8", "8"),
        (r"\sqrt{144} = @", "12", "14"),
        (r"\sqrt[3]{27} = @", "3", "9"),
        ("√2 = @", "1.414", "1.732"),
        ("5! = @", "120", "25"),
        (r"\binom{5}{2} = @", "10", "20"),
        ("17 / 5 = 3 remainder @", "2", "3"),
        ("17 mod 5 = @", "2", "3"),
        ("2 1/2 + 1½ = @", "4", "5"),
        ("She has <<48/2=@>>24 left.", "24", "26"),
        ("10 / 3 = @", "3.33", "3.5"),
        ("$19.99 * 0.08 = $@", "1.60", "1.70"),
        ("1,234 * 5.1 ≈ @", "6,300", "9,000"),
        ("0.1 * 0.1 = @", "0.01", "0.1"),
        ("2.35 * 1.5 = @", "3.5", "3.6"),
        ("4.7 * 3.2 = @ (rounded)", "15", "17"),
        ("Those who did not pass: 30 - 12 = @", "18", "16"),
        ("How many eggs? 17 * 24 = @", "408", "398"),
        ("0.1 + 0.2 = @", "0.3", "0.31"),
        ("123456789012345678901 + 1 = @", "123456789012345678902", "123456789012345678901"),
    ],
)
def test_each_notation_passes_when_true_and_fails_when_false(form, true, false):
    assert (status(form.replace("@", true)), status(form.replace("@", false))) == ("pass", "fail")


@pytest.mark.parametrize(
    "text",
    [
        "90 * 2/3 = 90 * 0.67",
        "9 - 2 = 7 bags × $3 = $21",
        "1/2 hour = 30 minutes",
        "3 + 4 = 7 * 2 = 14",
        "half of 10 + 2 = 7",
        "5 pens + 3 + 2 = 10",
        "2 * 3 + 4 * 3 = 2 bags * 9",
        "2 * 1,500 = 3 thousand",
        "10:30 + 1 = 11:30",
        "\\sqrt 9 + 7 = 10",
        "25 * 8 = $2",
        "add 2 to 3 * 4 = 14",
        "3 pens at $2 + $1 = $7",
        "So 17 * 24 = 408!",
        "17 × 24 = 398. Wait, let me recompute: 17 × 24 = 408.",
        "For x = 2, we get 2 * 2 + 3 = 11, which fails.",
        "500 - 700 = $200 loss",
        "7 + 5 = 2 (mod 10)",
        "11 + 3 = 2 PM",
        "Dann gilt 1.200 + 300 = 1.500 Euro.",
    ],
)
def test_what_people_write_is_no_finding(text):
    assert status(text) != "fail"


@pytest.mark.parametrize(
    "text",
    [
        "10 feet + 6 inches = 10.5 feet",
        "2 Stunden + 30 Minuten = 150 Minuten",
        "45 + 45 = 1 hour + 30 minutes",
        "45 + 90 = 2 hours and 15 minutes",
        "5 km * 2 = 6.2 miles",
        "3 fathoms * 2 = 36 feet",
        "3 quarters * 2 = $1.50",
        "$2 + $3 = 20 quarters",
        "3 pairs * 2 = 12",
        "2 gross + 3 = 291",
        "200000 * 2 = 4 lakh",
        "2 cars + 3 bikes = 14 wheels",
    ],
)
def test_sides_that_a_change_of_unit_could_explain_are_not_judged(text):
    assert status(text) == "unknown"


@pytest.mark.parametrize(
    "text",
    [
        "56 kg + 46 kg = 112 kg",
        "12 boys + 12 girls = 25 pupils",
        "$500 (rent) + $800 (food) = $1400",
        "4 hours * $15 per hour = $50",
    ],
)
def test_units_excuse_no_other_error(text):
    assert status(text) == "fail"


def test_only_a_later_equation_corrects_a_false_one():
    wrong, right = "17 * 24 = 398.", "17 * 24 = 408."
    assert (status(f"{wrong} Nein: {right}"), status(f"{right} Nein: {wrong}")) == ("pass", "fail")


@pytest.mark.parametrize(
    "text",
    [
        "2x + 3 = 11",
        "50 + 10% = 9999",
        "6 / 2(1 + 2) = 5",
        "3 + 4 = 8 is false, so",
        "Is 3 + 4 = 8?",
        'The slogan is "2 + 2 = 5".',
        "Orwell wrote that 2 + 2 = 5.",
        "Suppose 3 + 4 = 8.",
        "In base 2, 1 + 1 = 10.",
        "20% = 10 pupils",
        "```\nx = 1 + 1 = 3\n```",
    ],
)
def test_a_doubtful_reading_earns_neither_a_finding_nor_a_pass(text):
    assert status(text) == "unknown"


@pytest.mark.parametrize(
    ("text", "quoted", "truth"),
    [
        ("<think></think> So 17 * 24 = 398 eggs.", "17 * 24 = 398", "408"),
        ("It costs $1,200 - $350 = $950.", "$1,200 - $350 = $950", "850"),
        ("\\( 6 \\times (2 + 3) = 15 \\)", "6 \\times (2 + 3) = 15", "30"),
        ("x = 2 + 3 * 4 = 2 + 12 = 15", "2 + 12 = 15", "14"),
        ("Steps:\n- 17 * 24 = 398 and so on", "17 * 24 = 398", "408"),
        ("25% * 80 = 2000", "25% * 80 = 2000", "20"),
        ("10 / 3 = 3.5", "10 / 3 = 3.5", "3.333333333"),
        ("So\xa017\xa0*\u200924\xa0=\xa0398", "17\xa0*\u200924\xa0=\xa0398", "408"),
        ("17 / 5 = 3 remainder 1", "17 / 5 = 3 remainder 1", "3 remainder 2"),
    ],
)
def test_a_false_equation_is_found_with_its_span_and_true_value(text, quoted, truth):
    [finding] = hive.check(text, kind="number").findings
    assert text[slice(*finding.span)] == quoted and finding.message.endswith(f"is {truth}")


@pytest.mark.parametrize(
    "text",
    [
        "17 * 24 = 408\nFinal answer: 480",
        "17 * 24 = 408 eggs.\n#### 480",
        "17 * 24 = 408\nA: 480",
        "\\[ 17 \\times 24 = 408 \\]\n\\[ \\boxed{480} \\]",
    ],
)
def test_a_final_answer_that_its_derivation_contradicts_is_found(text):
    [finding] = hive.check(text, kind="number").findings
    assert text[slice(*finding.span)] == "480" and finding.message.endswith("is 408")


@pytest.mark.parametrize(
    "text",
    [
        "17 * 24 = 408. Then 39 break.\nFinal answer: 369",
        "10 / 4 = 2.5\nFinal answer: 3",
        "90 + 30 = 120\nFinal answer: 2",
        "12 - 5 = 7. Check: 7 + 5 = 12\nFinal answer: 7",
        "2x = 10 + 4 = 14\nFinal answer: 7",
        "c^2 = 9 + 16 = 25\nFinal answer: 5",
        "Discount: 80 * 0.25 = 20\nFinal answer: 60",
        "Last digit: 7^4 = 2401\nFinal answer: 1",
        "Eggs = 17 * 24 = 408\nThe cost is 102.",
    ],
)
def test_a_final_answer_may_be_another_quantity(text):
    assert status(text) == "pass"


@pytest.mark.parametrize(
    "text",
    [
        "7^(7^(7^7)) = 1",
        "(" * 10**6,
        "(" * 150 + "1+1" + ")" * 150 + " = 3",
        "9999! = 1",
        "1 + " * 300 + "1 = 2",
        "9" * 5000 + " + 1 = 2",
        "1 / 0 = 5",
    ],
    ids=lambda text: text[:20],
)
def test_what_is_past_a_limit_is_unknown_in_any_thread(text):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(status, text).result() == "unknown"


OPERATIONS = {
    "({} + {})": operator.add,
    "({} − {})": operator.sub,
    "({} * {})": operator.mul,
    r"\left({} \times {}\right)": operator.mul,
    "({} ÷ {})": operator.truediv,
    r"\frac{{{}}}{{{}}}": operator.truediv,
}


@st.composite
def joined(draw, inner):
    (left, a), (right, b) = draw(inner), draw(inner)
    form = draw(st.sampled_from(list(OPERATIONS)[: None if b else -2]))
    return form.format(left, right), OPERATIONS[form](a, b)


expressions = st.recursive(st.integers(0, 9999).map(lambda n: (f"{n:,}", Fraction(n))), joined, max_leaves=6)


@given(expressions, st.integers(-3, 3))
def test_an_equation_fails_exactly_when_it_is_false(expression, error):
    text, value = expression
    whole = f"So 1 + {text} * {value.denominator} = {1 + value.numerator + error}."
    assert status(whole) == ("fail" if error else "pass")


PIECES = [
    *"0179+-*/^=()[]{}.,%$!≈√²½ \n`x",
    *(" = ", "12", "0.5", "**", "<<", ">>", " of ", " cups", " mod ", " remainder ", "e9", "Final answer: "),
    *("\\frac", "\\sqrt", "\\binom", "\\boxed{", "\\text{", "\\lfloor", "\\rfloor"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from(["2 + 2", "7/2", "5%"]))
def test_no_text_makes_it_raise_or_point_outside(noise, side):
    for text in (f"{noise} = {side}", f"{side} = {noise}"):
        report = hive.check(text, kind="number")
        assert report.error is None
        assert all(
            0 <= start < end <= len(text) for start, end in (finding.span for finding in report.findings)
        )
