"""Has the models read and answer examples. Nothing is asked twice, even by a later attempt at the routine."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from hive.core.errors import HiveError, TaskError
from hive.core.interfaces import Steps, single
from hive.core.task import Task
from hive.models.embedder import Embedder
from hive.offline.ranking import Array
from hive.offline.routines.work import Work, key_of
from hive.routine.consulting import Said, consult, said_in
from hive.routine.routine import Routine
from hive.routine.tagger import Tagger
from hive.routine.words import Words, request_for, spans_in, words_of
from hive.runtime import Runtime

AT_ONCE = 256  # texts to embed
BEFORE_GIVING_UP = 20  # tasks, if a tier can take none of them


@dataclass(frozen=True)
class Models:
    embedder: Embedder
    runtime: Runtime | None  # of the language models
    work: Work

    @property
    def ladder(self) -> Runtime:
        assert self.runtime
        return self.runtime

    def vectors(self, texts: Sequence[str]) -> Array:
        def embedded(due: list[int]) -> Iterator[tuple[int, bytes]]:
            waiting = iter(due)
            while places := list(islice(waiting, AT_ONCE)):
                vectors = self.embedder.embed([texts[place] for place in places])
                yield from zip(places, map(np.ndarray.tobytes, vectors), strict=True)

        model = key_of(self.embedder.fingerprint.samples, self.embedder.fingerprint.wording)
        self.work.ensure("embedding", keys := [key_of(model, text) for text in texts], embedded)
        vectors = np.empty((len(texts), self.embedder.width), np.float32)
        for vector, key in zip(vectors, keys, strict=True):
            vector[:] = np.frombuffer(self.work[key], np.float32)
        return vectors

    def words(
        self, label: str, texts: Sequence[str], layers: tuple[int, ...], twice: bool
    ) -> Iterator[Words | None]:
        """None for a text that the model cannot take."""

        def read(place: int) -> Steps[tuple[int, bytes]]:
            try:
                draft = yield from single(0, request_for(texts[place], layers, twice))
                return place, words_of(texts[place], draft).states.tobytes()
            except TaskError as error:
                _require_lasting(error)
                return place, b""

        model = key_of(self.ladder.models[0].samples, layers, twice)
        keys = [key_of(model, text) for text in texts]
        self.work.ensure(label, keys, lambda due: self.ladder.work(map(read, due)))
        for text, key in zip(texts, keys, strict=True):
            states, spans = np.frombuffer(self.work[key], np.float16), spans_in(text)
            yield Words(text, spans, states.reshape(len(spans), len(layers), -1)) if len(states) else None

    def seconds_to_read(self, texts: Sequence[str], tagger: Tagger | None) -> float:
        """For one text. They are read afresh, since a resumed `learn` has timed nothing."""

        def read(text: str) -> Steps[None]:
            if tagger:
                with suppress(TaskError):
                    yield from single(0, request_for(text, tagger.layers, tagger.twice))

        began = time.perf_counter()
        self.embedder.embed(texts)
        if tagger:
            list(self.ladder.work(map(read, texts)))
        return (time.perf_counter() - began) / len(texts)

    def answers(self, label: str, routine: Routine, tier: int, tasks: Sequence[Task]) -> list[Said]:
        """`tier` counts the language models."""
        refusals: dict[int, str] = {}
        self.ladder.fix_date()  # as it is when the routine serves

        def answer(place: int) -> Steps[tuple[int, Said | None]]:
            try:
                result = yield from consult(routine, self.ladder.cascade, tier, tasks[place])
                return place, said_in(routine, result)
            except TaskError as error:
                _require_lasting(error)
                refusals[place] = str(error)
                return place, None

        def answered(due: list[int]) -> Iterator[tuple[int, bytes]]:
            """An endpoint may blame every task for a fault of its own, so a refusal is never kept."""
            for n, (place, said) in enumerate(self.ladder.work(map(answer, due)), 1):
                if said:
                    yield place, json.dumps(said, default=str).encode()
                elif len(refusals) == n == min(BEFORE_GIVING_UP, len(tasks)):
                    raise HiveError(f"{self.ladder.models[tier].name} can take no example: {refusals[place]}")

        model = key_of(self.ladder.models[tier], routine.settings)
        self.work.ensure(label, keys := [key_of(model, task) for task in tasks], answered)
        refused, nothing = {keys[place] for place in refusals}, Said([None] * len(routine.slots))
        return [nothing if key in refused else Said(*json.loads(self.work[key])) for key in keys]


def _require_lasting(error: TaskError) -> None:
    """A task that is too long will be so in use too. An outage or a spent budget says nothing of the tier."""
    if error.cause != "task":
        raise HiveError(f"{error}. The same command resumes.") from None
