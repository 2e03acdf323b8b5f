"""The hedge replay: the frozen policy, its comparison with a delay, and the gate."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive.offline.hedging import WEIGHTS, Trace, launch, observations, replay, risk

CALM, TROUBLED = "so ", "wait so so so so "


def trace(text, failed, pace=1.0):
    return Trace(text, failed, [(n * pace, f"{word} ") for n, word in enumerate(text.split())])


def test_the_policy_needs_eighty_words_and_two_looks_running():
    assert launch("stuck " * 99) is None
    assert launch("stuck " * 200) == len("stuck " * 100) - 1
    assert launch("stuck maybe " + CALM * 400) is None  # 5.0 at 80 words, and only 4.0 at 100


def test_old_words_leave_the_window_and_only_whole_phrases_count():
    *_, (_, last) = observations("stuck " * 20 + CALM * 320)
    assert last == 0 and risk(["waiter", "mighty"]) == 0
    assert risk(["I", "CAN’T,", "not", "sure"]) == (3 + 2) * 100 / 4


@given(st.lists(st.sampled_from([*WEIGHTS, *["so", "\n", "7."] * 200]), min_size=90, max_size=250))
def test_a_launch_depends_on_nothing_that_came_after_it(words):
    at = launch(text := " ".join(words))
    assert launch(text[:at]) == at


@pytest.mark.parametrize(
    ("failed", "right", "outcome"),
    [
        (trace(TROUBLED * 60, True), trace(CALM * 290, False), "Supported"),
        (trace(CALM * 300, True), trace(CALM * 100, False), "Not supported"),
        (trace(TROUBLED * 60, True), trace(TROUBLED * 30, False), "Not supported"),
        (trace(TROUBLED * 60, True), trace(CALM * 10, False), "Not supported"),  # a delay warns earlier
        (Trace(TROUBLED * 60, True), Trace(CALM * 290, False), "Censored"),
        (Trace(CALM * 300, True), Trace(CALM * 290, False), "Not supported"),
    ],
)
def test_the_gate_gives_each_outcome(failed, right, outcome):
    assert replay([failed, right] * 20)["outcome"] == outcome
    assert replay([failed, right] * 19)["outcome"] == "Censored"


def test_the_delay_launches_as_often_as_the_policy():
    found = replay([trace(TROUBLED * 30, True), trace(CALM * 200, False), trace(CALM * 50, True)])
    risk, delay = found["trace_risk"], found["fixed_delay"]
    assert (risk["launches"], risk["failure_recall"]["rate"], risk["median_warning"]) == (1, 0.5, 50)
    assert (delay["launches"], delay["seconds"], delay["false_hedges"]["rate"]) == (1, 149, 1)


def test_a_real_run_is_replayed_with_its_times(cli, smol, tmp_path):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "2 + 2?", "kind": "number", "expect": 777}')
    flags = ["-m", smol[0], "--max-tokens", 8, "--strategy", "reask"]
    assert cli("run", tasks, "--out", tmp_path / "run", "--trace", *flags)[0] == 0
    found = json.loads(cli("hedge", tmp_path / "run", tasks, "--json")[1])
    assert (found["n"], found["failures"], found["fixed_delay"]["seconds"] > 0) == (1, 1, True)
    assert cli("hedge", tmp_path / "run", tasks)[1].endswith("Censored\n")


def test_an_untraced_run_and_another_task_file_are_refused(cli, script, tmp_path):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "Sum?", "expect": "4"}')
    for name, flags in (("plain", []), ("traced", ["--trace"])):
        script(["4"])
        cli("run", tasks, "--out", tmp_path / name, *flags)
    assert "hive run --trace" in cli("hedge", tmp_path / "plain", tasks)[2]
    tasks.write_text('{"prompt": "Sum?", "expect": "5"}')
    assert "was not made from" in cli("hedge", tmp_path / "traced", tasks)[2]
