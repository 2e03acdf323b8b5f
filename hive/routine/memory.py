"""The examples' vectors. How like each of them an input is gives its label, its scope and its neighbours."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hive.routine.arrays import Array
from hive.routine.slots import Offer

RIVALS = 4
LOGIT = 8  # what a lead of 1 over the next label is roughly worth


class Shot(NamedTuple):
    """An example as a tier may be shown it."""

    text: str
    answer: str


@dataclass(frozen=True)
class Memory:
    vectors: Array  # of the examples, and then of the labels' own names
    size: int  # the examples among them
    floor: float  # an input with less likeness than this is unlike every example
    usual: Array  # sorted: the likeness of examples to the nearest one outside their own group
    shots: tuple[Shot | None, ...] = ()  # for each example, if any tier is shown them

    def similar(self, vector: Array) -> Array:
        """Not by BLAS, here or in a head: its idle threads would spin against llama.cpp's."""
        return np.asarray(np.einsum("vw,w->v", self.vectors, vector))

    def likeness(self, similar: Array) -> float:
        return float(similar[: self.size].max())

    def oddity(self, similar: Array) -> float:
        """As evidence: 0 for a usual input, and about 1 for a strange one."""
        return 4 * (float(self.usual[len(self.usual) // 2]) - self.likeness(similar))

    def typicality(self, similar: Array) -> float:
        """The share of the examples that are less like the others than this input is."""
        return float(np.searchsorted(self.usual, self.likeness(similar) + 1e-3) / len(self.usual))

    def nearest(self, similar: Array) -> list[Shot]:
        """Learning hides an example's own group from it, by a similarity under -1."""
        order = np.argsort(-similar[: len(self.shots)])
        return [shot for row in order.tolist() if (shot := self.shots[row]) and similar[row] >= -1]


@dataclass(frozen=True)
class Classifier:
    """Kernel ridge regression: each example votes for and against labels, the more the nearer it is."""

    sharpness: float
    weights: Array  # [vectors, the labels of every slot]

    def scores(self, similar: Array) -> Array:
        return np.asarray(np.einsum("v,vl->l", np.exp(self.sharpness * (similar - 1)), self.weights))


def label_offer(labels: tuple[Any, ...], scores: Array, oddity: float) -> Offer:
    best, *rivals = np.argsort(-scores)[: RIVALS + 1].tolist()
    lead = scores[best] - (scores[rivals[0]] if rivals else 0)
    evidence = float(LOGIT * lead), float(4 * scores[best]), oddity
    odds = np.exp(LOGIT * (scores - scores[best]).astype(float))
    shares = (odds[rivals] / np.delete(odds, best).sum()).tolist()
    return Offer(labels[best], evidence, None, tuple(labels[rival] for rival in rivals), tuple(shares))
