"""Takes a routine up its ladder, a rung at a time: rehearse, calibrate, and then certify on held-out rows."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hive.core.fingerprint import Fingerprint
from hive.core.kind import kind_of
from hive.offline.ranking import Array
from hive.offline.routines import trials
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.keys import key_at
from hive.offline.routines.lesson import Lesson
from hive.offline.routines.models import Models
from hive.offline.routines.trials import Offered, Trials
from hive.routine import consulting
from hive.routine.consulting import SHOTS, Pick
from hive.routine.memory import Shot
from hive.routine.routine import Routine, Rung
from hive.routine.slots import Offer, assembled, name_of
from hive.routine.standing import ENOUGH

REHEARSED, COMPARED = 300, 60  # rows that a model answers; and on which it is tried with examples too
HEAD_EVIDENCE, TIER_EVIDENCE = 3, 8
MOST_SHOT, MOST_STORED = 4000, 10_000_000  # characters
ANY = 1e-12  # the bar where nothing is promised


@dataclass
class Part:
    """Rows that climb together, and what each tier has offered for them."""

    rows: Array
    tiers: list[Offered] = field(default_factory=list)
    best: list[list[Pick]] = field(default_factory=list)

    def first(self, n: int) -> "Part":
        return Part(
            self.rows[:n],
            [tier.where(np.arange(min(n, len(self.rows)))) for tier in self.tiers],
            self.best[:n],
        )

    def trials(self, routine: Routine) -> Trials:
        return Trials.of(self.tiers, [rung.calibration for rung in routine.rungs[: len(self.tiers)]])


class Climber:
    first_rehearsal: Part  # a head has many more rows than a model is asked

    def __init__(self, routine: Routine, lesson: Lesson, models: Models) -> None:
        self.routine, self._lesson, self._models = routine, lesson, models
        split = lesson.split
        self.rehearsal = Part(split.fair if len(split.fair) else split.train)
        self.held_out, self.about = Part(split.held_out), dict[str, Any]()
        self._ceilings = np.full((len(routine.slots), 2), ENOUGH)

    def add_head(self, model: Fingerprint, offers: dict[int, list[Offer]]) -> None:
        self.rehearsal = Part(np.array([row for row in self.rehearsal.rows if row in offers], int))
        parts = [[offers[row] for row in part.rows] for part in (self.rehearsal, self.held_out)]
        self._add(model, 0, [(own, None) for own in parts], HEAD_EVIDENCE)

    def add_model(self, tier: int) -> None:
        """`tier` counts the language models."""
        self.rehearsal = self.rehearsal.first(REHEARSED)
        shots = self._shots_that_help(tier) if self.routine.generates else SHOTS
        if shots and not self.routine.memory.shots:
            self._remember({})
        parts = [self._asked(tier, part, shots) for part in (self.rehearsal, self.held_out)]
        self._add(self._models.ladder.models[tier], shots, parts, TIER_EVIDENCE)

    def _add(self, model: Fingerprint, shots: int, parts: list[Any], width: int) -> None:
        routine, both = self.routine, (self.rehearsal, self.held_out)
        for part, (offers, texts) in zip(both, parts, strict=True):
            part.tiers.append(offered := self._lesson.offered(routine, part.rows, offers, width, texts))
            offered.evidence[~self._in_scope(part)] = np.nan
        calibration = trials.calibrated(self.rehearsal.tiers[-1])
        for part, (offers, _) in zip(both, parts, strict=True):
            picks = (list(map(Pick, own, calibration.of(own))) for own in offers)
            part.best = list(map(consulting.bettered, part.best or [[]] * len(offers), picks))
        rung = Rung(model, calibration, np.full(self._ceilings.shape, ANY), shots)
        if precision := routine.precision:
            rung = replace(rung, bars=self._bars(routine.adding(rung), precision))
        self.routine = routine.adding(rung)
        if not routine.rungs:
            self.first_rehearsal = self.rehearsal.first(len(self.rehearsal.rows))

    def _bars(self, routine: Routine, precision: float) -> Array:
        shorter = routine.rungs[-2].bars if len(routine.rungs) > 1 else None
        rehearsal, n = self.rehearsal.trials(routine), len(self.held_out.rows)
        starts, powers = trials.plans(
            routine.slots, precision, rehearsal, n, None if shorter is None else self._ceilings
        )
        if shorter is None:  # no later bar is stricter, so a row that meets this one never climbs
            self._ceilings = np.where(powers >= 0.5, starts, 1)
        return trials.certified(routine.slots, precision, self.held_out.trials(routine), starts, shorter)

    def _in_scope(self, part: Part) -> Array:
        memory = self.routine.memory
        likeness = [memory.likeness(self._lesson.similar(memory.vectors, row)) for row in part.rows]
        return np.array(likeness) >= memory.floor

    def _climbs(self, part: Part) -> Array:
        if not part.tiers:
            return np.ones(len(part.rows), bool)
        so_far = part.trials(self.routine)
        ceilings = self._ceilings[np.arange(len(self._ceilings)), so_far.claims]
        return np.asarray((so_far.chances[:, 0] < ceilings).any(1) & self._in_scope(part))

    def _asked(self, tier: int, part: Part, shots: int) -> tuple[list[list[Offer]], list[str]]:
        routine, lesson, memory = self.routine, self._lesson, self.routine.memory
        best, scores = part.best or [[]] * len(part.rows), self._models.ladder.tiers[tier].scores
        places, tasks, oddities = np.flatnonzero(self._climbs(part)).tolist(), [], []
        for place in places:
            similar = lesson.similar(memory.vectors, row := part.rows[place])
            tasks.append(
                consulting.with_help(routine, lesson.task(routine, row), similar, best[place], shots, scores)
            )
            oddities.append(memory.oddity(similar))
        stage = "certifying" if part is self.held_out else "rehearsing" + " with examples" * bool(shots)
        answers = (
            self._models.answers(f"{stage}, tier {len(routine.rungs)}", routine, tier, tasks) if tasks else []
        )
        nothing = [Offer(None, ())] * len(routine.slots)
        offers, texts = [nothing] * len(part.rows), [""] * len(part.rows)
        for place, task, said, oddity in zip(places, tasks, answers, oddities, strict=True):
            offers[place], texts[place] = (
                consulting.offers_of(routine, task, said, best[place], oddity),
                said.text,
            )
        return offers, texts

    def _shots_that_help(self, tier: int) -> int:
        """A model's own right answers show it best how to work, so they take the place of bare keys."""

        def right(part: Part, shots: int) -> tuple[Array, list[str]]:
            offers, texts = self._asked(tier, part, shots)
            return self._lesson.offered(self.routine, part.rows, offers, TIER_EVIDENCE, texts).right[
                :, 0
            ], texts

        without, plain = self.routine, self.rehearsal.first(COMPARED)
        alone, texts = right(plain, 0)
        if not without.memory.shots:
            self._remember(
                {row: text for row, text, is_right in zip(plain.rows, texts, alone, strict=True) if is_right}
            )
        helped = right(plain, SHOTS)[0]
        tried = {"alone": alone.mean(), f"with {SHOTS} examples": helped.mean()}
        named = {f"tier {tier} {way}": round(float(share), 4) for way, share in tried.items()}
        self.about.setdefault("cross_validation", {}).update(named)
        if helped.sum() > alone.sum():
            return SHOTS
        self.routine = without
        return 0

    def _remember(self, drafts: dict[int, str]) -> None:
        rows = self._lesson.remembered.tolist()
        most = min(MOST_SHOT, MOST_STORED // len(rows))
        shots = (self._shot(row, drafts.get(row)) for row in rows)
        kept = tuple(shot if shot.answer and len(shot.text + shot.answer) <= most else None for shot in shots)
        self.routine = replace(self.routine, memory=replace(self.routine.memory, shots=kept))

    def _shot(self, row: int, draft: str | None) -> Shot:
        routine, example = self.routine, self._lesson.examples[row]
        if routine.sorts:
            label = next(one for one in routine.slots[0].labels if label_gist(one) == label_gist(example.key))
            return Shot(example.text[: consulting.MOST_QUOTED], name_of(label))
        if not example.entry:
            key = assembled(routine.slots, (key_at(slot, example.key) for slot in routine.slots))
            return Shot(example.text, json.dumps(key, ensure_ascii=False))
        task = self._lesson.task(routine, row)
        found = None if example.key is None else kind_of(task).find(name_of(example.key), task)
        return Shot(task.asked[-1]["content"], draft or (found.framed if found else ""))
