"""Gives one job to a confined worker, and watches it from outside until it replies."""

import marshal
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hive.core.errors import HiveError, TaskError, brief
from hive.core.records import Finding
from hive.sandbox.modules import Sources
from hive.sandbox.pool import MOST_WORKERS, START_SECONDS, Lost, Pool, Worker, discard, pool, preload_for
from hive.sandbox.suite import Suite, compile_tests
from hive.sandbox.waiting import Prepared, waiting

PARENTS = 2  # tried for a job, since the first may have been killed
GRACE = 0.25  # seconds for a worker that is out of time to say which test it was in
SPIN = 1000  # microseconds for which a reply is awaited without sleeping
REPLACING = 0.002  # seconds for which the parent is busy after a check
WATCH = 0.05  # seconds between looks at what no rlimit bounds
MOST_THREADS = 64
MOST_FILES = 1000
MOST_SCRATCH_BYTES = 64 << 20
MOST_REPLY = 64 << 20

Row = list[str]  # a step's key, its status, a line of the tests, and what happened there


class Job(NamedTuple):
    code: str
    tests: str
    prelude: str = ""
    subjects: tuple[str, ...] = ()  # the functions that the prompt asks for, the main one last
    timeout: float = 5
    memory_mb: int = 1024
    modules: Sources | None = None  # the files that it and its tests can import
    stdin: str | None = None  # if it is to run as a program, with no tests


class Stopped(Exception):
    """The code never reached the end of its tests. The message completes "the code ..."."""


class Started:
    """A job that a worker has been given."""

    suite: Suite | None = None

    def __init__(self, job: Job, source: Pool | None = None) -> None:
        worker = ready = waiting.pop(job.tests, None)
        if source or not worker or preload_for(job.code):  # or else the one that waits will do
            source = source or _pool_for(job)
            worker = worker if worker and worker.pool is source else source.take()
        self.job, self.worker = job, worker
        texts = str(job.code), str(job.prelude), job.subjects, job.modules, job.stdin, worker.proof
        worker.send(b"J" + marshal.dumps((*texts, float(job.timeout), int(job.memory_mb) << 20)))
        if job.stdin is None:  # only now, so that the code and its tests compile side by side
            try:
                self.suite, plan = getattr(job.tests, "compiled", None) or compile_tests(job.tests)
            except BaseException:
                worker.release()
                raise
            if worker is not ready:
                worker.send(plan)

    def rows(self, spin: int) -> list[Row] | None:
        """None if the worker had died before the job."""
        if isinstance(self.job.tests, Prepared):  # for the next answer, while this one runs
            self.job.tests.keep_a_worker(evicts=False)
        elif spin:
            self.worker.pool.take_ahead()
        if self.suite:
            _ = self.suite.passes, self.suite.unrun  # made while the worker is busy
        greeting, _, reply = self.worker.receive(START_SECONDS, spin).partition(b"\n")
        if greeting.startswith(b"unconfined "):
            raise unconfinable(greeting.decode().partition(" ")[2])
        if greeting != b"started":
            return None
        try:
            proof, *rows = _await_line(self.worker, bytearray(reply), self.job.timeout, spin).split("\0")
            if proof != self.worker.proof:
                raise Stopped(f"{_ending(proof)} before the tests had finished")
        except Stopped as stop:
            return [["", "fail", "0", str(stop)]]
        return [row.split("\t") for row in rows]


class HeadStart(threading.local):
    """The job that this thread expects to run. Its worker is busy while the host reads the whole request."""

    started: Started | None = None

    def begin(self, job: Job) -> None:
        try:
            if job.tests in waiting or not uses_monty():
                self.started = Started(job)
        except (OSError, TaskError, UnicodeError):  # the real run will meet it again, and say so
            pass

    def claim(self, job: Job) -> Started | None:
        if (started := self.started) and started.job == job:
            self.started = None
            return started
        self.drop()
        return None

    def drop(self) -> None:
        if self.started:
            self.started.worker.release()
            self.started = None


head_start = HeadStart()


def uses_monty() -> bool:
    return sys.platform != "linux" or os.environ.get("HIVE_SANDBOX") == "monty"


def _has_spare_core(source: Pool) -> bool:
    """Not while other checks run, or the last one's worker is being replaced. One may be taken ahead."""
    return len(source.tickets) <= len(waiting) + 2 and time.monotonic() - source.released_at > REPLACING


def run_confined(job: Job) -> tuple[list[Row], Suite | None]:
    started = head_start.claim(job)
    spin = SPIN if started and _has_spare_core(started.worker.pool) else 0
    reason: object = "no worker took the job"
    for _ in range(PARENTS):
        try:
            source = started.worker.pool if started else _pool_for(job)
            for _ in range(MOST_WORKERS + 1):  # all that were waiting may have been killed
                current, started = started or Started(job, source), None
                try:
                    if (rows := current.rows(spin)) is not None:
                        return rows, current.suite
                finally:
                    current.worker.release()
        except Lost as error:
            discard(source)
            reason = error
        except OSError as error:
            reason = error
    raise TaskError(f"the sandbox could not start: {brief(str(reason))}. Run `hive doctor`.")


def _pool_for(job: Job) -> Pool:
    return pool(preload_for(f"{job.tests}\n{job.code}"))


def syntax_finding(line: int | str, reason: str) -> Finding:
    return Finding("syntax", f"line {line} of the code is not valid Python: {reason}")


def unconfinable(reason: str) -> HiveError:
    return HiveError(
        f"code cannot be checked here, because the sandbox cannot be had ({reason}). Nothing was run. "
        "It needs Linux 5.13 or later with seccomp and Landlock. Without them, use Monty, a sandbox that "
        "knows only part of Python: run `pip install pydantic-monty`, and set HIVE_SANDBOX=monty."
    )


def _await_line(worker: Worker, data: bytearray, seconds: float, spin: int) -> str:
    deadline, proof = time.monotonic() + seconds + GRACE, worker.proof.encode()
    while not data.endswith(b"\n") and proof.startswith(data[: len(proof)]) and len(data) < MOST_REPLY:
        try:
            data += worker.receive(WATCH, spin)
        except TimeoutError:
            if time.monotonic() > deadline:
                raise Stopped(f"did not finish within {seconds:g} s") from None
            _forbid_excess(worker)
            spin = 0
    return data.partition(b"\n")[0].decode(errors="replace")


def _forbid_excess(worker: Worker) -> None:
    with suppress(OSError):  # it may end, or remove a file, at any moment
        if Path(f"/proc/{worker.pid}/task").stat().st_nlink - 2 > MOST_THREADS:
            raise Stopped(f"started more than {MOST_THREADS} threads")
        folders, count, size = [worker.scratch], 0, 0
        while folders:
            with os.scandir(folders.pop()) as entries:
                for entry in islice(entries, MOST_FILES + 1):
                    count, size = count + 1, size + entry.stat().st_size
                    folders += [entry.path] if entry.is_dir() else []
            if count > MOST_FILES or size > MOST_SCRATCH_BYTES:
                raise Stopped(f"wrote more than {MOST_FILES} files or {MOST_SCRATCH_BYTES >> 20} MiB")


def _ending(line: str) -> str:
    crashes = {f"ended {-number}": number for number in signal.Signals if number != signal.SIGKILL}
    if line in crashes:
        return f"crashed ({signal.strsignal(crashes[line])})"
    return "exited" if line.startswith("ended ") else "wrote to the sandbox's own descriptor"
