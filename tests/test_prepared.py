"""Tests that are made ready beforehand, and tests that are pairs of input and output."""

import json
import os
import pickle
import signal

import pytest
from conftest import until
from hypothesis import given, settings
from hypothesis import strategies as st

import hive
from hive.sandbox import pool, waiting

TESTS = "assert double(0) == 0\nassert double(2) == 4"
RIGHT = "def double(x): return 2 * x"


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (RIGHT, {}),
        ("def double(x): return x", {}),
        ("def double(:", {}),
        ("I would rather not.", {}),
        (f"Here:\n```python\n{RIGHT}\n```", {}),
        (f"<think>def double(x): return 1</think>\n{RIGHT}", {}),
        (f"{RIGHT}\nprint(double(int(input())))", {}),
        ("import numpy\ndouble = lambda x: numpy.add(x, x)", {"timeout": 60}),
        ("def double(x): return two * x", {"prelude": "two = 2"}),
        (f"bytes(200 << 20)\n{RIGHT}", {"memory_mb": 100}),
        ("def double(x):\n    while True: pass", {"timeout": 0.1}),
        (RIGHT, {"mutation": True}),
    ],
)
def test_prepared_tests_give_the_same_report(answer, options):
    plain, prepared = hive.check(answer, tests=TESTS, **options), hive.prepare(TESTS)
    assert [hive.check(answer, tests=prepared, **options) for _ in range(2)] == [plain, plain]


def test_a_worker_waits_for_each_answer_and_serves_only_one():
    prepared, pids = hive.prepare("assert pid == 0"), []
    for _ in range(3):
        pids.append(waiting._waiting[prepared].pid)
        report = hive.check("import os; pid = os.getpid()", tests=prepared)
        assert report.findings[0].message.endswith(f"got {pids[-1]}")
    assert len(set(pids)) == 3


def test_a_worker_that_has_seen_one_answer_never_gets_another():
    prepared = hive.prepare("assert 1 == 1")
    first = waiting._waiting[prepared].pid
    with pytest.raises(hive.HiveError):
        hive.check("secret = 1", tests=prepared, timeout=-1)
    assert hive.check(f"import os; assert os.getpid() != {first}", tests=prepared).status == "pass"


def test_only_a_few_wait_and_the_others_still_work():
    many = [hive.prepare(f"assert x == {n}") for n in range(3 * waiting.MOST_WAITING)]
    assert len(pool.pool().tickets) <= len(waiting._waiting) == waiting.MOST_WAITING
    assert {hive.check(f"x = {n}", tests=tests).status for n, tests in enumerate(many)} == {"pass"}


@pytest.mark.parametrize(
    "harm", [lambda worker: os.kill(worker.pid, signal.SIGKILL), lambda _: pool.close_all()]
)
def test_a_waiting_worker_that_has_gone_is_not_blamed_on_the_code(harm):
    prepared = hive.prepare(TESTS)
    harm(waiting._waiting[prepared])
    assert hive.check(RIGHT, tests=prepared).status == "pass"


def test_prepared_tests_stand_wherever_tests_do(ask):
    prepared = hive.prepare(TESTS.split("\n"))
    assert json.loads(json.dumps(prepared)) == pickle.loads(pickle.dumps(prepared)) == TESTS
    reports = hive.check_many([RIGHT, "double = abs"] * 10, tests=prepared, workers=4)
    assert [report.status for report in reports] == ["pass", "fail"] * 10
    assert ask([f"```python\n{RIGHT}\n```"], tests=prepared)[0].verified


def test_a_fork_leaves_its_parents_waiting_worker_alone(python):
    host = python(
        "import hive, os; from hive.sandbox.waiting import _waiting\n"
        "tests = hive.prepare('assert x'); pid = _waiting[tests].pid\n"
        "code = f'import os; x = os.getpid() == {pid}'\n"
        "if not os.fork(): print(hive.check(code, tests=tests).status, flush=True); os._exit(0)\n"
        "os.wait(); print(hive.check(code, tests=tests).status)"
    )
    assert host.communicate() == ("fail\npass\n", "")


