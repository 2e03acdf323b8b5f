"""How a tier spends drafts: shortcuts, forks, splices and votes, on scripted tiers that can rewind."""

import math
from itertools import cycle

import pytest
from drafts import said

import hive
from hive.core.errors import TaskError
from hive.core.records import Draft, Splice

STORY = "Ann has 31 pens. She gives away 12. How many are left?"
TESTS = "assert double(3) == 6"
GOOD, BAD = "def double(x):\n    return 2 * x\n```", "def double(x):\n    return x + 2\n```"


def sure(text, p):
    return Draft(text, logprobs=(math.log(p),))


@pytest.fixture
def steer(script):
    """Like `ask`, with tiers that begin a draft as they are told to."""

    def run(*scripts, prompt=STORY, settings=None, **options):
        tiers = script(*(opened(iter(replies)) for replies in scripts))
        for tier in tiers:
            tier.rewinds = True
        with hive.Hive(**settings or {}) as h:
            return h.ask(prompt, **options), *tiers

    def opened(replies):
        return lambda request: request.opening + x if isinstance(x := next(replies), str) else x

    return run


def stages(result):
    return [attempt.stage for attempt in result.attempts]


def test_an_easy_problem_pays_for_one_calculation_which_earns_no_pass(steer):
    result, tier = steer([sure(" 31 - 12 = 20\n", 0.6)], kind="number")
    assert (result.verdict, result.status, result.value) == ("accepted", "unknown", 19)
    assert result.answer == "31 - 12 = 19\n\nFinal answer: 19" and result.checks_run == []
    assert result.attempts[0].splices == (Splice((10, 12), "20"),)
    assert tier.requests[0].prompt.endswith(f"Problem: {STORY}\nSolution:")


def test_a_doubtful_calculation_forks_until_an_answer_has_enough_weight(steer):
    drafts = [sure("31 + 12", 0.3), sure("31 - 12", 0.36), sure("31 + 12", 0.3)]
    drafts += [sure("(31 - 12)", 0.27), sure("31 * 12", 0.01)]
    result, tier = steer(drafts, kind="number", settings={"effort": "high"})
    assert (result.verdict, result.value, result.served) == ("accepted_repaired", 19, 1)
    assert stages(result) == ["solve"] + ["sample"] * 4
    assert result.attempts[2].weight == 0  # the same text again says nothing new of its probability
    assert len({request.prompt for request in tier.requests}) == 1
    assert len({request.seed for request in tier.requests}) == 5
    assert [request.temperature for request in tier.requests] == [0, 1, 1, 1, 1]


@pytest.mark.parametrize(("effort", "samples"), [("low", 2), ("Medium", 12), ("HIGH", 32)])
def test_effort_bounds_the_samples(steer, effort, samples):
    result, _ = steer(cycle([BAD]), tests=TESTS, settings={"effort": effort})
    assert stages(result) == ["solve"] + ["sample"] * samples and not result.ok


def test_where_no_calculation_is_sure_the_last_tier_answers_at_length(steer):
    drafts = [sure("31 + 12", 0.39)] * 3 + [said("31 - 12 = 19. Final answer: 19", n31=0.01)]
    result, tier = steer(drafts, kind="number")
    assert (result.value, result.status) == (19, "pass")
    assert tier.requests[-1].prompt[-1]["content"].startswith(STORY)


def test_a_doubtful_calculation_goes_up_and_a_sure_one_does_not(steer):
    result, *_ = steer([sure("31 + 12", 0.05)] * 3, [sure("31 - 12", 0.5)], kind="number")
    assert (result.verdict, result.tier, result.value) == ("escalated", 1, 19)
    result, _, upper = steer([sure("31 - 12", 0.5)], [], kind="number")
    assert result.verdict == "accepted" and upper.requests == []


def test_a_doubtful_calculation_is_not_served_where_working_gives_no_answer(steer):
    drafts = [sure("31 - 12", 0.2)] * 3 + ["That cannot be determined."] * 2
    for result, *_ in (steer(drafts, kind="number"), steer(drafts, drafts, kind="number")):
        assert (result.ok, result.guess, bool(result.findings)) == (False, 19, True)


