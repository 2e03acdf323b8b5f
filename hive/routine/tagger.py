"""Reads fields from the hidden states of a text's words. A value is a span, so none can be invented.

Each word has three scores for a field: as its start, inside it, and as its end. A span's score is their sum,
and that of the field's absence is 0. In a list, a span's score is the least of them.
"""

import math
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hive.checks.source import Reading, Span
from hive.checks.source.lookup import Source
from hive.checks.source.spans import CHUNK, copy_around
from hive.core.errors import TaskError
from hive.core.records import Draft, Request
from hive.models.embedder import Embedder
from hive.routine import lists
from hive.routine.arrays import Array
from hive.routine.fields import FieldSpec, Offer

INNER_MARK = re.compile(r"(?<=\d)[.,](?=\d)")
SHAPES, LINES, STRETCHES = 12, 12, 6
LAYOUT = 4 + SHAPES + LINES + STRETCHES  # the numbers that say how a word is written, and where
CANDIDATES = 24  # the best spans, among which those with equal values are added up
SUREST = 1e-5
ABSENT = Reading(None, (0, 0))

Scored = list[tuple[float, Reading]]


class Words(NamedTuple):
    text: str
    spans: Array  # [words, 2]
    states: Array  # [words, layers, 3 x width]: at a word's first token, its last, and the one after it

    def features(self, layers: list[int] | slice = slice(None)) -> Array:
        states = self.states[:, layers]
        flat = states.reshape(len(states), states.shape[1] * states.shape[2])
        return np.hstack([flat, _layout(self.text, self.spans)], dtype=np.float32)

    def within_numerals(self) -> Array:
        """For the start of each word, and then for the end of the text."""
        inside = [at for mark in INNER_MARK.finditer(self.text) for at in mark.span()]
        return np.append(np.isin(self.spans[:, 0], inside), False)


def spans_in(text: str) -> Array:
    found = [word.span() for word in CHUNK.finditer(text) if word[0].strip()]
    return np.array(found, int).reshape(-1, 2)


def request_for(text: str, layers: tuple[int, ...], twice: bool) -> Request:
    """A token sees only what came before it, so in a second copy it has seen the whole text."""
    return Request(f"{text}\n {text}\n" if twice else f"\n{text}\n", layers=layers, every=True)


def words_of(text: str, read: Draft) -> Words:
    if (start := "".join(read.pieces).rfind(text)) < 0:
        raise TaskError("the model's tokenizer changes this text, so no value can be placed in it")
    return _words(text, np.cumsum([len(piece) for piece in read.pieces]) - start, read.states)


def encoded_words(embedder: Embedder, text: str, layers: tuple[int, ...]) -> Words | None:
    """None if the encoder finds no token in it."""
    [(offsets, states)] = embedder.states([text], layers)
    return _words(text, offsets[:, 1], states) if len(states) else None


def _words(text: str, ends: Array, states: Array) -> Words:
    """From each token's end in the text, and its states."""
    spans = spans_in(text)
    first, last = (np.searchsorted(ends, at, "right") for at in (spans[:, 0], spans[:, 1] - 1))
    states = (states / np.sqrt((states**2).mean(-1, keepdims=True) + 1e-12)).astype(np.float16)
    parts = [states.take(at, 0, mode="clip") for at in (first, last, last + 1)]
    return Words(text, spans, np.concatenate(parts, axis=-1))


def _layout(text: str, spans: Array) -> Array:
    layout, n, line = np.zeros((len(spans), LAYOUT), np.float32), len(spans), 0
    edges = [0, *spans.ravel().tolist(), len(text)]
    gaps = ["\n", *(text[a:b] for a, b in zip(edges[2:-2:2], edges[3:-1:2], strict=True)), "\n"]
    for row, (start, end) in enumerate(spans.tolist()):
        before, after = gaps[row], gaps[row + 1]
        line += bool(row and "\n" in before)
        layout[row, :4] = "\n" in before, "\n" in after, bool(before), bool(after)
        places = _shape(text[start:end]), SHAPES + min(line, LINES - 1), SHAPES + LINES + STRETCHES * row // n
        layout[row, 4:][list(places)] = 1
    return layout


