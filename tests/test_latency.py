"""The latency gate, in a project of its own, on a scripted clock that drifts and stalls."""

import json
from itertools import cycle

import pytest

from hive.core import timing

PROJECT = """
import math, os, random
import hive.core.timing, hive.latency

noise, now = random.Random(int(os.environ["SEED"])), 0.0

def spend(seconds):
    global now
    drift = 2 + math.sin(now * 5 + int(os.environ["SEED"]))
    spread = math.exp(noise.uniform(-1, 1) * float(os.environ["SPREAD"]))
    now += seconds * drift * spread + (0.02 if noise.random() < 0.01 else 0)

def test_work(latency_gate, monkeypatch):
    for clock in ("perf_counter", "thread_time", "process_time"):
        monkeypatch.setattr(hive.core.timing, clock, lambda: now)
    for reading in ("_queued", "_is_busy"):
        monkeypatch.setattr(hive.core.timing, reading, int)
    monkeypatch.setattr(hive.latency, "_processor", lambda: os.environ["PROCESSOR"])
    cost, unit = float(os.environ["COST"]), float(os.environ["UNIT"])
    latency_gate(lambda: spend(3 * unit * cost), reference=lambda: spend(unit))
"""


@pytest.fixture
def run(pytester, monkeypatch):
    pytester.makepyfile(test_project=PROJECT)
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # which would turn the project's benchmarks off

    def run(*options, **world):
        usual = {"cost": 1, "seed": 0, "spread": 0.2, "unit": 0.0001, "processor": "Alpha"}
        for name, value in (usual | world).items():
            monkeypatch.setenv(name.upper(), str(value))
        return pytester.runpytest_inprocess("-p", "no:hypothesispytest", *options)

    return run


@pytest.fixture
def ratios(pytester):
    return pytester.path / "latency-ratios.json"


def test_the_same_code_never_fails_and_half_as_long_again_always_does(run, ratios):
    assert run("--latency-record").ret == 0
    stored = json.loads(ratios.read_text())
    assert stored["ratios"] == {"test_project.py::test_work": pytest.approx(3, rel=0.05)}
    assert [run(seed=seed).parseoutcomes().get("passed") for seed in range(1, 21)] == [1] * 20
    slow = [run(cost=1.5, seed=seed) for seed in range(1, 21)]
    assert all(run.ret == 1 and "latency regressed" in run.stdout.str() for run in slow)
    assert [run(cost=cost).ret for cost in (0.5, 1.15, 1.4)] == [0, 0, 1]
    assert json.loads(ratios.read_text()) == stored


def test_a_noisy_measurement_says_so_and_is_neither_stored_nor_passed(run, ratios):
    recording = run("--latency-record", spread=3, unit=0.02)
    assert recording.ret == 1 and "too noisy to judge" in recording.stdout.str() and not ratios.exists()
    run("--latency-record")
    judging = run(spread=3, unit=0.02, cost=1.25)
    judging.assert_outcomes(skipped=1)
    assert "too noisy to judge" in judging.stdout.str()


def test_ratios_belong_to_a_processor(run):
    run("--latency-record")
    elsewhere = run(processor="Beta", cost=2)
    elsewhere.assert_outcomes(skipped=1)
    elsewhere.stdout.fnmatch_lines(["*belong to a processor*from Alpha*--latency-record*Beta*"])
    run("--latency-record", processor="Beta", cost=2)
    run(processor="Beta", cost=2).assert_outcomes(passed=1)
    run(cost=2).assert_outcomes(failed=1)


def test_a_file_of_the_first_release_still_gates(run, ratios):
    ratios.write_text('{\n  "version": 1,\n  "ratios": {\n    "test_project.py::test_work": 3.0\n  }\n}\n')
    run().assert_outcomes(passed=1)
    run(cost=2).stdout.fnmatch_lines(["*regressed*belong to a processor*"])


@pytest.mark.parametrize(("slept", "seconds"), [(0, 0.002), (1, 0.007)])
def test_a_turn_counts_its_own_waits_and_not_the_wait_for_a_core(monkeypatch, slept, seconds):
    changes = {
        "perf_counter": 0.01,
        "thread_time": 0.002,
        "process_time": 0.002,
        "_queued": 0.003,
        "_waits": slept,
    }
    for name, change in changes.items():
        monkeypatch.setattr(timing, name, iter([1, 1 + change]).__next__)
    assert timing._timing(int, 1) == (pytest.approx(seconds), not slept)


def test_on_a_busy_machine_a_steady_delay_of_another_process_is_doubted(monkeypatch):
    def fn(): ...

    seconds = {fn: cycle([0.001] + [0.005] * 9), int: cycle([0.001])}
    monkeypatch.setattr(timing, "_timing", lambda function, _: timing.Timing(next(seconds[function]), False))
    monkeypatch.setattr(timing, "_is_busy", lambda: True)
    assert next(timing.ratios(fn, int)) == pytest.approx((1, 5, 5))


def test_a_missing_ratio_fails_and_says_how_to_record_one(run, ratios):
    result = run()
    assert result.ret == 1 and not ratios.exists()
    result.stdout.fnmatch_lines(["*no ratio is stored*--latency-record*"])
    result.stdout.no_fnmatch_line("*regressed*")


def test_recording_keeps_the_ratios_of_other_tests(run, ratios):
    ratios.write_text('{"version": 1, "ratios": {"other": 7}}', encoding="utf-8-sig")
    run("--latency-record")
    assert json.loads(ratios.read_text())["ratios"].keys() == {"other", "test_project.py::test_work"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<<<<<<< HEAD", "cannot be read"),
        ('{"version": 1, "ratios": {"a": 0}}', "ratios above 0"),
        ('{"version": 2}', "has version 2"),
    ],
)
def test_a_damaged_file_is_named_and_never_overwritten(run, ratios, content, message):
    ratios.write_text(content)
    result = run("--latency-record")
    assert result.ret == 1 and message in result.stdout.str() and ratios.read_text() == content


def test_it_follows_pytest_benchmarks_options(run, pytester):
    run("--benchmark-disable").assert_outcomes(skipped=1)
    run("--latency-record", "--benchmark-only", "--benchmark-json=out.json").assert_outcomes(passed=1)
    [row] = json.loads((pytester.path / "out.json").read_text())["benchmarks"]
    assert row["extra_info"]["ratio"] == pytest.approx(3, rel=0.05)


@pytest.mark.filterwarnings("ignore:Benchmark fixture was not used")
def test_what_cannot_be_timed_is_refused(latency_gate):
    async def later(): ...

    for arguments, message in [((7,), "function"), ((later,), "asyncio"), ((int, int, -1), "share")]:
        with pytest.raises(pytest.fail.Exception, match=message):
            latency_gate(*arguments)
