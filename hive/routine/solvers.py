"""A routine's solvers. To add one that needs no model, subclass `Fitted` and name it in `learn(solvers=)`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from hive.cascade.background import in_background
from hive.core.interfaces import Steps, single
from hive.core.records import Attempt, Draft, Report, Usage
from hive.routine import consulting
from hive.routine.framing import text_of
from hive.routine.routine import Input, ModelSolver, Solver
from hive.routine.slots import Offer, Slot
from hive.routine.words import request_for, words_of


class Fitted(Solver):
    """Learns from the texts alone, and takes a rung below the models."""

    @classmethod
    def fit(cls, slots: Sequence[Slot], texts: Sequence[str], keys: Sequence[list[Any]]) -> Self:
        """`keys` has, for each text, each field's value."""
        raise NotImplementedError

    def offers(self, slots: Sequence[Slot], text: str) -> list[Offer]:
        """Its best value for each field, however unsure. The evidence says how sure it is."""
        raise NotImplementedError

    def propose(self, given: Input) -> Steps[tuple[Attempt, list[Offer]]]:
        def timed() -> tuple[Attempt, list[Offer]]:
            began = time.perf_counter()
            offers = self.offers(given.routine.slots, text_of(given.task))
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
            slots = [slot for slot in routine.slots if slot.is_span]
            spans = tagger.offers(slots, words_of(text, read), routine.memory.oddity(given.similar))
        name = given.cascade.tiers[given.tier].name
        return _attempt(given, name, read.usage), routine.in_order(given.labels, spans)


@dataclass(frozen=True)
class Generator(ModelSolver):
    """A language model or an endpoint, which is shown the nearest examples and the guesses so far."""

    shots: int = consulting.SHOTS

    def propose(self, given: Input) -> Steps[tuple[Attempt, list[Offer]]]:
        routine, task, similar, _, best, cascade, tier = given
        helped = consulting.with_help(routine, task, similar, best, self.shots, cascade.tiers[tier].scores)
        result = yield from consulting.consult(routine, cascade, tier, helped)
        said, oddity = consulting.said_in(routine, result), routine.memory.oddity(similar)
        attempt = replace(consulting.deciding(result), stage="escalate" if tier else "solve")
        attempt = replace(attempt, sureness=result.confidence)
        return attempt, consulting.offers_of(routine, task, said, best, oddity)


def _attempt(given: Input, name: str, usage: Usage) -> Attempt:
    return Attempt("solve", given.tier, name, Draft("", usage=usage), Report())
