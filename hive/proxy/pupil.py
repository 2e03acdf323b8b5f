"""A job's frozen routine. What a trial tests and what serves are the same guesses."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hive.api import Hive
from hive.checks.schema import fits
from hive.core.errors import HiveError, TaskError
from hive.core.interfaces import T
from hive.core.records import Attempt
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

MOST_WAITING = 8  # texts for the language model. More would wait longer than for the upstream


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


class Senses:
    """The models that all the jobs share. Each is opened when it is first needed."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.waiting = setup, 0
        self._opening, self._thread = threading.Lock(), ThreadPoolExecutor(1, "hive-reader")
        self._hive: Hive | None = None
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


class Pupil:
    def __init__(self, file: Path, style: Style, schema: Json | None, senses: Senses) -> None:
        self._routine = routine = read_routine(file)
        self._runtime, self._senses = senses.runtime if routine.reads_model else None, senses
        found = self._runtime.models[0] if self._runtime else senses.embedder.fingerprint
        if not (routine.encoder.matches(senses.embedder.fingerprint) and routine.models[0].matches(found)):
            raise HiveError("its routine was learnt with other models")
        self._writer = Writer(routine, style, schema)
        self._live, self._on_trial = (ReaderTier(routine, senses.embedder, each) for each in (True, False))

    @property
    def is_busy(self) -> bool:
        return bool(self._runtime) and self._senses.waiting >= MOST_WAITING

    async def guess(self, text: str, is_live: bool = True) -> Guess:
        """A trial sees mostly hard texts, which are no sign of drift. So only live ones are watched."""
        reader, routine = self._live if is_live else self._on_trial, self._routine
        [reading] = await self._senses.in_turn(reader.read, [text])
        if not (runtime := self._runtime):
            return self._writer.guess(text, reading, routine.in_order(reading.labels, reading.spans))
        steps = routine.rungs[0].solver.propose(
            Input(routine, plain_task(text), reading, [], runtime.cascade, 0)
        )
        self._senses.waiting += 1
        try:
            return self._writer.guess(text, reading, (await runtime.awork(steps))[1])
        except TaskError:  # such as a text that is too long
            return Guess(drift=reading.drift)
        finally:
            self._senses.waiting -= 1
