"""Reads fields from a text's hidden states. A value is a span, so none can be invented.

Each word has three scores for a field: as its start, inside it, and as its end. A span's score is their sum,
and that of the field's absence is 0.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hive.checks.source import Reading, Span
from hive.checks.source.lookup import Source
from hive.checks.source.spans import copy_around
from hive.routine.arrays import Array
from hive.routine.slots import Offer, Slot
from hive.routine.words import Words

CANDIDATES = 24  # the best spans, among which those with equal values are added up
SUREST = 1e-5
ABSENT = Reading(None, (0, 0))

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
    source = Source(words.text, {})
    scored = [_candidates(slot, words, source, own) for slot, own in zip(slots, by_slot, strict=True)]
    offers, taken = {}, list[Span]()
    for n in sorted(range(len(slots)), key=lambda n: -_shares(slots[n], scored[n], [])[1]):
        offers[n] = offer = _offer(slots[n], scored[n], [] if slots[n].overlaps else taken, oddity)
        if offer.value is None and source.unread(slots[n].shape):
            offers[n] = Offer(None, ())
        taken += [offer.span] if offer.span and not slots[n].overlaps else []
    return [offers[n] for n in range(len(slots))]


def readings_of(slot: Slot, source: Source) -> list[Reading]:
    """A head picks words and does not interpret them, so a sign that is only likely has its rival too."""
    readings = source.values(slot.shape)
    settled = {reading.span for reading in readings if not reading.rivals}
    return [
        r._replace(rivals=(-r.value,)) if slot.form == "number" and r.value < 0 and not r.unsigned else r
        for r in readings
        if not (r.rivals and r.span in settled)
    ]


def covering(spans: Array, span: Span) -> tuple[int, int]:
    """The first and the last of the words that a span touches."""
    first, after = np.searchsorted(spans[:, 1], span[0], "right"), np.searchsorted(spans[:, 0], span[1])
    return int(first), int(after) - 1


def _candidates(slot: Slot, words: Words, source: Source, scores: Array) -> Scored:
    """The best first."""
    start, inside, end = scores.T
    so_far = np.cumsum(inside)
    opening, closing = start + inside - so_far, end + so_far  # a span's score is one of each
    if slot.form == "text":
        if not slot.cuts_numerals:
            is_cut = words.within_numerals()
            opening[is_cut[:-1]] = closing[is_cut[1:]] = -np.inf
        return list(_texts(slot, words, opening, closing))

    def score(reading: Reading) -> float:
        """A head that never saw a sign scores the digits, and they stand for the signed number."""
        places = (covering(words.spans, span) for span in (reading.span, reading.unsigned) if span)
        return float(max(opening[first] + closing[last] for first, last in places))

    return sorted(((score(r), r) for r in readings_of(slot, source)), key=lambda pair: -pair[0])


def _texts(slot: Slot, words: Words, opening: Array, closing: Array) -> Iterator[tuple[float, Reading]]:
    n, width = len(opening), min(slot.longest, len(opening))
    padded = np.concatenate([closing, np.full(width, -np.inf)])
    table = opening[:, None] + padded[np.arange(n)[:, None] + np.arange(width)]  # by first word and length
    for cell in np.argsort(-table, axis=None)[:CANDIDATES].tolist():
        first, more = divmod(cell, width)
        if table[first, more] > -np.inf:
            span = int(words.spans[first, 0]), int(words.spans[first + more, 1])
            yield table[first, more], copy_around(words.text, span, slot.unclear_sign)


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
    return Offer(best.value, () if best.rivals else evidence, best.span)  # one of two readings is a guess
