"""A routine's solvers. To add one that needs no model, subclass `Fitted` and name it in `learn(solvers=)`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hive.cascade.background import in_background
from hive.core.interfaces import Steps, single
from hive.core.records import Attempt, Draft, Report, Usage
from hive.routine import generating
from hive.routine.classifier import HEAD, NGRAMS, label_offers, prefill
from hive.routine.fields import FieldSpec, Offer
from hive.routine.framing import text_of
from hive.routine.routine import Input, ModelSolver, StoredSolver
from hive.routine.tagger import request_for, words_of

NOTHING, NO_REPORT = Draft(""), Report()


class Fitted(StoredSolver):
    """Learns from the texts alone, and takes a rung below the models."""

    @classmethod
    def fit(cls, fields: Sequence[FieldSpec], texts: Sequence[str], keys: Sequence[list[Any]]) -> Self:
        """`keys` has, for each text, each field's value."""
        raise NotImplementedError

    def offers(self, fields: Sequence[FieldSpec], text: str) -> list[Offer]:
        """Its best value for each field, however unsure. The evidence says how sure it is."""
        raise NotImplementedError

    def propose(self, given: Input) -> Steps[tuple[Attempt, list[Offer]]]:
        def timed() -> tuple[Attempt, list[Offer]]:
            began = time.perf_counter()
            offers = self.offers(given.routine.fields, text_of(given.task))
            return _attempt(given, self.name, Usage(seconds=time.perf_counter() - began)), offers

        return in_background(timed, in_line=True)


@dataclass(frozen=True)
class Reader(ModelSolver):
    """The classifier for labels, and the tagger on a model's states for spans. It writes nothing."""

    def propose(self, given: Input) -> Steps[tuple[Attempt, list[Offer]]]:
        routine, reading, read = given.routine, given.reading, None
        offers, name = reading.labels, "n-grams" if reading.stage == NGRAMS else routine.encoder.name
        if reading.spans:
            offers = routine.in_order(offers, reading.spans)
        elif tagger := routine.tagger:
            text = text_of(given.task)
            read = yield from single(given.tier, request_for(text, tagger.layers, tagger.twice))
            offers = routine.in_order(
                offers, tagger.offers(routine.fields, words_of(text, read), reading.oddity)
            )
        elif reading.scores is not None and routine.classifier and (head := routine.head):
            request = prefill(head, text_of(given.task), len(routine.memory.reach.shares))
            read = yield from single(given.tier, request)
            scores = head.scores(read.states.reshape(1, -1), reading.scores)
            graded = routine.classifier.graded(HEAD, routine.fields, scores, np.array([reading.oddity]))
            [offers] = label_offers(routine.fields, scores, graded.evidence)
        if read:
            return _attempt(given, given.cascade.tiers[given.tier].name, read.usage), offers
        return Attempt("solve", given.tier, name, NOTHING, NO_REPORT), offers


@dataclass(frozen=True)
class Generator(ModelSolver):
    """A language model or an endpoint, which is shown the nearest examples and the guesses so far."""

    shots: int = generating.SHOTS

    def propose(self, given: Input) -> Steps[tuple[Attempt, list[Offer]]]:
        routine, task, reading, best, cascade, tier = given
        assert reading.similar is not None
        helped = generating.with_help(
            routine, task, reading.similar, best, self.shots, cascade.tiers[tier].scores
        )
        result = yield from generating.consult(routine, cascade, tier, helped)
        said = generating.said_in(routine, result)
        attempt = replace(generating.deciding(result), stage="escalate" if tier else "solve")
        attempt = replace(attempt, sureness=result.confidence)
        return attempt, generating.offers_of(routine, task, said, best, reading.oddity)


def _attempt(given: Input, name: str, usage: Usage) -> Attempt:
    return Attempt("solve", given.tier, name, Draft("", usage=usage), NO_REPORT)
