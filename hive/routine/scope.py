"""Which inputs a routine's examples speak for. No rung serves any other.

A stranger is known by itself. Drift is known from the latest inputs, and ends once they are usual again.
"""

import math
import re
import warnings
from bisect import bisect
from collections import Counter, deque
from collections.abc import Sequence
from typing import Generic, NamedTuple

import numpy as np

from hive.core.interfaces import T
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
USUAL_STRANGERS = 0.04  # of inputs like the examples, about
ECHOED = 0.15  # of an input's words and pairs
MIX_EVERY = 20  # inputs
NOT_LETTERS = re.compile(r"[\W\d_]+")

Guess = tuple[str, ...]  # the name of the best label in each field


def letters_of(text: str) -> int:
    """Texts with the same letters count once, so a repeat is no sign of drift."""
    return hash(NOT_LETTERS.sub("", text.casefold()))


def guess_of(labels: Sequence[Offer]) -> Guess:
    return tuple([name_of(offer.value) for offer in labels])


class Latest(Generic[T]):
    """Something about each of the latest inputs, in a ring. A repeat takes away its earlier copy's."""

    def __init__(self) -> None:
        self.held, self._places, self._letters = dict[int, T](), dict[int, int](), [0] * LATEST
        self.place = -1  # of the newest

    def make_room(self, letters: int) -> list[tuple[int, T]]:
        """Moves `place` on, and returns what has left, with the place that it had."""
        self.place, left = (self.place + 1) % LATEST, []
        for place in (self.place, self._places.get(letters)):
            if place in self.held:
                left.append((place, self.held.pop(place)))
                del self._places[self._letters[place]]
        self._places[letters], self._letters[self.place] = self.place, letters
        return left


class Echoes:
    """Notices, with no encoder, the inputs that may be in a template. `Watch` then looks at their vectors."""

    def __init__(self) -> None:
        self._latest, self._holders = Latest[list[int]](), dict[int, int]()

    def is_echoed(self, letters: int, rare: list[int], n_words: int) -> bool:
        """Whether much of it is rare among the examples, and yet was in two of the latest inputs."""
        holders, echoed = self._holders, 0
        for _, words in self._latest.make_room(letters):
            for word in words:
                if left := holders.pop(word) - 1:
                    holders[word] = left
        for word in rare:
            holders[word] = n = holders.get(word, 0) + 1
            echoed += n > 2
        self._latest.held[self._latest.place] = rare
        return echoed > ECHOED * n_words


class Influx:
    """While strangers are far commoner than among the examples, the encoder looks at every input."""

    def __init__(self) -> None:
        self._latest, self._count = deque[bool](), 0

    def lasts(self, is_stranger: bool) -> bool:
        self._latest.append(is_stranger)
        self._count += is_stranger - (len(self._latest) > LATEST and self._latest.popleft())
        return self._count > FEWEST + USUAL_STRANGERS * FAR_COMMONER * len(self._latest)


class Sighting(NamedTuple):
    """An input as the encoder sees it."""

    vector: Array
    similar: Array  # to each of the examples
    second: float  # the likeness to the second nearest, since a template may quote the nearest
    typicality: float


class Watch:
    """Sees each input of one opened routine in turn. One that was not embedded counts as usual."""

    def __init__(self, routine: Routine) -> None:
        self._memory, self._latest = routine.memory, Latest[tuple[Guess, int]]()  # with its band
        self._vectors, self._embedded = np.zeros((LATEST, routine.encoder.width), np.float32), set[int]()
        self._bands, self._guesses, self._withheld = [0] * (len(BANDS) + 1), dict[Guess, int](), set[int]()
        usual = routine.memory.mix.counts.values()
        self._shares = [{name: n / sum(own.values()) for name, n in own.items()} for own in usual]

    @property
    def has_drifted(self) -> bool:
        return len(self._withheld) >= FEWEST

    def see(self, letters: int, guess: Guess, sighting: Sighting | None) -> str:
        """Why it is withheld, or nothing."""
        latest, guesses = self._latest, self._guesses
        for place, (old, band) in latest.make_room(letters):
            self._bands[band] -= 1
            if left := guesses.pop(old) - 1:
                guesses[old] = left
            self._withheld.discard(place)
            self._embedded.discard(place)
        band = bisect(BANDS, sighting.typicality) if sighting else len(BANDS)
        near = self._nearer(sighting) if sighting else []
        is_crowded = bool(near) and not self._memory.is_grouped and self._is_crowded(near, guess)
        latest.held[latest.place], guesses[guess] = (guess, band), guesses.get(guess, 0) + 1
        self._bands[band] += 1
        if not sighting:
            return ""
        self._vectors[latest.place] = sighting.vector
        self._embedded.add(latest.place)
        if is_crowded or self._has_swollen(band):
            self._withheld.add(latest.place)
            return DRIFTED
        # One that is only near the withheld does not join them, so that this ends.
        return DRIFTED if self.has_drifted and not self._withheld.isdisjoint(near) else ""

    def _nearer(self, sighting: Sighting) -> list[int]:
        """The places of the latest inputs that are nearer to this one than the examples are."""
        is_near = np.einsum("vw,w->v", self._vectors, sighting.vector) > sighting.second
        return [place for place in is_near.nonzero()[0].tolist() if place in self._embedded]

    def _has_swollen(self, band: int) -> bool:
        """Whether inputs that are as untypical as this have become far commoner than among the examples."""
        if band == len(BANDS):
            return False
        usual, found = BANDS[band] - (0, *BANDS)[band], self._bands[band] / (n := len(self._latest.held))
        is_surprising = surprise(found, n, usual, len(self._memory.usual)) > -math.log(CHANCE)
        return found >= FAR_COMMONER * usual and is_surprising

    def _is_crowded(self, near: list[int], guess: Guess) -> bool:
        """Whether too many of the latest inputs are nearer to this one than the examples are.

        So it is with texts in one template, however typical each looks. The test is an exact one of ranks.
        It counts only inputs and examples with the same guess, so that a changed mix does not trip it.
        """
        inputs = self._guesses.get(guess, 0) + sum(self._latest.held[place][0] != guess for place in near)
        share = min((usual.get(name, 0) for usual, name in zip(self._shares, guess, strict=False)), default=1)
        examples, n = max(round(share * self._memory.size), 2), len(near)
        # Of the ways to choose the nearest `n + 1`, those that hold one example at most.
        ways = math.comb(inputs, n + 1) + examples * math.comb(inputs, n)
        return ways / math.comb(inputs + examples, n + 1) < CHANCE


class Alarm:
    """Counts the latest guesses, and says what has drifted. Each kind of drift is also a warning, once."""

    def __init__(self, routine: Routine) -> None:
        paths = [json_path(field.place) for field in routine.fields if field.form == "label"]
        self._mix, self._guesses = routine.memory.mix, [deque[str](maxlen=LATEST_GUESSES) for _ in paths]
        self._paths = paths
        self._n_seen, self._change, self._warned = 0, "", set[bool]()

    def drift(self, guess: Guess, has_drifted: bool) -> str | None:
        for guesses, name in zip(self._guesses, guess, strict=True):
            guesses.append(name)
        self._n_seen += 1
        if not self._n_seen % MIX_EVERY:
            self._change = (
                self._mix.change(dict(zip(self._paths, map(Counter, self._guesses), strict=True))) or ""
            )
        if not (said := STRANGE if has_drifted else self._change):
            return None
        if has_drifted not in self._warned:
            self._warned.add(has_drifted)
            warnings.warn(f"{said} {AUDIT}", stacklevel=2)
        return said
