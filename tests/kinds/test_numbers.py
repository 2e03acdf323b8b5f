"""Reading the number that a reply gives: whole, or not at all."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hive


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("$41.00.", 41),
        ("12,500", 12500),
        ("**7**", 7),
        ("The answer is 64, all told, so he keeps that.", 64),
        ("Final answer: 3\nOn reflection:\nFinal answer: 4", 4),
        ("<think>Final answer: 3</think>Final answer: 4\nThat took 2 steps.", 4),
        ("**Final Answer:**\n\n-$2.50", -2.5),
        ("The final answer is $\\boxed{\\frac{3}{4}}$ of 8.", 0.75),
        ("Final answer: 3 + 4 = 7 apples", 7),
        ("Final answer: 7 (as 3 + 4 = 7, and 7 - 1 = 6)", 7),
        ("#### 1. Add\nIt makes 9.\n#### 9", 9),
        ("He reads pages 10-12", None),
        ("To get the final answer, subtract 39 from 408.\n408 - 39 = 369", 369),
        ("### Final Answer\nThe 17 crates leave \\boxed{369} eggs.", 369),
        ("Final answer: 369\n\nI hope this final answer helps with your 2 questions.", 369),
        ("Final Answer: The cost is $28.00.", 28),
        ("\\boxed{3}\nOn reflection:\nFinal answer: 4", 4),
        ("Final answer: 3\nOn reflection: \\boxed{4}", 4),
        ("The answer is 3. No, the answer is 4.", 4),
        ("Final answer: 4\nYes, the answer is 4.", 4),
        ("3 * 6 = 18\nA: 18", 18),
        ("Final answer: 18\nNote that the final answer is rounded.", 18),
        ("Final answer: After 3 days she has **12** left", 12),
        ("Answer:\n1. Multiply 17 by 24.\n2. 17 * 24 = 408.", 408),
        ("Final answer: 2 1/2", 2.5),
        ("Final answer: $-\\frac{1}{2}$", -0.5),
        ("Final answer: 1.5 million", 1_500_000),
        ("Final answer: –12\\,500", -12500),
        ("Final answer: 1e6", 10**6),
        ("No idea.", None),
    ],
)
def test_numbers(reply, value):
    assert hive.check(reply, kind="number").value == value


@given(
    st.integers(-(10**12), 10**12), st.sampled_from(["{}", "{:,}", "**{:,}**.", "Final answer: {:,} eggs"])
)
def test_a_written_number_is_read_back(number, form):
    assert hive.check(form.format(number), kind="number").value == number


WHOLE = {
    6_400_000: ["6.4 × 10^6", "6.4 x 10^6", "6.4*10**6", r"$6.4 \times 10^{6}$", "6.4×10⁶", "6.4E+6",
        "6.4M", "$6.4m", "6.4 Million people", "6 400 000", "6\u202f400\u202f000", "6'400'000",
        "6_400_000", "64,00,000", "6.400.000", r"6{,}400{,}000", r"6\,400\,000", "64 lakh", "640万",
        "**6.4** million", r"\boxed{6.4 \text{ million}}", "64 hundred thousand", "6400k"],
    0.005: ["5 × 10⁻³", r"5 \cdot 10^{-3}", "5e-3", ".005", "1/200", "1 / 200"],
    81: ["3^4", "3**4", "3 ** 4", "$3^{4}$", "3⁴", "9 × 9", "80 + 1", "(80 + 1)", "٨١", "８１", "81st",
        "81%", "81°C", "81 cm^2", "81m²", r"81 \, \text{cm}^2", "81kg", "$81/hour", "81 km/h", "Rs.81",
        "US$81", "81!", "81 - as shown", "81 (9 rows of 9)", "x = 81", "*81*",
        "`81`", "an 81-year-old", "81个", "<81>"],
    0.4: [r"\frac25", r"\dfrac 2 5", r"\frac2{5}", r"\tfrac{2}5", "⅖", r"\fbox{0.4}", r"$\boxed 0.4$"],
    -7: ["−7", "negative 7", "minus 7", "$-7", "-$7", "(-7)", r"\(-7\)", "-07"],
    24: ["$4!$", r"\boxed{4!}", "2 dozen", r"\sqrt{576}", "√576", r"\sqrt 576", "20% of 120"],
    3.5: ["3½", "3 1/2", r"3\frac12", "3 and 1/2"],
    8 * 10**12: ["8 trillion", "8,000bn"],
    60: ["60W", "60kWh", "60✅", "60—no more", "120/2 (60.0)",
        "120/2 or 60", r"\boxed{\color{red}{60}}"],
    -2_000_000: ["-2 million", "-$2M"],
}  # fmt: skip
UNREADABLE = [
    "7,5", "1.200,50", "3:45", "3:45 pm", "2031-02-11", "11/02/2031", "10-12", "10 to 12", "3 or 4",
    "3 and 4", "3, 4", "(3, 4)", "2π", r"2\pi", r"2 \pi", "2 pi", "3x + 2", "2 + x", "x + 2", "x^2",
    "3 + 4i", "5 ± 2", "0x1F", "1.2.3", "0.333...", r"0.\overline{3}", "1/0", "2 thirds", "2 and a half",
    "3 hours 20 minutes", "5 feet, 3 inches", "5'3", "log 100", r"\ln 5", "half of 10",
    "not 18", "less than 18",
    "the square root of 16", "5 squared", "2 to the fifth power", "3 million 200 thousand", "3 millones",
    "4 quintillion", "9^9^9", "5!", "7 remainder 2", "12 34", r"\infty", "unknown",
    "cannot be determined from what is given", r"\boxed{x}", "1" * 600, "1e-999",
    "2 to the 10th", "$1.2 MM", "5 kg 200 g", "2 root 3", "1 in 6", "5 choose 2",
    "3 Stunden 20 Minuten", "3 oder 4", "81 apples, 3 of them red", "60 $5 bills",
    "After 3 days, 21 are left",
]  # fmt: skip


@pytest.mark.parametrize(("written", "value"), [(text, n) for n, texts in WHOLE.items() for text in texts])
def test_a_number_is_read_whole(written, value):
    assert hive.check(f"Final answer: {written}", kind="number").value == value


@pytest.mark.parametrize("written", UNREADABLE, ids=lambda text: text[:30])
def test_what_cannot_be_read_whole_has_no_value_and_no_other_number_stands_in(written):
    assert hive.check(f"There are 11 in each.\nFinal answer: {written}", kind="number").value is None


FENCE = "A fence has 60 posts, and Ann paints 5 an hour. How long does it take?"


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("2^12", 4096),
        ("12 hours", 12),
        ("I shared the posts out.\n**12**", 12),
        ("60 / 5 = 12, so it takes 12 hours. Shall I show 2 more ways?", 12),
        ("60 / 5 = 12\nSo it takes 12 hours to paint 60 posts.", 12),
        ("60 / 5 = 12\nEs dauert 12 Stunden für 60 Pfosten.", 12),
        ("60 / 5 = 12\nFinal answer: It takes 12 hours for 60 posts.", 12),
        ("60 / 7 = 8.6\nRounded up, that is 9 hours.", 9),
        ("Each part = 60 / 5 = 12. Larger part = 36", 36),
        ("Final answer: <number>\n60 / 5 = 12", 12),
        ("The answer is 12!", 12),
    ],
)
def test_a_bare_number_or_the_close_of_the_working_is_an_answer(reply, value):
    assert hive.check(reply, kind="number", prompt=FENCE).value == value


@pytest.mark.parametrize(
    "reply",
    [
        "She paints the fence in 12 hours.",
        "The service is overloaded. Retry in 30 seconds.",
        "Der Dienst ist überlastet. Bitte in 30 Sekunden erneut versuchen.",
        "502 Bad Gateway",
        "Error 503",
        "Step 1: read the problem",
        "60 / 5 = 12\nSo it takes 12 hours, and 3 tins.",
        "60 / 5 = 12\nShe is done at 3:45.",
        "60 / 5 = 12\nThe final answer is unknown.",
        "The answer is 12, so she rests for 3.",
        "Final answer: 12\nThe answer is 2 digits long.",
        "Final answer: 12\nQuestion: And for 10 posts?\nAnswer: 2",
        "Final answer: 12\nFinal answer: I cannot tell",
    ],
)
def test_any_other_reply_is_unclear(reply):
    assert hive.check(reply, kind="number", prompt=FENCE).value is None


def test_dozens_are_unclear_where_the_question_may_ask_for_them():
    assert hive.check("Final answer: 7 dozen", kind="number", prompt="How many dozens is that?").value is None


def test_an_unclear_reply_is_asked_for_again(ask):
    result, tier = ask(["It takes 12 hours for 3 fences.", "Final answer: 12"], kind="number")
    assert (result.verdict, result.value) == ("accepted_repaired", 12)
    assert "Final answer: <number>" in tier.requests[1].prompt[-1]["content"]


def test_a_reply_that_declines_is_not_served(ask):
    result, _ = ask(["Rate limit reached; wait 20 seconds."] * 2, kind="number")
    assert (result.ok, result.findings[0].check) == (False, "answer")


@given(st.integers(2, 999), st.integers(2, 9), st.text("^*/×,.'_eEkMx\\-+", min_size=1, max_size=2))
def test_a_number_that_goes_on_is_never_its_first_digits(first, second, joint):
    assert hive.check(f"Final answer: {first}{joint}{second}", kind="number").value != first


@pytest.mark.parametrize(
    "working",
    [
        "$2.5 million + $250,000 = $2.75 million",
        "$3 billion - $400 million = $2.6 billion",
        "$1.5m + $500,000 = $2m",
        "2 thousand * 3 thousand = 6000 thousand",
        "2 million * 2 + 500,000 = 4.5 million",
        "1 + 2 = 3 trillion\nFinal answer: 3000000000000",
        r"\( 2 \cdot 3 \cdot (-4) = 6 (-4) = -24 \)",
        r"\[ \frac{1}{2} \cdot \frac{1}{2} \cdot (-8) = \frac{1}{4} (-8) = -2 \]",
        r"\[ 2 \cdot 3 \cdot \frac{1}{2} = 6 (\frac{1}{2}) = 3 \]",
        r"\[ 2 \cdot 3 \cdot 0.5 = 6 (.5) = 3 \]",
        r"\[ 2 \cdot 3 \cdot 5 = 6 ( 2 + 3 ) \]",
        r"\[ 2 \cdot 3 \cdot 5 = 6 [2 + 3] \]",
        r"\[ (1 + 1) (2 + 1) 5 = 30 \]",
        r"\[ 2 \cdot 3 \cdot \frac{1}{2} = 6 \frac{1}{2} = 3 \]",
        r"\[ \frac{1}{2} \cdot 4 \cdot 6 = \frac{1}{2} (4) (6) = 12 \]",
        "1 200 + 300 = 1 500",
        "2 * 1500 = 3k",
    ],
)
def test_a_right_step_is_not_rejected(working):
    assert hive.check(working, kind="number").findings == []


@pytest.mark.parametrize(
    "working", ["$2 million + $3 million = $6 million", r"\[ \frac{1}{4} (-8) = -3 \]", "3 * 4 = 13 (in all)"]
)
def test_a_wrong_one_like_it_still_is(working):
    assert hive.check(working, kind="number").status == "fail"
