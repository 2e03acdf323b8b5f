"""The examples of one routine, split, with their vectors, and whether an offer for one of them is right."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hive.core.task import Task
from hive.offline import scoring
from hive.offline.ranking import Array
from hive.offline.routines.aligning import matches
from hive.offline.routines.classifying import MOST_VECTORS
from hive.offline.routines.examples import Example
from hive.offline.routines.keys import key_at
from hive.offline.routines.splitting import Split
from hive.offline.routines.trials import Offered
from hive.routine.memory import Memory
from hive.routine.routine import Routine, as_arrays
from hive.routine.slots import Offer, Slot

MOST_USUAL = 2000
RAREST = 0.01  # of the examples, may be under the floor
# How like the examples a text is by chance, which differs from one encoder to the next.
UNRELATED = (
    "Basalt forms when lava cools quickly at the surface.",
    "Simmer the lentils until they are soft, then stir in the cumin.",
    "The goalkeeper saved two penalties in the second half.",
    "She tuned the cello and began the slow movement.",
    "Why do swallows fly south before winter?",
    "The treaty ended a war that had lasted thirty years.",
    "Prune the apple tree while it is dormant.",
)


@dataclass(frozen=True)
class Lesson:
    examples: list[Example]
    split: Split
    vectors: Array

    @property
    def remembered(self) -> Array:
        return self.split.train[:MOST_VECTORS]

    def memory(self, names: Array, unrelated: Array) -> Memory:
        """The floor is halfway to an unrelated text, or lower if the examples themselves are that varied."""
        vectors = self.vectors[self.remembered]
        rows = (self.split.fair if len(self.split.fair) > 1 else self.split.train)[:MOST_USUAL]
        usual = np.sort(np.array([self.similar(vectors, row).max() for row in rows], np.float32))
        halfway = (np.median(usual) + np.median((unrelated @ vectors.T).max(1))) / 2
        floor = float(min(np.quantile(usual, RAREST, method="lower"), halfway))
        return Memory(np.concatenate([vectors, names]), len(vectors), floor, usual)

    def similar(self, vectors: Array, row: int) -> Array:
        """To each of a memory's vectors, with the row's own group out of reach."""
        similar, groups = vectors @ self.vectors[row], self.split.groups
        similar[: len(self.remembered)][groups[self.remembered] == groups[row]] = -2
        return np.asarray(similar)

    def in_scope(self, memory: Memory, rows: Array) -> Array:
        return np.array([memory.likeness(self.similar(memory.vectors, row)) for row in rows]) >= memory.floor

    def task(self, routine: Routine, row: int) -> Task:
        example = self.examples[row]
        return routine.framed(example.entry.task if example.entry else Task(example.text))

    def offered(
        self,
        routine: Routine,
        rows: Array,
        offers: list[list[Offer]],
        width: int,
        drafts: list[str],
    ) -> Offered:
        """A generated answer is scored by its draft."""
        shape = (len(rows), len(routine.slots))
        offered = Offered(np.empty((*shape, width), np.float32), np.empty(shape, bool), np.empty(shape, bool))
        for n, (row, own) in enumerate(zip(rows.tolist(), offers, strict=True)):
            offered.evidence[n], offered.absent[n] = as_arrays(own, width)
            offered.right[n] = [
                (offer.value is not None or bool(offer.evidence))
                and is_right(self.examples[row], slot, offer.value, drafts[n])
                for slot, offer in zip(routine.slots, own, strict=True)
            ]
        offered.absent[:] &= not routine.generates
        return offered


def is_right(example: Example, slot: Slot, value: Any, draft: str) -> bool:
    if example.entry:
        return scoring.is_right(example.entry, draft)
    return matches(slot, key_at(slot, example.key), value)
