"""Finding the code in a reply, and the tests in a docstring."""

import pytest

import hive
from hive.core.records import Draft
from hive.kinds.code import TerseCode
from hive.kinds.code.prompt import example_tests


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


def test_a_broken_last_version_is_asked_for_again_where_no_tests_can_choose():
    reply = "```\ndef f(): return 1\n```\nFinal version:\n```\ndef f(: return 1\n```"
    assert [finding.check for finding in hive.check(reply, kind="code").findings] == ["syntax"]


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


@pytest.mark.parametrize(
    ("code", "tests"),
    [
        ("def double(x):\n    return 2 * x", "assert double(3) == 6"),
        ("def helper(x):\n    return x", "assert f(1) == g(1)"),
        ("def helper(x):\n    return x", "from math import sqrt\nassert sqrt(len('a')) == 1"),
        ("def helper(x):\n    return x", "def check(candidate):\n    assert candidate(1) == 1"),
        ("def helper(x):\n    return x", "assert f(helper(1)) == 1"),
        ("def helper(x):\n    return x", "assert (("),
    ],
)
def test_a_function_is_renamed_only_where_one_name_is_plainly_meant(code, tests):
    assert TerseCode("", tests).finish(Draft(code)) == (Draft(code), [])


def test_renaming_leaves_methods_and_longer_names_alone():
    draft, _ = TerseCode("", "assert f([1])").finish(Draft("def count(x):\n    return x.count(recount(1))"))
    assert draft.text == "def f(x):\n    return x.count(recount(1))"
