"""A routine's solvers. To add one that needs no model, subclass `Fitted` and name it in `learn(solvers=)`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from hive.cascade.background import in_background
from hive.core.interfaces import Steps, single
from hive.core.records import Attempt, Draft, Report, Usage
from hive.routine import generating
from hive.routine.fields import FieldSpec, Offer
from hive.routine.framing import text_of
from hive.routine.routine import Input, ModelSolver, StoredSolver
from hive.routine.tagger import request_for, words_of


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
    """The classifier on the encoder's vector, and the tagger on a model's states. It writes nothing."""

    def propose(self, given: Input) -> Steps[tuple[Attempt, list[Offer]]]:
        routine, read, spans = given.routine, Draft(""), []
        if tagger := routine.tagger:
            text = text_of(given.task)
            read = yield from single(given.tier, request_for(text, tagger.layers, tagger.twice))
            fields = [field for field in routine.fields if field.is_span]
            spans = tagger.offers(fields, words_of(text, read), routine.memory.oddity(given.similar))
        name = given.cascade.tiers[given.tier].name
        return _attempt(given, name, read.usage), routine.in_order(given.labels, spans)


@dataclass(frozen=True)
class Generator(ModelSolver):
    """A language model or an endpoint, which is shown the nearest examples and the guesses so far."""

    shots: int = generating.SHOTS

    def propose(self, given: Input) -> Steps[tuple[Attempt, list[Offer]]]:
        routine, task, similar, _, best, cascade, tier = given
        helped = generating.with_help(routine, task, similar, best, self.shots, cascade.tiers[tier].scores)
        result = yield from generating.consult(routine, cascade, tier, helped)
        said, oddity = generating.said_in(routine, result), routine.memory.oddity(similar)
        attempt = replace(generating.deciding(result), stage="escalate" if tier else "solve")
        attempt = replace(attempt, sureness=result.confidence)
        return attempt, generating.offers_of(routine, task, said, best, oddity)


def _attempt(given: Input, name: str, usage: Usage) -> Attempt:
    return Attempt("solve", given.tier, name, Draft("", usage=usage), Report())
