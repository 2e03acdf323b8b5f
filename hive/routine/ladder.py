"""Hands a routine to the loop: a solver for each rung, and a scorer that holds fields to their thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from hive.cascade import solver as loop
from hive.cascade.background import in_background
from hive.cascade.ladder import Cascade
from hive.cascade.policy import Move
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Steps, single
from hive.core.records import Attempt, Embedding, Usage
from hive.core.task import Task
from hive.routine import generating
from hive.routine.fields import Offer
from hive.routine.framing import text_of
from hive.routine.routine import Calibration, Input, ModelSolver, Pick, Routine, StoredSolver
from hive.routine.scope import Watch
from hive.routine.selection import Selection
from hive.routine.solvers import Generator


class Placed(NamedTuple):
    """A rung as it runs."""

    solver: StoredSolver
    tier: int
    calibration: Calibration | None  # a model that was added after learning has none


def ladder_of(routine: Routine, certified: int, added: Sequence[Fingerprint]) -> list[Placed]:
    """The rungs up to its first `certified` models, and then the models that the user has added."""
    ladder, tier = [], 0
    for rung in routine.rungs:
        if tier < certified:
            ladder.append(Placed(rung.solver, tier, rung.calibration))
        tier += isinstance(rung.solver, ModelSolver)
    return ladder + [Placed(Generator(model), tier, None) for tier, model in enumerate(added, certified)]


@dataclass(frozen=True)
class Rungs:
    """An opened routine."""

    routine: Routine
    encoder: int  # its place among the runtime's tiers
    placed: Sequence[Placed]
    watch: Watch

    def solvers(self, cascade: Cascade, task: Task, history: loop.History) -> list[loop.Solver]:
        history.min_confidence = 0  # the scorer holds each field to it, and not the whole
        scorer = _Scorer(self, cascade, task)
        return [_RungSolver(scorer, number) for number in range(len(self.placed))]


class _Scorer:
    """Calibrates what each rung offers for one task, and keeps the best value of each field."""

    def __init__(self, rungs: Rungs, cascade: Cascade, task: Task) -> None:
        self.rungs, self.cascade, self.task, self.best = rungs, cascade, task, list[Pick]()

    def begin(self) -> Steps[None]:
        rungs, routine, task = self.rungs, self.rungs.routine, self.task
        embedded = yield from single(rungs.encoder, Embedding(text := text_of(task)))
        self.similar = routine.memory.similar(embedded.states)
        self._unbilled = Usage(seconds=embedded.usage.seconds)  # until the first attempt
        thresholds = routine.rungs[sum(bool(rung.calibration) for rung in rungs.placed) - 1].thresholds
        self.labels, least = routine.classified(self.similar), self.cascade.min_confidence(task)
        doubt, self._drift = rungs.watch.see(text, embedded.states, self.similar, self.labels)
        self._selection = Selection(routine, task, self.similar, thresholds, least, doubt)

    def wants(self, rung: Placed) -> bool:
        return self._selection.wants(is_certified=bool(rung.calibration))

    def score(self, number: int, offers: list[Offer], attempt: Attempt, _: object) -> Steps[Attempt]:
        if calibration := self.rungs.placed[number].calibration:
            self.best = generating.surest_per_field(self.best, picks := calibration.picks(offers))
        else:
            picks = [Pick(offer, None) for offer in offers]
        draft = replace(attempt.draft, usage=attempt.draft.usage + self._unbilled)
        attempt, self._unbilled = replace(attempt, draft=draft, drift=self._drift), Usage()
        attempt = yield from self._checked(self._selection.judged(attempt, picks))
        is_open = any(map(self.wants, self.rungs.placed[number + 1 :]))
        return replace(attempt, has_open_field=True) if is_open else attempt

    def _checked(self, attempt: Attempt) -> Steps[Attempt]:
        """The user's own checks see what would be served."""
        if not self.task.checks or not attempt.leads or attempt.report.is_withheld:
            return attempt
        report = yield from in_background(partial(self.cascade.checker.with_own, self.task, attempt.report))
        if report.status in ("fail", "error"):
            self._selection.forget()
        return replace(attempt, report=report)


class _RungSolver(loop.Solver):
    """It never gives way after a fault, since the rungs above were certified on what it lets through."""

    def __init__(self, scorer: _Scorer, number: int) -> None:
        self._scorer, self._number, self._rung = scorer, number, scorer.rungs.placed[number]
        self.tier, self.scorers = self._rung.tier, []

    def propose(self, move: Move) -> Steps[list[Attempt]]:
        scorer = self._scorer
        if not self._number:
            yield from scorer.begin()
        if not scorer.wants(self._rung):
            return []
        routine = scorer.rungs.routine
        given = Input(
            routine, scorer.task, scorer.similar, scorer.labels, scorer.best, scorer.cascade, self.tier
        )
        attempt, offers = yield from self._rung.solver.propose(given)
        self.scorers = [partial(scorer.score, self._number, offers)]
        return [attempt]
