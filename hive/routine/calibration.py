"""A routine's scorer: logistic regression from an offer's evidence to the chance that it is right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hive.routine.arrays import Array
from hive.routine.fields import Offer


class Pick(NamedTuple):
    """An offer, with its calibrated chance of being right. A tier that was not calibrated gives none."""

    offer: Offer
    chance: float | None


@dataclass(frozen=True)
class Calibration:
    weights: Array
    biases: Array  # [fields, 2]: for a value, and for a null

    def logits(self, evidence: Array, is_absent: Array | bool) -> Array:
        """Of [..., fields, evidence]."""
        return np.asarray(evidence @ self.weights.astype(float) + np.where(is_absent, *self.biases.T[::-1]))

    def chances(self, evidence: Array, is_absent: Array) -> Array:
        """NaN stands for no evidence, and has no chance."""
        chances = 1 / (1 + np.exp(-self.logits(evidence, is_absent).clip(-20, 20)))
        return np.where(np.isnan(chances), 0, chances)

    def picks(self, offers: list[Offer]) -> list[Pick]:
        return list(map(Pick, offers, self.chances(*as_arrays(offers, len(self.weights))).tolist()))

    def item_picks(self, field: int, items: Sequence[Offer]) -> list[Pick]:
        """For the items of one field's list."""
        return Calibration(self.weights, self.biases[[field]]).picks(list(items)) if items else []


def as_arrays(offers: list[Offer], width: int) -> tuple[Array, Array]:
    """As float32, which is how evidence is frozen, so that a certificate can be recomputed exactly."""
    evidence = np.array([offer.evidence or [np.nan] * width for offer in offers], np.float32)
    return evidence, np.array([offer.value is None for offer in offers])
