"""What the loop does with a head's probability, on scripted tiers."""

import asyncio
import json
from dataclasses import replace

import pytest
from conftest import scripted_model
from drafts import said

import hive
from heads import BARE_CODE, believed, save, scripted_head
from hive.core.errors import OutOfTime, OverBudget, TaskError
from hive.core.kind import KINDS
from hive.core.messages import as_call
from hive.core.records import Draft
from hive.judge.head import Binding
from hive.judge.prompts import SUFFIX
from hive.judge.registry import load
from hive.serve.tools import call

FALSE_SUM, UPPERS = "2 + 2 = 5\nFinal answer: 5", "Final answer: 9"


@pytest.fixture
def gated(ask, tmp_path):
    def run(*scripts, head=None, kind="number", task=None, **settings):
        gate = scripted_head(tmp_path / "head", **head or {})
        return ask(*scripts, settings={"gate": gate, **settings}, kind=kind, **task or {})

    return run


def test_a_trusted_answer_is_accepted_with_its_probability_and_no_further_claim(gated):
    result, tier, upper = gated([believed(0.9)], [])
    assert (result.verdict, result.status, result.checks_run) == ("accepted", "unknown", [])
    assert result.p_correct == pytest.approx(0.9) == result.to_dict()["p_correct"]
    assert [(request.layers, request.traced) for request in tier.requests] == [((2,), True)]
    assert not upper.requests and result.attempts[0].draft.states is None


def test_a_doubted_answer_goes_up_with_no_repair_and_no_warning(gated):
    result, tier, upper = gated([believed(0.1)], [UPPERS])
    assert (result.verdict, result.value, result.tier, result.findings) == ("escalated", 9, 1, [])
    assert result.p_correct is None and result.attempts[0].p_correct == pytest.approx(0.1)
    assert [finding.check for finding in result.attempts[0].findings] == ["gate"]
    assert len(tier.requests) == 1 and upper.requests[0].prompt == tier.requests[0].prompt


def too_long(request):
    raise TaskError("too long")


@pytest.mark.parametrize("above", [[], [[FALSE_SUM] * 2], [too_long], [[None]]])
def test_a_flag_from_a_head_alone_never_leaves_the_user_with_no_answer(gated, above):
    result, *_ = gated([believed(0.1)], *above, task={"timeout": 0.5})
    assert (result.verdict, result.ok, result.value, result.error) == ("escalated", True, 7, None)
    assert (result.tier, result.p_correct) == (0, pytest.approx(0.1))
    assert [finding["check"] for finding in result.to_dict()["findings"]] == ["gate"]


def test_a_head_overrules_tests_in_neither_direction(gated):
    options = {"head": {"kinds": {}}, "kind": "code", "task": {"tests": "assert f() == 1"}}
    result, _, upper = gated([believed(0.01, "def f(): return 1")], [], **options)
    assert (result.verdict, result.findings, upper.requests) == ("accepted", [], [])
    assert result.p_correct == pytest.approx(0.01)
    result, _ = gated([believed(0.99, "def f(): return 2")] * 2, **options)
    assert (result.ok, result.p_correct) == (False, None)


def test_a_repair_is_read_only_by_a_judge_which_does_not_see_the_draft_before_it(gated):
    result, tier = gated([believed(0.9, FALSE_SUM), believed(0.9)])
    assert (result.verdict, result.p_correct, tier.requests[1].traced) == ("accepted_repaired", None, False)
    head = {"feature": "judge@1", "judge": scripted_model("tier0"), "prompt": SUFFIX}
    result, tier = gated([FALSE_SUM, "Final answer: 4", believed(0.1)], head=head)
    assert [attempt.p_correct for attempt in result.attempts] == [None, pytest.approx(0.1)]
    assert [message["content"] for message in tier.requests[2].prompt[1:-1]] == ["Final answer: 4"]


