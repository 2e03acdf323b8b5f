"""Tests that are made ready beforehand."""

import json
import os
import pickle
import signal

import pytest
from conftest import until

import hive
from hive.sandbox import pool, waiting

TESTS = "assert double(0) == 0\nassert double(2) == 4"
RIGHT = "def double(x): return 2 * x"
# Each level doubles the compiler's work.
NESTED = "".join(f"{' ' * n}try: f()\n{' ' * n}finally:\n" for n in range(1, 17)) + " " * 17 + "f()"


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
        (f"{RIGHT}\ndef f():\n{NESTED}", {"memory_mb": 16}),
    ],
)
def test_prepared_tests_give_the_same_report(answer, options):
    plain, prepared = hive.check(answer, tests=TESTS, **options), hive.prepare(TESTS)
    assert [hive.check(answer, tests=prepared, **options) for _ in range(2)] == [plain, plain]


def test_a_worker_waits_for_each_answer_and_serves_only_one():
    prepared, pids = hive.prepare("assert pid == 0"), []
    for _ in range(3):
        pids.append(waiting.waiting[prepared].pid)
        report = hive.check("import os; pid = os.getpid()", tests=prepared)
        assert report.findings[0].message.endswith(f"got {pids[-1]}")
    assert len(set(pids)) == 3


def test_a_worker_that_has_seen_one_answer_never_gets_another():
    prepared = hive.prepare("assert 1 == 1")
    first = waiting.waiting[prepared].pid
    with pytest.raises(hive.HiveError):
        hive.check("secret = 1", tests=prepared, kind="number")
    assert hive.check(f"import os; assert os.getpid() != {first}", tests=prepared).status == "pass"


def test_only_a_few_wait_and_the_others_still_work():
    many = [hive.prepare(f"assert x == {n}") for n in range(3 * waiting.MOST_WAITING)]
    assert len(pool.pool().tickets) - 1 <= len(waiting.waiting) == waiting.MOST_WAITING
    assert {hive.check(f"x = {n}", tests=tests).status for n, tests in enumerate(many)} == {"pass"}


@pytest.mark.parametrize(
    "harm", [lambda worker: os.kill(worker.pid, signal.SIGKILL), lambda _: pool.close_all()]
)
def test_a_waiting_worker_that_has_gone_is_not_blamed_on_the_code(harm):
    prepared = hive.prepare(TESTS)
    harm(waiting.waiting[prepared])
    assert hive.check(RIGHT, tests=prepared).status == "pass"


def test_prepared_tests_stand_wherever_tests_do(ask):
    prepared = hive.prepare(TESTS.split("\n"))
    assert json.loads(json.dumps(prepared)) == pickle.loads(pickle.dumps(prepared)) == TESTS
    reports = hive.check_many([RIGHT, "double = abs"] * 10, tests=prepared, workers=4)
    assert [report.status for report in reports] == ["pass", "fail"] * 10
    assert ask([f"```python\n{RIGHT}\n```"], tests=prepared)[0].verified


def test_a_fork_leaves_its_parents_waiting_worker_alone(python):
    host = python(
        "import hive, os; from hive.sandbox.waiting import waiting\n"
        "tests = hive.prepare('assert x'); pid = waiting[tests].pid\n"
        "code = f'import os; x = os.getpid() == {pid}'\n"
        "if not os.fork(): print(len(waiting), hive.check(code, tests=tests).status, flush=True)"
        "; os._exit(0)\n"
        "os.wait(); print(hive.check(code, tests=tests).status)"
    )
    assert host.communicate() == ("0 fail\npass\n", "")


def test_the_loop_has_a_worker_wait_while_the_model_writes(ask):
    ask(lambda _: "No code.", tests="assert written_meanwhile()")
    until(lambda: "assert written_meanwhile()" in waiting.waiting)


@pytest.mark.parametrize(
    ("tests", "message"),
    [("assert (", "cannot run"), (None, "text"), ([], "something"), ({}, "pairs"), ([(1, 2)], "pairs")],
)
def test_bad_tests_are_refused_when_they_are_prepared(tests, message):
    with pytest.raises(hive.HiveError, match=message):
        hive.prepare(tests)


@pytest.mark.parametrize("odd", ["", "Sorry, I cannot.", "import numpy"])
def test_a_worker_waits_again_after_an_odd_answer(odd):
    prepared = hive.prepare(TESTS)
    for answer in (odd, RIGHT):
        hive.check(answer, tests=prepared)
    assert prepared in waiting.waiting