def _shape(word: str) -> int:
    tests = word.isdigit(), word.isupper(), word[0].isupper(), word.isalpha()
    return tests.index(True) if any(tests) else len(tests) + zlib.crc32(word.encode()) % (SHAPES - len(tests))


@dataclass(frozen=True)
class Tagger:
    layers: tuple[int, ...]
    twice: bool
    weights: Array  # [features, fields x 3]
    bias: Array
    on_encoder: bool = False  # it reads the states of the routine's encoder, and of no language model

    def offers(self, fields: Sequence[FieldSpec], words: Words | None, oddity: float) -> list[Offer]:
        """For those of the fields that are spans. With no words, nothing could be read."""
        fields = [field for field in fields if field.is_span]
        if not words:
            return [Offer(None, ())] * len(fields)
        scores = np.einsum("wf,fs->ws", words.features(), self.weights) + self.bias
        return span_offers(fields, words, scores, oddity)


def span_offers(fields: Sequence[FieldSpec], words: Words, scores: Array, oddity: float) -> list[Offer]:
    """The surest field chooses first, and the others keep off its words unless examples shared some."""
    by_field = scores.astype(float).reshape(len(scores), len(fields), 3).swapaxes(0, 1)
    source = Source(words.text, {})
    plain = [n for n, field in enumerate(fields) if not field.is_list]
    scored = {n: _candidates(fields[n], words, source, by_field[n]) for n in plain}
    offers, taken = _list_offers(fields, words, source, by_field, oddity), list[Span]()
    for n in sorted(plain, key=lambda n: -_shares(fields[n], scored[n], [])[1]):
        offers[n] = offer = _offer(fields[n], scored[n], [] if fields[n].overlaps else taken, oddity)
        if offer.value is None and source.unread(fields[n].shape):
            offers[n] = Offer(None, ())
        taken += [offer.span] if offer.span and not fields[n].overlaps else []
    return [offers[n] for n in range(len(fields))]


def readings_of(field: FieldSpec, source: Source) -> list[Reading]:
    """The tagger only picks words, so a sign that is no more than likely has its rival too."""
    readings = source.values(field.shape)
    settled = {reading.span for reading in readings if not reading.rivals}
    return [
        r._replace(rivals=(-r.value,)) if field.form == "number" and r.value < 0 and not r.unsigned else r
        for r in readings
        if not (r.rivals and r.span in settled)
    ]


def covering(spans: Array, span: Span) -> tuple[int, int]:
    """The first and the last of the words that a span touches."""
    first, after = np.searchsorted(spans[:, 1], span[0], "right"), np.searchsorted(spans[:, 0], span[1])
    return int(first), int(after) - 1


def _candidates(field: FieldSpec, words: Words, source: Source, scores: Array) -> Scored:
    """The best first."""
    start, inside, end = scores.T
    so_far = np.cumsum(inside)
    opening, closing = start + inside - so_far, end + so_far  # a span's score is one of each
    if field.form == "text":
        if not field.cuts_numerals:
            is_cut = words.within_numerals()
            opening[is_cut[:-1]] = closing[is_cut[1:]] = -np.inf
        return list(_texts(field, words, opening, closing))

    def score(reading: Reading) -> float:
        """A tagger that never saw a sign scores the digits, and they stand for the signed number."""
        places = (covering(words.spans, span) for span in (reading.span, reading.unsigned) if span)
        return float(max(opening[first] + closing[last] for first, last in places))

    return sorted(((score(r), r) for r in readings_of(field, source)), key=lambda pair: -pair[0])


def _texts(field: FieldSpec, words: Words, opening: Array, closing: Array) -> Iterator[tuple[float, Reading]]:
    table = opening[:, None] + _ahead(closing, field.longest)
    for cell in np.argsort(-table, axis=None)[:CANDIDATES].tolist():
        first, more = divmod(cell, table.shape[1])
        if table[first, more] > -np.inf:
            span = int(words.spans[first, 0]), int(words.spans[first + more, 1])
            yield table[first, more], copy_around(words.text, span, field.unclear_sign)