def test_hive_does_not_abstain_if_any_answer_meets_the_threshold(steer):
    drafts = [sure("31 - 12", 0.38)] * 3 + [said(f"Final answer: {n}", **{f"n{n}": 0.01}) for n in range(5)]
    result, _ = steer(drafts, kind="number", min_confidence=0.3)
    assert (result.value, result.confidence) == (19, pytest.approx(0.38))


def test_neither_a_loose_check_nor_a_like_guess_below_settles_an_unlikely_calculation(steer):
    drafts = [sure("31 + 12", 0.01)] * 3 + ["Final answer: 19"]
    assert steer(drafts, kind="number", checks=[lambda n: n < 1000])[0].value == 19
    assert steer(drafts, drafts, kind="number")[0].value == 19


def test_two_ways_that_agree_are_surer_than_either(steer):
    def confidence(calculation):
        drafts = [sure(calculation, 0.1)] * 3 + [said("Final answer: 19", n19=0.2)]
        return steer(drafts, kind="number")[0].confidence

    assert (confidence("31 + 12"), confidence("31 - 12")) == pytest.approx((0.2, 0.6))


@pytest.mark.parametrize(("p", "tier"), [(0.3, 1), (0.5, 0)])
def test_doubtful_working_goes_up(steer, p, tier):
    result, *_ = steer([said("Final answer: 7", n7=p)], ["Final answer: 9"], prompt="Eggs?", kind="number")
    assert (result.tier, result.ok) == (tier, True)


@pytest.mark.parametrize(("effort", "value"), [("medium", 7), ("high", 9)])
def test_at_high_effort_doubtful_working_is_sampled_until_drafts_agree(steer, effort, value):
    drafts = [said(f"Final answer: {n}", **{f"n{n}": 0.2}) for n in (7, 9, 9, 9, 9)]
    result, _ = steer(drafts, prompt="Eggs?", kind="number", settings={"effort": effort})
    assert result.value == value and len(result.attempts) == (1 if effort == "medium" else 5)


def test_a_spliced_draft_rests_on_the_numbers_before_the_splice_too(steer):
    drafts = [said("So 17 * 24 = 398\n", n17=0.5), said("So 17 * 24 = 408\nFinal answer: 408", n24=0.8)]
    assert steer(drafts, prompt="Eggs?", kind="number")[0].confidence == pytest.approx(0.4)
    assert steer([drafts[0], ""], prompt="Eggs?", kind="number")[0].confidence == pytest.approx(0.5)


def test_an_answer_at_length_is_not_warned_that_a_draft_was_no_calculation(steer):
    rejected = [sure("Take 31 from 12.", 0.9)] * 3
    result, _, upper = steer(rejected, [*rejected, "Final answer: -19"], kind="number")
    assert result.value == -19 and "rejected" not in upper.requests[-1].prompt[-1]["content"]


def test_the_first_sample_that_passes_the_tests_is_served(steer):
    result, tier = steer([BAD, BAD, BAD, GOOD, GOOD.replace("2 * x", "x + x")], tests=TESTS)
    assert (result.verdict, result.status, result.served) == ("accepted_repaired", "pass", 3)
    assert "2 * x" in result.value and TESTS in tier.requests[0].prompt[-1]["content"]


def test_a_misnamed_function_gets_the_name_that_the_tests_call(steer):
    code = "def twice(x):\n    return 2 + twice(x - 1) if x else 0\n```"
    result, _ = steer([code], tests=TESTS)
    [attempt] = result.attempts
    assert result.status == "pass" and [one.replaced for one in attempt.splices] == ["twice"] * 2
    assert [attempt.text[slice(*one.span)] for one in attempt.splices] == ["double"] * 2


@pytest.mark.parametrize(
    "how",
    [
        {"system": "Be thorough."},
        {"settings": {"thinking": True}},
        {"settings": {"strategy": "reask"}},
        {"prompt": f"{STORY} End with 'Final answer: N'."},
    ],
)
def test_no_shortcut_overrides_what_the_user_asked_for(steer, how):
    result, tier = steer(["Final answer: 19"], kind="number", **how)
    assert result.value == 19 and tier.requests[0].prompt[-1]["content"].startswith(STORY)


def test_a_shortcut_that_the_context_cannot_hold_gives_way_to_the_plain_prompt(steer):
    result, _ = steer([TaskError("too long"), "Final answer: 19"], kind="number")
    assert (result.verdict, result.value) == ("accepted", 19)


