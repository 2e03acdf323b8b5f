"""Which tiers a run uses, and which model it starts on."""

import json
from dataclasses import replace

import pytest
from conftest import scripted_model
from drafts import said

import hive
from heads import NUMBERS, scripted_head
from hive.cascade.ladder import FEWEST, PROBE_EVERY
from hive.core.errors import OutOfTime
from hive.judge import registry
from hive.judge.head import Binding

SMALL = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"
ANSWER, NONE = "Final answer: 7", "I cannot tell."


def by_prompt(request):
    return ANSWER if request.prompt[0]["content"].startswith("easy") else NONE


@pytest.fixture
def ladder(script):
    """Runs prompts on a tier that can do the easy ones, under one that is four times its size."""

    def run(prompts, upper=lambda request: ANSWER, width=16, kinds=None, **settings):
        tiers = script(by_prompt, upper)
        tiers[1].fingerprint = lambda: replace(scripted_model("tier1"), width=width)
        tasks = [hive.Task(prompt, kind=(kinds or {}).get(prompt, "number")) for prompt in prompts]
        with hive.Hive(slots=1, repairs=0, **settings) as h:
            results = list(h.map(tasks))
            run.alone = h.ask(tasks[-1])
        run.results = results
        return [any(attempt.tier == 0 for attempt in result.attempts) for result in results]

    return run


def test_a_run_stops_using_a_tier_that_settles_too_little_and_still_probes_it(ladder):
    used = ladder(["hard"] * (FEWEST + 2 * PROBE_EVERY))
    assert used == [True] * FEWEST + ([False] * (PROBE_EVERY - 1) + [True]) * 2
    assert all(result.value == 7 for result in ladder.results)
    assert ladder.alone.attempts[0].tier == 0  # one call's tasks say nothing of the next's


def test_a_tier_that_repays_its_drafts_is_kept(ladder):
    assert all(ladder(["easy", "hard", "hard"] * 20))


def test_a_tier_comes_back_when_the_tasks_become_easy(ladder):
    used = ladder(["hard"] * 20 + ["easy"] * 100)
    assert not used[20] and all(used[-30:])


def test_each_kind_is_judged_by_itself(ladder):
    assert ladder(["hard"] * 20 + ["words"], kinds={"words": "text"})[-2:] == [False, True]


@pytest.mark.parametrize("how", [{"width": 0}, {"width": 8}, {"strategy": "reask"}])
def test_no_tier_is_skipped_for_an_endpoint_or_a_model_no_larger_or_by_another_strategy(ladder, how):
    assert all(ladder(["hard"] * 30, **how))


def test_a_skipped_tier_gets_a_task_that_the_one_above_cannot_do(ladder):
    ladder(["hard"] * 20 + ["easy"], upper=lambda request: NONE if by_prompt(request) == ANSWER else ANSWER)
    assert [attempt.tier for attempt in ladder.results[-1].attempts] == [1, 0] and ladder.results[-1].ok


def test_a_skipped_tier_gets_a_task_on_which_the_one_above_would_abstain(ladder):
    ladder(
        ["hard"] * 20 + ["easy"], upper=lambda request: said("Final answer: 9", n9=1e-3), min_confidence=0.99
    )
    last = ladder.results[-1]
    assert last.skipped == [0] and last.attempts[-1].tier == 0 and last.guess == 9


def test_the_command_warns_of_a_ladder_that_leads_down_from_the_default(script, cli):
    script([ANSWER], [])[1].fingerprint = lambda: replace(scripted_model("b"), width=4)
    assert "which is smaller" in cli("ask", "?", "--escalate-to", "b")[2]


def test_the_command_says_that_it_skipped_a_tier(script, cli, tmp_path):
    script(by_prompt, lambda request: ANSWER)[1].fingerprint = lambda: replace(scripted_model("b"), width=16)
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "hard", "kind": "number"}\n' * 100)
    assert "skipped a tier" in cli("run", tasks, "--out", tmp_path / "run")[2]


@pytest.fixture
def opened(script, monkeypatch):
    """The SPECs that each `Hive` asks for."""
    asked, tiers = [], script(lambda request: ANSWER)
    monkeypatch.setattr("hive.runtime._open_tiers", lambda specs, *_: asked.append(specs) or tiers)
    return asked


def test_a_stored_run_that_is_given_no_model_goes_on_with_its_own(opened, cli, tmp_path):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "?", "kind": "number", "expect": 7}')
    for command in (["run"], ["compare", "--seeds", 1, "--arm", "greedy"]):
        words = [*command, tasks, "--out", tmp_path / command[0]]
        assert cli(*words)[0] == cli(*words)[0] == 0
    assert opened == [[None], ["tier0"]] * 2


def test_a_stored_run_cannot_choose_an_endpoint(opened, cli, tmp_path):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "?"}')
    cli("run", tasks, "--out", tmp_path / "run")
    manifest = json.loads((path := tmp_path / "run/manifest.json").read_text())
    manifest["models"][0]["spec"] = "http://127.0.0.1:9/v1"
    path.write_text(json.dumps(manifest))
    code, _, said = cli("run", tasks, "--out", tmp_path / "run")
    assert code == 2 and "add -m http://127.0.0.1:9/v1" in said and len(opened) == 1


def test_a_head_that_is_given_no_model_uses_its_own(opened, tmp_path):
    hive.Hive(gate=scripted_head(tmp_path)).close()
    assert opened == [["tier0"]]
    head = registry.load("smollm2-360m-arithmetic")
    moved = replace(head, binding=Binding(replace(head.binding.writer, name="gone.gguf"), kinds=NUMBERS))
    assert registry.own_model([moved], [], False) == SMALL
    assert registry.own_model([head], [SMALL], False) is None  # it is for the tier above


@pytest.mark.parametrize(
    ("name", "says"), [("hf:some/stranger", "To download it, add -m"), ("http://127.0.0.1:9", "an endpoint")]
)
def test_a_heads_file_cannot_start_a_download_or_choose_an_endpoint(opened, tmp_path, name, says):
    with pytest.raises(hive.HiveError, match=says):
        hive.Hive(gate=scripted_head(tmp_path, writer=name))
    assert opened == []


def test_a_stream_that_breaks_off_does_not_go_back_to_a_skipped_tier(script):
    def upper(request):
        if request.has_sent:
            request.until("One bee. Tw")
            return OutOfTime("the time limit passed")
        return "Fine."

    lower, above = script(lambda request: "So 2 + 2 = 5.", upper)
    above.fingerprint, parts = lambda: replace(scripted_model("tier1"), width=16), []
    with hive.Hive(slots=1, repairs=0) as h:
        *_, last = h.map([*["?"] * (FEWEST + 8), hive.Task("Bees?", on_text=parts.append)])
    assert (parts, last.skipped, last.timed_out, last.attempts) == (["One bee."], [0], True, [])
    assert not any(request.has_sent for request in lower.requests)
