"""Which inputs a routine's examples speak for. No rung serves any other.

A stranger is known by itself. Drift is known from the latest inputs, and ends once they are usual again.
"""

import math
import re
import warnings
from bisect import bisect
from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hive.core.records import json_path
from hive.routine.arrays import Array
from hive.routine.drift import AUDIT, DRIFTED, surprise
from hive.routine.fields import Offer, name_of
from hive.routine.routine import Routine

UNLIKE = "the input is unlike every example"
STRANGE = (
    "The inputs have drifted from the routine's examples, so the strange ones are withheld. If they share "
    "some text, such as a template or a signature, take it out or learn from examples that have it."
)

LATEST, LATEST_GUESSES = 100, 300  # the inputs that are compared with the examples, and those for the mix
BANDS = (0.05, 0.15)  # of typicality: the strangest twentieth of the examples, and the next tenth
FAR_COMMONER = 3  # times
CHANCE = 1e-5  # at most, that a test withholds an input when nothing has drifted
FEWEST = 3  # inputs that are withheld among the latest, before drift is reported
NOT_LETTERS = re.compile(r"[\W\d_]+")

# Texts with the same letters count once, so a repeat is no sign of drift. `band` is -1 in an unused row.
RECENT = np.dtype([("letters", int), ("guess", int), ("band", int), ("is_withheld", bool)])


class Sighting(NamedTuple):
    doubt: str  # why the input is not served, or nothing
    drift: str | None  # what has changed in the latest inputs


class Watch:
    """Sees each input of one opened routine in turn."""

    def __init__(self, routine: Routine) -> None:
        self._memory, self._n_seen, self._warned = routine.memory, 0, set[bool]()
        paths = [json_path(field.place) for field in routine.fields if field.form == "label"]
        self._vectors = np.zeros((LATEST, routine.encoder.width), np.float32)
        self._recent = np.full(LATEST, np.array((0, 0, -1, False), RECENT))
        self._guesses, self._guessed = deque[list[str]](), {path: Counter[str]() for path in paths}

    def see(self, text: str, vector: Array, similar: Array, labels: Sequence[Offer]) -> Sighting:
        """`labels` are the classifier's offers."""
        memory, recent, place = self._memory, self._recent, self._n_seen % LATEST
        names = [name_of(offer.value) for offer in labels]
        letters = hash(NOT_LETTERS.sub("", text.casefold()))
        recent["band"][recent["letters"] == letters] = recent["band"][place] = -1
        guess, band = hash(tuple(names)), bisect(BANDS, memory.typicality(similar))
        is_crowded = not memory.is_grouped and self._is_crowded(vector, similar, guess, names)
        recent[place], self._vectors[place] = (letters, guess, band, False), vector
        recent["is_withheld"][place] = is_withheld = is_crowded or self._has_swollen(band)
        is_withheld = is_withheld or self._follows_the_withheld(vector, similar)
        self._n_seen += 1
        doubt = UNLIKE if memory.is_stranger(similar, labels) else DRIFTED if is_withheld else ""
        return Sighting(doubt, self._drift(names))

    def _withheld(self) -> Array:
        return np.flatnonzero(self._recent["is_withheld"] & (self._recent["band"] >= 0))

    def _follows_the_withheld(self, vector: Array, similar: Array) -> bool:
        """Whether it is nearer to one of them than to the examples. It does not join them, so this ends."""
        withheld = self._vectors[self._withheld()]
        return len(withheld) >= FEWEST and np.einsum("vw,w->v", withheld, vector).max() > self._second(
            similar
        )

    def _second(self, similar: Array) -> float:
        """The likeness to the second nearest example, since a template may quote the nearest."""
        size = self._memory.size
        return float(np.partition(similar[:size], -min(2, size))[-2:].min())

    def _has_swollen(self, band: int) -> bool:
        """Whether inputs that are as untypical as this have become far commoner than among the examples."""
        if band == len(BANDS):
            return False
        bands, usual = self._recent["band"], BANDS[band] - (0, *BANDS)[band]
        found = int((bands == band).sum()) / (n := int((bands >= 0).sum()))
        is_surprising = surprise(found, n, usual, len(self._memory.usual)) > -math.log(CHANCE)
        return found >= FAR_COMMONER * usual and is_surprising

    def _is_crowded(self, vector: Array, similar: Array, guess: int, names: list[str]) -> bool:
        """Whether too many of the latest inputs are nearer to this one than the examples are.

        So it is with texts in one template, however typical each looks. The test is an exact one of ranks.
        It counts only inputs and examples with the same guess, so that a changed mix does not trip it.
        """
        memory, is_used = self._memory, self._recent["band"] >= 0
        is_near = is_used & (np.einsum("vw,w->v", self._vectors, vector) > self._second(similar))
        if not (near := int(is_near.sum())):
            return False
        inputs = int((is_near | (is_used & (self._recent["guess"] == guess))).sum())
        counts = zip(memory.mix.counts.values(), names, strict=False)
        share = min((usual.get(name, 0) / sum(usual.values()) for usual, name in counts), default=1)
        examples = max(round(share * memory.size), 2)
        # Of the ways to choose the nearest `near + 1`, those that hold one example at most.
        ways = math.comb(inputs, near + 1) + examples * math.comb(inputs, near)
        return ways / math.comb(inputs + examples, near + 1) < CHANCE

    def _drift(self, names: list[str]) -> str | None:
        """Each kind of drift is also a warning, the first time."""
        self._guesses.append(names)
        for counts, name in zip(self._guessed.values(), names, strict=True):
            counts[name] += 1
        if len(self._guesses) > LATEST_GUESSES:
            for counts, name in zip(self._guessed.values(), self._guesses.popleft(), strict=True):
                counts[name] -= 1
        is_strange = len(self._withheld()) >= FEWEST
        if not (said := STRANGE if is_strange else self._memory.mix.change(self._guessed)):
            return None
        if is_strange not in self._warned:
            self._warned.add(is_strange)
            warnings.warn(f"{said} {AUDIT}", stacklevel=2)
        return said
