"""The examples' vectors. How like each of them an input is gives its scope and its neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hive.models.embedder import Embedder
from hive.routine.arrays import Array
from hive.routine.drift import Mix
from hive.routine.framing import columns_in

NEIGHBOURS = 5


class Shot(NamedTuple):
    """An example as a tier may be shown it."""

    text: str
    answer: str


@dataclass(frozen=True)
class Reach:
    """How much of a text the encoder reads."""

    window: int | None = None  # tokens, or else as many as its recipe says
    windows: int = 1
    shares: tuple[float, ...] = (1,)  # of each column. Each is read alone, so that none hides another

    def vectors(self, embedder: Embedder, texts: Sequence[str]) -> Array:
        if len(self.shares) == 1:
            return embedder.embed(texts, self.window, self.windows)
        columns = [column for text in texts for column in columns_in(text, len(self.shares))]
        each = embedder.embed(columns, self.window, self.windows).reshape(len(texts), len(self.shares), -1)
        shares = np.reshape([bool(column.strip()) for column in columns], each.shape[:2]) * self.shares
        vectors = np.einsum("tc,tcw->tw", shares.astype(np.float32), each)
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))

    def cuts(self, embedder: Embedder, texts: Sequence[str]) -> Array:
        """Whether each text has more than it reads."""
        columns = [column for text in texts for column in columns_in(text, len(self.shares))]
        most = embedder.capacity(self.window, self.windows)
        return np.asarray((embedder.lengths(columns, most) > most).reshape(len(texts), -1).any(1))


class Near(NamedTuple):
    """How like the examples each of some inputs is."""

    likeness: Array  # to the nearest
    second: Array  # to the second nearest
    neighbours: Array  # the mean over the nearest few, the labels' names among them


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
    reach: Reach = field(default_factory=Reach)

    def is_stranger(self, near: Near, best_scores: Array | None) -> Array:
        """`best_scores` are those of the best label in the `subject`."""
        is_far = near.likeness < self.floor
        if best_scores is None or self.least_familiar is None:
            return is_far
        return np.asarray(is_far | (familiarity(best_scores, near) < self.least_familiar))

    def nearest(self, similar: Array) -> list[Shot]:
        """Learning hides an example's own group from it, by a similarity under -1."""
        order = np.argsort(-similar[: len(self.shots)])
        return [shot for row in order.tolist() if (shot := self.shots[row]) and similar[row] >= -1]


def near_of(similar: Array, n_examples: int) -> Near:
    """`similar` is [inputs, a memory's vectors]."""
    n = min(NEIGHBOURS, n_examples)
    top = np.sort(np.partition(similar[:, :n_examples], -n)[:, -n:])
    with_names = np.sort(np.hstack([top, similar[:, n_examples:]]))[:, -NEIGHBOURS:]
    return Near(top[:, -1], top[:, -min(2, n)], with_names.mean(1))


def familiarity(best_scores: Array, near: Near) -> Array:
    """The score falls between the labels' subjects, and the likeness falls far from them all."""
    return np.asarray(best_scores + near.neighbours)


def oddity(usual: Array, found: Array) -> Array:
    """As evidence: 0 for a usual input, and about 1 for a strange one. `usual` is sorted."""
    return np.asarray(4 * (usual[len(usual) // 2] - found))


def typicality(usual: Array, found: Array) -> Array:
    """The share of the examples that are less like the others than each input is."""
    return np.asarray(np.searchsorted(usual, found + 1e-3) / len(usual))
