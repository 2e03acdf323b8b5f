"""What the loop asks of a solver and a scorer, and the history of a task that they share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from hive.cascade.policy import Move, Rules
from hive.core.errors import TaskError, TooLong
from hive.core.interfaces import Steps
from hive.core.records import Attempt, Fault, Score
from hive.core.result import Result

NO_MORE = Rules()  # than the first candidate

# Given a candidate and those before it, returns the candidate with more findings or a better confidence.
Scorer = Callable[[Attempt, list[Attempt]], Steps[Attempt]]


class Solver(Protocol):
    """One rung of the ladder, at work on one task. A subclass needs only `tier`, `scorers` and `propose`."""

    tier: int
    scorers: Sequence[Scorer]  # a candidate is recorded once the first of them has seen it

    def propose(self, move: Move) -> Steps[list[Attempt]]:
        """The candidates for this move, not yet checked. With none, it passes."""

    def rules(self) -> Rules:
        """What the policy may ask of it next."""
        return NO_MORE

    def gives_way(self, error: TaskError) -> bool:
        """Whether the next solver gets the task after this one has failed so."""
        return False

    def ended(self, move: Move) -> None:
        """Hears the move that ended its turn."""
        return None


@dataclass
class History:
    """What has happened to one task so far."""

    attempts: list[Attempt] = field(default_factory=list)
    min_confidence: float = 0  # of the answer as a whole
    forecasts: list[Score] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)  # tiers that were judged not worth a draft

    def result(self, id: str | int | None, stop: TaskError | None = None) -> Result:
        """`stop` is the error that cut the climb short, if one did."""
        is_too_long, cause = isinstance(stop, TooLong), stop.cause if stop else None
        result = Result(id, stopped_by=cause, is_too_long=is_too_long, **vars(self))
        if stop and result.leader is None:
            reasons = dict.fromkeys([*(fault.message for fault in self.faults), str(stop)])
            if cause == "task" and any(fault.cause == "endpoint" for fault in self.faults):
                cause, is_too_long = "endpoint", False  # so that resuming a run tries the task again
            return replace(result, error="; ".join(reasons), stopped_by=cause, is_too_long=is_too_long)
        # A check that could not run has cut short the search for an answer, or for a surer one.
        if self.attempts and (error := self.attempts[-1].report.error) and result.served is None:
            return replace(result, error=error)
        return result
