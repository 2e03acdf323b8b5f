"""Tests as people write them: they mean what they do under pytest, and a false assertion always counts."""

import pytest

import hive

RIGHT = "def cube(n): return n ** 3"
WRONG = "def cube(n): return n * 4"  # these two are right only for 2
RAISING = "def cube(n): return 8 if n == 2 else [][0]"
EASY = "assert cube(2) == 8\n"
CASE = "import unittest\nclass Cubes(unittest.TestCase):\n    def test_two(s): s.assertEqual(cube(2), 8)\n"
MAKE = (
    "def test_two(): assert cube(2) == 8\n"
    "def make(n):\n    def made(*self): assert cube(n) == n * n * n\n    return made\n"
)
BOTH = "def test_two(): assert cube(2) == 8\ndef test_three(): assert cube(3) == 27\n"

PLAIN_SWALLOWING = [
    "try: assert cube(3) == 27\nexcept AssertionError: pass",
    "try:\n    got = cube(3)\n    assert got == 27\nexcept AssertionError as e: print(e)",
    "def same(a, b): assert a == b\ntry: same(cube(3), 27)\nexcept AssertionError: pass",
    f"{BOTH}for test in (test_two, test_three):\n    try: test()\n    except AssertionError as e: print(e)",
]
SWALLOWING = [
    *PLAIN_SWALLOWING,
    "from contextlib import suppress\nwith suppress(AssertionError): assert cube(3) == 27",
    "import numpy as np\ntry: np.testing.assert_equal(cube(3), 27)\nexcept AssertionError: pass",
    "import contextlib, numpy.testing as t\n"
    "with contextlib.suppress(AssertionError): t.assert_equal(cube(3), 27)",
    "try: assert cube(3) == 27\nexcept* AssertionError: pass",
    f"{CASE}    def test_three(s):\n        try: s.assertIn(cube(3), [27])\n"
    "        except AssertionError: pass",
    f"{CASE}    def test_three(s):\n        try:\n            if cube(3) != 27: s.fail()\n"
    "        except AssertionError: pass",
    "import threading\ndef work(): assert cube(3) == 27\n"
    "thread = threading.Thread(target=work); thread.start(); thread.join()",
    "import asyncio\nasync def test_three(): assert cube(3) == 27\n"
    "async def run(): await asyncio.gather(test_three(), return_exceptions=True)\nasyncio.run(run())",
    f"{CASE}    def verify(s): s.assertEqual(cube(3), 27)\n"
    "unittest.TextTestRunner().run(unittest.TestSuite([Cubes('verify')]))",
    f"{CASE}    def verify(s): s.assertEqual(cube(3), 27)\nCubes('verify').run()",
    f"{CASE}    def test_three(s): s.assertEqual(cube(3), 27)\nunittest.main(exit=False)",
    "import pytest\n@pytest.mark.parametrize('n', [1, 3, 0])\n"
    "def test_it(n):\n    if n < 2: pytest.skip()\n    assert cube(n) == 27",
    f"{CASE}    @unittest.expectedFailure\n    def test_three(s):\n"
    "        try: got = cube(3)\n        except IndexError: got = 0\n        s.assertEqual(got == 27, False)",
    "import doctest\ndef examples():\n    '''\n    >>> cube(3)\n    27\n    '''\ndoctest.testmod()",
    "import doctest\ndoctest.run_docstring_examples('>>> cube(3)\\n27', globals())",
]
PLAIN_MADE = [f"{MAKE}test_three = make(3)", f"{MAKE}test_three = lambda: cube(3) == 27"]
MADE = [
    *PLAIN_MADE,
    f"{MAKE}test_three, test_again = make(3), make(2)",
    f"{MAKE}for n in (3, 2): globals()[f'test_{{n}}'] = make(n)",
    f"{MAKE}test_three = make(3)\nALL = [test_two, test_three]",
    f"{MAKE}def verify(): assert cube(3) == 27\ntest_three = verify",
    f"{MAKE}from functools import partial\ndef verify(n): assert cube(n) == 27\n"
    "test_it = partial(verify, n=3)",
    f"{MAKE}for n in (3,):\n    def test_it(n=n): assert cube(n) == 27",
    f"{MAKE}exec('def test_it(): assert cube(3) == 27')",
    f"{MAKE}class TestIt: pass\nTestIt.test_three = make(3)",
    f"{MAKE}class TestIt:\n    test_three = make(3)",
    f"{MAKE}TestIt = type('Made', (), {{'test_three': make(3)}})",
    f"{MAKE}{CASE}for n in (3, 2): setattr(Cubes, f'test_{{n}}', make(n))",
    f"{CASE}def make(n):\n    class Made(unittest.TestCase):\n"
    "        def test(s): s.assertEqual(cube(n), n ** 3)\n    return Made\nTwo, Three = make(2), make(3)",
    f"{MAKE}import unittest\ndef load_tests(loader, tests, pattern):\n"
    "    tests.addTest(unittest.FunctionTestCase(make(3)))\n    return tests",
    f"{CASE}class Three(unittest.TestCase):\n    def runTest(s): s.assertEqual(cube(3), 27)",
    f"{MAKE}import pytest\ndef verify(n): make(n)()\ntest_it = pytest.mark.parametrize('n', [3])(verify)",
    f"{MAKE}class TestIt:\n    def test_a(s): pass\n    def teardown_class(cls): assert cube(3) == 27",
    f"{MAKE}def teardown_module(): assert cube(3) == 27",
]
PLAIN_SCRIPTS = [
    "import sys\ndef main():\n    assert cube(3) == 27\nif __name__ == '__main__':\n    sys.exit(main())",
    "def main():\n    assert cube(3) == 27\n    return 0\nraise SystemExit(main())",
    "import sys\ndef main():\n    if cube(3) != 27:\n        return 1\n    return 0\nsys.exit(main())",
    "import sys\nif cube(3) != 27: sys.exit('FAIL')\nprint('done')",
    "import sys\nsys.exit(0 if cube(3) == 27 else 1)",
    "import sys\nif cube(3) != 27:\n    sys.exit('wrong')",
    "import sys\nassert cube(2) == 8\nif cube(3) == 27:\n    sys.exit(0)\nsys.exit(1)",
    "import sys\nif cube(3) != 27: sys.exit(f'got {cube(3)}')",
    "assert cube(3) == 27\nexit()",
    "failures = [n for n in (2, 3) if cube(n) != n ** 3]\nquit(1 if failures else 0)",
    "if '__main__' == __name__:\n    assert cube(3) == 27",
    "if __name__ in ('__main__', 'builtins'):\n    assert cube(3) == 27",
    "assert __file__.endswith('.py') and cube(3) == 27",
    "\ufeffassert cube(3) == 27",
]
SCRIPTS = [
    *PLAIN_SCRIPTS,
    "import os\nassert cube(3) == 27\nos._exit(0)",
    "import sys as system\ndef main():\n    assert cube(3) == 27\n    return system.exit(0)\nmain()",
    "import sys\ndef main():\n    return 0 if cube(3) == 27 else 1\nsys.exit(main())",
    "import runpy\nassert open(__file__).read() and runpy.run_path('solution.py')['cube'](3) == 27",
    "from sys import exit\nassert cube(3) == 27\nexit(False)",
    "import asyncio, sys\nasync def main():\n    assert cube(3) == 27\nsys.exit(asyncio.run(main()))",
    "'''About.'''\nfrom __future__ import annotations\ndef test_it() -> Missing: assert cube(3) == 27",
    "import sys\nfrom pathlib import Path\nsys.path.append(str(Path(__file__).resolve().parents[1]))\n"
    "(Path(__file__).parent / 'out').write_text('1')\nassert cube(3) == 27",
    "from __main__ import cube as c\nassert c(3) == 27",
    "import inspect\nassert 'for' not in inspect.getsource(cube) and cube(3) == 27",
    f"{BOTH}import pytest, sys\nif __name__ == '__main__':\n    sys.exit(pytest.main([__file__, '-q']))",
    f"{BOTH}if __name__ == '__main__':\n    import pytest as pt\n    raise SystemExit(pt.main())",
    "from unittest import TestCase, main\nclass T(TestCase):\n    def test(s): assert cube(3) == 27\nmain()",
    "from unittest import *\nclass T(TestCase):\n    def test(s): s.assertEqual(cube(3), 27)\nmain()",
    f"{CASE}    def test_n(s): assert cube(n) == 27\nn = 3\ntry: unittest.main()\nfinally: del n",
    f"{CASE}    def test_n(s): assert cube(3) == 27\nassert unittest.main(exit=False).result.wasSuccessful()",
    f"import sys\n{CASE}    def test_n(s): assert cube(3) == 27\n"
    "suite = unittest.defaultTestLoader.loadTestsFromModule(sys.modules[__name__])\n"
    "sys.exit(not unittest.TextTestRunner(verbosity=2).run(suite).wasSuccessful())",
    f"{BOTH}import sys\ndef main():\n    test_two()\n    test_three()\n    return 0\nsys.exit(main())",
    "def test_cases(): yield 3, 27\nfor n, want in test_cases(): assert cube(n) == want",
    "def test_boom(): raise KeyError\nassert callable(test_boom) and cube(3) == 27",
    "test_never = lambda: False\ntest_f = cube\nassert test_f(3) == 27 and callable(test_never)",
    "class TestRig:\n    def __init__(s, f): s.f = f\n    def test(s, n): assert s.f(n) == 27\n"
    "TestRig(cube).test(3)",
    "class TestBase:\n    __test__ = False\n    def test_it(s): assert cube(s.n) == 27\n"
    "class TestIt(TestBase):\n    __test__, n = True, 3",
    "from unittest.mock import patch\n@patch('builtins.print')\ndef test_it(fake): assert cube(3) == 27",
    "import pytest\nwith pytest.raises(AssertionError): assert cube(3) != 27",
    f"{CASE}    def test_not(s):\n        with s.assertRaises(AssertionError): s.assertNotEqual(cube(3), 27)",
    "import pytest\ndef test_a(): pytest.xfail('later')\ndef test_b(): assert cube(3) == 27",
]