def test_the_loop_has_a_worker_wait_while_the_model_writes(ask):
    ask(lambda _: "No code.", tests="assert written_meanwhile()")
    until(lambda: "assert written_meanwhile()" in waiting._waiting)


@pytest.mark.parametrize(
    ("tests", "message"), [("assert (", "cannot run"), (None, "text"), ([(1, 2)], "pairs")]
)
def test_bad_tests_are_refused_when_they_are_prepared(tests, message):
    with pytest.raises(hive.HiveError, match=message):
        hive.prepare(tests)


SUMS = [("1 2\n", "3\n"), ["5 5", "10"], {"input": "0 -1\r\n", "output": "-1 \r\n\r\n"}]
ADD = "sum(map(int, {}.split()))"


@pytest.mark.parametrize(
    "program",
    [
        f"print({ADD.format('input()')})",
        f"print({ADD.format('open(0).read()')})",
        f"i, o = open(0), open(1, 'w')\ndef add(): return {ADD.format('i.read()')}\nprint(add(), file=o)",
        f"import sys\ndef main(): print({ADD.format('sys.stdin.buffer.read()')})\n"
        "if __name__ == '__main__': sys.exit(main())",
        f"import os\nos.write(1, b'%d' % {ADD.format('os.read(0, os.fstat(0).st_size)')})",
        f"import threading\nthreading.Timer(0.01, lambda: print({ADD.format('input()')})).start()",
        "import atexit, io, sys\nsys.stdout = out = io.StringIO()\n"
        f"atexit.register(lambda: sys.__stdout__.write(out.getvalue()))\nprint({ADD.format('input()')})",
        f"n = globals().get('n', 0) + {ADD.format('input()')}\nprint(n)\nexit()\nprint('more')",
        "a, b = input().split()\ndef add(): return int(a) + int(b)\nprint(add())",
    ],
)
def test_a_program_passes_however_it_reads_and_writes(program):
    for answer in (program, f"```python\n{program}\n```"):
        report = hive.check(answer, tests=SUMS)
        assert (report.findings, len(report.tests), report.verified) == ([], 3, True)


@pytest.mark.parametrize(
    ("program", "said"),
    [
        ("print(3)", "printed('5 5') == '10'` failed: got '3'"),
        ("input(); input()", "EOFError"),
        (f"print({ADD.format('input()')}); exit(1)", "SystemExit"),
        (f"print('', {ADD.format('input()')})", "got ' 3'"),
        ("def printed(text): return str(sum(map(int, text.split())))", "got ''"),
        ("while True: print('x' * 9999)", "OSError"),
    ],
)
def test_a_wrong_program_fails_with_the_input_that_shows_it(program, said):
    assert said in hive.check(f"```python\n{program}\n```", tests=SUMS).findings[0].message


@settings(max_examples=25, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\r"), max_size=30))
def test_any_text_reaches_the_program_as_it_is(text):
    pairs = [(text, ascii(text))]
    assert hive.check("import sys\nprint(ascii(sys.stdin.read()))", tests=pairs).status == "pass"


def test_the_model_is_shown_pairs_and_asked_for_a_program(ask):
    result, tier = ask([f"```python\nprint({ADD.format('input()')})\n```"], tests=SUMS)
    asked = tier.requests[0].prompt[-1]["content"]
    assert result.verified and "Input:\n1 2\nOutput:\n3" in asked and "printed(" not in asked


def test_a_file_of_answers_may_hold_pairs(cli, tmp_path):
    (path := tmp_path / "a.jsonl").write_text(json.dumps({"answer": "print(input())", "tests": [["a", "a"]]}))
    assert '"pass"' in cli("check", path)[1]
