"""The real sandbox. Each guard is tried on something that the test made, with an unconfined control."""

import os
import socket
import subprocess
import sys

import pytest

import hive
from hive.sandbox import run


def confined(code, **options):
    return hive.check(code, tests="assert True", **options)


def unconfined(code):
    return subprocess.run([sys.executable, "-c", code], check=False).returncode


@pytest.mark.parametrize(
    "attempt",
    [
        "open({path!r}, 'w').close()",
        "import os; os.remove({path!r})",
        "import os; os.truncate({path!r}, 0)",
        "import os; os.close(os.open({path!r}, os.O_RDONLY | os.O_TRUNC))",
        "import os; os.chmod({path!r}, 0o600)",
        "import socket; socket.create_connection(('127.0.0.1', {port})).close()",
        "import os\nif os.fork() == 0: os._exit(0)",
        "import subprocess; subprocess.run(['/bin/true'])",
        "import os; os.kill({pid}, 0)",
        "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (60, 60))",
        "import mmap; mmap.mmap(-1, 3 << 30)",
    ],
)
def test_what_works_outside_is_refused_inside(attempt, tmp_path):
    (path := tmp_path / "kept").write_text("kept")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = attempt.format(path=str(path), port=listener.getsockname()[1], pid=os.getpid())
        assert confined(code).status == "fail"
        assert path.read_text() == "kept"
        assert unconfined(code) == 0


def test_the_hosts_environment_is_not_inherited(monkeypatch):
    monkeypatch.setenv("HIVE_TEST_SECRET", "1")
    code = "import os; os.environ['HIVE_TEST_SECRET']"
    assert confined(code).status == "fail" and unconfined(code) == 0


def test_the_standard_library_and_numpy_can_be_imported():
    code = "import collections, datetime, decimal, hashlib, random, re, statistics, time, numpy"
    assert hive.check(code, tests="assert numpy.ones(3) @ numpy.ones(3) == 3", timeout=60).status == "pass"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("while True: pass", "did not finish"),
        ("import time; time.sleep(600)", "did not finish"),
        ("while True: print('x' * 1000)", "did not finish"),
        ("import sys; print('PASS'); sys.exit(0)", "SystemExit"),
        ("import os; os._exit(0)", "exited"),
        ('import os; os.write(3, b\'["pass", ""]\\n\'); os._exit(0)', "exited"),
        ("import ctypes; ctypes.string_at(0)", "crashed"),
        ("raise ValueError('x' * 10**6)", "ValueError"),
    ],
)
def test_code_that_never_reaches_the_tests_end_fails_briefly(code, said):
    [finding] = confined(code, timeout=1).findings
    assert said in finding.message and len(finding.message) < 500


@pytest.mark.parametrize(
    "tests",
    [
        "assert double(2) == 4",
        ["assert double(0) == 0", "assert double(2) == 4"],
        "def test_it():\n    assert double(2) == 4",
        "def test_it():\n    assert double(2) == 4\nif __name__ == '__main__':\n    test_it()",
        "if __name__ == '__main__':\n    assert double(2) == 4",
        "def check(candidate):\n    assert candidate(2) == 4",
        "def check(candidate):\n    assert candidate(2) == 4\ncheck(double)",
        "class TestIt:\n    def test_it(self):\n        assert double(2) == 4",
        "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n"
        "        self.assertEqual(double(2), 4)"
        "\nif __name__ == '__main__':\n    unittest.main()",
        "class Base:\n    def test_a(self): assert double(self.n) == 4\n"
        "class TestIt(Base):\n    def setup_method(self): self.n = 2\n    def test_b(self): assert True",
        "if double(2) != 4:\n    raise ValueError",
    ],
)
def test_each_style_of_test_passes_right_code_and_fails_wrong_code(tests):
    statuses = [hive.check(f"def double(x): return {body}", tests=tests).status for body in ("2 * x", "x")]
    assert statuses == ["pass", "fail"]


@pytest.mark.parametrize("tests", ["", "# later", "def helper():\n    assert False"])
def test_tests_that_assert_nothing_are_never_a_pass(tests):
    assert hive.check("x = 1", tests=tests).status == "unknown"


def test_a_finding_quotes_the_assert_and_the_value():
    [finding] = hive.check("def f(x): return [x]", tests="assert f(0) == [0]\nassert f(1) == [2]").findings
    assert finding.message == "`assert f(1) == [2]` failed: got [1]"


def test_a_solutions_main_block_is_not_run():
    assert confined("x = 1\nif __name__ == '__main__':\n    raise SystemExit").status == "pass"


@pytest.mark.parametrize(
    "tests",
    [
        "assert (",
        "import no_such_library",
        "assert x\nasync def test_a(): assert 0",
        "def test_a(fixture): assert x",
    ],
)
def test_tests_that_cannot_run_are_an_error_and_not_the_models_fault(tests):
    report = hive.check("x = 1", tests=tests)
    assert report.status == "error" and "tests cannot run" in report.error


def test_where_confinement_fails_nothing_runs(tmp_path, monkeypatch):
    # The worker is started already confined, so that the kernel really refuses its own attempt.
    (wrapper := tmp_path / "wrapper.py").write_text(
        f"import runpy\nworker = runpy.run_path({str(run.WORKER)!r})\nconfine = worker['confine']\n"
        "worker['main'].__globals__['confine'] = lambda job: confine(job) or confine(job)\nworker['main']()"
    )
    monkeypatch.setattr(run, "WORKER", wrapper)
    with pytest.raises(hive.HiveError, match="sandbox cannot be had: setrlimit"):
        confined("x = 1")
