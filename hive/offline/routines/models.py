"""Has the models read and answer examples. Their work is kept, so that nothing is asked twice."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import compress, islice
from pathlib import Path

import numpy as np

from hive.core.errors import HiveError, TaskError
from hive.core.files import DiskFull
from hive.core.interfaces import Progress, Steps, single
from hive.core.records import Draft, Request
from hive.core.task import Task
from hive.models.embedder import Embedder
from hive.offline.ranking import Array
from hive.routine.generating import Said, consult, said_in
from hive.routine.memory import Reach
from hive.routine.routine import Routine
from hive.routine.tagger import Tagger, Words, encoded_words, request_for, spans_in, words_of
from hive.runtime import Runtime

FILE = "unfinished.sqlite"
SAVE_EVERY = 1  # seconds
AT_ONCE = 256  # texts to embed
BEFORE_GIVING_UP = 20  # tasks, if a tier can take none of them


def key_of(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


class Work:
    """One process at a time may hold it."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        self._path, self.progress = folder / FILE, progress
        with self._explaining(), ExitStack() as on_failure:
            self._store = on_failure.enter_context(closing(sqlite3.connect(self._path, timeout=0)))
            self._store.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS made (key BLOB PRIMARY KEY, value BLOB); COMMIT;"
            )
            on_failure.pop_all()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = error.sqlite_errorcode & 0xFF  # without its detail
            if code == sqlite3.SQLITE_BUSY:
                raise HiveError(f"another `hive learn` is writing to {self._path.parent}") from None
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN):
                raise DiskFull(self._path, error) from None
            raise HiveError(f"{self._path} cannot be used ({error}). Delete it, to start afresh.") from None

    def ensure(
        self, label: str, keys: Sequence[bytes], make: Callable[[list[int]], Iterable[tuple[int, bytes]]]
    ) -> None:
        """`make` is given the places of the keys that are missing, and yields each place with its value."""
        has = "SELECT 1 FROM made WHERE key = ?"
        due = [n for key, n in {k: n for n, k in enumerate(keys)}.items() if not self._one(has, key)]
        done, saved = len(keys) - len(due), time.monotonic()
        if keys:
            self.progress(label, done, len(keys))
        with self._explaining(), ExitStack() as at_the_end:
            at_the_end.callback(self._store.commit)  # on Ctrl-C too
            for place, value in make(due) if due else ():
                self._store.execute("INSERT INTO made VALUES (?, ?)", (keys[place], value))
                self.progress(label, done := done + 1, len(keys))
                if time.monotonic() - saved > SAVE_EVERY:
                    self._store.commit()
                    saved = time.monotonic()

    def __getitem__(self, key: bytes) -> bytes:
        return self._one("SELECT value FROM made WHERE key = ?", key)[0]

    def _one(self, query: str, key: bytes) -> tuple[bytes]:
        return self._store.execute(query, (key,)).fetchone()  # type: ignore[no-any-return]

    def discard(self) -> None:
        self._path.unlink()

    def close(self) -> None:
        self._store.close()


@dataclass(frozen=True)
class Models:
    embedder: Embedder
    runtime: Runtime | None  # of the language models
    work: Work
    tags_by_encoder: bool = False  # a tagger reads its states, and not the first language model's
    read: Mapping[str, Draft] = field(default_factory=dict)  # elsewhere, by `Request.reading`

    @property
    def ladder(self) -> Runtime:
        assert self.runtime
        return self.runtime

    def vectors(self, label: str, texts: Sequence[str], reach: Reach) -> Array:
        def embedded(due: list[int]) -> Iterator[tuple[int, bytes]]:
            waiting = iter(due)
            while places := list(islice(waiting, AT_ONCE)):
                vectors = reach.vectors(self.embedder, [texts[place] for place in places])
                yield from zip(places, map(np.ndarray.tobytes, vectors), strict=True)

        model = key_of(self.embedder.fingerprint.samples, self.embedder.fingerprint.wording, reach)
        self.work.ensure(label, keys := [key_of(model, text) for text in texts], embedded)
        vectors = np.empty((len(texts), self.embedder.width), np.float32)
        for vector, key in zip(vectors, keys, strict=True):
            vector[:] = np.frombuffer(self.work[key], np.float32)
        return vectors

    def words(
        self, label: str, texts: Sequence[str], layers: tuple[int, ...], twice: bool
    ) -> Iterator[Words | None]:
        """None for a text that the model cannot take."""
        if self.tags_by_encoder:  # which is too quick for its work to be kept
            for done, text in enumerate(texts, 1):
                self.work.progress(label, done, len(texts))
                yield encoded_words(self.embedder, text, layers)
            return

        def packed(place: int, draft: Draft) -> Array:
            return words_of(texts[place], draft).states

        keys = self._read(label, [request_for(text, layers, twice) for text in texts], packed)
        for text, key in zip(texts, keys, strict=True):
            states, spans = np.frombuffer(self.work[key], np.float16), spans_in(text)
            yield Words(text, spans, states.reshape(len(spans), len(layers), -1)) if len(states) else None

    def prefills(self, label: str, requests: Sequence[Request]) -> tuple[Array, Array, float]:
        """The states of those that the model can take, which those are, and the seconds for one."""

        def packed(_: int, draft: Draft) -> Array:
            return np.append(draft.states, draft.usage.seconds).astype(np.float32)

        each = [np.frombuffer(self.work[key], np.float32) for key in self._read(label, requests, packed)]
        is_read = np.array(list(map(len, each)), bool)
        found = np.array(list(compress(each, is_read))) if is_read.any() else np.zeros((1, 1))
        return found[: is_read.sum(), :-1], is_read, float(found[:, -1].mean())

    def _read(
        self, label: str, requests: Sequence[Request], packed: Callable[[int, Draft], Array]
    ) -> list[bytes]:
        """The key of each request's states in `work`. They are empty if the model cannot take it."""

        def read(place: int) -> Steps[tuple[int, bytes]]:
            try:
                draft = self.read.get(requests[place].reading) or (yield from single(0, requests[place]))
                return place, packed(place, draft).tobytes()
            except TaskError as error:
                _require_lasting(error)
                return place, b""

        model = key_of(self.ladder.models[0], self.ladder.settings.context)
        keys = [key_of(model, request.prompt, request.layers) for request in requests]
        self.work.ensure(label, keys, lambda due: self.ladder.work(map(read, due)))
        return keys

    def seconds_to_tag(self, texts: Sequence[str], tagger: Tagger) -> float:
        """For one text. They are read afresh, since a resumed `learn` has timed nothing."""

        def read(text: str) -> Steps[None]:
            with suppress(TaskError):
                yield from single(0, request_for(text, tagger.layers, tagger.twice))

        began = time.perf_counter()
        list(self.ladder.work(map(read, texts)))
        return (time.perf_counter() - began) / len(texts)

    def answers(self, label: str, routine: Routine, tier: int, tasks: Sequence[Task]) -> list[Said]:
        """`tier` counts the language models."""
        refusals: dict[int, str] = {}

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
        refused, nothing = {keys[place] for place in refusals}, Said([None] * len(routine.fields))
        return [nothing if key in refused else Said(*json.loads(self.work[key])) for key in keys]


def _require_lasting(error: TaskError) -> None:
    """A task that is too long will be so in use too. An outage or a spent budget says nothing of the tier."""
    if error.cause != "task":
        raise HiveError(f"{error}. The same command resumes.") from None
