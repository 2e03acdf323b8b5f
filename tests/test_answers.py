"""Finding the answer in a reply, and the checks that need no sandbox."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hive
from hive.checks.prompt import example_tests
from hive.core.task import KINDS


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("$41.00.", 41),
        ("12,500", 12500),
        ("**7**", 7),
        ("The answer is 64, all told, so he keeps that.", 64),
        ("The answer is 64, so he keeps 3 of them.", 64),
        ("Final answer: 3\nOn reflection:\nFinal answer: 4", 4),
        ("<think>Final answer: 3</think>Final answer: 4\nThat took 2 steps.", 4),
        ("**Final Answer:**\n\n-$2.50", -2.5),
        ("The final answer is $\\boxed{\\frac{3}{4}}$ of 8.", 0.75),
        ("Final answer: 3 + 4 = 7 apples", 7),
        ("Final answer: 7 (as 3 + 4 = 7, and 7 - 1 = 6)", 7),
        ("#### 1. Add\nIt makes 9.\n#### 9", 9),
        ("He reads pages 10-12", 12),
        ("To get the final answer, subtract 39 from 408.\n408 - 39 = 369", 369),
        ("### Final Answer\nThe 17 crates leave \\boxed{369} eggs.", 369),
        ("Final answer: 369\n\nI hope this final answer helps with your 2 questions.", 369),
        ("Final Answer: The cost of 10 gallons is $28.00.", 28),
        ("Final answer: After 3 days she has **12** left", 12),
        ("Answer:\n1. Multiply 17 by 24.\n2. That gives 408.", 408),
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
    ],
)
def test_boxes(reply, value):
    assert hive.check(reply, kind="boxed").value == value


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ('Here [1]:\n```json\n{"a": 1}\n```', {"a": 1}),
        ('As [1] says, {"a": [2]} it is.', {"a": [2]}),
        ('```json\n{"a": 100}\n```\nFixed:\n```json\n{"a": 1}\n```', {"a": 1}),
        ('{"a": "x}", "b": {"c": 1}, }', None),
        ("42", 42),
        ("I cannot do that [1].", None),
        ("Use items[] instead", None),
        ("The list is [1].", [1]),
        ('Range [0, 1): {"a": 1}', {"a": 1}),
        ('```json\n{"a": 1}\n```\n```python\nx = [1, 2]\n```', {"a": 1}),
        ('{"a": {"b": 1},}', None),
        ('{"a": NaN}', None),
        ("[" * 500 + "]" * 500, None),
    ],
)
def test_json(reply, value):
    report = hive.check(reply, kind="json")
    assert (report.value, report.status) == (value, "fail" if value is None else "pass")


def test_thinking_is_not_checked_and_an_unclosed_block_is_a_truncation():
    report = hive.check("3+3=7, no</think>Final answer: 6", kind="number")
    assert (report.value, report.findings, report.answer) == (6, [], "Final answer: 6")
    assert [f.check for f in hive.check("<think>Final answer: 6", kind="number").findings] == ["truncated"]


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


@given(
    st.integers(-(10**12), 10**12), st.sampled_from(["{}", "{:,}", "**{:,}**.", "Final answer: {:,} eggs"])
)
def test_a_written_number_is_read_back(number, form):
    assert hive.check(form.format(number), kind="number").value == number


@given(st.dictionaries(st.text(), st.integers() | st.text() | st.lists(st.none())))
def test_written_json_is_read_back(value):
    assert hive.check(f"Here it is: {json.dumps(value)} Enjoy!", kind="json").value == value


PIECES = [*'0179+-*/^=()[]{}.,%$ \n"A²٣', "```", "\\boxed{", "\\frac{", "Final answer:", "</think>", "def f"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.sampled_from(KINDS))
def test_no_reply_makes_a_check_raise(reply, kind):
    assert hive.check(reply, kind=kind).status != "error"


@pytest.mark.parametrize(
    ("said", "status"),
    [(None, "pass"), (True, "pass"), (False, "fail"), ("too odd", "fail"), ([3], "error"), (1, "error")],
)
def test_a_users_check_gets_the_value_and_its_word_decides(said, status):
    seen = []
    assert hive.check("7", kind="number", checks=[lambda value: seen.append(value) or said]).status == status
    assert seen == [7]


def test_a_schema_names_the_path_and_a_bad_schema_is_an_error():
    schema = {"properties": {"a": {"items": {"type": "integer"}}}}
    assert [finding.path for finding in hive.check('{"a": [1, "x"]}', schema=schema).findings] == ["$.a[1]"]
    assert hive.check("{}", schema={"type": "thing"}).status == "error"


def test_a_multiple_is_judged_in_decimal():
    schema = {"multipleOf": 0.01}
    assert [hive.check(price, schema=schema).status for price in ("19.99", "19.995")] == ["pass", "fail"]


def test_a_schemas_reference_is_never_fetched():
    visits = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            visits.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        report = hive.check("{}", schema={"$ref": f"http://127.0.0.1:{server.server_port}/s.json"})
        server.shutdown()
    assert report.status == "error" and visits == []
