"""The one decision after a candidate, as a pure function. docs/confidence.md says why each move is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from hive.core.confidence import answers, confidence
from hive.core.records import Attempt


class Move(Enum):
    START = auto()  # a solver's first candidate
    SAMPLE = auto()  # more like it
    REPAIR = auto()  # one without the fault that was found
    SWITCH = auto()  # a first candidate by the solver's other method
    SERVE = auto()
    ESCALATE = auto()  # past the last solver, the best answer so far is served, or hive abstains
    STOP = auto()  # the same, but at once


AGAIN = (Move.START, Move.SAMPLE, Move.REPAIR, Move.SWITCH)
FORK_WIDTH = 2  # samples that are taken at once


@dataclass(frozen=True)
class Rules:
    """What a solver's candidates must reach, and how many it may propose beyond the first."""

    threshold: float = 0  # the confidence that ends the climb, though the best is served in the end anyway
    min_confidence: float = 0  # the user's own, under which nothing is served
    repairs: int = 0  # while every candidate fails a check
    samples: int = 0  # while the best is under `min_confidence`
    persists: bool = False  # or under `threshold`, for which the next solver is otherwise a better bet
    votes: int = 0  # sample until one answer has a majority of so many
    picks: bool = False  # a judge reads every sample, so its doubt is a reason for more
    otherwise: Move = Move.ESCALATE  # when it has nothing more to try


def decide(attempts: Sequence[Attempt], first: int, rules: Rules) -> Move:
    """The solver's present method gave the candidates from `first` on. Those before may agree with them."""
    candidates = attempts[first:]
    if candidates[-1].report.error:  # the same check would fail to run on any other
        return Move.STOP
    if candidates[-1].has_open_field:
        return Move.ESCALATE
    if not (votes := answers(candidates)):
        return Move.REPAIR if len(candidates) <= rules.repairs else rules.otherwise

    rated = {place: confidence(candidates[place], attempts) for place in votes}
    place = max(rated, key=lambda place: rated[place] or 0)
    sure, best = rated[place], candidates[place]
    if best.report.is_tested and not best.report.is_withheld:  # confidence never overrules tests
        return Move.SERVE
    if rules.picks:
        if len(candidates) > rules.samples:
            return Move.SERVE
        chance, read = sure or 0, sum(votes.values())
        if chance < rules.min_confidence:  # it is a mean, so the samples left can lift it only so far
            left = rules.samples + FORK_WIDTH - len(candidates)
            is_worth = (chance * read + left) / (read + left) > rules.min_confidence
        else:
            is_doubted = _is_doubted(best) or chance < rules.threshold
            is_worth = is_doubted and 2 * votes[place] <= max(len(candidates), 2)
        return Move.SAMPLE if is_worth else Move.SERVE
    if _is_doubted(best):
        return Move.ESCALATE

    # A model that gives no probabilities meets any threshold but the user's.
    is_allowed = not rules.min_confidence if sure is None else sure >= rules.min_confidence
    if is_allowed and (sure is None or sure >= rules.threshold):
        left = rules.votes - len(candidates)
        return Move.SAMPLE if left > 0 and left >= _margin(votes) else Move.SERVE
    may_sample = len(candidates) <= rules.samples and (rules.persists or not is_allowed)
    return Move.SAMPLE if may_sample else rules.otherwise


def _margin(votes: dict[int, int]) -> int:
    most, second, *_ = [*sorted(votes.values(), reverse=True), 0]
    return most - second


def _is_doubted(candidate: Attempt) -> bool:
    """By a judge, or for an unsure field. A larger model may be surer, but cannot settle an ambiguous one."""
    is_unsure = any(doubt.check in ("confidence", "gate") for doubt in candidate.report.doubts)
    return is_unsure or bool(candidate.score and candidate.score.escalate)
