"""The engine that reads the texts of many tasks at once: by n-grams, and those in doubt by the encoder."""

import threading
import time
import unicodedata
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from hive.core.errors import TooLong
from hive.core.fingerprint import Fingerprint
from hive.core.records import Draft, Request, Usage
from hive.models.embedder import Embedder
from hive.routine import memory, policy
from hive.routine.arrays import Array
from hive.routine.calibration import Pick
from hive.routine.classifier import ENCODER, LEAST_TYPICAL, NGRAMS, Graded, by_field, label_offers
from hive.routine.drift import DRIFTED
from hive.routine.fields import FieldSpec, Offer
from hive.routine.memory import Near
from hive.routine.policy import Candidates, Ruling, Thresholds
from hive.routine.routine import Reading, Routine
from hive.routine.scope import UNLIKE, Alarm, Echoes, Influx, Sighting, Watch, guess_of, letters_of
from hive.routine.tagger import encoded_words

MOST_CHARACTERS, MOST_TAGGED = 1_000_000, 100_000
MOST_GROWTH = 18  # of a character, once it is normalised for n-grams
_BLAS, _controller = threading.Lock(), cache(ThreadpoolController)


class Found(NamedTuple):
    """For each of some texts, by the stage at which it stops."""

    stages: Array
    scores: Array  # this and the next two are as in `Graded`
    evidence: Array
    is_enough: Array
    oddity: Array
    typicality: Array
    is_stranger: Array

    def where(self, rows: Array) -> "Found":
        return Found(*(part[rows] for part in self))

    def with_rows(self, rows: Array, other: "Found") -> "Found":
        found = Found(*(part.copy() for part in self))
        for ours, theirs in zip(found, other, strict=True):
            ours[rows] = theirs
        return found

    def offers(self, fields: Sequence[FieldSpec]) -> list[list[Offer]]:
        return (
            label_offers(fields, self.scores, self.evidence) if self.scores.size else [[]] * len(self.scores)
        )


def by_ngrams(routine: Routine, scores: Array, coverage: Array) -> Found:
    """They cannot tell a stranger, so they leave the least typical texts to the encoder."""
    classifier, n = routine.classifier, len(scores)
    assert classifier and classifier.ngrams
    oddity, typicality = (of(classifier.ngrams.usual, coverage) for of in (memory.oddity, memory.typicality))
    graded = classifier.graded(NGRAMS, routine.fields, scores, oddity)
    graded.is_enough[typicality < LEAST_TYPICAL] = False
    return Found(np.full(n, NGRAMS), *graded, oddity, typicality, np.zeros(n, bool))


def by_encoder(routine: Routine, scores: Array, near: Near) -> Found:
    """`scores` have no columns if the routine has no labels."""
    known, n = routine.memory, len(scores)
    oddity, typicality = (of(known.usual, near.likeness) for of in (memory.oddity, memory.typicality))
    graded, best = Graded(scores, scores, np.ones(n, bool)), None
    if routine.classifier:
        graded = routine.classifier.graded(ENCODER, routine.fields, scores, oddity)
    if known.subject is not None:
        best = list(by_field(routine.fields, scores))[known.subject][1].max(1)
    return Found(np.full(n, ENCODER), *graded, oddity, typicality, known.is_stranger(near, best))


