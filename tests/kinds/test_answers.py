"""Finding the answer in a reply, for choices and boxes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hive
from hive.core.kind import KINDS


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("C, since it is a mammal", "C"),
        ("(b)", "B"),
        ("A", "A"),
        ("A whale is a mammal, so the answer is **C**.", "C"),
        ("I think option D fits.", "D"),
        ("The correct answer is:\n\nB. a sparrow", "B"),
        ("A. trout\nB. whale\nAnswer: B", "B"),
        ("A. trout\nB. whale", None),
        ("Option A is incorrect. Option C is correct.", "C"),
        ("A is wrong, as it swims. B is correct.", "B"),
        ("b) Paris", "B"),
        ("I'd pick B.", None),
        ("I, for one, pick (B).", "B"),
        ("The correct choice is B.", "B"),
        ("B cannot be right.", None),
        ("Answer: A\nFinal answer: none of these", None),
        ("Final answer: A\nNo, wait. Answer: B", "B"),
        ("Option A is a cat. Option B barks. Therefore, B.", "B"),
        ("<answer>B</answer>", "B"),
        ('{"answer": "B"}', "B"),
        ("A whale, surely.", None),
        ("The answer is a whale.", None),
        ("So $\\boxed{F = m a}$ holds.\nAnswer: D", "D"),
        ("\\boxed{B^2 - 4AC}, which is option C", "C"),
        ("Final answer: $\\boxed{\\textbf{(B)}}$", "B"),
        ("\\boxed{\\text{D}}", "D"),
        ("\\boxed{A}\nNo, wait. Answer: B", "B"),
        ("Answer: A\nNo, wait: \\boxed{B}", "B"),
        ("The answer is E = mc^2, which is (C).", "C"),
        ("Antwort: B", "B"),
        ("La respuesta correcta es la opción D.", "D"),
        ("Réponse : **A**", "A"),
        ("答案：C", "C"),
        ("正确答案是B。", "B"),
        ("Ответ: D", "D"),
        ("Svar: B", "B"),
        ("Correct option - C", "C"),
        ("My pick: (D)", "D"),
        ("It has lungs and gives milk.\n\nB", "B"),
        ("Whales breathe air, so **C** fits.", "C"),
        ("C) Boyle\n\nRunner up: B", "C"),
        ("Ohm: A\nNewton: B", None),
        ("Answer: C(Boyle)", "C"),
        ("Answer: C\nThe product is \\boxed{P V}", "C"),
        ("Wrong: A", None),
        ("It is not B.", None),
        ("Oranges hold vitamin C.", None),
    ],
)
def test_choices(reply, value):
    assert hive.check(reply, kind="choice").value == value


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        (r"\boxed{1}, no: \boxed{\frac{1}{2}}", r"\frac{1}{2}"),
        (r"\boxed{\{1\}}", r"\{1\}"),
        (r"The answer is $2\pi$.", r"2\pi"),
        (r"\boxed{x", None),
        (r"The area is $A = 9\pi$.", r"9\pi"),
        (r"It is \boxed{5}, in \boxed{} as asked.", "5"),
        (r"So \fbox{x + 1}.", "x + 1"),
        (r"So $\boxed 7$, from 3 and 4.", "7"),
        (r"$\boxed {\frac12}$", r"\frac12"),
        (r"$\boxed\pi$", r"\pi"),
        ("The model is unavailable for 5 minutes.", None),
        ("The answer is " + "$" * 50_000 + " or \\(y\\)", "y"),
    ],
    ids=lambda part: str(part)[:30],
)
def test_boxes(reply, value):
    assert hive.check(reply, kind="boxed").value == value


def test_a_missing_frame_alone_does_not_fail_a_check():
    assert hive.check("Hard to say.", kind="number").status == "unknown"


PIECES = [*'0179+-*/^=()[]{}.,%$ \n"A²٣', "```", "\\boxed{", "\\frac{", "Final answer:", "</think>", "def f"]
NEEDED = {
    "extract": {"source": "A 17"},
    "label": {"labels": ["A", "7"]},
    "tools": {"tools": [{"type": "function", "function": {"name": "f"}}]},
}


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.sampled_from(sorted(KINDS)))
def test_no_reply_makes_a_check_raise(reply, kind):
    assert hive.check(reply, kind=kind, **NEEDED.get(kind, {})).status != "error"
