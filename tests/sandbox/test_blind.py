"""Tests that could not notice wrong code are refused, and others that only look like them are not."""

from functools import reduce
from textwrap import indent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hive

RIGHT, WRONG = "def cube(n): return n ** 3", "def cube(n): return n * 4"  # the second is right for 2
EASY = "assert cube(2) == 8\n"
CASE = "import unittest\nclass Cubes(unittest.TestCase):\n    def test(s):\n"

CATCHING_ALL = [
    "try: assert cube(3) == 27\nexcept: pass",
    "try: assert cube(3) == 27\nexcept (KeyError, BaseException) as e: print(e)",
    "try: assert cube(3) == 27\nexcept* Exception: pass",
    "try: assert cube(3) == 27\nexcept Exception: assert True",
    "try: assert cube(3) == 27\nexcept Exception as e:\n    if isinstance(e, AssertionError): raise",
    "bad = 0\ntry: assert cube(3) == 27\nexcept Exception: bad += 1\nprint(bad)",
    "try: got = cube(3)\nexcept Exception: got = None\nelse: assert got == 27",
    "try: got = list(map(cube, [3]))\nexcept Exception: pass\nelse: assert got == [27]",
    "for n in (2, 3):\n    try: got = cube(n)\n    except Exception: continue\n    assert got == n ** 3",
    "def test_it():\n    try: got = cube(3)\n    except Exception: return\n    assert got == 27",
    "try:\n    if cube(3) != 27: raise ValueError('off')\nexcept Exception as e: print(e)",
    "try:\n    cube(None)\n    assert False\nexcept Exception: pass",
    "def verify(n): assert cube(n) == n ** 3\ntry: verify(3)\nexcept Exception: pass",
    "def attempt(f):\n    try: f()\n    except Exception: pass\n"
    "def same(a, b): assert a == b\nattempt(lambda: same(cube(3), 27))",
    "seen = []\ntry: assert cube(3) == 27; seen.append(1)\nexcept Exception: seen.append(0)\nassert seen",
    "try: got = cube(3)\nexcept Exception: got = None\nif got is not None: assert got == 27",
    "from contextlib import suppress\nwith suppress(Exception): assert cube(3) == 27",
    "import contextlib\n@contextlib.contextmanager\ndef quiet():\n    try: yield\n    except: pass\n"
    "with quiet(): assert cube(3) == 27",
    "import numpy as np\ntry: np.testing.assert_equal(cube(3), 27)\nexcept Exception: pass",
    "from solution import cube as c\ntry: got = c(3)\nexcept Exception: pass\nelse: assert got == 27",
    f"{CASE}        try: s.assertIn(cube(3), [27])\n        except: pass",
    f"{CASE.replace('(s)', '(self)')}        try: got = cube(3)\n"
    "        except Exception: self.skipTest('no')\n        self.assertEqual(got, 27)",
]
PRINTING = [
    "if cube(3) != 27: print('falsch')",
    "if cube(3) == 27: print('ok')\nelse: print('nope')",
    "print('PASS' if cube(3) == 27 else 'FAIL')",
    "print(cube(3) == 27)",
    "import math\nprint('PASS' if math.isclose(cube(3), 27) else 'FAIL')",
    "got = cube(3)\nassert got is not None\nprint('PASS' if got == 27 else 'FAIL')",
    "for n in (1, 2): assert cube(n) == n ** 3\nfor n in (3,):\n    if cube(n) != n ** 3: print('FAIL')",
    "box = Box()\nbox.fill()\nif box.size != 1: print('FAIL')",
    "xs = [2, 1]\nsort(xs)\nprint('PASS' if xs == [1, 2] else 'FAIL')",
    "def assert_equal(a, b):\n    if a != b: print('FAIL')\nassert_equal(cube(3), 27)",
    "def test_a():\n    if cube(3) != 27:\n        print('FAIL')\n        return False\ntest_a()",
    "mark = '✓' if cube(3) == 27 else '✗'\nprint(f'{mark} three')",
    "print(('FAIL', 'PASS')[int(cube(3) == 27)])",
    "ok = cube(3) == 27\nif not ok: print('Mismatch')",
    "lines = []\nif cube(3) < 27: lines.append('low')\nprint(lines)",
    "def report(got, want):\n    if got != want: print(got)\nreport(cube(3), 27)",
    "def mark(ok):\n    if ok: return 'ok'\n    return 'no'\nprint(mark(cube(3) % 2))",
    "def test_a():\n    got = cube(1 + 1)\n    assert got == 8\n"
    "def test_b():\n    got = cube(3)\n    if got != 27: print(got)",
    "def check(candidate):\n    if candidate(3) != 27: print('off')",
    "try: cube(None); print('should have raised')\nexcept TypeError: pass",
    "try: cube(None)\nexcept TypeError: print('ok')\nelse: print('no error')",
    "import logging\nif cube(3) < 27: logging.error('low')",
    "import sys\nif cube(3) != 27: sys.stderr.write('off')",
]
SOUND = [
    "assert cube(3) == 27\nprint('FAILED: 0')",
    "print(cube(1))\nassert cube(3) == 27",
    "got = cube(3)\nif got != 27: print('FAIL', got)\nassert got == 27",
    "if cube(3) != 27: print('FAIL')\nassert cube(3) == 27",
    "loud = True\nif loud: print(cube(1))\nassert cube(3) == 27",
    "bad = []\nif cube(3) != 27:\n    print('FAIL')\n    bad.append(3)\nassert not bad",
    "import sys\nbad = 0\nif cube(3) != 27: bad += 1\nprint('ok' if bad == 0 else 'no')\nsys.exit(bad)",
    "def same(a, b):\n    print(a == b)\n    return a == b\nassert same(cube(3), 27)",
    "def test_a(): assert cube(3) == 27\nfor name, test in list(globals().items()):\n"
    "    if name.startswith('test_'):\n        try: test(); print('PASS')\n"
    "        except AssertionError: print('FAIL')",
    "import doctest\nprint('Examples')\ndoctest.run_docstring_examples('>>> cube(3)\\n27', globals())",
    "try: assert cube(3) == 27\nexcept Exception as e:\n    print(e)\n    raise",
    "import pytest\ntry: assert cube(3) == 27\nexcept Exception as e: pytest.fail(str(e))",
    "import sys\ntry: assert cube(3) == 27\nexcept Exception: sys.exit(1)",
    "try: assert cube(3) == 27\nexcept Exception as e:\n    if e.args: raise\n    else: assert False",
    "def test_a(): assert cube(3) == 27\nif __name__ == '__main__':\n    for test in [test_a]:\n"
    "        try: test(); print('ok')\n        except Exception as e: print(e)",
    "file = open('out', 'w')\nassert cube(3) == 27\ntry: file.close()\nexcept Exception: pass",
    "import sys\nbad = sum(cube(n) != n ** 3 for n in (2, 3))\nif bad > 0: print(bad)\nsys.exit(min(bad, 1))",
    "def assert_same(a, b):\n    print(a, b)\n    assert a == b\nassert_same(cube(3), 27)",
    "try: got = cube(3)\nexcept Exception: got = None\nassert got == 27",
    "try: import no_such_library\nexcept Exception: print('missing')\nassert cube(3) == 27",
    "import os\npath = 'out'\nassert cube(3) == 27\ntry: os.remove(path)\nexcept: pass",
]


