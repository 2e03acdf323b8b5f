"""What a routine serves, as a pure function of its candidates and thresholds.

A live task is one row. The certificate calls the same function on stored rows, so it counts what is served.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hive.routine.arrays import Array

NEVER = 2.0  # a threshold that no probability meets
VALUE, NULL = 0, 1  # the two claims about a field. Each has its own certificate


class Candidates(NamedTuple):
    """What the rungs have offered so far. Each is [rows, rungs, fields]."""

    chances: Array  # of being right; 0 where a rung was not asked, or has nothing that could be served
    absent: Array
    choices: Array  # the place of a label among its field's; for any other field, its claim

    @property
    def claims(self) -> Array:
        """[rows, fields]. The first rung settles it, or the two certificates would mix."""
        return self.absent[:, 0].astype(int)


class Thresholds(NamedTuple):
    """The least chance at which each rung serves. A candidate must meet both."""

    claims: Array  # [rungs, fields, 2]
    choices: Array  # [rungs, fields, choices]

    def needed(self, candidates: Candidates) -> Array:
        _, n_rungs, n_fields = candidates.chances.shape
        rungs, fields = np.arange(n_rungs)[:, None], np.arange(n_fields)
        by_claim = self.claims[rungs, fields, candidates.claims[:, None]]
        return np.asarray(np.maximum(by_claim, self.choices[rungs, fields, candidates.choices]))


class Ruling(NamedTuple):
    """One row of a `Decision`, as lists. The first two are about its latest rung."""

    needed: list[float]
    meets: list[bool]
    rung: list[int]
    is_met: list[bool]
    climbs: list[bool]


class Decision(NamedTuple):
    needed: Array  # [rows, rungs, fields]
    meets: Array  # likewise. The rest are [rows, fields]
    rung: Array  # the lowest that met its threshold, or else the surest
    is_met: Array
    is_served: Array
    climbs: Array  # a rung that has not been asked could still serve it

    def by_row(self) -> Iterator[Ruling]:
        parts = self.needed[:, -1], self.meets[:, -1], self.rung, self.is_met, self.climbs
        return map(Ruling, *(part.tolist() for part in parts))


def decide(candidates: Candidates, thresholds: Thresholds) -> Decision:
    chances, absent, claims = candidates.chances, candidates.absent, candidates.claims
    needed = thresholds.needed(candidates)
    meets = (chances > 0) & (chances >= needed) & (absent == absent[:, :1])
    is_met = np.asarray(meets.any(1))
    rung = np.where(is_met, meets.argmax(1), chances.argmax(1))
    is_open = (thresholds.claims[chances.shape[1] :, np.arange(claims.shape[1]), claims] < NEVER).any(0)
    is_served = together(is_met, claims == NULL)
    return Decision(needed, meets, rung, is_met, is_served, is_open & ~is_met)


def together(is_sure: Array, is_null: Array) -> Array:
    """Nulls alone say that the text gives nothing, so they are served only if no field is in doubt."""
    return np.asarray(
        is_sure & ((is_sure & ~is_null).any(-1, keepdims=True) | is_sure.all(-1, keepdims=True))
    )


def at(array: Array, rung: Array) -> Array:
    """From [rows, rungs, fields] to each field's own rung."""
    return np.take_along_axis(array, rung[:, None], 1)[:, 0]