def test_samples_that_a_head_has_not_read_cannot_meet_the_threshold_in_its_place(ask, tmp_path):
    drafts = [believed(0.55), *["Final answer: 9"] * 4]
    result, _ = ask(drafts, settings={"gate": scripted_head(tmp_path)}, kind="number", min_confidence=0.6)
    assert (result.verdict, result.guess, len(result.attempts)) == ("abstained", 7, 1)


def test_shadow_mode_records_and_does_not_act(gated):
    result, *_ = gated([believed(0.01)], [], head={"outcome": "OFF", "upper": (0.9, 1)}, shadow=True)
    assert (result.verdict, result.findings, result.p_correct) == ("accepted", [], pytest.approx(0.01))


def test_a_head_leaves_other_kinds_of_task_alone(gated):
    result, tier = gated(["Paris"], kind="text")
    assert (result.verdict, result.p_correct, tier.requests[0].traced) == ("accepted", None, False)


@pytest.mark.parametrize(
    ("p", "lambda_", "tier", "flagged"),
    [(0.49, None, 1, False), (0.51, None, 0, False), (0.59, 0, 1, False), (0.1, 0.3, 0, True)],
)
def test_chows_rule_decides_escalation_and_the_budget_only_findings(gated, p, lambda_, tier, flagged):
    result, *_ = gated([believed(p)], [UPPERS], head={"upper": (0.6, 2)}, lambda_=lambda_)
    assert (result.tier, bool(result.attempts[0].findings), result.ok) == (tier, flagged, True)


@pytest.mark.parametrize(("p", "tier", "n_requests"), [(0.54, 1, 1), (0.56, 0, 2)])
def test_a_head_on_the_question_skips_a_tier_before_it_writes(gated, p, tier, n_requests):
    head = {"feature": "question@2", "upper": (0.6, 2)}
    result, lower, _ = gated([believed(p, ""), "Final answer: 7"], [UPPERS], head=head)
    assert (result.tier, len(lower.requests), lower.requests[0].max_tokens) == (tier, n_requests, 0)
    assert result.to_dict()["forecasts"] == [{"tier": 0, "p_correct": pytest.approx(p), "skipped": tier == 1}]
    assert result.usage.prompt_tokens == 10


@pytest.mark.parametrize("above", [[FALSE_SUM] * 2, too_long])
def test_a_skipped_tier_gets_its_turn_if_the_others_fail(gated, above):
    head = {"feature": "question@2", "upper": (0.6, 2)}
    result, *_ = gated([believed(0.1, ""), "Final answer: 7"], above, head=head)
    assert (result.ok, result.value, result.tier) == (True, 7, 0)


def test_a_separate_judge_only_prefills_and_is_no_tier(gated):
    head = {"feature": "judge@1", "writer": None, "judge": scripted_model("tier1"), "prompt": SUFFIX}
    result, writer, judge = gated(["<think>hm</think>Final answer: 7"], [believed(0.1)], head=head, judge="j")
    [request] = judge.requests
    assert (request.max_tokens, request.layers, writer.requests[0].traced) == (0, (1,), False)
    assert request.prompt[-2] == {"role": "assistant", "content": "Final answer: 7"}
    assert (result.value, result.tier, len(result.findings), result.usage.prompt_tokens) == (7, 0, 1, 10)


def test_an_answer_too_long_for_its_judge_is_served_with_no_probability(gated):
    head = {"feature": "judge@1", "writer": None, "judge": scripted_model("tier1"), "prompt": SUFFIX}
    result, *_ = gated(["Final answer: 7"], too_long, head=head, judge="j")
    assert (result.verdict, result.p_correct) == ("accepted", None)