class ReaderTier:
    """A draft's `states` are its text's `Reading`. It writes nothing."""

    rewinds = scores = False
    capacity = 256

    def __init__(self, routine: Routine, embedder: Embedder, watches: bool = True) -> None:
        """Unless it `watches` for drift, a text's reading does not depend on the texts before it."""
        self._watches = watches
        self.name, self._routine, self._embedder = embedder.model.spec, routine, embedder
        self._watch, self._echoes, self._waiting = Watch(routine), Echoes(), list[Request]()
        self._alarm, self._influx = Alarm(routine), Influx()
        self.finds_neighbours = False  # of every text, for a tier that is shown them
        self.thresholds: Thresholds | None = None  # if its labels are the first rung's whole offer

    def describe(self) -> dict[str, Any]:
        return self._embedder.model.describe() | {"device": "CPU"}

    def fingerprint(self) -> Fingerprint:
        return self._embedder.fingerprint

    def sees(self) -> bool:
        return False

    def submit(self, request: Request) -> None:
        text, most = str(request.prompt), MOST_TAGGED if self._routine.tagger else MOST_CHARACTERS
        may_grow = most / MOST_GROWTH < len(text) <= most
        if (n := len(unicodedata.normalize("NFKC", text) if may_grow else text)) > most:
            raise TooLong(f"the text has {n:,} characters, and this routine reads {most:,} at most")
        self._waiting.append(request)

    def step(self) -> list[tuple[Request, Draft | Exception]]:
        requests, self._waiting, start = self._waiting, [], time.perf_counter()
        readings = self.read([str(request.prompt) for request in requests])
        usage = Usage(seconds=(time.perf_counter() - start) / len(requests))
        return [(r, Draft("", usage=usage, states=one)) for r, one in zip(requests, readings, strict=True)]

    def cancel(self, request: Request) -> None:
        self._waiting.remove(request)

    def interrupt(self) -> None:
        pass

    def close(self) -> None:
        self._waiting = []

    def read(self, texts: list[str]) -> list[Reading]:
        routine, n, letters = self._routine, len(texts), list(map(letters_of, texts))
        below, seen = np.zeros((n, 1), np.float32), None
        if routine.classifier and (ngrams := routine.classifier.ngrams):
            below = ngrams.scores(seen := ngrams.vocabulary.see(texts))
        if not (seen and routine.classifier and routine.classifier.stages):
            found, sightings = self._encoded(texts, below, np.arange(n))
            return list(self._readings(texts, letters, found, sightings, sightings.keys(), set()))

        found, sightings = by_ngrams(routine, below, seen.coverage), {}
        is_settled = found.is_enough
        is_echoed = list(map(self._echoes.is_echoed, letters, seen.rare, seen.n_words.tolist()))
        is_watched = ~is_settled | is_echoed
        if len(rows := np.flatnonzero(is_watched | self.finds_neighbours)):
            encoded, sightings = self._encoded(texts, below, rows)
            # A text that n-grams have settled keeps that answer, as it does in the certificate.
            found = found.with_rows(rows[climbs := ~is_settled[rows]], encoded.where(climbs))
        watched, strange = set(np.flatnonzero(is_watched).tolist()), set()
        is_in_influx = list(map(self._influx.lasts, found.is_stranger.tolist()))
        if len(rows := np.flatnonzero(is_settled & is_in_influx & self._watches)):
            encoded, more = self._encoded(texts, below, rows)
            sightings |= more
            watched |= more.keys()
            strange = set(rows[encoded.is_stranger].tolist())
        return list(self._readings(texts, letters, found, sightings, watched, strange))

    def _encoded(self, texts: list[str], below: Array, rows: Array) -> tuple[Found, dict[int, Sighting]]:
        routine, known = self._routine, self._routine.memory
        vectors = known.reach.vectors(self._embedder, [texts[row] for row in rows])
        with _one_thread():
            similar = vectors @ known.vectors.T
            scores = routine.classifier.scores(similar, below[rows]) if routine.classifier else similar[:, :0]
        found = by_encoder(routine, scores, near := memory.near_of(similar, known.size))
        sightings = map(Sighting, vectors, similar, near.second.tolist(), found.typicality.tolist())
        return found, dict(zip(rows.tolist(), sightings, strict=True))

    def _readings(
        self,
        texts: list[str],
        letters: list[int],
        found: Found,
        sightings: dict[int, Sighting],
        watched: Container[int],
        strange: Container[int],
    ) -> Iterator[Reading]:
        """`strange` are the rows that n-grams have settled, and that an influx of strangers has caught."""
        offers = found.offers(self._routine.fields)
        ruled = self._ruled(offers, found.evidence)
        plain = found.stages, found.is_enough, found.oddity, found.typicality, found.is_stranger
        rows = zip(*(part.tolist() for part in plain), strict=True)
        for row, (stage, is_enough, oddity, typicality, is_stranger) in enumerate(rows):
            sighting, guess = sightings.get(row), guess_of(offers[row])
            doubt, drift = "", None
            if self._watches:
                doubt = self._watch.see(letters[row], guess, sighting if row in watched else None)
                drift = self._alarm.drift(guess, self._watch.has_drifted or row in strange)
            doubt = UNLIKE if is_stranger else DRIFTED if row in strange else doubt
            yield Reading(
                offers[row],
                self._spans(texts[row], oddity),
                stage,
                None if is_enough or doubt else found.scores[row],
                sighting and sighting.similar,
                oddity,
                typicality,
                doubt,
                drift,
                ruled[row],
            )

    def _spans(self, text: str, oddity: float) -> list[Offer]:
        if not ((tagger := self._routine.tagger) and tagger.on_encoder):
            return []
        return tagger.offers(self._routine.fields, encoded_words(self._embedder, text, tagger.layers), oddity)

    def _ruled(
        self, offers: list[list[Offer]], evidence: Array
    ) -> Sequence[tuple[list[Pick], Ruling] | None]:
        """The policy is far quicker on a batch than on each of its rows."""
        if self.thresholds is None:
            return [None] * len(offers)
        fields = self._routine.fields
        absent = np.array([[offer.value is None for offer in own] for own in offers])
        choices = np.array([[f.choice(o.value) for f, o in zip(fields, own, strict=True)] for own in offers])
        chances = self._routine.rungs[0].calibration.chances(evidence, absent)
        candidates = Candidates(chances[:, None], absent[:, None], choices[:, None])
        picks = (list(map(Pick, *pair)) for pair in zip(offers, chances.tolist(), strict=True))
        return list(zip(picks, policy.decide(candidates, self.thresholds).by_row(), strict=True))


@contextmanager
def _one_thread() -> Iterator[None]:
    """BLAS's idle threads would spin against a model's. Its limit is the whole process's, hence the lock."""
    with _BLAS, _controller().limit(limits=1, user_api="blas"):
        yield
