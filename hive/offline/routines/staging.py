"""Calibrates a classifier's cheap stages, and sets from what chance each answers alone.

It sees only training rows, so the ladder is fixed before the held-out ones certify it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit
from scipy.stats import binom

from hive.offline.learner.certificate import RISK
from hive.offline.ranking import Array
from hive.offline.routines.dataset import Dataset
from hive.routine import memory
from hive.routine.classifier import LEAST_TYPICAL, Stage, by_field, evidence_of
from hive.routine.memory import Near
from hive.routine.reader import Found, by_encoder, by_ngrams
from hive.routine.routine import Routine

USUAL_PRECISION = 0.95  # that the stages are set for, where none is promised
# What n-grams may cost by answering alone: of the inputs that are served, and of those that are right.
LESS_SERVED, LESS_RIGHT = 0.01, 0.002
MOST_SLIPPING = 0.02  # of the strangers, which they may answer though the encoder would withhold them
WELL_OVER = 1.5  # logits
LOGITS = np.arange(10, 0, -0.1)  # that are tried


class Staged(NamedTuple):
    """Some examples, as both cheap stages score them."""

    rows: Array
    by_ngrams: Array
    coverage: Array
    by_encoder: Array  # with the n-grams' scores added
    near: Near

    def where(self, places: Array) -> "Staged":
        rows, first, coverage, second = (part[places] for part in self[:4])
        return Staged(rows, first, coverage, second, Near(*(part[places] for part in self.near)))

    def found(self, routine: Routine) -> Found:
        """As the reader would find them."""
        encoded = by_encoder(routine, self.by_encoder, self.near)
        if not (routine.classifier and routine.classifier.stages):
            return encoded
        found = by_ngrams(routine, self.by_ngrams, self.coverage)
        return found.with_rows(climbs := np.flatnonzero(~found.is_enough), encoded.where(climbs))


class Stages:
    def __init__(self, routine: Routine, dataset: Dataset, staged: Staged) -> None:
        assert routine.classifier and routine.classifier.ngrams
        self._routine, self._classifier, fields = routine, routine.classifier, routine.fields
        usual, self._n_held_out = routine.classifier.ngrams.usual, len(dataset.split.held_out)
        odd = memory.oddity(usual, staged.coverage), memory.oddity(routine.memory.usual, staged.near.likeness)
        self._first, logits, self._right = dataset.calibrated(fields, staged.rows, staged.by_ngrams, odd[0])
        self._second, above, self._right_above = dataset.calibrated(
            fields, staged.rows, staged.by_encoder, odd[1]
        )
        is_typical = memory.typicality(usual, staged.coverage) >= LEAST_TYPICAL
        self._logits, self._above, self._least = np.where(is_typical, logits, -np.inf), above, -np.inf
        pairs = zip(by_field(fields, staged.by_ngrams), by_field(fields, staged.by_encoder), strict=True)
        self._agrees = np.all([own.argmax(1) == other.argmax(1) for (_, own), (_, other) in pairs], 0)

    def leave_to_the_encoder(self, caught: Array, n_hidden: int) -> None:
        """`caught` are the n-grams' scores for those of the hidden examples that it takes for strangers."""
        if len(caught) > (allowed := int(MOST_SLIPPING * n_hidden)):
            evidence = evidence_of(self._routine.fields, caught, np.zeros(len(caught)))
            self._least = float(np.sort(self._first.logits(evidence, False).min(1))[-1 - allowed])

    def routine(self, has_head: bool) -> Routine:
        """A stage answers alone only at a chance that meets the precision, or is well over the threshold."""
        least = sure = float(logit(self._routine.precision or USUAL_PRECISION))
        if self._routine.precision and not has_head:
            threshold = np.quantile(self._above, 1 - self._outcomes(np.inf)[:, 0].min())
            least = min(sure, float(threshold) + WELL_OVER)
        first = Stage(self._first, self._enough(max(least, self._least)))
        stages = first, Stage(self._second, sure if has_head else None)
        return replace(self._routine, classifier=replace(self._classifier, stages=stages))

    def _enough(self, least: float) -> float:
        """The lowest logit from which n-grams cost little by answering alone."""
        limits, enough = self._outcomes(np.inf) - (LESS_SERVED, LESS_RIGHT), 2 * LOGITS[0]
        for tried in LOGITS[least <= LOGITS].tolist():
            if (self._outcomes(tried) < limits).any():
                break
            enough = tried
        return float(enough)

    def _outcomes(self, enough: float) -> Array:
        """The shares that would be served and be right: by the keys, and by the encoder's chances.

        The keys have few errors, so by them alone this would be a matter of luck.
        """
        is_alone, chances = self._logits >= enough, expit(self._above)
        by_keys = np.where(is_alone, self._right, self._right_above)
        by_chances = np.where(is_alone & ~self._agrees, np.minimum(chances, 1 - chances), chances)
        right, n = np.array([by_keys, by_chances]), len(chances)
        served = np.ones(2)
        if precision := self._routine.precision:
            order = np.argsort(-np.where(is_alone, self._logits, self._above))
            shares, errors = np.arange(1, n + 1) / n, np.cumsum(1 - right[:, order], 1) / n
            is_sound = errors <= np.interp(shares, *_allowed(self._n_held_out, precision))
            served = (shares * is_sound).max(1)
        return np.stack([served, right.mean(1)], 1)


def _allowed(n: int, precision: float) -> tuple[Array, Array]:
    """Some shares of `n` held-out rows, and the share of errors that each could be certified with."""
    shares = np.linspace(0, 1, 11)
    return shares, np.maximum(binom.ppf(RISK, np.ceil(shares * n), 1 - precision) - 0.5, 0) / max(n, 1)