@pytest.mark.parametrize(
    ("head", "settings", "message"),
    [
        ({"outcome": "OFF"}, {}, "missed its budget.*--force-gate"),
        ({"outcome": "NEEDS MORE"}, {}, "too few examples"),
        ({"writer": "other"}, {}, r"fitted on other \(script none\), and cannot read tier0 \(script none\)"),
        ({"writer": None}, {}, "bound to no model"),
        ({"kinds": {"number": "Guess."}}, {}, "asked for with 'Guess.'"),
        ({"feature": "question@2"}, {}, "only the question"),
        ({"feature": "mean@4"}, {}, "layer 4"),
        ({}, {"lambda_": 0.1}, "--lambda needs"),
        ({}, {"lambda_": -1}, "lambda must be"),
        ({}, {"judge": "j"}, "no judge reads the model"),
        ({}, {"gate": "no-such"}, "no judge named 'no-such'"),
        ({}, {"gate": 3}, "gate must be"),
        ({}, {"gate": None, "shadow": True}, "--shadow needs"),
        ({}, {"gate": "intern-0.8b"}, "does not ship.*hive heads import"),
    ],
)
def test_a_gate_that_cannot_do_as_asked_is_refused(gated, head, settings, message):
    with pytest.raises(hive.HiveError, match=message):
        gated([], [], head=head, **settings)


def test_a_head_that_missed_its_budget_acts_when_forced(gated):
    result, _ = gated([believed(0.1)], head={"outcome": "OFF"}, force_gate=True)
    assert result.findings


def test_two_heads_on_the_same_answers_are_refused(script, tmp_path):
    script([])
    with pytest.raises(hive.HiveError, match="read the same answers"):
        hive.Hive(gate=[scripted_head(tmp_path / "a"), scripted_head(tmp_path / "b", kinds={})])


@pytest.mark.parametrize(
    ("head", "n_tiers", "settings", "acts"),
    [
        ({}, 2, {}, True),
        ({}, 1, {}, False),
        ({}, 2, {"gate": "off"}, False),
        ({}, 2, {"temperature": 0.7}, False),
        ({"outcome": "OFF"}, 2, {}, False),
        ({"writer": "other"}, 2, {}, False),
        ({"feature": "question@2", "upper": (0.6, 2)}, 2, {}, False),
    ],
)
def test_a_shipped_head_is_on_where_there_is_a_next_step(
    ask, tmp_path, monkeypatch, head, n_tiers, settings, acts
):
    monkeypatch.setattr("hive.judge.registry.SHIPPED", tmp_path)
    scripted_head(tmp_path / "ours", **head)
    result, *_ = ask(*[[believed(0.1)], [UPPERS]][:n_tiers], settings=settings, kind="number")
    assert (result.attempts[0].p_correct is not None, result.value) == (acts, 9 if acts else 7)


@pytest.fixture
def picking(tmp_path, monkeypatch):
    """A shipped head that was fitted on any model's answers, as the first tier reads them."""
    monkeypatch.setattr("hive.judge.registry.SHIPPED", tmp_path / "shipped")
    scripted_head(tmp_path / "shipped/ours", writer=None, judge=scripted_model("tier0"), prompt=SUFFIX)


def saying(*pairs):
    return [believed(p, f"Final answer: {value}") for value, p in pairs]


@pytest.mark.parametrize(
    ("drafts", "value", "chance"),
    [
        ([(7, 0.5)], 7, 0.5),
        ([(7, 0.3), (9, 0.9), (9, 0.6)], 9, 0.5),
        ([(7, 0.1), (7, 0.1), (9, 0.8), (7, 0.1), (9, 0.7)], 9, 0.3),
        ([(7, 0.1), (7, 0.4), (7, 0.4)], 7, 0.3),
        ([(7, 0.3), (8, 0.3), (9, 0.6), (8, 0.5), (6, 0.1)], 8, 0.16),
    ],
)
def test_a_judge_that_picks_takes_samples_only_while_it_doubts(ask, picking, drafts, value, chance):
    result, tier = ask(saying(*drafts), kind="number")
    assert (result.value, result.findings, len(tier.requests)) == (value, [], len(drafts))
    assert result.p_correct == result.confidence == pytest.approx(chance)
    assert all(request.traced and request.dictated is None for request in tier.requests)


