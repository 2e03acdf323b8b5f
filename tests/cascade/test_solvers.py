"""The loop serves with solvers and scorers that hive has never heard of."""

from dataclasses import replace
from functools import partial

import pytest

import hive
from hive.cascade.ladder import each_tier
from hive.cascade.scorers import by_checks
from hive.cascade.solver import Solver
from hive.core.errors import OutOfTime
from hive.core.records import Attempt, Draft, Score

KNOWN = {"A dozen?": "Final answer: 12", "A gross?": "12 * 12 = 142. Final answer: 142"}


class Lookup(Solver):
    tier = 0

    def __init__(self, cascade, task, *scorers):
        self.text, self.scorers = (
            KNOWN.get(task.question),
            [partial(by_checks, cascade.checker, task), *scorers],
        )

    def propose(self, move):
        yield from ()  # it needs no model
        return [Attempt("solve", self.tier, "lookup", Draft(self.text))] if self.text else []


@pytest.fixture
def solve(script):
    """Puts a question to a `Lookup` with these further scorers, under any tiers."""

    def run(question, *scorers, tiers=each_tier, **settings):
        def solvers(cascade, task, history):
            return [Lookup(cascade, task, *scorers), *tiers(cascade, task, history)]

        script(["Final answer: 144"])
        with hive.Hive(**settings) as h:
            cascade = replace(h.runtime.cascade, solvers=solvers)
            [result] = h.runtime.work([cascade.run(hive.Task(question, kind="number"))])
        return result

    return run


def models(result):
    return [attempt.model for attempt in result.attempts]


def test_a_new_solver_serves_what_it_knows_and_passes_on_the_rest(solve):
    assert (solve("A dozen?").value, models(solve("A dozen?"))) == (12, ["lookup"])
    assert (solve("Twelve dozen?").value, models(solve("Twelve dozen?"))) == (144, ["tier0"])


def test_its_candidate_climbs_if_a_check_fails_it(solve):
    result = solve("A gross?")
    assert (result.value, models(result)) == (144, ["lookup", "tier0"])
    assert "is false" in result.attempts[0].findings[0].message


@pytest.mark.parametrize(("chance", "used"), [(0.9, ["lookup"]), (0.1, ["lookup", "tier0"])])
def test_a_new_scorer_gives_the_confidence_and_can_send_the_task_up(solve, chance, used):
    def by_chance(candidate, earlier):
        yield from ()
        return replace(candidate, score=Score(0, chance, escalate=chance < 0.5))

    result = solve("A dozen?", by_chance)
    assert (models(result), result.attempts[0].p_correct) == (used, chance)


def test_a_checked_candidate_is_kept_if_time_runs_out_in_a_later_scorer(solve):
    def too_slow(candidate, earlier):
        yield from ()
        raise OutOfTime("the time limit passed")

    result = solve("A dozen?", too_slow)
    assert (result.value, result.timed_out) == (12, True)


def test_nothing_is_served_if_every_solver_passes(solve):
    result = solve("Twelve dozen?", tiers=lambda *_: [])
    assert (result.ok, result.attempts, result.error) == (False, [], None)
