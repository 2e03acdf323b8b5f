"""A job's frozen routine. A trial tests the guesses that serve, but for those that drift withholds."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

from hive.api import Hive
from hive.checks.schema import fits
from hive.core.errors import HiveError, TaskError
from hive.core.interfaces import Steps, T, single
from hive.core.records import Attempt, Draft
from hive.core.settings import DEFAULT_ENCODER
from hive.core.task import plain_task
from hive.models.embedder import Embedder
from hive.models.store import DEFAULT_READER
from hive.proxy.records import Json
from hive.proxy.values import Style, value_of
from hive.routine.fields import Offer
from hive.routine.file import read_routine
from hive.routine.reader import ReaderTier
from hive.routine.routine import Input, Reading, Routine
from hive.routine.selection import Selection
from hive.routine.solvers import NO_REPORT, NOTHING
from hive.runtime import Runtime

MOST_WAITING = 4  # texts for the language model. More would wait longer than for the upstream
MOST_REMEMBERED = 32 << 20  # bytes of its latest states


@dataclass(frozen=True)
class Setup:
    precision: float
    model: str | None = None  # for a head, or for reading spans
    encoder: str | None = None
    threads: int | None = None

    @property
    def reader(self) -> str | None:
        """The language model that reads spans, unless the encoder is to."""
        return None if self.model == (self.encoder or DEFAULT_ENCODER) else self.model or DEFAULT_READER


class Guess(NamedTuple):
    said: str = ""  # as the upstream would write it
    value: Any = None
    chance: float = 0  # that all of it agrees. 0 if it may never be served
    drift: str | None = None


class SharedModels:
    """The models that all the jobs share. Each is opened when it is first needed."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.waiting = setup, 0
        self._opening, self._thread = threading.Lock(), ThreadPoolExecutor(1, "hive-reader")
        self._hive: Hive | None = None
        self._read: dict[tuple[Path, str], Draft] = {}
        self._encoder = Hive(encoder=setup.encoder or DEFAULT_ENCODER, threads=setup.threads)

    @property
    def embedder(self) -> Embedder:
        return self._encoder.embedder

    @property
    def runtime(self) -> Runtime:
        with self._opening:
            if not self._hive:
                self._hive = Hive(self.setup.reader, threads=self.setup.threads, gate="off")
                self._hive.runtime.fix_date()
            return self._hive.runtime

    async def in_turn(self, work: Callable[..., T], *arguments: Any) -> T:
        """A reader remembers its latest inputs, so one thread does all the reading."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def remembering(self, steps: Steps[T], job: Path) -> Steps[T]:
        """For steps with one request at most. A job's two routines read a text alike, so it is read once."""
        try:
            tier, [request] = next(steps)
            if not (draft := self._read.pop(key := (job, request.reading), None)):
                draft = yield from single(tier, request)
            self._read[key] = draft
            while sum(one.states.nbytes for one in self._read.values()) > MOST_REMEMBERED:
                del self._read[next(iter(self._read))]
            steps.send([draft])
        except StopIteration as done:
            return cast(T, done.value)
        raise RuntimeError("a routine's reader made a second request")

    def read_for(self, job: Path) -> dict[str, Draft]:
        return {asked: draft for (own, asked), draft in list(self._read.items()) if own == job}

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        if self._hive:
            self._hive.close()


class Writer:
    """Makes a guess of what a routine offers."""

    def __init__(self, routine: Routine, style: Style, schema: Json | None) -> None:
        self._routine, self._style, self._fits = routine, style, fits(schema or {})

    def guess(self, text: str, reading: Reading, offers: list[Offer]) -> Guess:
        [rung], blank = self._routine.rungs, Attempt("solve", 0, "", NOTHING, NO_REPORT)
        selection = Selection(self._routine, plain_task(text), reading, rung.thresholds, 0)
        attempt = selection.judged(blank, rung.calibration.picks(offers))
        report = attempt.report
        value = value_of(said := self._style.written(report.value if report.guess is None else report.guess))
        is_whole = value is not None and not report.doubts and self._fits(value)
        return Guess(said, value, (attempt.sureness or 0) * is_whole, reading.drift)


class Guesser:
    def __init__(self, file: Path, style: Style, schema: Json | None, shared: SharedModels) -> None:
        self._routine = routine = read_routine(file)
        self._runtime, self._shared = shared.runtime if routine.reads_model else None, shared
        found = self._runtime.models[0] if self._runtime else shared.embedder.fingerprint
        if not (routine.encoder.matches(shared.embedder.fingerprint) and routine.models[0].matches(found)):
            raise HiveError("its routine was learnt with other models")
        self._job = file.parent
        self._writer = Writer(routine, style, schema)
        self._live, self._on_trial = (ReaderTier(routine, shared.embedder, each) for each in (True, False))

    @property
    def is_busy(self) -> bool:
        return bool(self._runtime) and self._shared.waiting >= MOST_WAITING

    async def guess(self, text: str, is_live: bool = True) -> Guess:
        """A trial sees mostly hard texts, which are no sign of drift. So only live ones are watched."""
        reader, routine = self._live if is_live else self._on_trial, self._routine
        [reading] = await self._shared.in_turn(reader.read, [text])
        if not (runtime := self._runtime):
            return self._writer.guess(text, reading, routine.in_order(reading.labels, reading.spans))
        steps = routine.rungs[0].solver.propose(
            Input(routine, plain_task(text), reading, [], runtime.cascade, 0)
        )
        self._shared.waiting += 1
        try:
            return self._writer.guess(
                text, reading, (await runtime.awork(self._shared.remembering(steps, self._job)))[1]
            )
        except TaskError:  # such as a text that is too long
            return Guess(drift=reading.drift)
        finally:
            self._shared.waiting -= 1