@pytest.mark.parametrize(
    ("drafts", "is_served", "chance"),
    [
        ([(7, 0.7), (7, 0.7), (9, 0.7)], False, 1.4 / 3),
        ([(7, 0.3), *[(7, 0.99)] * 4], True, 0.852),
        ([(7, 0.5), (7, 0.99), (7, 0.99)], True, 2.48 / 3),
    ],
)
def test_under_a_judge_that_picks_min_confidence_is_a_chance_sampled_for_while_in_reach(
    ask, picking, drafts, is_served, chance
):
    result, tier = ask(saying(*drafts), kind="number", min_confidence=0.8)
    assert (result.ok, result.confidence) == (is_served, pytest.approx(chance))
    assert len(tier.requests) == len(drafts)


def test_a_judge_that_picks_takes_no_sample_for_a_chance_out_of_reach(ask, picking):
    result, tier = ask(saying((7, 0.3)), kind="number", min_confidence=0.9)
    assert (result.verdict, result.guess, len(tier.requests)) == ("abstained", 7, 1)


def test_a_shipped_judge_picks_also_when_it_is_named(ask, picking):
    drafts, named = saying((7, 0.3), (9, 0.9), (9, 0.9)), {"gate": "ours"}
    assert ask(drafts, kind="number", system="Be brief.", settings=named)[0].value == 9


def test_a_judge_that_picks_leaves_its_doubts_to_a_tier_above(ask, picking):
    result, tier, _ = ask(saying((7, 0.3)), [UPPERS], kind="number")
    assert (result.value, len(tier.requests)) == (9, 1)


def test_a_judge_that_picks_reads_working_in_place_of_a_calculation(script, picking):
    [tier] = script(saying((19, 0.9)))
    with hive.Hive() as h:
        assert h.ask("Ann has 31 pens and gives away 12. How many are left?", kind="number").p_correct
    assert len(tier.requests[0].prompt) == 1


def test_a_judge_that_picks_reads_a_repair_without_the_draft_before_it(ask, picking):
    result, tier = ask([believed(0.9, FALSE_SUM), believed(0.1), believed(0.8)], kind="number")
    first, _, read = tier.requests
    assert (result.verdict, result.p_correct) == ("accepted_repaired", pytest.approx(0.8))
    assert (read.prompt, read.dictated) == (first.prompt, "Final answer: 7")


def test_with_nothing_named_a_verdict_is_given_only_on_an_answer_of_the_judge_s_kind(script, picking):
    def verdict(answer, **more):
        return asyncio.run(call(h, "get_verdict", {"prompt": "Which?", "answer": answer, **more}))

    script([believed(0.7)])
    with hive.Hive() as h:
        assert verdict("Final answer: 7")["p_correct"] == pytest.approx(0.7)
        for more in ({}, {"kind": "number"}):
            with pytest.raises(hive.HiveError, match="ours judges answers of kind number"):
                verdict("I don't know.", **more)
        with pytest.raises(hive.HiveError, match="knid: did you mean kind"):
            verdict("Final answer: 7", knid="number")
        for name, value in {"kind": "code", "head": "theirs"}.items():
            with pytest.raises(hive.HiveError, match=r"The judges are: ours \(number\)") as refusal:
                verdict("Final answer: 7", **{name: value})
            assert refusal.value.param == name
        false = verdict(FALSE_SUM)
    assert false["p_correct"] == 0 and "2 + 2" in false["finding"]


@pytest.fixture
def coding(script, tmp_path):
    """Asks for code, under a judge of bare code."""
    judge = scripted_head(tmp_path / "ours", kinds=BARE_CODE)

    def run(*drafts, tests="assert f() == 1", **settings):
        [tier] = script([believed(p, f"```python\ndef f(): return {value}\n```") for value, p in drafts])
        tier.rewinds = True
        with hive.Hive(**{"gate": judge} | settings) as h:
            assert not h.runtime.readers  # an answer from elsewhere has passed no tests
            return h.ask("Write f.", kind="code", tests=tests), tier.requests

    return run


