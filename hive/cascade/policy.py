"""The one decision after an attempt, as a pure function. docs/confidence.md says why each move is made."""

from dataclasses import dataclass
from enum import Enum, auto

MOST_SPLICES = 4


class Move(Enum):
    SHORTCUT = auto()  # a short draft
    WRITE = auto()  # a draft as the model would write it
    SAMPLE = auto()  # more drafts like the first
    SPLICE = auto()  # go back to the fault, put it right, and go on
    REASK = auto()  # quote the findings
    SERVE = auto()
    ESCALATE = auto()  # past the last tier, the best answer so far is served, or hive abstains


@dataclass(frozen=True)
class Rules:
    """What one tier may spend on one task."""

    samples: int = 0  # after a short draft
    short_bar: float = 0  # the confidence at which a short answer is served
    long_bar: float = 0  # and an answer at length, though the best is served in the end whatever it has
    shortcut_suffices: bool = False  # an answer at length could do no better
    votes: int = 1  # the most whole drafts
    always_votes: bool = False
    repairs: int = 1
    min_confidence: float = 0
    is_comparable: bool = False
    is_last: bool = True


@dataclass(frozen=True)
class Standing:
    """Where a tier stands with a task, in its present way of answering."""

    drafts: int = 1
    is_short: bool = False
    is_clean: bool = False  # it has an answer that no check fails
    is_tested: bool = False  # which has passed the task's own tests
    confidence: float | None = None
    is_doubted: bool = False  # by a head, or a field of it is withheld as unsure
    lead: int = 0  # in votes, over the next answer
    repair: Move | None = None  # that could mend the latest draft
    is_stuck: bool = False  # the context could not hold the latest move
    has_error: bool = False  # a check could not run


def decide(now: Standing, rules: Rules) -> Move:
    if now.has_error:
        return Move.ESCALATE
    if now.is_tested:  # confidence never overrules tests
        return Move.SERVE
    if now.is_short:
        return _after_short(now, rules)
    if now.is_stuck or now.is_doubted:
        return Move.ESCALATE
    is_sure, left = _reaches(rules.long_bar, now, rules), rules.votes - now.drafts
    if rules.always_votes:
        is_open = not is_sure or (rules.is_comparable and now.lead <= left)
        return Move.SAMPLE if is_open and left > 0 else Move.SERVE if is_sure else Move.ESCALATE
    if is_sure:
        return Move.SERVE
    if now.is_clean:
        # Only agreement can raise its confidence, and samples come in pairs. A tier above is a better
        # use of the time, unless the user's own threshold is what it misses.
        may_sample = rules.is_comparable and left > 1 and (rules.is_last or not _reaches(0, now, rules))
        return Move.SAMPLE if may_sample else Move.ESCALATE
    if now.repair is Move.SPLICE:  # a tier above mends far more than a splice
        may_splice = rules.repairs and rules.is_last and now.drafts <= MOST_SPLICES
        return Move.SPLICE if may_splice else Move.ESCALATE
    return Move.REASK if now.repair and now.drafts <= rules.repairs else Move.ESCALATE


def _after_short(now: Standing, rules: Rules) -> Move:
    if now.is_stuck:
        return Move.WRITE
    if _reaches(rules.short_bar, now, rules):
        return Move.SERVE
    if now.drafts <= rules.samples:
        return Move.SAMPLE
    return Move.WRITE if rules.is_last and not rules.shortcut_suffices else Move.ESCALATE


def _reaches(bar: float, now: Standing, rules: Rules) -> bool:
    if now.confidence is None:  # the tier gave no probabilities
        return now.is_clean and not rules.min_confidence
    return now.is_clean and now.confidence >= max(bar, rules.min_confidence)
