"""Gives one job to a confined worker, and watches it from outside until it replies."""

import marshal
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hive.core.errors import HiveError, TaskError, brief
from hive.core.records import Finding
from hive.sandbox.modules import Sources
from hive.sandbox.pool import MOST_WORKERS, Lost, Worker, discard, pool, preload_for
from hive.sandbox.waiting import Prepared, claim

PARENTS = 2  # tried for a job, since the first may have been killed
GRACE = 0.25  # seconds for a worker that is out of time to say which test it was in
WATCH = 0.05  # seconds between looks at what no rlimit bounds
MOST_THREADS = 64
MOST_FILES = 1000
MOST_SCRATCH_BYTES = 64 << 20
MOST_REPLY = 64 << 20

Row = tuple[str, str, int, str]  # a step's key, its status, a line of the tests, and what happened there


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


def run_confined(job: Job, plan: Callable[[], bytes] = bytes) -> list[Row]:
    """`plan` is called once the worker has the code, so that the two compile side by side."""
    preload, waiting = preload_for(f"{job.tests}\n{job.code}"), claim(job.tests)
    reason: object = "no worker took the job"
    for _ in range(PARENTS):
        try:
            source = pool(preload)
            for _ in range(MOST_WORKERS + 1):  # all that were waiting may have been killed
                worker, waiting = waiting if waiting and waiting.pool is source else source.take(), None
                try:
                    if (rows := _run_on(worker, job, plan)) is not None:
                        return rows
                finally:
                    worker.release()
        except Lost as error:
            discard(source)
            reason = error
        except OSError as error:
            reason = error
    raise TaskError(f"the sandbox could not start: {brief(str(reason))}. Run `hive doctor`.")


def _run_on(worker: Worker, job: Job, plan: Callable[[], bytes]) -> list[Row] | None:
    """None if the worker had died before the job."""
    proof = os.urandom(16).hex()  # the code can write to the channel, so a reply must carry this
    limits = float(job.timeout), int(job.memory_mb) << 20
    texts = str(job.code), str(job.prelude)
    worker.send(
        marshal.dumps(("job", (*texts, list(job.subjects), job.modules or {}, job.stdin, proof, *limits)))
    )
    if (tests := plan()) and not worker.has_tests:
        worker.send(tests)
    if isinstance(job.tests, Prepared):
        job.tests.keep_a_worker(evicts=False)  # for the next answer, while this one runs
    greeting, _, reply = _receive(worker).partition(b"\n")
    if greeting.startswith(b"unconfined "):
        raise unconfinable(greeting.decode().partition(" ")[2])
    if greeting != b"started":
        return None
    line = _await_line(worker, bytearray(reply), job.timeout, proof.encode())
    if not line.startswith(proof):
        raise Stopped(f"{_ending(line)} before the tests had finished")
    fields = (row.split("\t") for row in line.split("\0")[1:])
    return [(key, status, int(number), said) for key, status, number, said in fields]


def syntax_finding(line: int, reason: str) -> Finding:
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