def test_bare_code_gets_a_chance_that_never_overrules_its_tests(coding):
    result, [request] = coding((1, 0.1), min_confidence=0.9)
    assert (result.verdict, result.findings, result.confidence) == ("accepted", [], pytest.approx(0.1))
    _, [unjudged] = coding((1, 0.1), gate="off")
    assert request.traced and vars(request) | {"traced": False, "layers": ()} == vars(unjudged)


@pytest.mark.parametrize("name", KINDS)
def test_no_judge_of_answers_at_length_is_taken_for_a_bare_one(name):
    assert not any(Binding(kinds={name: words}).is_bare for words in (KINDS[name].instruction, ""))


def test_a_cached_answer_keeps_its_chance(coding, tmp_path):
    first, _ = coding((1, 0.3), cache=tmp_path / "cache")
    again, requests = coding(cache=tmp_path / "cache")
    assert (again.cached, requests) == (True, []) and again.p_correct == first.p_correct == pytest.approx(0.3)


def test_a_named_judge_of_bare_code_is_part_of_the_default_arm(coding, script, cli, tmp_path):
    row = {"prompt": "Write f.", "tests": "assert f() == 1", "hidden_tests": "assert f() > 0"}
    (tasks := tmp_path / "tasks.jsonl").write_text(json.dumps(row))
    [tier] = script(lambda _: believed(0.3, "```python\ndef f(): return 1\n```"))
    tier.rewinds = True
    assert (
        cli(
            "compare",
            tasks,
            "--gate",
            tmp_path / "ours",
            "--arm",
            "hive",
            "--seeds",
            1,
            "--out",
            tmp_path / "c",
        )[0]
        == 0
    )
    assert [request.traced for request in tier.requests] == [False, True]


def test_of_samples_that_pass_the_likeliest_is_served_with_its_own_chance(coding):
    result, _ = coding((2, 0.9), (1, 0.3), ("+1", 0.6))
    assert [attempt.p_correct for attempt in result.attempts] == [None, *map(pytest.approx, (0.3, 0.6))]
    assert "+1" in result.value and result.p_correct == result.confidence == pytest.approx(0.6)


def test_a_judge_of_bare_code_is_silent_on_code_at_length(coding):
    result, [request] = coding((1, 0.1), tests=None)
    assert (result.ok, result.p_correct, request.traced) == (True, None, False)


def test_a_judge_of_bare_code_is_refused_where_none_is_written(coding):
    with pytest.raises(hive.HiveError, match="only the default strategy"):
        coding(strategy="reask")


def test_a_confidence_just_under_the_least_is_not_rounded_up_to_it(ask, tmp_path):
    result, _ = ask(
        [believed(0.797)], settings={"gate": scripted_head(tmp_path)}, kind="number", min_confidence=0.8
    )
    assert result.findings[0].message == "its confidence is 0.797, and 0.8 is asked for"


def test_a_judge_of_any_models_answers_has_them_dictated_to_its_own(gated):
    head = {"writer": None, "judge": scripted_model("tier1"), "prompt": SUFFIX}
    result, writer, judge = gated(["<think>hm</think>Final answer: 7"], [believed(0.6)], head=head, judge="j")
    assert (writer.requests[0].traced, judge.requests[0].dictated) == (False, "Final answer: 7")
    assert result.p_correct == pytest.approx(0.6)


def test_a_run_with_the_gate_off_does_not_go_on_under_a_judge(script, cli, picking, tmp_path):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "How many?", "kind": "number"}')
    script(["Final answer: 7"])
    assert cli("run", tasks, "--out", tmp_path / "run", "--gate", "off")[0] == 0
    script([])
    code, _, said = cli("run", tasks, "--out", tmp_path / "run")
    assert code == 2 and "(--gate)" in said


def test_a_cache_does_not_give_the_chance_of_a_judge_that_was_fitted_again(script, picking, tmp_path):
    for feature, value in (("mean@2", 7), ("mean@1", 9)):
        judge = {"writer": None, "judge": scripted_model("tier0"), "prompt": SUFFIX}
        scripted_head(tmp_path / "shipped/ours", feature, **judge)
        script(saying((value, 0.9)))
        with hive.Hive(cache=tmp_path / "cache") as h:
            assert [h.ask("How many?", kind="number").value for _ in range(2)] == [value] * 2


