"""The path that a result names, and what `hive plan` foretells of it."""

import json
import threading
import time
from dataclasses import replace

import pytest
from servers import Raw, completion

import hive
from heads import believed, scripted_head
from hive.core.records import Draft, Usage
from hive.kinds.checker import Checks
from hive.offline.planning import Piloted, _fill_batches

RIGHT, WRONG = "2 + 2 = 4\nFinal answer: 4", "2 + 2 = 5\nFinal answer: 5"
CODE, TESTS = "```python\ndef f():\n    return 1\n```", "assert f() == 1"


def test_the_first_tier_an_escalation_code_and_a_repeat_each_have_their_path(ask, tmp_path):
    settings = {"cache": tmp_path / "cache.db", "repairs": 0}
    asked = [
        ask([RIGHT], [], kind="number", settings=settings),
        ask([], [], kind="number", settings=settings),
        ask([WRONG], [RIGHT], kind="number", settings={"repairs": 0}),
        ask([CODE], tests=TESTS),
    ]
    assert [result.to_dict()["path"] for result, *_ in asked] == ["P1", "P0", "P3", "P4"]


@pytest.fixture
def router(tmp_path):
    return scripted_head(tmp_path / "head", feature="question@2", upper=(0.6, 2))


def test_a_task_sent_straight_to_the_last_tier_is_capped(ask, router):
    cut_off = Draft("It is", truncated=True)
    result, _, last = ask([believed(0.1, ""), RIGHT], [cut_off], settings={"gate": router}, kind="number")
    assert (result.path, len(last.requests), result.value) == ("P5", 1, 4)
    _, _, last = ask([WRONG], [cut_off, RIGHT], settings={"repairs": 0}, kind="number")
    assert len(last.requests) == 2


def test_other_tasks_are_answered_while_slow_tests_run(script, monkeypatch):
    other_is_done, inspect = threading.Event(), Checks.inspect

    def slow(self, task, draft):
        assert task.kind != "code" or other_is_done.wait(30)
        return inspect(self, task, draft)

    monkeypatch.setattr(Checks, "inspect", slow)
    script([CODE, WRONG, RIGHT])
    with hive.Hive() as h:
        results = h.map([hive.Task("Write f.", tests=TESTS), hive.Task("Sum?", kind="number")], ordered=False)
        assert next(results).verdict == "accepted_repaired"
        other_is_done.set()
        assert next(results).status == "pass"


def test_slow_tests_take_turns(script, monkeypatch):
    running, most, inspect = [], [], Checks.inspect

    def slow(self, task, draft):
        running.append(task)
        time.sleep(0.02)
        most.append(len(running))
        running.remove(task)
        return inspect(self, task, draft)

    monkeypatch.setattr(Checks, "inspect", slow)
    monkeypatch.setattr("hive.cascade.background.PATIENCE", 0)
    script(lambda _: CODE)
    with hive.Hive() as h:
        assert all(result.ok for result in h.map([hive.Task("Write f.", tests=TESTS)] * 6))
    assert most == [1] * 6


