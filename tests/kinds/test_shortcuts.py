"""The parsers behind short drafts and early stops."""

from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive.checks.repetition import is_looping
from hive.core.records import Draft
from hive.kinds.number import Calculation
from hive.kinds.worked import is_over

STORY = "A shop gets 17 crates of 24 eggs. 39 break. How many are left?"


@pytest.mark.parametrize(
    ("question", "suits"),
    [
        (STORY, True),
        (STORY.upper(), True),
        (STORY.replace(". ", ".\n"), True),
        ("What is 17 * 24?", False),
        ("Ann has 31 pens. How many has she?", False),
        ("A coat of $80 is 25% off. How much is it?", True),
        ("Let 2x = 14. How large is x?", False),
        (f"{STORY} Explain each step.", False),
        ("It rained. " * 40 + STORY, False),
    ],
)
def test_only_short_stories_are_calculated(question, suits):
    assert (Calculation.of(question) is not None) == suits


@pytest.mark.parametrize(
    ("written", "fault"),
    [
        (" 17 * 24 - 39\n", None),
        ("(17 x 24) - 39 = 1.", None),
        ("369", "no calculation"),
        ("17 * 24 -", "no calculation"),
        ("17 * 24 eggs, less the broken ones", "no calculation"),
        ("__import__('os').getpid() + 17", "no calculation"),
        ("17 / (24 - 24)", "no calculation"),
    ],
)
def test_a_calculation_is_worked_out_or_faulted(written, fault):
    draft, findings = Calculation(STORY).finish(Draft(written))
    assert fault in findings[0].message if fault else draft.text.endswith("= 369") and not findings


@pytest.mark.parametrize(
    ("written", "value"), [("87 + 39 + 87", "213"), ("4 - 9", "-5"), ("10 / 4", "2.5"), ("39 * 7", "273")]
)
def test_no_rule_about_likely_answers_rejects_a_calculation(written, value):
    question = "Ann has 87, 39, 4, 9 and 10 things. How many are there?"
    draft, findings = Calculation(question).finish(Draft(written))
    assert (draft.text, findings) == (f"{written} = {value}", [])


@given(st.lists(st.integers(1, 999), min_size=3, max_size=3), st.sampled_from("+-*"), st.sampled_from("+-*"))
def test_a_calculation_agrees_with_python(numbers, first, second):
    written = "{} {first} {} {second} {}".format(*numbers, first=first, second=second)
    draft, findings = Calculation("{}, {} and {}".format(*numbers)).finish(Draft(written))
    value = eval(written)
    assert Fraction(draft.text[slice(*draft.splices[0].span)].replace(",", "")) == value
    assert not findings


@given(st.text("0123456789 +-*/()=.,^!x$\n", max_size=30))
def test_any_text_is_a_true_equation_or_has_a_finding(text):
    draft, findings = Calculation(STORY).finish(Draft(text))
    assert findings or (draft.splices and draft.text.count("=") == 1)


@pytest.mark.parametrize(
    ("text", "over"),
    [
        ("So 3 + 4 = 7.\n", False),
        ("So 3 + 4 = 8.\n", True),
        ("So 3 + 4 = 7.\nFinal answer: 7\n", True),
        ("**Final answer:** $1,200.\n", True),
        ("Final answer:\n", False),
        ("The final answer is 3 plus the rest, so\n", False),
        ("<think>\n3 + 4 = 8\nFinal answer: 8\n", False),
        ("She then has the same number of pens again.\n\n" * 2, False),
        ("She then has the same number of pens again.\n\n" * 3, True),
        ("0\n" * 5, False),
    ],
)
def test_a_draft_is_over_once_it_has_answered_gone_wrong_or_looped(text, over):
    assert is_over(text) == over


@given(
    st.lists(st.text("abc ", min_size=1).map(lambda s: f"line of some length: {s}"), min_size=1, max_size=8)
)
def test_any_run_of_lines_three_times_over_is_a_loop_and_numbered_lines_are_not(run):
    assert is_looping("Start.\n" + "\n".join(run * 3) + "\n")
    assert not is_looping("".join(f"{n}. {line}\n" for n, line in enumerate(run * 3)))
