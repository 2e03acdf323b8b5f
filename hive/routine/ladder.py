"""The loop, as a routine climbs it: its head is the first rung. A slot is served once it meets its bar."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from hive.cascade.background import in_background
from hive.cascade.loop import Cascade, Climb
from hive.core.interfaces import Steps, single
from hive.core.records import Attempt, Draft, Report, Request, Usage
from hive.core.result import Result
from hive.core.task import Task
from hive.routine import consulting
from hive.routine.arrays import Array
from hive.routine.consulting import Pick
from hive.routine.framing import text_of
from hive.routine.routine import Routine
from hive.routine.slots import Offer
from hive.routine.standing import Standing
from hive.routine.words import request_for, words_of


@dataclass(frozen=True, kw_only=True)
class RoutineCascade(Cascade):
    routine: Routine
    encoder: int  # its place among the runtime's tiers
    certified: int  # how many of the tiers, from the first, are those that it was learnt with

    def for_run(self, _: object) -> Self:
        """No tier is skipped, since the ladder was certified whole."""
        return self

    def framed(self, task: Task) -> Task:
        return self.routine.framed(task)

    def run(self, task: Task, attempts: list[Attempt] | None = None) -> Steps[Result]:
        """`min_confidence` has been held slot by slot."""
        result = yield from super().run(task, attempts)
        return replace(result, min_confidence=0)

    def _climb(self, task: Task, climb: Climb) -> Steps[None]:
        """A tier that fails ends the climb: those above were certified on what it lets through."""
        routine = self.routine
        embedded = yield from single(self.encoder, Request(text_of(task), embeds=True))
        similar, best = routine.memory.similar(embedded.states), list[Pick]()
        bars = routine.rungs[self.certified - 1].bars
        standing = Standing(routine, bars, self.min_confidence(task), similar)
        for tier in range(len(self.tiers)):
            if tier and not standing.wants(tier):
                continue
            rung = self._generate if tier or routine.generates else self._read
            attempt, offers = yield from rung(tier, task, similar, best)
            if tier < self.certified:
                picks = list(map(Pick, offers, routine.rungs[tier].calibration.of(offers)))
                best = consulting.bettered(best, picks)
            else:
                picks = [Pick(offer, None) for offer in offers]
            usage = attempt.draft.usage + (Usage() if tier else Usage(seconds=embedded.usage.seconds))
            attempt = standing.judged(replace(attempt, draft=replace(attempt.draft, usage=usage)), picks)
            climb.attempts.append((yield from self._checked(task, attempt, standing)))
            if climb.attempts[-1].report.error:
                return

    def _read(
        self, tier: int, task: Task, similar: Array, _: list[Pick]
    ) -> Steps[tuple[Attempt, list[Offer]]]:
        routine, read, labels, spans = self.routine, Draft(""), [], []
        oddity = routine.memory.oddity(similar)
        if routine.classifier:
            labels = routine.label_offers(routine.classifier.scores(similar), oddity)
        if tagger := routine.tagger:
            read = yield from single(tier, request_for(text := text_of(task), tagger.layers, tagger.twice))
            slots = [slot for slot in routine.slots if slot.is_span]
            spans = tagger.offers(slots, words_of(text, read), oddity)
        attempt = Attempt("solve", tier, self.tiers[tier].name, Draft("", usage=read.usage), Report())
        return attempt, routine.in_order(labels, spans)

    def _generate(
        self, tier: int, task: Task, similar: Array, best: list[Pick]
    ) -> Steps[tuple[Attempt, list[Offer]]]:
        routine = self.routine
        shots = routine.rungs[tier].shots if tier < self.certified else consulting.SHOTS
        helped = consulting.with_help(routine, task, similar, best, shots, self.tiers[tier].scores)
        result = yield from consulting.consult(routine, self, tier, helped)
        said, oddity = consulting.said_in(routine, result), routine.memory.oddity(similar)
        attempt = replace(consulting.deciding(result), stage="escalate" if tier else "solve")
        attempt = replace(attempt, sureness=result.confidence)
        return attempt, consulting.offers_of(routine, task, said, best, oddity)

    def _checked(self, task: Task, attempt: Attempt, standing: Standing) -> Steps[Attempt]:
        """The user's own checks see what would be served."""
        if not task.checks or not attempt.leads or attempt.report.is_withheld:
            return attempt
        report = yield from in_background(partial(self.checker.with_own, task, attempt.report))
        if report.status in ("fail", "error"):
            standing.forget()
        return replace(attempt, report=report)