@pytest.fixture
def planned(cli, tmp_path):
    def run(rows, *flags):
        (path := tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
        code, out, err = cli("plan", path, *flags)
        assert code == 0, err
        return json.loads(out) if "--json" in flags else out + err

    return run


def sums(count):
    return [{"prompt": f"Sum{' this' * n}?", "kind": "number"} for n in range(count)]


def test_paths_are_found_with_nothing_written_and_nothing_stored(ask, script, planned, router, tmp_path):
    flags = {"gate": router, "cache": tmp_path / "cache.db"}
    ask([believed(0.9, ""), RIGHT], [], settings=flags, prompt="Seen?", kind="number")
    rows = [{"prompt": prompt, "kind": "number"} for prompt in ("Seen?", "Easy?", "Hard?")]
    rows.append({"prompt": "Write f.", "tests": TESTS})

    def reply(request):
        if request.max_tokens:
            return RIGHT
        return believed(0.1 if "Hard" in request.prompt[0]["content"] else 0.9, "")

    for pilot in (4, 0):
        tiers = script(reply, reply)
        found = planned(rows, "--json", "--pilot", pilot, *(f"--{k}={v}" for k, v in flags.items()))
        assert [task["path"] for task in found["tasks"]] == ["P0", "P1", "P5", "P4"]
    assert not any(request.max_tokens for tier in tiers for request in tier.requests)


def test_a_pilot_s_times_are_carried_over_by_the_length_of_the_prompt(script, planned):
    def reply(request):
        words = str(request.prompt).count("this")
        return Draft(RIGHT, usage=Usage(seconds=100 + 10 * words))

    [tier] = script(reply)
    found = planned(sums(100), "--json", "--pilot", 10)
    assert len(tier.requests) == 1 + 10
    assert [task["seconds"] for task in found["tasks"]] == pytest.approx(range(100, 1100, 10), rel=0.001)
    assert found["seconds"] == pytest.approx(sum(role["seconds"] for role in found["roles"]))
    assert found["seconds"] == pytest.approx(59_500, rel=0.001) and found["margin"] < 1


def test_escalations_are_costed_on_their_tier_and_widen_the_margin(script, planned):
    def lower(request):
        return Draft(WRONG if str(request.prompt).count("this") % 2 else RIGHT, usage=Usage(seconds=100))

    script(lower, lambda _: Draft(RIGHT, usage=Usage(seconds=1000)))
    found = planned(sums(50), "--json", "--pilot", 10)
    [group], above = found["groups"], [role for role in found["roles"] if role["model"] == "tier1"]
    assert group["piloted"] == 10 and 0 < group["escalated"] < 10 and found["margin"] > 5000
    assert above[0]["seconds"] == pytest.approx(25_000, abs=found["margin"])


@pytest.mark.parametrize(("slow", "piloted"), [(1, 32), (6, 64), (1000, 150)])
def test_the_pilot_grows_while_a_few_tasks_take_the_time_and_repeats_none(script, planned, slow, piloted):
    [tier] = script(
        lambda _: Draft(RIGHT, usage=Usage(seconds=1000 * (1 if len(tier.requests) % 8 else slow)))
    )
    [group] = planned(sums(300), "--json")["groups"]
    assert group["piloted"] == piloted == len({str(request.prompt) for request in tier.requests[1:]})
    assert len(tier.requests) == 1 + piloted


def test_an_endpoint_is_sent_nothing_unless_a_pilot_is_asked_for(endpoint, planned):
    remote = endpoint(completion(RIGHT, tokens=(1000, 500)))
    model = ["-m", f"{remote.url}#mock,price=1/2"]
    assert "Add --pilot" in planned(sums(20), *model) and not remote.bodies
    said = planned(sums(20), *model, "--pilot", 4)
    assert len(remote.bodies) == 4 and "and $0.04." in said and "The pilot cost $0.008." in said


def test_a_pilot_s_errors_are_shown_and_nothing_is_estimated_from_errors_alone(
    cli, endpoint, planned, tmp_path
):
    remote = endpoint(RIGHT, Raw(400, {"error": {"message": "too long"}}))
    assert "too long" in planned(sums(2), "-m", remote.url, "--pilot", 2)
    code, _, err = cli("plan", tmp_path / "tasks.jsonl", "-m", remote.url, "--pilot", 2)
    assert code == 2 and "every task of the pilot" in err


def test_what_half_empty_batches_cost_is_counted_once():
    """Four drafts share ten steps of 2 s, and one goes on alone for five steps of 1 s."""
    shared, alone = [(2.0 * n, "x") for n in range(10)], [(19.0 + n, "x") for n in range(5)]
    drafts = [Draft("", chunks=(*shared, *more)) for more in ((), (), (), alone)]
    drafts = [replace(draft, usage=Usage(completion_tokens=len(draft.chunks))) for draft in drafts]
    trials = [Piloted(None, None, [(0, None, draft)]) for draft in drafts]
    for trial, seconds in zip(trials, (5, 5, 5, 10), strict=True):
        trial.seconds["generation", 0] = seconds
    assert _fill_batches(trials, 0, slots=4) == 2.5
    assert [trial.seconds["generation", 0] for trial in trials] == [5, 5, 5, 7.5]


def test_a_real_model_s_plan_names_its_device(planned, smol):
    said = planned(sums(3), "-m", smol[0], "--max-tokens", 8, "--effort", "low")
    assert "generation" in said and "CPU" in said and "Expect about" in said