def test_a_false_equation_gets_its_true_value_and_the_model_goes_on(steer):
    drafts = [
        "So 17 * 24 = 398 eggs.\n",
        " eggs.\nThen 408 - 39 = 359 are left.\n",
        " are left.\nFinal answer: 369",
    ]
    result, tier = steer(drafts, prompt="Eggs?", kind="number")
    assert [request.opening for request in tier.requests] == [
        "",
        "So 17 * 24 = 408",
        "So 17 * 24 = 408 eggs.\nThen 408 - 39 = 369",
    ]
    assert (result.verdict, result.value) == ("accepted_repaired", 369)
    assert [one["replaced"] for one in result.to_dict()["attempts"][-1]["splices"]] == ["398", "359"]
    assert result.status == "unknown"  # hive's own sums could not have failed its check


def test_splices_come_to_an_end(steer):
    result, _ = steer(cycle(["\nAnd 17 * 24 = 398.\n"]), prompt="Eggs?", kind="number")
    assert len(result.attempts) == 5 and not result.ok


def test_a_false_equation_goes_up_where_there_is_a_tier_above(steer):
    result, *_ = steer(["17 * 24 = 398\n"], ["Final answer: 408"], prompt="Eggs?", kind="number")
    assert stages(result) == ["solve", "escalate"] and result.value == 408


@pytest.mark.parametrize(
    ("answers", "winner"), [([7, 7, 7], 7), ([1, 2, 2, 3, 2], 2), ([1, 2, 3, 4, 5], 1), ([1, 1, 2, 2, 2], 2)]
)
def test_a_vote_ends_once_its_lead_is_safe(ask, answers, winner):
    drafts = [f"Final answer: {n}" for n in answers]
    result, _ = ask(drafts, kind="number", settings={"strategy": "vote"})
    assert result.value == winner and len(result.attempts) == len(answers)


def test_confidence_breaks_a_tied_vote(ask):
    drafts = [said(f"Final answer: {n}", **{f"n{n}": p}) for n, p in ((1, 0.2), (2, 0.6), (3, 0.4))]
    assert ask(drafts, kind="number", settings={"strategy": "vote", "effort": "low"})[0].value == 2


def test_a_vote_on_code_resamples_until_the_tests_pass(ask):
    drafts = [f"```python\n{code}" for code in (BAD, BAD, GOOD)]
    result, _ = ask(drafts, tests=TESTS, settings={"strategy": "vote"})
    assert (result.status, result.served) == ("pass", 2)


def test_the_time_limit_serves_the_best_answer_so_far_and_frees_the_forks(steer):
    result, tier = steer([sure("31 - 12", 0.05), None, None], kind="number", settings={"timeout": 0.2})
    assert (result.ok, result.value, result.error) == (True, 19, None) and tier.waiting == []
    assert result.to_dict()["timed_out"]


def test_the_time_limit_is_an_error_where_nothing_can_be_served(steer):
    result, _ = steer([BAD, None, None], tests=TESTS, timeout=1)
    assert result.verdict == "error" and "time limit" in result.error


def test_a_fault_in_one_fork_withdraws_its_sibling(steer):
    result, tier = steer([BAD, TaskError("no room"), None, f"```python\n{GOOD}"], tests=TESTS)
    assert result.status == "pass" and tier.waiting == []


@pytest.mark.parametrize("setting", [{"effort": "max"}, {"strategy": "best"}, {"timeout": 0}])
def test_a_bad_dial_is_refused_by_name(setting):
    with pytest.raises(hive.HiveError, match=next(iter(setting))):
        hive.Hive(**setting)


def test_a_real_model_forks_from_the_prompt_in_its_cache_and_repeats_itself(smol):
    task = hive.Task("Write a function that returns the secret.", tests="assert f() == len('x' * 7919) ** 2")
    with hive.Hive(smol[0], effort="low", max_tokens=24) as h:
        result, again = h.ask(task), h.ask(task)
        calculated = h.ask(STORY, kind="number")
    first, *forks = result.attempts
    assert first.text.startswith("```python\n") and len(forks) == 2
    assert all(one.usage.cached_tokens == one.usage.prompt_tokens - 1 for one in forks)
    assert len({one.text for one in result.attempts}) > 1
    assert [one.text for one in again.attempts] == [one.text for one in result.attempts]
    assert calculated.attempts[0].usage.completion_tokens <= 24 and 0 < calculated.attempts[0].weight < 1