def statuses(tests):
    return [hive.check(code, tests=tests).status for code in (RIGHT, WRONG, RAISING)]


@pytest.mark.parametrize("tests", SWALLOWING)
def test_a_failure_counts_though_the_tests_swallow_it(tests):
    assert statuses(EASY + tests) == ["pass", "fail", "fail"]


@pytest.mark.parametrize("tests", MADE)
def test_a_test_runs_however_it_was_made(tests):
    assert statuses(tests) == ["pass", "fail", "fail"]


@pytest.mark.parametrize("tests", SCRIPTS)
def test_tests_may_do_what_a_script_does(tests):
    assert statuses(tests) == ["pass", "fail", "fail"]


@pytest.mark.parametrize("tests", [*(EASY + t for t in PLAIN_SWALLOWING), *PLAIN_MADE, *PLAIN_SCRIPTS])
def test_monty_agrees_on_plain_python(tests, monkeypatch):
    monkeypatch.setenv("HIVE_SANDBOX", "monty")
    assert statuses(tests) == ["pass", "fail", "fail"]


ROOT = "def root(n):\n    if n < 0: raise ValueError('negative')\n    return n ** 0.5"
DEMANDING = [
    "try: root(-1); assert False\nexcept ValueError: pass",
    "try: root(-1)\nexcept ValueError: print('ok')\nelse: raise AssertionError",
    "try: root(-1)\nexcept Exception: pass\nelse: assert False",
    "try: root(-1); assert False\nexcept Exception as e: assert 'negative' in str(e)",
    "failures = 0\nfor n in (1, -1):\n    try: assert root(n) == 1\n"
    "    except ValueError: failures += 1\nassert failures == 1",
    "for n in (-1, -4):\n    try: root(n)\n    except Exception as e:\n"
    "        print('Error:', e)\n        continue\n    assert False",
    "def test_it():\n    try: root(-1)\n    except Exception: return\n    raise AssertionError",
    "def model(n):\n    if n < 0: raise ValueError\n    return n ** 0.5\n"
    "def ending(f, n):\n    try: return f(n)\n    except Exception as e: return type(e)\n"
    "try: want = model(-1)\nexcept Exception: want = ValueError\n"
    "assert ending(root, -1) == ending(model, -1) == want",
    "failed = False\ntry: root(-1)\nexcept Exception: failed = True\nassert failed",
    "def raises(f):\n    try: f()\n    except Exception: return True\nassert raises(lambda: root(-1))",
    "for n, want in [(4, 2), (-1, None)]:\n    try: assert root(n) == want\n"
    "    except Exception: assert want is None",
    "for n, want in [(-1, ValueError)]:\n    try: got = root(n)\n"
    "    except Exception as e: got = type(e)\n    assert got == want",
]


