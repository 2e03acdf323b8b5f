"""The decision after a candidate."""

from dataclasses import replace

import pytest

from hive.cascade.policy import Move, Rules, decide
from hive.core.records import Attempt, Draft, Finding, Outcome, Report, Score


def candidate(value=7, sure=None, stage="solve", **report):
    score = None if sure is None else Score(0, sure)
    return Attempt(stage, 0, "model", Draft(""), Report(value=value, **report), score=score)


def sampled(*values):
    return [candidate(value, stage="sample") for value in values]


CLEAN, FAILED = candidate(), candidate(findings=[Finding("arithmetic", "it is false")])
TESTED = candidate(sure=0.5, checks_run=["tests"], tests=[Outcome("test", "pass")])
DEMANDING = {"min_confidence": 0.8}
WARY = {"threshold": 0.4, "samples": 2}
VOTING = {"votes": 5, "samples": 4, "repairs": 4}
SWITCHING = {"otherwise": Move.SWITCH}


@pytest.mark.parametrize(
    ("candidates", "rules", "move"),
    [
        ([CLEAN], {}, "SERVE"),
        ([candidate(sure=0.001)], {}, "SERVE"),
        ([CLEAN, FAILED], {"repairs": 5}, "SERVE"),
        ([candidate(error="no sandbox")], {"repairs": 1}, "STOP"),
        # Doubts
        ([replace(CLEAN, score=Score(0, 0.9, escalate=True))], {}, "ESCALATE"),
        ([candidate(doubts=[Finding("confidence", "a field is unsure")])], {}, "ESCALATE"),
        ([candidate(doubts=[Finding("source", "a date has two readings")])], {}, "SERVE"),
        ([replace(TESTED, has_open_field=True)], {}, "ESCALATE"),
        # Repairs
        ([FAILED], {}, "ESCALATE"),
        ([FAILED], {"repairs": 1}, "REPAIR"),
        ([FAILED] * 2, {"repairs": 1}, "ESCALATE"),
        ([FAILED] * 2, {"repairs": 2}, "REPAIR"),
        ([FAILED] * 3, {"repairs": 2} | SWITCHING, "SWITCH"),
        # The solver's threshold
        ([candidate(sure=0.4)], WARY, "SERVE"),
        ([CLEAN], WARY, "SERVE"),
        ([candidate(sure=0.3)], WARY, "ESCALATE"),
        ([candidate(sure=0.3)], WARY | {"persists": True}, "SAMPLE"),
        ([candidate(sure=0.3)] * 3, WARY | {"persists": True}, "ESCALATE"),
        ([candidate(sure=0.3)] * 3, WARY | {"persists": True} | SWITCHING, "SWITCH"),
        ([candidate(7, 0.3), candidate(9, 0.5)], WARY, "SERVE"),
        # The user's
        ([candidate(sure=0.8)], DEMANDING, "SERVE"),
        ([candidate(sure=0.7)], DEMANDING, "ESCALATE"),
        ([CLEAN], DEMANDING, "ESCALATE"),
        ([candidate(sure=0.7)], WARY | DEMANDING, "SAMPLE"),
        ([candidate(sure=0.7)] * 3, WARY | DEMANDING, "ESCALATE"),
        ([TESTED], DEMANDING, "SERVE"),
        # Votes
        ([CLEAN], VOTING, "SAMPLE"),
        (sampled(7, 7, 9), VOTING, "SAMPLE"),
        (sampled(7, 7, 7), VOTING, "SERVE"),
        (sampled(7, 7, 9, 9, 1), VOTING, "SERVE"),
        ([FAILED] * 5, VOTING, "ESCALATE"),
    ],
)
def test_the_next_move(candidates, rules, move):
    assert decide(candidates, 0, Rules(**rules)) is Move[move]


def test_an_earlier_methods_candidates_are_not_counted_or_served_but_may_agree():
    assert decide([CLEAN, CLEAN, FAILED], 2, Rules(repairs=1)) is Move.REPAIR
    unsure, above = replace(CLEAN, sureness=0.3), replace(CLEAN, tier=1, sureness=0.3)
    assert decide([above], 0, Rules(threshold=0.6)) is Move.ESCALATE
    assert decide([unsure, above], 1, Rules(threshold=0.6)) is Move.SERVE
