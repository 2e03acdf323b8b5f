"""Takes a routine up its ladder, a rung at a time: ask the solver, calibrate, and then certify."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from enum import IntEnum
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from hive.offline.learner import certifying, trials
from hive.offline.learner.certifying import Evidence, Promise, Traffic
from hive.offline.learner.splitting import MOST_SCORED
from hive.offline.learner.trials import Offered, Trials
from hive.offline.ranking import Array
from hive.offline.routines.dataset import Dataset
from hive.offline.routines.list_figures import Listed
from hive.offline.routines.listing import beats_a_constant, item_rows
from hive.routine import generating, policy
from hive.routine.calibration import Calibration, Pick
from hive.routine.fields import Offer
from hive.routine.policy import Thresholds
from hive.routine.routine import Routine, Rung, StoredSolver
from hive.routine.selection import ENOUGH


class Role(IntEnum):
    """The parts of a `Split` that solvers are asked about."""

    fair, mates, held_out, beside, repeats = range(5)


class Cost(NamedTuple):
    """Of one input."""

    seconds: float
    tokens: float = 0
    usd: float = 0
    stages: tuple[float, ...] = ()  # the seconds of each, for a classifier that has them


class Proposed(NamedTuple):
    """By one solver, for some rows."""

    offers: list[list[Offer]]
    width: int  # of an offer's evidence
    cost: Cost
    drafts: list[str] | None = None  # by which generated answers are scored
    calibration: Calibration | None = None  # if it has been fitted already


class Climber:
    """Holds the rows that climb together, and what each rung has offered for them."""

    def __init__(self, routine: Routine, dataset: Dataset, recalls: Mapping[int, float]) -> None:
        self.routine, self.dataset = routine, dataset
        self.promise = Promise(routine.fields, routine.precision, recalls)
        parts = [getattr(dataset.split, role.name) for role in Role]
        self._sizes = np.array(list(map(len, parts)))
        self.rows, self.roles = np.concatenate(parts), np.repeat(list(Role), self._sizes)
        self.keys, self.in_scope = dataset.keys(routine.fields, self.rows), np.ones(len(self.rows), bool)
        self.oddity: Mapping[int, float] = {}  # by row
        self.offered: list[Offered] = []
        self.best: list[list[Pick]] = [[]] * len(self.rows)
        self.costs: list[Cost] = []
        self.found: list[certifying.Certified] = []  # for each rung
        self.listed: Listed | None = None  # of the tested rows, if the routine has lists
        self.keep_first(MOST_SCORED)

    def keep(self, times: Array) -> None:
        """Each row so many times. True is once."""
        kept = np.repeat(np.arange(len(self.rows)), times)
        self.rows, self.roles = self.rows[kept], self.roles[kept]
        self.keys, self.in_scope = self.keys[kept], self.in_scope[kept]
        self.offered = [offered.where(kept) for offered in self.offered]
        self.best = [self.best[place] for place in kept]

    def spread(self, offers: list[list[Offer]]) -> list[list[Offer]]:
        """Puts each further item of a list in a row under its text's. Returns every row's offers."""
        if not self.routine.precision:  # or else the certificate keeps out what is no more than a guess
            self.promise = self.promise._replace(unlearnt=list(self._unlearnt(offers)))
        each = list(map(item_rows, offers))
        self.keep(np.array(list(map(len, each))))
        spread, fields = list(chain(*each)), self.routine.fields
        is_blank = np.array([[offer.value is None for offer in own] for own in spread])
        self.keys[is_blank & self.is_further[:, None]] = -1
        keys = [self.dataset.examples[row].key for row in self.rows[self.is_tested]]
        values = [[offer.value for offer in own] for own in compress(spread, self.is_tested)]
        self.listed = Listed.of(fields, self.is_further[self.is_tested], keys, values)
        return spread

    def _unlearnt(self, offers: list[list[Offer]]) -> Iterator[int]:
        keys = [self.dataset.examples[row].key for row in self.rows[self.is_trained]]
        for n, field in enumerate(self.routine.fields):
            own = [row[n] for row in compress(offers, self.is_trained)]
            if field.is_list and field.labels and not beats_a_constant(field, keys, own):
                yield n

    @property
    def is_further(self) -> Array:
        """The rows that hold further items of the text above."""
        return np.asarray(np.diff(self.rows, prepend=-1) == 0)

    def keep_first(self, n: int) -> None:
        """Of each part but the held-out one. They are in a random order."""
        places = np.arange(len(self.rows)) - np.searchsorted(self.roles, self.roles)
        self.keep((places < n) | (self.roles == Role.held_out))

    @property
    def is_trained(self) -> Array:
        return self.roles <= Role.mates

    @property
    def is_tested(self) -> Array:
        """The rows that the figures are about."""
        return self.roles == Role.held_out if self.routine.precision else self.is_trained

    def trials(self, rungs: int | None = None) -> Trials:
        calibrations = [rung.calibration for rung in self.routine.rungs[:rungs]]
        return Trials.of(self.offered[:rungs], calibrations, self.keys)

    def climbs(self) -> Array:
        """The rows that the next rung would be asked about."""
        if not self.offered:
            return np.ones(len(self.rows), bool)
        candidates = self.trials().candidates
        is_met = policy.decide(candidates, self.routine.rungs[-1].thresholds).is_met
        is_settled = is_met if self.routine.precision else is_met & (candidates.chances.max(1) >= ENOUGH)
        return np.asarray((~is_settled & ~self._is_barred()).any(1))

    def scored(self, proposed: Proposed, rows: Array) -> Offered:
        drafts = proposed.drafts or [""] * len(rows)
        return self.dataset.offered(self.routine, rows, proposed.offers, proposed.width, drafts)

    def add(self, solver: StoredSolver, proposed: Proposed) -> None:
        offered, rungs = self.scored(proposed, self.rows), self.routine.rungs
        offered.evidence[self._is_barred() | ~self.climbs()[:, None]] = np.nan
        calibration = proposed.calibration or trials.calibrated(offered.where(self.is_trained))
        self.best = list(map(generating.surest_per_field, self.best, map(calibration.picks, proposed.offers)))
        self.offered.append(offered)
        self.costs.append(proposed.cost)
        rung = Rung(solver, calibration, Thresholds(np.empty(0), np.empty(0)))
        self.routine = replace(self.routine, rungs=(*rungs, rung))
        below = rungs[-1].thresholds if rungs else None
        self.found.append(found := certifying.certified(self.promise, self.evidence(), below))
        self.routine = replace(self.routine, rungs=(*rungs, replace(rung, thresholds=found.thresholds)))

    def evidence(self, rungs: int | None = None) -> Evidence:
        """A text's items are not independent, so they are tested as the rows of a group are."""
        every, roles, is_first, traffic = self.trials(rungs), self.roles, ~self.is_further, []
        weights = (self._sizes / np.maximum(np.bincount(roles[is_first], minlength=len(Role)), 1))[roles]
        groups, is_new = self.dataset.split.groups[self.rows], roles != Role.repeats
        if self._sizes[[Role.mates, Role.beside]].any():
            traffic.append(Traffic(every.where(is_new), weights[is_new], groups[is_new]))
        if not is_first.all():
            is_held = roles == Role.held_out
            traffic.append(Traffic(every.where(is_held), weights[is_held], groups[is_held]))
        if not is_new.all():  # apart, since many easy repeats must not hide how new texts fare
            traffic.append(Traffic(every, weights, groups))
        rehearsal, held_out = (every.where(is_first & (roles == own)) for own in (Role.fair, Role.held_out))
        return Evidence(every.where(self.is_trained), rehearsal, held_out, traffic)

    def _is_barred(self) -> Array:
        """[rows, fields]. The first copy of a text stands for a new one, which nothing disputes."""
        marks, is_repeat = self.dataset.split.marks[self.rows], self.roles == Role.repeats
        disputed = [np.isin(marks, np.fromiter(field.disputed, np.uint64)) for field in self.routine.fields]
        return np.asarray((np.stack(disputed, 1) & is_repeat[:, None]) | ~self.in_scope[:, None])
