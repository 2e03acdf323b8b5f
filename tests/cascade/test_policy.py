"""The decision after an attempt."""

import pytest

from hive.cascade.policy import Move, Rules, Standing, decide

CALCULATING = {"samples": 2, "short_bar": 0.2, "is_comparable": True}
VOTING = {"always_votes": True, "votes": 5, "is_comparable": True}
DEMANDING = {"min_confidence": 0.8, "votes": 5}
WARY = {"long_bar": 0.4, "votes": 5, "is_comparable": True}
CLEAN, SHORT = {"is_clean": True}, {"is_short": True}


@pytest.mark.parametrize(
    ("now", "rules", "move"),
    [
        (CLEAN, {}, "SERVE"),
        (CLEAN | {"confidence": 0.001}, {}, "SERVE"),
        (CLEAN | {"is_doubted": True}, {}, "ESCALATE"),
        ({"has_error": True, "repair": Move.REASK}, {}, "ESCALATE"),
        ({}, {}, "ESCALATE"),
        # Repairs
        ({"repair": Move.REASK}, {}, "REASK"),
        ({"repair": Move.REASK, "drafts": 2}, {}, "ESCALATE"),
        ({"repair": Move.REASK, "drafts": 2}, {"repairs": 2}, "REASK"),
        ({"repair": Move.REASK, "is_stuck": True}, {}, "ESCALATE"),
        ({"repair": Move.SPLICE, "drafts": 4}, {}, "SPLICE"),
        ({"repair": Move.SPLICE, "drafts": 5}, {}, "ESCALATE"),
        ({"repair": Move.SPLICE}, {"is_last": False}, "ESCALATE"),
        ({"repair": Move.SPLICE}, {"repairs": 0}, "ESCALATE"),
        # Short drafts
        (SHORT | CLEAN | {"confidence": 0.2}, CALCULATING, "SERVE"),
        (SHORT | CLEAN | {"confidence": 0.15}, CALCULATING, "SAMPLE"),
        (SHORT | CLEAN | {"confidence": 0.15, "drafts": 3}, CALCULATING, "WRITE"),
        (SHORT | CLEAN | {"confidence": 0.05, "drafts": 3}, CALCULATING | {"is_last": False}, "ESCALATE"),
        (SHORT | CLEAN | {"confidence": 0.5}, CALCULATING | DEMANDING, "SAMPLE"),
        (SHORT | {"drafts": 0, "is_stuck": True}, CALCULATING, "WRITE"),
        (SHORT | {"drafts": 3}, {"samples": 2, "shortcut_suffices": True}, "ESCALATE"),
        # A bar for answers at length
        (CLEAN | {"confidence": 0.4}, WARY, "SERVE"),
        (CLEAN, WARY, "SERVE"),
        (CLEAN | {"confidence": 0.3}, WARY, "SAMPLE"),
        (CLEAN | {"confidence": 0.3}, WARY | {"is_last": False}, "ESCALATE"),
        (CLEAN | {"confidence": 0.3}, WARY | DEMANDING | {"is_last": False}, "SAMPLE"),
        # Votes
        (CLEAN | {"lead": 1}, VOTING, "SAMPLE"),
        (CLEAN | {"lead": 3, "drafts": 3}, VOTING, "SERVE"),
        (CLEAN | {"lead": 0, "drafts": 5}, VOTING, "SERVE"),
        (CLEAN | {"lead": 1}, VOTING | {"is_comparable": False}, "SERVE"),
        ({"drafts": 5}, VOTING, "ESCALATE"),
        # min_confidence
        (CLEAN | {"confidence": 0.8}, DEMANDING, "SERVE"),
        (CLEAN | {"confidence": 0.7}, DEMANDING, "ESCALATE"),
        (CLEAN, DEMANDING, "ESCALATE"),
        (CLEAN | {"confidence": 0.7}, DEMANDING | {"is_comparable": True}, "SAMPLE"),
        (CLEAN | {"confidence": 0.7, "drafts": 5}, DEMANDING | {"is_comparable": True}, "ESCALATE"),
        (CLEAN | {"confidence": 0.5, "is_tested": True}, DEMANDING, "SERVE"),
    ],
)
def test_the_next_move(now, rules, move):
    assert decide(Standing(**now), Rules(**rules)) is Move[move]
