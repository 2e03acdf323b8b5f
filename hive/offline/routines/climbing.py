"""Takes a routine up its ladder, a rung at a time: rehearse, calibrate, and then certify on held-out rows."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hive.core.fingerprint import Fingerprint
from hive.offline.ranking import Array
from hive.offline.routines import trials
from hive.offline.routines.lesson import Lesson
from hive.offline.routines.models import Models
from hive.offline.routines.shots import with_shots
from hive.offline.routines.trials import Offered, Trials
from hive.routine import consulting
from hive.routine.consulting import SHOTS, Pick
from hive.routine.routine import Routine, Rung
from hive.routine.slots import Offer
from hive.routine.standing import ENOUGH

REHEARSED, COMPARED = 300, 60  # rows that a model answers; and on which it is tried with examples too
HEAD_EVIDENCE, TIER_EVIDENCE = 3, 8


class Turn(NamedTuple):
    """One tier's offers for some rows, and how they fared."""

    offers: list[list[Offer]]
    offered: Offered
    drafts: list[str]


@dataclass
class Part:
    """Rows that climb together, and what each tier has offered for them."""

    rows: Array
    tiers: list[Offered] = field(default_factory=list)
    best: list[list[Pick]] = field(default_factory=list)

    def first(self, n: int) -> "Part":
        return Part(self.rows[:n], [tier.first(n) for tier in self.tiers], self.best[:n])

    def trials(self, routine: Routine) -> Trials:
        return Trials.of(self.tiers, [rung.calibration for rung in routine.rungs[: len(self.tiers)]])


class Climber:
    first_rehearsal: Part  # a head has many more rows than a model is asked

    def __init__(self, routine: Routine, lesson: Lesson, models: Models) -> None:
        self.routine, self._lesson, self._models = routine, lesson, models
        self.rehearsal, self.held_out = Part(lesson.split.rehearsed), Part(lesson.split.held_out)
        self.tried: dict[str, float] = {}
        self.every_row: Trials | None = None  # the head's, with repeats and whole groups
        # A row whose first tier is this sure in every slot never climbs, so no tier above is asked about it.
        self._ceilings = np.full((len(routine.slots), 2), ENOUGH)

    @property
    def independent(self) -> Trials:
        """The rehearsal, with one row of each group."""
        return self.rehearsal.first(np.isin(self.rehearsal.rows, self._lesson.split.fair).sum()).trials(
            self.routine
        )

    def add_head(self, model: Fingerprint, offers: dict[int, list[Offer]]) -> None:
        def turn(rows: Array) -> Turn:
            return self._scored(
                self.routine, rows, [offers[row] for row in rows], HEAD_EVIDENCE, [""] * len(rows)
            )

        self.rehearsal = Part(np.array([row for row in self.rehearsal.rows if row in offers], int))
        self._calibrate(model, 0, turn(self.rehearsal.rows), turn(self.held_out.rows))
        split = self._lesson.split
        every = np.concatenate([self.rehearsal.rows, split.held_out, split.beside])
        self.every_row = Part(every, [turn(every).offered]).trials(self.routine)
        self._certify()

    def add_model(self, tier: int) -> None:
        """`tier` counts the language models."""
        self.rehearsal = self.rehearsal.first(REHEARSED)
        helped = (
            self._with_shots_that_help(tier)
            if self.routine.generates
            else with_shots(self.routine, self._lesson, {})
        )
        self.routine, shots = (helped, SHOTS) if helped else (self.routine, 0)
        turns = (self._asked(self.routine, tier, part, shots) for part in (self.rehearsal, self.held_out))
        self._calibrate(self._models.ladder.models[tier], shots, *turns)
        self._certify()

    def _calibrate(self, model: Fingerprint, shots: int, *turns: Turn) -> None:
        calibration = trials.calibrated(turns[0].offered)
        for part, turn in zip((self.rehearsal, self.held_out), turns, strict=True):
            picks = (list(map(Pick, own, calibration.of(own))) for own in turn.offers)
            part.best = list(map(consulting.bettered, part.best or [[]] * len(part.rows), picks))
            part.tiers.append(turn.offered)
        rungs = self.routine.rungs
        no_bars = np.zeros((len(rungs) + 1, *self._ceilings.shape))
        self.routine = replace(self.routine, rungs=(*rungs, Rung(model, calibration, no_bars, shots)))
        if not rungs:
            self.first_rehearsal = self.rehearsal.first(len(self.rehearsal.rows))

    def _certify(self) -> None:
        routine, (*lower, top) = self.routine, self.routine.rungs
        if precision := routine.precision:
            held_out, ceilings = self.held_out.trials(routine), self._ceilings if lower else None
            found = trials.certified(
                routine.slots, precision, self.independent, held_out, self.every_row, ceilings
            )
            self.routine = replace(routine, rungs=(*lower, replace(top, bars=found.bars)))
            self._ceilings = self._ceilings if lower else found.ceilings

    def _scored(
        self, routine: Routine, rows: Array, offers: list[list[Offer]], width: int, drafts: list[str]
    ) -> Turn:
        offered = self._lesson.offered(routine, rows, offers, width, drafts)
        offered.evidence[~self._lesson.in_scope(routine.memory, rows)] = np.nan
        return Turn(offers, offered, drafts)

    def _climbs(self, part: Part) -> Array:
        if not part.tiers:
            return np.ones(len(part.rows), bool)
        so_far = part.trials(self.routine)
        is_open = so_far.chances[:, 0] < self._ceilings[np.arange(len(self._ceilings)), so_far.claims]
        return np.asarray(is_open.any(1) & self._lesson.in_scope(self.routine.memory, part.rows))

    def _asked(self, routine: Routine, tier: int, part: Part, shots: int) -> Turn:
        lesson, memory, scores = self._lesson, routine.memory, self._models.ladder.tiers[tier].scores
        best = part.best or [[]] * len(part.rows)
        places, tasks, oddities = np.flatnonzero(self._climbs(part)).tolist(), [], []
        for place in places:
            similar, task = (
                lesson.similar(memory.vectors, part.rows[place]),
                lesson.task(routine, part.rows[place]),
            )
            tasks.append(consulting.with_help(routine, task, similar, best[place], shots, scores))
            oddities.append(memory.oddity(similar))
        stage = (
            "certifying" if part is self.held_out else "rehearsing with examples" if shots else "rehearsing"
        )
        answers = self._models.answers(f"{stage}, tier {len(routine.rungs)}", routine, tier, tasks)
        offers, drafts = [[Offer(None, ())] * len(routine.slots)] * len(part.rows), [""] * len(part.rows)
        for place, task, said, oddity in zip(places, tasks, answers, oddities, strict=True):
            offers[place] = consulting.offers_of(routine, task, said, best[place], oddity)
            drafts[place] = said.text
        return self._scored(routine, part.rows, offers, TIER_EVIDENCE, drafts)

    def _with_shots_that_help(self, tier: int) -> Routine | None:
        """A model's own right answers show it best how to work, so they take the place of bare keys."""
        part = self.rehearsal.first(COMPARED)
        alone = self._asked(self.routine, tier, part, 0)
        right = alone.offered.right[:, 0]
        helped = with_shots(
            self.routine, self._lesson, {part.rows[n]: alone.drafts[n] for n in np.flatnonzero(right)}
        )
        shares = right.mean(), self._asked(helped, tier, part, SHOTS).offered.right.mean()
        for way, share in zip(("alone", f"with {SHOTS} examples"), shares, strict=True):
            self.tried[f"tier {tier} {way}"] = round(float(share), 4)
        return helped if shares[1] > shares[0] else None
