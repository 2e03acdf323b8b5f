"""The examples' vectors. How like each of them an input is gives its label, its scope and its neighbours."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hive.routine.arrays import Array
from hive.routine.drift import Mix
from hive.routine.fields import FieldSpec, Offer, name_of

RIVALS = 4
LOGIT = 8  # what a lead of 1 over the next label is roughly worth
OWN_LOGIT = 4  # and a score of 1
NEIGHBOURS = 5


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
    subject: int | None = None  # where every field is a label, the one with the most labels
    least_familiar: float | None = None  # an input with less `familiarity` in that field is a stranger too
    mix: Mix = field(default_factory=Mix)
    is_grouped: bool = False  # inputs are expected to be more like each other than like the examples

    def similar(self, vector: Array) -> Array:
        """Not by BLAS, here or in a solver: its idle threads would spin against llama.cpp's."""
        return np.asarray(np.einsum("vw,w->v", self.vectors, vector))

    def likeness(self, similar: Array) -> float:
        return float(similar[: self.size].max())

    def is_stranger(self, similar: Array, labels: Sequence[Offer]) -> bool:
        """`labels` are the classifier's offers."""
        if self.likeness(similar) < self.floor:
            return True
        if self.subject is None or self.least_familiar is None:
            return False
        return familiarity(own_score(labels[self.subject]), similar) < self.least_familiar

    def oddity(self, similar: Array) -> float:
        """As evidence: 0 for a usual input, and about 1 for a strange one."""
        return 4 * (float(self.usual[len(self.usual) // 2]) - self.likeness(similar))

    def typicality(self, similar: Array) -> float:
        """The share of the examples that are less like the others than this input is."""
        return float(np.searchsorted(self.usual, self.likeness(similar) + 1e-3) / len(self.usual))

    def baseline(self) -> dict[str, Any]:
        """What `drift` compares a run with, as JSON."""
        return {"examples": len(self.usual), "mix": asdict(self.mix)}

    def nearest(self, similar: Array) -> list[Shot]:
        """Learning hides an example's own group from it, by a similarity under -1."""
        order = np.argsort(-similar[: len(self.shots)])
        return [shot for row in order.tolist() if (shot := self.shots[row]) and similar[row] >= -1]


@dataclass(frozen=True)
class Classifier:
    """Kernel ridge regression: each example votes for and against labels, the more the nearer it is."""

    sharpness: float
    weights: Array  # [vectors, the labels of every field]

    def scores(self, similar: Array) -> Array:
        return np.asarray(np.einsum("v,vl->l", np.exp(self.sharpness * (similar - 1)), self.weights))


def label_names(fields: Sequence[FieldSpec]) -> list[str]:
    """As words, so that `cardArrival` is an example of itself."""
    labels = fields[0].labels if not fields[0].place else ()
    return [re.sub(r"[_\s]+|(?<=[a-z])(?=[A-Z])", " ", name_of(label)).lower() for label in labels]


def familiarity(score: float, similar: Array) -> float:
    """The best label's own score, plus the mean likeness to the nearest examples.

    The score falls between the labels' subjects, and the likeness falls far from them all.
    """
    n = min(NEIGHBOURS, len(similar))
    return score + float(np.partition(similar, -n)[-n:].mean())


def own_score(offer: Offer) -> float:
    return offer.evidence[1] / OWN_LOGIT


def label_offer(labels: tuple[Any, ...], scores: Array, oddity: float) -> Offer:
    best, *rivals = np.argsort(-scores)[: RIVALS + 1].tolist()
    lead = scores[best] - (scores[rivals[0]] if rivals else 0)
    evidence = float(LOGIT * lead), float(OWN_LOGIT * scores[best]), oddity
    odds = np.exp(LOGIT * (scores - scores[best]).astype(float))
    shares = (odds[rivals] / np.delete(odds, best).sum()).tolist()
    return Offer(labels[best], evidence, None, tuple(labels[rival] for rival in rivals), tuple(shares))
