"""The loop, as a routine climbs it. A field is served once it meets its threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

from hive.cascade.background import in_background
from hive.cascade.loop import Cascade, Climb
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Steps, single
from hive.core.records import Attempt, Request, Usage
from hive.core.result import Result
from hive.core.task import Task
from hive.routine import consulting
from hive.routine.framing import text_of
from hive.routine.routine import Calibration, Input, ModelSolver, Pick, Routine, Solver
from hive.routine.scope import Watch
from hive.routine.solvers import Generator
from hive.routine.standing import Standing


class Placed(NamedTuple):
    """A rung as it runs."""

    solver: Solver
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


@dataclass(frozen=True, kw_only=True)
class RoutineCascade(Cascade):
    routine: Routine
    encoder: int  # its place among the runtime's tiers
    rungs: Sequence[Placed]
    watch: Watch

    def for_run(self, _: object) -> Self:
        """No tier is skipped, since the ladder was certified whole."""
        return self

    def framed(self, task: Task) -> Task:
        return self.routine.framed(task)

    def run(self, task: Task, attempts: list[Attempt] | None = None) -> Steps[Result]:
        """`min_confidence` has been held field by field."""
        result = yield from super().run(task, attempts)
        return replace(result, min_confidence=0)

    def _climb(self, task: Task, climb: Climb) -> Steps[None]:
        """A rung that fails ends the climb: those above were certified on what it lets through."""
        routine, best = self.routine, list[Pick]()
        embedded = yield from single(self.encoder, Request(text_of(task), embeds=True))
        similar, spent = routine.memory.similar(embedded.states), Usage(seconds=embedded.usage.seconds)
        thresholds = routine.rungs[sum(bool(rung.calibration) for rung in self.rungs) - 1].thresholds
        doubt = self.watch.doubt(similar)
        standing = Standing(routine, task, similar, thresholds, self.min_confidence(task), doubt)
        for solver, tier, calibration in self.rungs:
            if not standing.wants(is_certified=bool(calibration)):
                continue
            attempt, offers = yield from solver.propose(Input(routine, task, similar, best, self, tier))
            picks = calibration.picks(offers) if calibration else [Pick(offer, None) for offer in offers]
            best = consulting.bettered(best, picks) if calibration else best
            draft, spent = replace(attempt.draft, usage=attempt.draft.usage + spent), Usage()
            attempt = standing.judged(replace(attempt, draft=draft), picks)
            climb.attempts.append((yield from self._checked(task, attempt, standing)))
            if climb.attempts[-1].report.error:
                return

    def _checked(self, task: Task, attempt: Attempt, standing: Standing) -> Steps[Attempt]:
        """The user's own checks see what would be served."""
        if not task.checks or not attempt.leads or attempt.report.is_withheld:
            return attempt
        report = yield from in_background(partial(self.checker.with_own, task, attempt.report))
        if report.status in ("fail", "error"):
            standing.forget()
        return replace(attempt, report=report)