@pytest.mark.parametrize("tests", CATCHING_ALL)
def test_a_catch_all_around_a_check_is_refused(tests):
    assert "catches every error" in hive.check(RIGHT, tests=EASY + tests).error


@pytest.mark.parametrize("beside", ["", EASY])
@pytest.mark.parametrize("tests", PRINTING)
def test_a_check_that_only_prints_is_refused(tests, beside):
    assert "Write an assertion" in hive.check(RIGHT, tests=beside + tests).error


@pytest.mark.parametrize("tests", SOUND)
def test_printing_and_catching_are_fine_where_the_tests_can_still_fail(tests):
    assert [hive.check(code, tests=tests).status for code in (RIGHT, WRONG)] == ["pass", "fail"]


def test_the_message_names_the_line():
    assert hive.check(RIGHT, tests=f"{EASY}\nprint(cube(3) == 27)").error.startswith("line 3 of the tests")


@pytest.mark.parametrize("tests", ["print(cube(3), 'should be 27')", EASY + CATCHING_ALL[0]])
def test_such_tests_never_let_an_answer_be_served(tests, ask):
    result, _ = ask(lambda _: f"```python\n{RIGHT}\n```", tests=tests)
    assert (result.verdict, result.answer) == ("error", None)
    with pytest.raises(hive.HiveError, match="the tests"):
        hive.prepare(tests)


HOLDERS = [
    "try:\n{}\nexcept AssertionError: pass",
    "try:\n{}\nexcept Exception as e: print(e)",
    "try:\n{}\nexcept: raise",
    "try:\n{}\nfinally: print('done')",
    "import contextlib\nwith contextlib.suppress(AssertionError):\n{}",
    "for n in (1, 2):\n{}",
    "if cube(1):\n{}",
    "def helper():\n{}\nhelper()",
    "class Holder:\n{}",
]


@given(st.lists(st.sampled_from(HOLDERS), max_size=4))
@settings(max_examples=60)
def test_a_false_assertion_never_passes_whatever_is_around_it(holders):
    tests = reduce(
        lambda inner, template: template.format(indent(inner, "    ")), holders, "assert cube(3) == 27"
    )
    right, wrong = (hive.check(code, tests=EASY + tests) for code in (RIGHT, WRONG))
    hides = any("Exception" in holder for holder in holders)
    assert (right.status, wrong.status) == (("error", "error") if hides else ("pass", "fail"))
