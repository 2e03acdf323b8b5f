"""Every branch of the cascade, on scripted tiers."""

import json
import subprocess
import sys

import pydantic
import pytest

import hive
from hive.core.errors import EndpointFault, OutOfTime, TaskError
from hive.core.records import Draft

RIGHT = "17 * 24 = 408. Final answer: 408"
WRONG = "17 * 24 = 398. Final answer: 398"
ALSO_WRONG = "17 * 24 = 418. Final answer: 418"
CUT = Draft("17 * 24 is", truncated=True, tokens=(1, 2))


def route(result):
    return (
        result.verdict,
        result.ok,
        result.status,
        result.tier,
        [attempt.stage for attempt in result.attempts],
    )


def last_message(request):
    return request.prompt[-1]["content"]


def test_a_clean_draft_is_accepted_as_it_is(ask):
    result, _, upper = ask([RIGHT], [], kind="number")
    assert route(result) == ("accepted", True, "pass", 0, ["solve"])
    assert (result.answer, result.value, result.checks_run) == (RIGHT, 408, ["arithmetic"])
    assert result.p_correct is None and upper.requests == []


def test_an_answer_with_nothing_to_check_is_served_as_unknown(ask):
    result, _ = ask(["Final answer: 5"], kind="number")
    assert route(result) == ("accepted", True, "unknown", 0, ["solve"]) and result.checks_run == []


def test_a_repair_quotes_the_finding_at_temperature_zero(ask):
    result, tier = ask([WRONG, RIGHT], kind="number", temperature=0.8)
    assert route(result) == ("accepted_repaired", True, "pass", 0, ["solve", "repair"])
    solve, repair = tier.requests
    assert (solve.temperature, repair.temperature) == (0.8, 0)
    assert repair.prompt[:-1] == [*solve.prompt, {"role": "assistant", "content": WRONG}]
    assert "17 * 24 = 398 is false: 17 * 24 is 408" in last_message(repair)
    assert result.findings == [] and result.usage.completion_tokens == 6


def test_a_cleared_attempt_is_framed_and_not_rewritten(ask):
    result, _ = ask([WRONG, "Sorry: 17 * 24 = 408 eggs."], kind="number")
    assert result.answer == "Sorry: 17 * 24 = 408 eggs.\n\nFinal answer: 408"


def test_an_identical_attempt_ends_repair(ask):
    result, _ = ask([WRONG, ALSO_WRONG, ALSO_WRONG, RIGHT], kind="number", settings={"repairs": 5})
    assert len(result.attempts) == 3 and not result.ok


def test_a_flagged_answer_is_not_served_even_with_one_tier(ask):
    result, _ = ask([WRONG, ALSO_WRONG], kind="number")
    assert route(result) == ("escalated", False, "fail", 0, ["solve", "repair"])
    assert result.answer is None and result.value is None and "418" in result.findings[0].message


def test_the_next_tier_gets_the_findings_and_is_checked_again(ask):
    result, _, middle, _ = ask([WRONG, ALSO_WRONG], [WRONG, WRONG], [RIGHT], kind="number")
    assert route(result) == (
        "escalated",
        True,
        "pass",
        2,
        ["solve", "repair", "escalate", "repair", "escalate"],
    )
    assert "How many?" in last_message(middle.requests[0]) and "418 is false" in last_message(
        middle.requests[0]
    )


def test_a_reply_with_no_answer_in_it_goes_up(ask):
    result, *_ = ask(["Hard to say.", "Hard to say."], [RIGHT], kind="number")
    assert result.tier == 1 and result.attempts[0].findings[0].check == "answer"


def test_a_truncated_draft_is_continued_once_at_double_the_budget(ask):
    result, tier = ask([CUT, RIGHT], kind="number", max_tokens=10)
    assert route(result) == ("accepted", True, "pass", 0, ["solve"])
    assert [(request.max_tokens, request.resume) for request in tier.requests] == [(10, None), (20, CUT)]


@pytest.mark.parametrize(
    "replies", [[CUT, Draft(RIGHT, truncated=True)], [CUT, TaskError("the context is full")]]
)
def test_a_draft_that_stays_truncated_is_never_accepted(ask, replies):
    result, _ = ask(replies, kind="number")
    assert route(result) == ("escalated", False, "fail", 0, ["solve"])
    assert result.findings[0].check == "truncated"


def test_a_repair_too_long_for_the_context_goes_up_instead(ask):
    result, *_ = ask([WRONG, TaskError("too long")], [RIGHT], kind="number")
    assert route(result) == ("escalated", True, "pass", 1, ["solve", "escalate"])


DOWN, FULL = EndpointFault("it is down", unbilled=True), TaskError("the context is full")


@pytest.mark.parametrize("strategy", ["auto", "vote"])
@pytest.mark.parametrize("replies", [[DOWN], [FULL], [CUT, DOWN]])
def test_a_tier_that_fails_hands_the_task_up(ask, replies, strategy):
    result, *_ = ask(replies, [DOWN], [RIGHT] * 3, kind="number", settings={"strategy": strategy})
    assert (result.value, result.tier, result.error, result.stopped_by) == (408, 2, None, None)
    assert [fault.tier for fault in result.faults] == [0, 1]


