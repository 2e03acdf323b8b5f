"""The latency gate, in a project of its own, on a scripted clock that drifts and stalls."""

import json

import pytest

PROJECT = """
import math, os, random
import hive.latency

noise, now = random.Random(int(os.environ["SEED"])), 0.0

def spend(seconds):
    global now
    drift = 2 + math.sin(now * 5 + int(os.environ["SEED"]))
    now += seconds * drift * noise.uniform(0.8, 1.2) + (0.02 if noise.random() < 0.01 else 0)

def test_work(latency_gate, monkeypatch):
    monkeypatch.setattr(hive.latency, "perf_counter", lambda: now)
    cost = float(os.environ["COST"])
    latency_gate(lambda: spend(0.0003 * cost), reference=lambda: spend(0.0001))
"""


@pytest.fixture
def run(pytester, monkeypatch):
    pytester.makepyfile(test_project=PROJECT)

    def run(*options, cost=1, seed=0):
        monkeypatch.setenv("COST", str(cost))
        monkeypatch.setenv("SEED", str(seed))
        return pytester.runpytest_inprocess("-p", "no:hypothesispytest", *options)

    return run


@pytest.fixture
def ratios(pytester):
    return pytester.path / "latency-ratios.json"


def test_the_same_code_never_fails_and_twice_the_time_always_does(run, ratios):
    assert run("--latency-record").ret == 0
    stored = json.loads(ratios.read_text())
    assert stored == {"version": 1, "ratios": {"test_project.py::test_work": pytest.approx(3, rel=0.05)}}
    assert [run(seed=seed).ret for seed in range(1, 21)] == [0] * 20
    slow = [run(cost=2, seed=seed) for seed in range(1, 21)]
    assert all(one.ret == 1 and "latency regressed" in one.stdout.str() for one in slow)
    assert [run(cost=cost).ret for cost in (0.5, 1.15, 1.4)] == [0, 0, 1]
    assert json.loads(ratios.read_text()) == stored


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