@pytest.mark.parametrize("tests", DEMANDING)
def test_an_error_that_the_tests_demand_is_no_failure(tests):
    codes = ROOT, "def root(n): return abs(n) ** 0.5"
    assert [hive.check(c, tests=f"assert root(4) == 2\n{tests}").status for c in codes] == ["pass", "fail"]


@pytest.mark.parametrize(
    "tests",
    [
        "try: assert root(-1) is None\nexcept ValueError: pass",
        "try: assert root(-1) is None\nexcept ValueError as e: print('FAIL:', e)",
        "try:\n    root(1)\n    raise RuntimeError('an unexpected error')\nexcept RuntimeError: pass",
        "try: import no_such_library\nexcept ImportError: print('Failed to import it')",
        "bad = 0\nprint(f'Failed: {bad}')\nif True:\n    print('Passed: 1')\n    print(f'FAILED: {bad}')",
        "want = 'PASS' if root(1) > 1 else 'FAIL'\nassert want == 'FAIL'",
        "import contextlib, io\ndef grade(n):\n    if n < 5: print('FAIL')\n"
        "with contextlib.redirect_stdout(io.StringIO()): grade(1)",
    ],
)
def test_what_the_tests_allow_is_no_failure(tests):
    report = hive.check(ROOT, tests=f"assert root(4) == 2\n{tests}")
    assert (report.status, report.findings) == ("pass", [])