def test_what_was_stored_before_a_judge_shipped_goes_on(script, cli, picking, tmp_path):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "How many?", "kind": "number"}')
    cache, command = tmp_path / "cache", ["run", tasks, "--out", tmp_path / "run"]
    script([replace(believed(0.5), logprobs=(0.0,), pieces=("Final answer: 7",))])
    (tmp_path / "shipped").rename(tmp_path / "later")
    assert cli(*command, "--cache", cache)[0] == 0
    (tmp_path / "later").rename(tmp_path / "shipped")
    script([])
    assert cli(*command, "--cache", cache)[0] == 0
    assert [gate["name"] for gate in json.loads((tmp_path / "run/manifest.json").read_text())["gates"]] == [
        "ours"
    ]
    script(saying((9, 0.9)))
    with hive.Hive(cache=cache) as h:
        results = [h.ask("How many?", kind="number", min_confidence=least) for least in (0, 0.8, 0.8)]
    assert [(one.value, one.cached) for one in results] == [(7, True), (9, False), (9, True)]


def test_a_shadow_run_from_before_a_judge_shipped_goes_on(script, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("hive.judge.registry.SHIPPED", shipped := tmp_path / "shipped")
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "Hi"}')
    command = ["run", tasks, "--shadow", "--escalate-to", "upper", "--cache", tmp_path / "cache", "--out"]
    scripted_head(shipped / "older")
    script(["Hello."], [])
    assert cli(*command, tmp_path / "run")[0] == 0
    scripted_head(shipped / "ours", writer=None, judge=scripted_model("tier1"), prompt=SUFFIX)
    for out in ("run", "from-the-cache"):
        tiers = script([], [])
        assert cli(*command, tmp_path / out)[0] == 0 and not tiers[0].requests


def test_in_shadow_a_judge_that_picks_takes_no_samples(ask, picking):
    result, tier = ask(saying((7, 0.1)), settings={"shadow": True}, kind="number")
    assert (result.value, result.p_correct, len(tier.requests)) == (7, pytest.approx(0.1), 1)


LAMP = [{"name": "lamp_off", "description": "Turns the lamp off."}]
CALL = replace(said('<{"name": "lamp_off", "arguments": {}}'), calls=(as_call("lamp_off", "{}", ""),))


@pytest.fixture
def deciding(script, tmp_path):
    """Asks with a head of whether a tool fits."""
    gate = scripted_head(tmp_path, "question@2", kinds={"tools": KINDS["tools"].instruction})

    def run(drafts, shadow=False, **task):
        [tier] = script(drafts)
        tier.scores = True
        with hive.Hive(gate=gate, shadow=shadow) as h:
            return h.ask("Lights out.", tools=LAMP, **task), tier.requests

    return run


@pytest.mark.parametrize(("p", "choice", "sure"), [(0.9, "required", 0.9), (0.1, "none", 0.9)])
def test_a_judge_decides_whether_a_tool_fits_from_the_prompt_that_the_draft_goes_on_from(
    deciding, p, choice, sure
):
    result, (read, written) = deciding([believed(p), CALL if choice == "required" else "Hello."])
    assert (read.max_tokens, read.prompt, read.tools) == (0, written.prompt, written.tools)
    assert (written.tool_choice, bool(result.value), result.ok) == (choice, choice == "required", True)
    assert (result.confidence, result.p_correct) == (pytest.approx(sure), None)
    assert [score.p_correct for score in result.forecasts] == [pytest.approx(p)]


def test_a_judge_never_forces_a_call_that_it_thinks_unlikely(deciding):
    result, requests = deciding([believed(0.3), Draft("<", readiness=-2.0), "Hello."])
    assert (result.value, requests[-1].tool_choice) == ([], "none")


