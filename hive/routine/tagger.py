"""Reads fields from a text's hidden states. A value is a span, so none can be invented.

Each word has three scores for a field: as its start, inside it, and as its end. A span's score is their sum,
and that of the field's absence is 0.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hive.checks.source.dates import dates_in, order_of
from hive.checks.source.numbers import numbers_in
from hive.checks.source.reading import Reading
from hive.routine.arrays import Array
from hive.routine.slots import Offer, Slot
from hive.routine.words import Words

CANDIDATES = 24  # the best spans, among which those with equal values are added up
SUREST = 1e-5
ABSENT = Reading(None, (0, 0))

Span = tuple[int, int]
Scored = list[tuple[float, Reading]]


@dataclass(frozen=True)
class Tagger:
    layers: tuple[int, ...]
    twice: bool
    weights: Array  # [features, slots x 3]
    bias: Array

    def offers(self, slots: Sequence[Slot], words: Words, oddity: float) -> list[Offer]:
        scores = np.einsum("wf,fs->ws", words.features(), self.weights) + self.bias
        return span_offers(slots, words, scores, oddity)


def span_offers(slots: Sequence[Slot], words: Words, scores: Array, oddity: float) -> list[Offer]:
    """The surest field chooses first, and the others keep off its words unless examples shared some."""
    by_slot = scores.astype(float).reshape(len(scores), len(slots), 3).swapaxes(0, 1)
    scored = [_candidates(slot, words, own) for slot, own in zip(slots, by_slot, strict=True)]
    offers, taken = {}, list[Span]()
    for n in sorted(range(len(slots)), key=lambda n: -_shares(slots[n], scored[n], [])[1]):
        offers[n] = offer = _offer(slots[n], scored[n], [] if slots[n].overlaps else taken, oddity)
        taken += [offer.span] if offer.span and not slots[n].overlaps else []
    return [offers[n] for n in range(len(slots))]


def readings_in(text: str, form: str, date_order: str | None) -> list[Reading]:
    return numbers_in(text) if form == "number" else dates_in(text, "date", date_order or order_of(text))


def covering(spans: Array, span: tuple[int, int]) -> tuple[int, int]:
    """The first and the last of the words that a span touches."""
    first, after = np.searchsorted(spans[:, 1], span[0], "right"), np.searchsorted(spans[:, 0], span[1])
    return int(first), int(after) - 1


def _candidates(slot: Slot, words: Words, scores: Array) -> Scored:
    """The best first."""
    start, inside, end = scores.T
    so_far = np.cumsum(inside)
    opening, closing = start + inside - so_far, end + so_far  # a span's score is one of each
    if slot.form == "text":
        if not slot.cuts_numerals:
            is_cut = words.within_numerals()
            opening[is_cut[:-1]] = closing[is_cut[1:]] = -np.inf
        return list(_texts(words, opening, closing, slot.longest))
    readings = readings_in(words.text, slot.form, slot.date_order)
    places = (covering(words.spans, reading.span) for reading in readings)
    scored = [(opening[i] + closing[j], reading) for reading, (i, j) in zip(readings, places, strict=True)]
    return sorted(scored, key=lambda pair: -pair[0])


def _texts(words: Words, opening: Array, closing: Array, longest: int) -> Iterator[tuple[float, Reading]]:
    n, width = len(opening), min(longest, len(opening))
    padded = np.concatenate([closing, np.full(width, -np.inf)])
    table = opening[:, None] + padded[np.arange(n)[:, None] + np.arange(width)]  # by first word and length
    for cell in np.argsort(-table, axis=None)[:CANDIDATES].tolist():
        first, more = divmod(cell, width)
        if table[first, more] > -np.inf:
            span = int(words.spans[first, 0]), int(words.spans[first + more, 1])
            yield table[first, more], Reading(words.text[slice(*span)], span)


def _shares(slot: Slot, scored: Scored, taken: list[Span]) -> tuple[dict[Any, tuple[float, Reading]], float]:
    """Each value's probability over all its places, with the likeliest of them. And the best span's own."""
    scores = np.array([*(score for score, _ in scored), 0 if slot.is_optional or not scored else -np.inf])
    shares = (weights := np.exp(scores - scores.max())) / weights.sum()
    found: dict[Any, tuple[float, Reading]] = {}
    for share, reading in zip(shares.tolist(), [*(reading for _, reading in scored), ABSENT], strict=True):
        if any(start < reading.span[1] and reading.span[0] < end for start, end in taken):
            reading, share = ABSENT, share * slot.is_optional
        so_far, first = found.get(reading.value, (0, reading))
        found[reading.value] = so_far + share, first
    return found, float(shares[:-1].max(initial=0))


def _offer(slot: Slot, scored: Scored, taken: list[Span], oddity: float) -> Offer:
    share, best = max(_shares(slot, scored, taken)[0].values(), key=lambda pair: pair[0])
    share, top = min(max(share, SUREST), 1 - SUREST), float(np.clip(scored[0][0] if scored else 0, -30, 30))
    evidence = math.log(share / (1 - share)) / 2, (-top if best is ABSENT else top) / 10, oddity
    if best is ABSENT:
        return Offer(None, evidence if slot.is_optional else ())
    return Offer(best.value, () if best.rivals else evidence, best.span)  # a date of two readings is a guess
