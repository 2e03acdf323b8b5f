"""Gives one job to a confined worker, and watches it from outside until it replies."""

import marshal
import os
import signal
import threading
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hive.core.errors import HiveError, TaskError, brief
from hive.core.records import Finding
from hive.sandbox.modules import Sources
from hive.sandbox.pool import MOST_WORKERS, Lost, Pool, Worker, discard, pool, preload_for
from hive.sandbox.suite import Suite, compile_tests
from hive.sandbox.waiting import Prepared, waiting

PARENTS = 2  # tried for a job, since the first may have been killed
GRACE = 0.25  # seconds for a worker that is out of time to say which test it was in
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

    def __init__(self, job: Job, source: Pool) -> None:
        ready = waiting.pop(job.tests, None)
        self.job, self.worker = job, ready if ready and ready.pool is source else source.take()
        self._proof = os.urandom(16).hex()  # the code can write to the channel, so a reply must carry this
        texts = str(job.code), str(job.prelude), list(job.subjects), job.modules or {}, job.stdin
        limits = float(job.timeout), int(job.memory_mb) << 20
        self.worker.send(marshal.dumps(("job", (*texts, self._proof, *limits))))
        if job.stdin is None:  # only now, so that the code and its tests compile side by side
            try:
                self.suite, plan = getattr(job.tests, "compiled", None) or compile_tests(job.tests)
            except BaseException:
                self.worker.release()
                raise
            if self.worker is not ready:
                self.worker.send(plan)

    def rows(self) -> list[Row] | None:
        """None if the worker had died before the job."""
        if isinstance(self.job.tests, Prepared):
            self.job.tests.keep_a_worker(evicts=False)  # for the next answer, while this one runs
        if self.suite:
            _ = self.suite.passes, self.suite.unrun  # made while the worker is busy
        greeting, _, reply = _receive(self.worker).partition(b"\n")
        if greeting.startswith(b"unconfined "):
            raise unconfinable(greeting.decode().partition(" ")[2])
        if greeting != b"started":
            return None
        try:
            line = _await_line(self.worker, bytearray(reply), self.job.timeout, self._proof.encode())
            if not line.startswith(self._proof):
                raise Stopped(f"{_ending(line)} before the tests had finished")
        except Stopped as stop:
            return [["", "fail", "0", str(stop)]]
        return [row.split("\t") for row in line.split("\0")[1:]]


class HeadStart(threading.local):
    """The job that this thread expects to run. Its worker is busy while the host reads the whole request."""

    started: Started | None = None

    def begin(self, job: Job) -> None:
        with suppress(OSError, TaskError):  # the real run will meet it again, and say so
            self.started = Started(job, _pool_for(job))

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


def run_confined(job: Job) -> tuple[list[Row], Suite | None]:
    started = head_start.claim(job)
    reason: object = "no worker took the job"
    for _ in range(PARENTS):
        try:
            source = started.worker.pool if started else _pool_for(job)
            for _ in range(MOST_WORKERS + 1):  # all that were waiting may have been killed
                current, started = started or Started(job, source), None
                try:
                    if (rows := current.rows()) is not None:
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


def _receive(worker: Worker) -> bytes:
    with suppress(ConnectionResetError):
        if data := worker.channel.recv(65536):
            return data
    # The parent also holds the other end, and reports a worker's death. So no data means that it died.
    raise Lost("its parent process died")


def _await_line(worker: Worker, data: bytearray, seconds: float, proof: bytes) -> str:
    deadline = time.monotonic() + seconds + GRACE
    worker.channel.settimeout(WATCH)
    while not data.endswith(b"\n") and proof.startswith(data[: len(proof)]) and len(data) < MOST_REPLY:
        try:
            data += _receive(worker)
        except TimeoutError:
            if time.monotonic() > deadline:
                raise Stopped(f"did not finish within {seconds:g} s") from None
            _forbid_excess(worker)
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