def _shares(
    field: FieldSpec, scored: Scored, taken: list[Span]
) -> tuple[dict[Any, tuple[float, Reading]], float]:
    """Each value's probability over all its places, with the likeliest of them. And the best span's own."""
    scores = np.array([*(score for score, _ in scored), 0 if field.is_optional or not scored else -np.inf])
    shares = (weights := np.exp(scores - scores.max())) / weights.sum()
    found: dict[Any, tuple[float, Reading]] = {}
    for share, reading in zip(shares.tolist(), [*(reading for _, reading in scored), ABSENT], strict=True):
        if any(start < reading.span[1] and reading.span[0] < end for start, end in taken):
            reading, share = ABSENT, share * field.is_optional
        so_far, first = found.get(reading.value, (0, reading))
        found[reading.value] = so_far + share, first
    return found, float(shares[:-1].max(initial=0))


def _offer(field: FieldSpec, scored: Scored, taken: list[Span], oddity: float) -> Offer:
    share, best = max(_shares(field, scored, taken)[0].values(), key=lambda pair: pair[0])
    share, top = min(max(share, SUREST), 1 - SUREST), float(np.clip(scored[0][0] if scored else 0, -30, 30))
    evidence = math.log(share / (1 - share)) / 2, (-top if best is ABSENT else top) / 10, oddity
    if best is ABSENT:
        return Offer(None, evidence if field.is_optional else ())
    return Offer(best.value, () if best.rivals else evidence, best.span)  # one of two readings is a guess


def _list_offers(
    fields: Sequence[FieldSpec], words: Words, source: Source, scores: Array, oddity: float
) -> dict[int, Offer]:
    """The surest span chooses first, and a word is in one list at most unless examples shared some."""
    found: dict[int, list[Offer]] = {n: [] for n, field in enumerate(fields) if field.is_list}
    spans = [(*one, n) for n in found for one in _list_candidates(fields[n], words, source, scores[n])]
    shared = np.zeros(len(words.text), bool)
    taken = {n: shared.copy() if fields[n].overlaps else shared for n in found}
    for score, reading, n in sorted(spans, key=lambda one: -one[0]):
        if not (own := taken[n][slice(*reading.span)]).any():
            own[:], one = True, lists.item(reading.value, score, oddity, reading.span)
            found[n].append(lists.as_guess(one) if reading.rivals else one)
    return {
        n: lists.list_offer(fields[n], items if fields[n].repeats else _distinct(items), oddity)
        for n, items in found.items()
    }


def _list_candidates(field: FieldSpec, words: Words, source: Source, scores: Array) -> Scored:
    """The likely spans, or else the best one."""
    start, inside, end = scores.T.copy()
    if field.form != "text":
        runs = ((r, *covering(words.spans, r.unsigned or r.span)) for r in readings_of(field, source))
        scored = [(float(min(start[a], end[b], *inside[a : b + 1])), r) for r, a, b in runs]
        least = min(lists.FLOOR, max((score for score, _ in scored), default=0))
        return [pair for pair in scored if pair[0] >= least]
    if not field.cuts_numerals:
        is_cut = words.within_numerals()
        start[is_cut[:-1]] = end[is_cut[1:]] = -np.inf
    inside, end = (_ahead(part, field.longest) for part in (inside, end))
    table = np.minimum(start[:, None], np.minimum(np.minimum.accumulate(inside, 1), end))
    firsts, more = np.nonzero((table >= min(lists.FLOOR, table.max(initial=-np.inf))) & (table > -np.inf))
    places = zip(words.spans[firsts, 0].tolist(), words.spans[firsts + more, 1].tolist(), strict=True)
    readings = (copy_around(words.text, span, field.unclear_sign) for span in places)
    return list(zip(table[firsts, more].tolist(), readings, strict=True))


def _ahead(scores: Array, longest: int) -> Array:
    """[words, lengths]: the score of the word at which a span of that start and length ends."""
    n, width = len(scores), min(longest, len(scores))
    padded = np.concatenate([scores, np.full(width, -np.inf)])
    return np.asarray(padded[np.arange(n)[:, None] + np.arange(width)])


def _distinct(items: list[Offer]) -> list[Offer]:
    """Each value is as sure as its surest place, and stands at its first."""
    firsts = {one.value: one.span for one in sorted(items, key=lambda one: one.span or (), reverse=True)}
    return [one._replace(span=firsts.pop(one.value)) for one in items if one.value in firsts]