def test_a_call_is_repaired_without_deciding_again(deciding):
    unknown = replace(said('<{"name": "fan", "arguments": {}}'), calls=(as_call("fan", "{}", ""),))
    result, requests = deciding([believed(0.9), unknown, CALL])
    assert (result.verdict, len(result.forecasts), len(requests)) == ("accepted_repaired", 1, 3)


def test_in_shadow_the_model_itself_decides_whether_a_tool_fits(deciding):
    result, _ = deciding([believed(0.1), Draft("<", readiness=0.0), CALL], shadow=True)
    assert result.value and result.forecasts[0].p_correct == pytest.approx(0.1)


def test_a_judge_decides_nothing_where_the_user_has(deciding):
    assert not deciding([CALL], tool_choice="required")[0].forecasts


def test_a_run_scores_the_answer_served_and_does_not_resume_with_another_head(script, cli, tmp_path):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "How many?", "kind": "number", "expect": 7}')
    (config := tmp_path / "hive.toml").write_text(f'gate = "{tmp_path / "head"}"\nlambda = 0.1')
    command = ["run", tasks, "--out", tmp_path / "run", "--score", "--config", config]
    scripted_head(tmp_path / "head", upper=(0.6, 2))
    script([believed(0.1)], [FALSE_SUM] * 2)
    assert cli(*command)[0] == 0
    assert json.loads((tmp_path / "run/scores.json").read_text())["served_correct"] == 1
    [gate] = json.loads((tmp_path / "run/manifest.json").read_text())["gates"]
    assert (gate["flag_below"], gate["escalate_below"]) == (0.2, pytest.approx(0.4))
    scripted_head(tmp_path / "head", upper=(0.7, 2))
    script([], [])
    code, _, said = cli(*command)
    assert code == 2 and "(--gate)" in said


def test_ask_shows_a_doubt_beside_the_answer_and_exits_0(script, cli, tmp_path):
    script([believed(0.1)])
    code, out, said = cli("ask", "How many?", "--kind", "number", "--gate", scripted_head(tmp_path))
    assert (code, out) == (0, "Final answer: 7\n") and "doubts this answer: p = 0.100" in said


def test_ask_says_so_when_the_head_that_was_named_does_not_read_its_kind(script, cli, tmp_path):
    script(["Paris"])
    assert (
        "No judge reads tasks of kind text, only number"
        in cli("ask", "?", "--gate", scripted_head(tmp_path))[2]
    )


def test_a_head_that_promises_a_precision_withholds_what_it_flags_or_has_not_read(ask, tmp_path):
    def gate(**options):
        return {"gate": save(tmp_path, replace(load(scripted_head(tmp_path, **options)), precision=0.9))}

    for drafts, verdict in [
        ([believed(0.9)], "accepted"),
        ([believed(0.1)], "abstained"),
        ([believed(0.9, FALSE_SUM), believed(0.9)], "abstained"),
    ]:
        result, _ = ask(drafts, settings=gate(), kind="number")
        assert (result.verdict, result.guess) == (verdict, 7)
    result, _ = ask([believed(0.1, "def f(): return 1")], settings=gate(kinds={}), tests="assert f() == 1")
    assert result.abstained and result.verified
    assert ask([believed(0.1)], settings=gate() | {"shadow": True}, kind="number")[0].ok


@pytest.mark.parametrize("stop", [OutOfTime("late"), OverBudget("spent")])
def test_the_promise_holds_when_a_limit_passes_before_the_judge_has_read(ask, tmp_path, stop):
    head = load(scripted_head(tmp_path, "judge@1", judge=scripted_model("tier0"), prompt=SUFFIX))
    gate = save(tmp_path, replace(head, precision=0.9))
    result, _ = ask(["Final answer: 7", stop], settings={"gate": gate}, kind="number")
    assert (result.verdict, result.guess, result.stopped_by) == ("abstained", 7, stop.cause)
    assert result.findings[0].message == "the judge has not read this answer"