def test_the_codes_own_assertion_counts_only_where_it_cuts_one_of_the_tests_short():
    code = "def cube(n):\n    assert 0 < n < 3\n    return n ** 3"
    expecting = "try: cube(-1); assert False\nexcept AssertionError: pass"
    assert [hive.check(code, tests=EASY + t).status for t in (expecting, SWALLOWING[0])] == ["pass", "fail"]


@pytest.mark.parametrize("sandbox", ["", "monty"])
def test_a_word_that_the_code_should_return_is_no_verdict(sandbox, monkeypatch):
    monkeypatch.setenv("HIVE_SANDBOX", sandbox)
    tests = "for n in (1, 9):\n    want = 'PASS' if n > 5 else 'FAIL'\n"
    tests += "    print(want)\n    assert grade(n) == want"
    assert hive.check("def grade(n): return 'FAIL' if n < 5 else 'PASS'", tests=tests).status == "pass"


def sees(name, *earlier):
    return f"assert seen == {list(earlier)}; seen.append({name!r})"


PAIR = f"def test_z(): {sees('z')}\ndef test_a(): {sees('a', 'z')}\n"
METHODS = f"    def test_z(s): {sees('z')}\n    def test_a(s): {sees('a', 'z')}\n"
SORTED = f"import unittest\nclass T(unittest.TestCase):\n    def test_z(s): {sees('z', 'a')}\n"
SORTED += f"    def test_a(s): {sees('a')}\n"


