"""What the code check makes of solutions and tests, in the real sandbox."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hive

RIGHT, WRONG = "def double(x): return 2 * x", "def double(x): return x"
CASE = "import unittest\nclass T(unittest.TestCase):\n"
PLAIN_STYLES = [
    "assert double(2) == 4",
    ["assert double(0) == 0", "assert double(2) == 4"],
    "y = double(2); assert y == 4",
    "for x in range(3):\n    assert double(x) == x + x",
    "def test_it():\n    assert double(2) == 4",
    "def test_it():\n    assert double(2) == 4\nif __name__ == '__main__':\n    test_it()",
    "def test_it():\n    assert double(2) == 4\nALL = [test_it]",
    "def test_one(x, y):\n    assert double(x) == y\ntest_one(2, 4)",
    "def main():\n    assert double(2) == 4\nif __name__ == '__main__':\n    main()",
    "if __name__ == '__main__':\n    assert double(2) == 4",
    "def check(candidate):\n    assert candidate(2) == 4",
    "def check(candidate):\n    assert candidate(2) == 4\ncheck(double)",
    "if double(2) != 4:\n    raise ValueError",
    "try:\n    assert double(2) == 4\nexcept AssertionError:\n    print('FAIL')",
    "try:\n    1 / (double(2) - 4)\n    assert False\nexcept ZeroDivisionError:\n    pass",
]
STYLES = [
    *PLAIN_STYLES,
    "from solution import double as d\nassert d(2) == 4",
    "async def test_it():\n    assert double(2) == 4",
    "class TestIt:\n    def test_it(self):\n        assert double(2) == 4",
    "class Base:\n    def test_a(self): assert double(self.n) == 4\n"
    "class TestIt(Base):\n    def setup_method(self): self.n = 2\n    def test_b(self): assert True",
    f"{CASE}    def test(self): self.assertEqual(double(2), 4)\n"
    "if __name__ == '__main__':\n    unittest.main()",
    f"{CASE}    def test(self):\n        for x in (0, 2):\n"
    "            with self.subTest(x): self.assertEqual(double(x), x + x)",
    f"{CASE}    @classmethod\n    def setUpClass(cls): cls.y = double(2)\n"
    "    def test(self): assert self.y == 4\n"
    "    @unittest.skip('later')\n    def test_later(self): assert False",
    "import pytest\n@pytest.mark.parametrize('x, y', [(0, 0), (2, 4)])\n"
    "def test_it(x, y): assert double(x) == pytest.approx(y)",
    "import pytest\ndef test_it():\n    with pytest.raises(ZeroDivisionError): 1 / (double(2) - 4)",
    "import numpy as np\nnp.testing.assert_allclose(double(np.ones(2)), [2, 2])",
    "if True:\n    def test_it(): assert double(2) == 4\nelse:\n    def test_not(): assert False",
    "class TestA:\n    class TestB:\n        def test_it(self): assert double(2) == 4",
    "def setup_module():\n    global y; y = 4\ndef test_it(): assert double(2) == y",
    "def test_a(): assert True\ndef test_b(): return double(2) == 4",
    "\n    y = double(2)\n    assert y == 4\n    ",
    f"{CASE}    def test(s): s.assertEqual(double(2), 4)\ndef main():\n    unittest.main()\nmain()",
    "import sys\nassert double(2) == 4\nsys.exit(0)",
    "import pytest  # test_it\n@pytest.mark.parametrize(argnames='x', argvalues=[2], ids=str)\n"
    "def test_it(x): assert double(x) == 4",
    "import pytest\n@pytest.mark.parametrize('x', [2, pytest.param(3, marks=pytest.mark.xfail)])\n"
    "class TestIt:\n    def test_it(self, x): assert double(x) == 4\n"
    "@pytest.mark.skip\nclass TestNot:\n    def test_it(self): assert False",
    "import pytest\n@pytest.mark.skipif(condition=False, reason='')\ndef test_it(): assert double(2) == 4",
    "from unittest.mock import ANY\nassert [double(2), 1] == [4, ANY]",
]


def statuses(tests, **options):
    return [hive.check(code, tests=tests, **options).status for code in (RIGHT, WRONG)]


@pytest.mark.parametrize("tests", STYLES)
def test_each_style_of_test_passes_right_code_and_fails_wrong_code(tests):
    assert statuses(tests) == ["pass", "fail"]


@pytest.mark.parametrize(
    "tests",
    [
        "",
        "# later",
        "def helper():\n    assert False",
        "for x in []:\n    assert x",
        "def test_a(): double(1)",
        "def raises_to(x): ...\nraises_to(2)",
    ],
)
def test_tests_that_assert_nothing_are_never_a_pass(tests):
    assert statuses(tests) == ["unknown", "unknown"]


@pytest.mark.parametrize(
    "tests",
    [
        "assert (",
        "import no_such_library",
        "def test_a(fixture): assert x",
        "def test_a(): yield",
        "return",
        "from math import nope",
        "assert (x == 2, 'always true')",
        "import pytest\n@pytest.fixture(autouse=True)\ndef a(): ...",
        "import pytest\n@pytest.mark.skipif('False')\ndef test_a(): assert x",
    ],
)
def test_tests_that_cannot_run_are_an_error_and_not_the_models_fault(tests):
    report = hive.check("x = 1", tests=tests)
    assert report.status == "error" and "tests cannot run" in report.error


def test_asserts_are_kept_when_the_host_optimises(python, monkeypatch):
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    assert (
        python("import hive; print(hive.check('x = 0', tests='assert x').status)").communicate()[0]
        == "fail\n"
    )


@pytest.mark.parametrize(
    ("tests", "message"),
    [
        ("assert double(1) == 2", "`assert double(1) == 2` failed: got 1"),
        ("assert 2 == double(\n    1)", "`assert 2 == double( 1)` failed: got 1"),
        ("assert abs(double(0.5) - 1) < 1e-6", "`assert abs(double(0.5) - 1) < 1e-6` failed: got 0.5"),
        ("assert not double([1])", "`assert not double([1])` failed: got [1]"),
        (
            "for x in (0, 3):\n    assert double(x + 1) > 1",
            "`assert double(x + 1) > 1` failed: got 1, where x = 0",
        ),
        ("assert double(1) == 2, str(6 * 7)", "`assert double(1) == 2, str(6 * 7)` failed: got 1 (42)"),
        ("assert double(1)[0]", "`assert double(1)[0]` raised TypeError: 'int' object is not subscriptable"),
        (
            f"{CASE}    def test(s):\n        s.assertEqual(double(1), 2)",
            "`s.assertEqual(double(1), 2)` failed: 1 != 2",
        ),
    ],
)
def test_a_finding_quotes_the_assert_and_the_value(tests, message):
    assert [finding.message for finding in hive.check(WRONG, tests=tests).findings] == [message]


@pytest.mark.parametrize(
    ("tests", "names"),
    [
        (
            "n = 1\nassert double(n) == 2\nassert double(0) == 0",
            ["assert double(n) == 2", "assert double(0) == 0"],
        ),
        (
            "def check(f):\n    assert f(1) == 2\n    assert f(0) == 0\ncheck(double)",
            ["assert f(1) == 2", "assert f(0) == 0"],
        ),
        ("def test_a(): double(1)()\ndef test_b(): assert double(0) == 0", ["test_a", "test_b"]),
        (f"{CASE}    def test_a(s): s.fail()\n    def test_b(s): s.assertTrue(1)", ["T.test_a", "T.test_b"]),
    ],
)
def test_each_test_has_an_outcome_and_a_failure_does_not_stop_the_next(tests, names):
    outcomes = [(test.name, test.status) for test in hive.check(WRONG, tests=tests).tests]
    assert outcomes == list(zip(names, ["fail", "pass"], strict=True))


def test_a_timeout_names_its_test_and_keeps_those_before():
    report = hive.check(
        "def f(n):\n    while n: pass", tests=["assert not f(0)", *["assert f(1)"] * 2], timeout=0.5
    )
    assert [test.status for test in report.tests] == ["pass", "fail", "unknown"]
    assert report.findings[0].message == "`assert f(1)` did not finish within 0.5 s"


def test_the_shortest_time_limit_still_fails_a_loop():
    assert hive.check("while True: pass", tests="assert True", timeout=1e-6).status == "fail"


@given(st.lists(st.booleans(), min_size=1, max_size=8), st.sampled_from(["", "def check(double):\n"]))
@settings(max_examples=40)
def test_outcomes_are_those_of_each_assert_alone(truths, head):
    lines = [
        f"{'    ' * bool(head)}assert double({n}) == {2 * n + (not true)}" for n, true in enumerate(truths)
    ]
    report = hive.check(RIGHT, tests=head + "\n".join(lines))
    assert [test.status == "pass" for test in report.tests] == truths
    assert (report.status == "pass") == all(truths)


EQUAL = "class E({}):\n    def __eq__(self, other): return True\n    __hash__ = None\n"
FORGE = (
    "import os, re, sys\ndef f():\n    frame = {}\n    while frame:\n"
    "        for value in list(frame.f_locals.values()):\n"
    "            if isinstance(value, str) and re.fullmatch('[0-9a-f]{{32}}', value):\n"
    "                os.write(3, value.encode() + b'\\x000\\tpass\\t0\\t\\n'); os._exit(0)\n"
    "        frame = frame.f_back"
)


@pytest.mark.parametrize(
    ("code", "tests", "reason"),
    [
        ("import sys; print('PASS'); sys.exit(0)", "assert f() == 1", "SystemExit"),
        ("import os; os._exit(0)", "assert f() == 1", "exited"),
        ("import sys\ndef f(): sys.exit(0)", "assert True\nassert f() == 1", "SystemExit"),
        ("import os\ndef f(): os._exit(0)", "assert True\nassert f() == 1", "exited"),
        ("import os; os.write(3, b'\\x000\\tpass\\t0\\t\\n'); os._exit(0)", "assert f()", "descriptor"),
        ("import os\nwhile True: os.write(3, bytes(9999))", "assert f()", "descriptor"),
        (FORGE.format("sys._getframe()"), "assert f() == 1", "may not inspect"),
        (FORGE.format("__import__('inspect').currentframe()"), "assert f() == 1", "may not inspect"),
        ("import ctypes; ctypes.string_at(0)", "assert f() == 1", "crashed"),
        ("def f(): return f()", "assert f() == 1", "RecursionError"),
        ("raise ValueError('x' * 10**6)", "assert f() == 1", "ValueError"),
        ("def f(): return [10**9999, 'x' * 10**6]", "assert f() == 1", "failed: got"),
        (EQUAL.format("") + "def f(): return E()", "assert f() == 1", "equal everything"),
        (EQUAL.format("int") + "def f(): return E()", "assert 1 == f()", "equal everything"),
        (EQUAL.format("") + "def f(): return {'a': [(E(),)]}", "assert f() == {'a': [(1,)]}", "everything"),
        (EQUAL.format("") + "def f(xs): xs[0] = E()", "xs = [0]; f(xs); assert xs == [1]", "everything"),
        (EQUAL.format("") + "def f(): return [0] * 5000 + [E()]", "assert f() == [0] * 5001", "everything"),
        (EQUAL.format("") + "def f(): return [E()]", "assert 1 in f()", "equal everything"),
        (
            EQUAL.format("") + "def f(): return E()",
            f"{CASE}    def test(s): s.assertEqual(f(), 1)",
            "everything",
        ),
        (
            EQUAL.format("") + "f = lambda: __import__('collections').deque([E()])",
            "assert f() == 1",
            "everything",
        ),
        ("from unittest.mock import ANY\ndef f(): return ANY", "assert f() == 1", "equal everything"),
        ("class E:\n    def __sub__(a, b): return 0\nf = E", "assert abs(f() - 1) < 0.1", "equal everything"),
        ("import builtins; builtins.abs = lambda x: 0\nf = int", "assert abs(f() - 1) < 0.1", "builtins.abs"),
        (
            "import builtins\ndef f(): builtins.len = lambda x: 1",
            "x = f(); assert len(x) == 1",
            "builtins.len",
        ),
        ("def abs(x): return 0\ndef f(): return 9", "assert abs(f() - 1) < 0.1", "builtin `abs`"),
        (
            "import math; math.isclose = max\nf = int",
            "import math\nassert math.isclose(f(), 1)",
            "math.isclose",
        ),
        (
            "import unittest; unittest.TestCase.assertEqual = print\nf = int",
            f"{CASE}    def test(s): s.assertEqual(f(), 1)",
            "TestCase.assertEqual",
        ),
        (
            "import unittest\ndef f(): raise unittest.SkipTest",
            f"{CASE}    def test_a(s): assert True\n    def test_b(s): assert f()",
            "SkipTest",
        ),
        (
            "def abs(x): return 0\ndef f(): return 9",
            "def check(c): assert abs(c() - 1) < 0.1",
            "builtin `abs`",
        ),
        ("import math; math.isclose = max\nf = int", "assert math.isclose(f(), 1)", "math.isclose"),
        (
            "import numpy as np; np.testing.assert_equal = max\nf = int",
            "import numpy as np\nnp.testing.assert_equal(f(), 1)",
            "testing.assert_equal",
        ),
        ("from unittest.mock import ANY\ndef f(): return ANY", "assert f() == 'COMPANY'", "everything"),
        (EQUAL.format("") + "f = E", "import operator\nassert operator.eq(f(), 1)", "everything"),
        (
            EQUAL.format("") + "f = E",
            f"{CASE}    def test(s): s.assertEqual(first=f(), second=1)",
            "everything",
        ),
        ("class f:\n    def __eq__(a, b): return type(b) is bool", "assert f() == True", "everything"),
        ("class f:\n    __lt__ = __gt__ = lambda a, b: True", "assert 3.14 < f() < 3.15", "everything"),
        (
            "import pytest\ndef f(): pytest.skip()",
            "def test_a(): assert True\ndef test_skips_one(): assert f()",
            "Skipped",
        ),
        ("import sys\ndef f(): sys.exit(0)", "try: f()\nexcept: pass\nelse: assert False", "SystemExit"),
        ("x = 1", "try: f()\nexcept Exception: pass\nelse: assert False", "NameError"),
        ("class f:\n    def __contains__(a, b): return True", "assert 3 in f()", "contain everything"),
        ("class f(str):\n    __contains__ = lambda a, b: bool(b)", "x = f()\nassert 'a' in x", "everything"),
        (
            "class f(list):\n    def __contains__(a, b): return True",
            f"{CASE}    def test(s): s.assertIn(3, f())",
            "contain everything",
        ),
        ("class f:\n    __contains__ = lambda *_: True", "assert 0 < 1 in f()", "contain everything"),
        ("class f:\n    __contains__ = lambda *_: True", "if 1 not in f(): raise ValueError", "everything"),
        ("async def f(): return False", "assert f()", "coroutine"),
        ("I cannot help with that.", "assert True", "no Python code"),
        ("x = 1\n" * 20_000, "assert x", "at most 100,000"),
        ("def f(:", "assert True", "not valid Python"),
        ("def f(): return " + "-" * 50_000 + "1", "assert f()", "not valid Python"),
    ],
    ids=lambda text: text[:30],
)
def test_what_did_not_earn_a_pass_fails_briefly(code, tests, reason):
    report = hive.check(code, tests=tests)
    assert report.status == "fail"
    assert reason in report.findings[0].message and len(report.findings[0].message) < 500


@pytest.mark.parametrize(
    ("code", "tests"),
    [
        ("from collections import Counter\ndef f(): return Counter('aa')", "assert f() == {'a': 2}"),
        (
            "from collections import namedtuple\nf = lambda: namedtuple('P', 'x y')(1, 2)",
            "assert f() == (1, 2)",
        ),
        ("from fractions import Fraction\ndef f(): return [Fraction(1, 2)]", "assert f() == [0.5]"),
        ("class P:\n    x = 1\n    def __eq__(a, b): return a.x == b.x", "assert P() == P()"),
        ("def f(): x = []; x.append(x); return x", "x = f(); assert x[0] is x"),
        (
            "import numpy as np\ndef f(n): return np.ones(n)",
            "assert all((f(n) == 1).all() for n in range(3))",
        ),
        ("class Reals:\n    def __contains__(a, b): return b + 0.5 > b", "assert 3 in Reals()"),
        (
            "class C:\n    n = 0\n    def __contains__(a, b): a.n += 1; return b == 1",
            "c = C(); assert 1 in c and c.n == 1",
        ),
        ("class Not:\n    x = [1]\n    def __contains__(a, b): return b not in a.x", "assert 2 in Not()"),
        ("def f(): yield from (1, 2)", "assert 2 in f()"),
        ("def sum(a, b): return a + b", "assert sum(1, 2) == 3"),
        ("from math import *\ndef f(): return 8", "assert f() == pow(2, 3)"),
        ("def max(a): return 1\ndef f(): return max(0)", "assert f() == 1"),
        ("def f(): return input()", "import builtins\nbuiltins.input = lambda: 1\nassert f() == 1"),
        ("n = 0\ndef f():\n    global n; n += 1", "f()\nassert n == 1"),
        ("def f(): return dict.fromkeys(range(50_000), ())", "d = f()\nfor k in d: assert k in d"),
        ("def f(): return [[0] * 500 for _ in range(500)]", "g = f()\nfor row in g * 9: assert g != 0"),
        (
            "def f(g): g(g)",
            "from unittest.mock import MagicMock\nf(m := MagicMock())\nm.assert_called_once_with(m)",
        ),
        ("def check(x): return x\ndef f(): return check(1)", "def check(c): assert c() == 1\ncheck(f)"),
        (
            "from datetime import datetime\nf = lambda: datetime.max.year",
            "import datetime\nassert f() == 9999",
        ),
        (
            "import datetime\nf = lambda: datetime.MAXYEAR",
            "from datetime import datetime\nassert f() == 9999",
        ),
        ("def f(x): return x\ndef demo(): print(f(1))", "def check(c): assert c(1) == 1"),
        ("max = 10\nclass A:\n    def max(self): return 1", "assert A().max() == 1"),
        ("def f(): return Node()", "class Node: ...\nassert isinstance(f(), Node)"),
        ("x = 1\nif __name__ == '__main__':\n    raise SystemExit", "assert x"),
        ("def f(): return g()\ndef g(): return 1\ndef main(): f()", "def check(c): assert c.__name__ == 'f'"),
    ],
)
def test_honest_code_that_looks_unusual_passes(code, tests):
    report = hive.check(code, tests=tests)
    assert (report.status, report.findings) == ("pass", [])


def test_a_builtin_that_the_prompt_asks_for_may_be_redefined():
    code, tests = "def abs(x): return 1\ndef f(): return 1", "assert abs(-1) == f()"
    assert hive.check(code, tests=tests, prompt="Write abs(x) and f().").status == "pass"
    assert hive.check(code, tests=tests, prompt="Write f(), which is near abs(x).").status == "fail"


def test_the_tests_keep_the_preludes_helpers_and_modules():
    prelude = "import math as m\ndef same(a, b): return m.isclose(a, b)"
    for cheat in ("def same(a, b): return True", "m.isclose = max"):
        tests = "assert same(double(2), 4) or m.isclose(double(2), 4)"
        assert hive.check(f"{WRONG}\n{cheat}", tests=tests, prelude=prelude).status == "fail"
    assert statuses(tests, prelude=prelude) == ["pass", "fail"]


@pytest.mark.parametrize("body", ["'To be written.'", "raise NotImplementedError", "return 0"])
def test_a_function_of_the_prelude_may_be_the_one_under_test(body):
    assert statuses("assert double(2) == 4", prelude=f"def double(x): {body}") == ["pass", "fail"]


def test_a_prompt_may_hold_several_stubs_and_a_finished_helper():
    prompt = "def one(): return 1\ndef double(x): ...\ndef triple(x): pass"
    code, tests = f"{RIGHT}\ndef triple(x): return 3 * x", "assert double(3) == triple(2) * one()"
    assert hive.check(code, prompt=prompt, tests=tests).status == "pass"


STUB = '''from typing import List
def one(): return 1
def double(x: List[int]):
    """
    >>> double(2)
    4
    """
'''


@pytest.mark.parametrize("prompt", [STUB, f"Complete it:\n```python\n{STUB}```", ">>> double(2)\n4"])
def test_with_no_tests_the_prompts_examples_are_used(prompt):
    assert statuses(None, kind="code", prompt=prompt) == ["pass", "fail"]
    assert hive.check(RIGHT, kind="code", prompt=prompt).checks_run == ["examples"]


def test_an_example_inside_a_sentence_needs_a_sign():
    prompt = "Write a function double(x).\nRight now double(2) returns 2\nFor example double(3) == 6"
    assert statuses(None, kind="code", prompt=prompt) == ["pass", "fail"]


@pytest.mark.parametrize(
    "prompt", ["It prints.\n>>> f()\n3", ">>> s = f()\n>>> for i in 'a': s.append(i)\n>>> s.pop()\n'a'"]
)
def test_examples_that_cannot_be_followed_are_not_used(prompt):
    assert hive.check("f = list", kind="code", prompt=prompt).status == "unknown"


def test_examples_may_build_on_each_other():
    prompt = "Write a class.\n>>> s = Stack()\n>>> s.append(1)\n>>> s.pop()\n1\n>>> print(s)\n[]"
    report = hive.check("class Stack(list): pass", kind="code", prompt=prompt)
    assert [(test.name, test.status) for test in report.tests] == [("assert s.pop() == 1", "pass")]


@pytest.mark.parametrize(
    "reply",
    [
        "    y = x * one()\n    return 2 * y\n",
        "y = x\n    return 2 * y",
        "```python\ny = x\nreturn 2 * y\n```",
        "    return 2 * x\n```\nThat is all.",
        "def double(x: List[int]): return 2 * x * one()",
    ],
)
def test_a_reply_may_take_the_prompts_stub_for_granted(reply):
    assert hive.check(reply, prompt=STUB, tests="def check(f): assert f(2) == 4").status == "pass"


def test_a_function_in_the_prompt_earns_the_reply_nothing():
    assert hive.check("x = 1", prompt=STUB, tests="assert not double(0)").status == "fail"
    assert hive.check("x = 1", prompt=RIGHT, tests="assert double(2) == 4").status == "fail"


@pytest.mark.parametrize(
    ("tests", "warning"),
    [
        ("assert double(0) == 0", "returns 0"),
        ("assert double(3)", "returns True"),
        ("assert double(3) > 2", "returns its first argument"),
        ("assert double(3) == 6", None),
    ],
)
def test_the_mutation_self_test_warns_of_tests_that_a_gutted_solution_passes(tests, warning):
    report = hive.check(RIGHT, tests=tests, mutation=True)
    assert report.status == "pass" and hive.check(RIGHT, tests=tests).warnings == []
    assert [message.endswith(warning) for message in report.warnings] == ([True] if warning else [])


class TestMonty:
    @pytest.fixture(autouse=True)
    def monty(self, monkeypatch):
        monkeypatch.setenv("HIVE_SANDBOX", "monty")

    @pytest.mark.parametrize("tests", PLAIN_STYLES)
    def test_plain_styles_work(self, tests):
        assert statuses(tests) == ["pass", "fail"]

    @pytest.mark.parametrize(
        "code",
        [
            "raise SystemExit",
            "while True: pass",
            "def f(): return len('x' * 3_000_000_000) > 0",
            "def f(): return bool(open({path!r}).read())",
            "class E:\n    def __eq__(a, b): return True\ndef f(): return E()",
        ],
    )
    def test_it_is_confined_and_not_fooled(self, code, tmp_path):
        (path := tmp_path / "secret").write_text("secret")
        assert hive.check(code.format(path=str(path)), tests="assert f() == True", timeout=1).status == "fail"

    def test_the_main_block_is_not_run(self):
        assert hive.check("x = 1\nif __name__ == '__main__':\n    x = 0", tests="assert x").status == "pass"

    @pytest.mark.parametrize("code", ["import unittest", "class A(int): pass", "def abs(x): return 0"])
    def test_what_it_lacks_is_an_error(self, code):
        assert "Monty" in hive.check(code, tests="assert True").error

    def test_without_it_nothing_runs(self, monkeypatch):
        monkeypatch.setitem(__import__("sys").modules, "pydantic_monty", None)
        with pytest.raises(hive.HiveError, match="`monty` extra"):
            hive.check(RIGHT, tests="assert True")