def test_a_tier_that_fails_in_a_repair_hands_its_findings_up(ask):
    result, _, upper = ask([WRONG, DOWN], [RIGHT], kind="number")
    assert result.value == 408 and "398 is false" in last_message(upper.requests[0])


@pytest.mark.parametrize(("lower", "upper"), [(DOWN, FULL), (FULL, DOWN)])
def test_if_every_tier_fails_each_reason_is_given_and_an_endpoints_is_worth_another_try(ask, lower, upper):
    result, *_ = ask([lower], [upper])
    assert (result.error, result.stopped_by) == (f"{lower}; {upper}", "endpoint")


def test_a_task_goes_no_higher_once_it_has_an_answer_or_its_time_is_up(ask):
    voted, _, upper = ask([RIGHT, DOWN, DOWN], [], kind="number", settings={"strategy": "vote"})
    assert (voted.value, voted.stopped_by, upper.requests) == (408, "endpoint", [])
    late, _, upper = ask([OutOfTime("too late")], [])
    assert late.timed_out and upper.requests == []


def test_code_is_repaired_against_its_own_tests(ask):
    replies = ["```python\ndef add(a, b): return a - b\n```", "def add(a, b): return a + b"]
    result, tier = ask(replies, tests="assert add(2, 1) == 3")
    assert (result.verdict, result.checks_run) == ("accepted_repaired", ["tests"])
    assert result.answer == "```python\ndef add(a, b): return a + b\n```"
    assert "assert add(2, 1) == 3" in last_message(tier.requests[0])
    assert "got 1" in last_message(tier.requests[1])


def test_a_schema_gives_an_instance_and_a_users_check_sees_it(ask):
    class Invoice(pydantic.BaseModel):
        parts: list[int]
        total: int

    def totals_add_up(invoice):
        assert sum(invoice.parts) == invoice.total, "the parts do not add up"

    replies = ['{"parts": ["x"], "total": 3}', '{"parts": [1], "total": 3}', 'So: {"parts": [3], "total": 3}']
    result, _ = ask(replies, schema=Invoice, checks=[totals_add_up], settings={"repairs": 2})
    assert result.value == Invoice(parts=[3], total=3) and result.checks_run == ["json", "totals_add_up"]
    assert result.attempts[0].findings[0].path == "$.parts[0]"
    assert result.attempts[1].findings[0].message.startswith("the parts do not add up")
    assert json.loads(json.dumps(result.to_dict()))["value"] == json.loads(result.answer)


def test_one_tasks_fault_does_not_end_the_batch(script):
    script(lambda request: "fine")
    with hive.Hive() as h:
        bad, good = h.map([hive.Task("a", checks=[lambda value: 1 / 0]), hive.Task("b")])
    assert (bad.verdict, bad.answer) == ("error", None) and "ZeroDivisionError" in bad.error
    assert good.answer == "fine"


def test_a_prompt_that_states_its_frame_is_sent_as_it_is(ask):
    prompt = "2 + 2? End with 'Final answer: <number>'."
    _, tier = ask(["Final answer: 4"], prompt=prompt, kind="number", system="Be exact.")
    assert tier.requests[0].prompt == [
        {"role": "system", "content": "Be exact."},
        {"role": "user", "content": prompt},
    ]


def test_each_task_has_its_own_seed_which_the_hives_seed_fixes(script):
    def seeds(seed):
        [tier] = script(lambda request: "x")
        with hive.Hive(seed=seed) as h:
            list(h.map(["same"] * 3))
        return [request.seed for request in tier.requests]

    assert seeds(0) == seeds(0) != seeds(1) and len(set(seeds(0))) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "poem"}, "kind must be one of"),
        ({"kind": "number", "tests": "assert 1"}, "with tests must be code"),
        ({"schema": "object"}, "JSON Schema"),
        ({"checks": len}, "list of functions"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"temperature": float("nan")}, "temperature"),
        ({"expect": 4}, "no task option named expect"),
        ({"prompt": 7}, "prompt must be"),
        ({"prompt": [{"role": "robot", "content": "x"}]}, "role"),
        ({"prompt": "\ud800"}, "Unicode"),
        ({"settings": {"slot": 4}}, "no option named slot"),
    ],
)
def test_a_bad_argument_is_named(ask, options, message):
    with pytest.raises(hive.HiveError, match=message):
        ask([], **options)


def test_importing_and_checking_load_neither_llama_cpp_nor_the_offline_code():
    code = "import hive, sys; hive.check('x = 1', tests='assert x'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "hive.api" in loaded and not loaded & {"llama_cpp", "sklearn", "numpy", "hive.offline"}


@pytest.mark.parametrize(("final", "served"), [(420, None), (408, 408)])
def test_a_repair_that_only_copies_the_finding_out_has_mended_nothing(ask, final, served):
    copied = f"17 * 24 = 420 is false: 17 * 24 is 408\nFinal answer: {final}"
    result, _ = ask(["17 * 24 = 420\nFinal answer: 420", copied], kind="number")
    assert (result.value, bool(result.findings)) == (served, served is None)