@pytest.mark.parametrize(
    "tests",
    [
        PAIR,
        f"class TestIt:\n{METHODS}",
        f"class Base:\n    def test_z(s): {sees('z')}\n"
        f"class TestIt(Base):\n    def test_a(s): {sees('a', 'z')}",
        f"class TestIt:\n    def test_z(s): {sees('z')}\ndef test_a(): {sees('a', 'z')}",
        f"{PAIR}def main():\n    test_z()\n    test_a()\nmain()",
        f"{PAIR}for test in [test_z, test_a]: test()",
        f"class TestIt:\n{METHODS}it = TestIt()\nit.test_z()\nit.test_a()",
        SORTED,
        f"{SORTED}unittest.main()",
        f"{SORTED}unittest.TextTestRunner().run(unittest.TestLoader().loadTestsFromTestCase(T))",
        f"import unittest\nclass Z(unittest.TestCase):\n    def test(s): {sees('z', 'm', 'a')}\n"
        f"class A(unittest.TestCase):\n    def test(s): {sees('a', 'm')}\n"
        f"def setUpModule(): {sees('m')}\ndef tearDownModule(): {sees('', 'm', 'a', 'z')}\nunittest.main()",
    ],
)
def test_each_test_runs_once_and_in_its_runners_order(tests):
    report = hive.check("seen = []", tests=tests)
    assert (report.status, report.findings) == ("pass", [])


def test_a_test_that_the_tests_call_has_its_own_outcome_and_one_finding():
    report = hive.check(WRONG, tests=f"{BOTH}def main():\n    test_two()\n    test_three()\nmain()")
    assert [test.status for test in report.tests] == ["pass", "fail", "fail"]
    assert [finding.message for finding in report.findings] == [
        "`def test_three(): assert cube(3) == 27` failed: got 12"
    ]


@pytest.mark.parametrize("code", ["import sys\ncube = lambda n: sys.exit(0)", "from sys import exit as cube"])
def test_the_codes_own_exit_is_not_the_tests(code):
    tests = "import sys\ndef main():\n    assert True\n    assert cube(0) == 0\nsys.exit(main())"
    assert hive.check(code, tests=tests).status == "fail"


def test_the_replys_own_tests_earn_and_cost_it_nothing():
    own = "\ndef test_mine(): assert {}\nclass TestMine:\n    def test_it(s): assert {}"
    assert hive.check(RIGHT + own.format(0, 0), tests="from solution import *\n" + EASY).status == "pass"
    documented = "def cube(n):\n    '''\n    >>> cube(2)\n    8\n    '''\n    return 8"
    tests = "import doctest\ndoctest.testmod()"
    assert hive.check(documented + own.format(1, 1), tests=tests).status == "unknown"


@pytest.mark.parametrize(
    ("shadow", "tests"),
    [
        ("sum = 0\nlist = [1]", "assert sum(list(map(cube, [2, 3]))) == 35"),
        ("def max(a, b): return a\ndef first(a): return max(a, 0)", "assert max([cube(3), 1]) == 27"),
        ("def max(a, b): return a", "assert max([cube(3), 1]) == 27"),
        ("def abs(x): return 0\nclass A:\n    def f(s): return abs(1)", "assert abs(cube(3) - 27) < 1"),
        ("def len(x): return 27\ndef f(): len(1)", "from solution import *\nassert len([0] * cube(3)) == 27"),
        ("from random import choice as min\ndef f(): min([1])", "assert min(cube(3), 99) == 27"),
        ("def sum(a, b): return a + b", "assert sum(1, 2) == 3\nassert cube(3) == 27"),
        ("def sum(a, b): return a + b", "from solution import cube, sum\nassert sum(cube(3), 1) == 28"),
    ],
)
def test_a_builtin_that_the_code_redefines_means_what_the_tests_mean(shadow, tests):
    assert [hive.check(f"{code}\n{shadow}", tests=tests).status for code in (RIGHT, WRONG)] == [
        "pass",
        "fail",
    ]


def test_a_wrong_function_is_not_passed_on_the_strength_of_its_builtin_namesake():
    code = f"{RIGHT}\ndef sum(xs): return 0\ndef mean(xs): return sum(xs) / len(xs)"
    assert hive.check(code, tests=f"{EASY}assert sum([1, 2]) == 3").status == "fail"
    tests = f"{EASY}for xs in [[1], [2]]: assert sum(xs) == xs[0]"
    assert hive.check(f"{RIGHT}\ndef sum(xs): return len(xs)", tests=tests).status == "fail"
