"""Hands a routine to the loop: a solver for each rung, and a scorer that holds fields to their thresholds."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from hive.cascade import solver as loop
from hive.cascade.background import in_background
from hive.cascade.ladder import Cascade
from hive.cascade.policy import Move
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Steps
from hive.core.records import Attempt, Draft, Embedding, changed
from hive.core.task import Task
from hive.routine import generating
from hive.routine.calibration import Calibration, Pick
from hive.routine.fields import Offer
from hive.routine.framing import text_of
from hive.routine.reader import ReaderTier
from hive.routine.routine import Input, ModelSolver, Reading, Routine, StoredSolver
from hive.routine.selection import Selection
from hive.routine.solvers import Generator, Reader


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


class Rungs:
    """An opened routine. `place` is that of its reader among the runtime's tiers."""

    def __init__(self, routine: Routine, reader: ReaderTier, place: int, placed: Sequence[Placed]) -> None:
        self.routine, self.place, self.placed = routine, place, placed
        self.thresholds = routine.rungs[sum(bool(rung.calibration) for rung in placed) - 1].thresholds
        reader.finds_neighbours = any(isinstance(rung.solver, Generator) for rung in placed)
        if isinstance(placed[0].solver, Reader) and not (routine.tagger or routine.has_lists):
            reader.thresholds = self.thresholds

    def solvers(self, cascade: Cascade, task: Task, history: loop.History) -> list[loop.Solver]:
        history.min_confidence = 0  # the scorer holds each field to it, and not the whole
        scorer = _Scorer(self, cascade, task)
        return [_RungSolver(scorer, number) for number in range(len(self.placed))]


class _Scorer:
    """Calibrates what each rung offers for one task, and keeps the best value of each field."""

    def __init__(self, rungs: Rungs, cascade: Cascade, task: Task) -> None:
        self.rungs, self.cascade, self.task = rungs, cascade, task
        self.best: list[Pick] = []

    def begin(self, read: Draft) -> None:
        rungs, least = self.rungs, self.cascade.min_confidence(self.task)
        self.reading: Reading = read.states
        self._selection = Selection(rungs.routine, self.task, self.reading, rungs.thresholds, least)
        self._usage = read.usage

    def wants(self, rung: Placed) -> bool:
        return self._selection.wants(is_certified=bool(rung.calibration))

    def score(self, number: int, offers: list[Offer], attempt: Attempt, _: object) -> Steps[Attempt]:
        rungs, reading, ruling = self.rungs, self.reading, None
        if reading.ruled and offers is reading.labels:
            picks, ruling = reading.ruled
            self.best = picks
        elif calibration := rungs.placed[number].calibration:
            self.best = generating.surest_per_field(self.best, picks := calibration.picks(offers))
        else:
            picks = [Pick(offer, None) for offer in offers]
        if not number:  # the first attempt also has the reader's time, and what it saw
            draft = changed(attempt.draft, usage=attempt.draft.usage + self._usage)
            attempt = changed(attempt, draft=draft, drift=reading.drift)
        attempt = self._selection.judged(attempt, picks, ruling)
        if self.task.checks and attempt.leads and not attempt.report.is_withheld:
            attempt = yield from self._checked(attempt)
        is_open = any(map(self.wants, rungs.placed[number + 1 :]))
        return changed(attempt, has_open_field=True) if is_open else attempt

    def _checked(self, attempt: Attempt) -> Steps[Attempt]:
        """The user's own checks see what would be served."""
        report = yield from in_background(partial(self.cascade.checker.with_own, self.task, attempt.report))
        if report.status in ("fail", "error"):
            self._selection.forget()
        return changed(attempt, report=report)


class _RungSolver(loop.Solver):
    """It never gives way after a fault, since the rungs above were certified on what it lets through."""

    def __init__(self, scorer: _Scorer, number: int) -> None:
        self._scorer, self._number, self._rung = scorer, number, scorer.rungs.placed[number]
        self.tier, self.scorers = self._rung.tier, []

    def propose(self, move: Move) -> Steps[list[Attempt]]:
        scorer = self._scorer
        if not self._number:
            [read] = yield scorer.rungs.place, [Embedding(text_of(scorer.task))]
            scorer.begin(read)
        elif not scorer.wants(self._rung):
            return []
        routine = scorer.rungs.routine
        given = Input(routine, scorer.task, scorer.reading, scorer.best, scorer.cascade, self.tier)
        attempt, offers = yield from self._rung.solver.propose(given)
        self.scorers = [partial(scorer.score, self._number, offers)]
        return [attempt]
