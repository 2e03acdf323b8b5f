"""Finding the answer in a reply, for choices, boxes and code."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hive
from hive.core.kind import KINDS
from hive.kinds.code.prompt import example_tests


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
        ("I'd pick B.", "B"),
        ("I, for one, pick B.", "B"),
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
        ("I'll go with C.", "C"),
        ("It must be D.", "D"),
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


def test_the_solution_is_what_runs_and_not_the_block_that_shows_its_use():
    reply = (
        "```python\ndef total(xs):\n    def helper(x):\n        return 2 * x\n    "
        "return sum(map(helper, xs))\n```\n"
        "Use it so:\n```python\nprint(total(input()))\n```"
    )
    report = hive.check(reply, tests="assert total([1, 2]) == 6")
    assert report.status == "pass" and "input" not in report.value


@pytest.mark.parametrize(
    "reply",
    [
        "Sure.\ndef f():\n    return 1\nThat is all there is to it.",
        "```\ndef f():\n    return 1",
        "```\nK = 1\n```\n```\ndef f():\n```\n```\ndef f(): return K\n```",
        "```\ndef f(): return 1\n```\n```\nfrom mine import f\ndef show(): print(f())\n```",
        "```\ndef f(): return 1\n```\n```\nimport unittest\nclass TestF: ...\nunittest.main()\n```",
        "def f(): return len('a'.split('</think>'))",
        "```bash\npip install f\n```\n```python\nimport math\n```\n```py\n"
        "def f(): return math.ceil(0.5)\n```",
        "First:\n```python\ntotal = a + b\n```\n```python\ndef f():\n    total = 1\n    return total\n```",
        "```\ndef f(): return 1\n```\nThe line\n```\ndef f():\n```\nopens it.",
        "```\ndef helper(x) -> do it\n```\n```\ndef f(): return 1\n```",
        "```\nimport re\nP = re.compile('a')\n```\n```\ndef f(): return len(P.findall('a'))\n```",
        "```\ndef f(): return math.ceil(0.5)\n```\nRemember:\n```\nimport math\n```",
        '```python title="f.py"\ndef f(): return 1\n```\n``` python\nprint(g())\n```',
        '```python\ndef f():\n    """As in\n    ```\n    f()\n    ```\n    """\n    return 1\n```',
        "```python\ndef f():\n    return 1\n    ```\n\nDone.",
        "```python\ndef f():\n    return 1```",
        "Here it is.\nONE = 1\ndef f(): return ONE",
        "<think>So.</think><answer>def f(): return 1</answer>",
        "1. Write:\n   ```python\n   def f():\n       return 1\n   ```",
        "```python\r\ndef f():\r\n    return 1\r\n```\r\nDone.",
    ],
)
def test_code_is_found_as_models_write_it(reply):
    assert hive.check(reply, tests="assert f() == 1").status == "pass"


def test_a_broken_last_version_is_not_passed_on_the_strength_of_an_earlier_one():
    reply = "```\ndef f(): return 1\n```\nFinal version:\n```\ndef f(: return 1\n```"
    assert [finding.check for finding in hive.check(reply, tests="assert f() == 1").findings] == ["syntax"]


def test_code_with_no_tests_fails_on_syntax_and_is_otherwise_unknown():
    assert [
        hive.check(code, kind="code").status for code in ("def f(:", "def f(): break", "def f(): ...")
    ] == [
        "fail",
        "fail",
        "unknown",
    ]


def test_docstring_examples_become_asserts():
    docstring = """def f(x):
    >>> f([1], 'a')
    True
    >>> f(2) == 3
    True
    f(4) ➞ 0.5
    f(n) == f(n - 1)
    >>> len(f(5))
    2
    f(6) => 'a=b'
    """
    assert example_tests(docstring).splitlines() == [
        "assert f([1], 'a') == True",
        "assert f(2) == 3",
        "assert abs(f(4) - 0.5) < 1e-6",
        "assert len(f(5)) == 2",
        "assert f(6) == 'a=b'",
    ]


PIECES = [*'0179+-*/^=()[]{}.,%$ \n"A²٣', "```", "\\boxed{", "\\frac{", "Final answer:", "</think>", "def f"]
NEEDED = {
    "extract": {"source": "A 17"},
    "label": {"labels": ["A", "7"]},
    "tools": {"tools": [{"type": "function", "function": {"name": "f"}}]},
}


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.sampled_from(sorted(KINDS)))
def test_no_reply_makes_a_check_raise(reply, kind):
    assert hive.check(reply, kind=kind, **NEEDED.get(kind, {})).status != "error"
