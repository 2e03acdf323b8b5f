"""A worker's whole life: it confines itself, warms up, runs one job, and replies with one line."""

import marshal
import os
import random
import signal
from contextlib import suppress
from functools import partial
from select import select
from time import monotonic
from typing import Any, NamedTuple

from hive._native import ffi, lib
from hive.sandbox.cheats import forbid_inspection
from hive.sandbox.programs import Program
from hive.sandbox.steps import Plan
from hive.sandbox.trial import Trial, compiled

CHANNEL = 3
MOST_FILE_BYTES = 16 << 20
LULL = 0.01  # seconds without a job, after which there is time to warm up
UNLIMITED = 2**64 - 1
ESCAPES = str.maketrans({"\n": "\\n", "\t": "\\t", "\0": "\\0"})

read, write, leave = os.read, os.write, os._exit  # bound now, because the code may replace them


class Setup(NamedTuple):
    readable: Any  # a C array of paths
    rehearsal: tuple[str, bytes]  # a solution and its tests, which touch the pages that a real job will
    own_bytes: int  # of address space, which are not charged to the code


def work(setup: Setup, scratch: str, parent: int) -> None:
    os.chdir(scratch)
    os.environ["TMPDIR"] = os.environ["HOME"] = scratch
    if _refused(lib.hive_confine(setup.readable, os.fsencode(scratch), MOST_FILE_BYTES)):
        return
    if os.getppid() != parent:  # it died before the kernel was told to pass that on
        return
    forbid_inspection()

    def reply() -> None:
        message = _encode(proof, trial)
        while message:
            message = message[write(CHANNEL, message) :]
        read(CHANNEL, 1)  # until it is killed: taking a process down would compete with the host
        leave(0)

    def out_of_time(*_: object) -> None:
        trial.fail(f"did not finish within {seconds:g} s")
        reply()

    signal.signal(signal.SIGALRM, out_of_time)
    given = _await_job(setup)
    random.seed(0)  # so that a verdict repeats

    code, prelude, subjects, modules, stdin, proof, seconds, memory_bytes = given["job"]
    if _refused(_limit(setup, seconds, memory_bytes)):
        return
    write(CHANNEL, b"started\n")  # before any untrusted code runs, so it can be believed
    trial: Trial | Program
    if stdin is None:
        trial = Trial(code, prelude, subjects, modules)
        run = partial(trial.run, Plan(*given.get("tests") or _receive()[1]))
    else:
        trial = Program(code, prelude, stdin)
        run = partial(trial.run, reply)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    run()
    signal.setitimer(signal.ITIMER_REAL, 0)
    reply()


def _await_job(setup: Setup) -> dict[str, Any]:
    """The host's messages, by name. It may first send the tests, and then the code that it expects to run."""
    given: dict[str, Any] = {}
    is_warm = False
    while "job" not in given:
        if "early" in given:
            _compile_early(setup, *given["early"])
        elif not is_warm and not select([CHANNEL], [], [], LULL)[0]:
            rehearse(setup)
            lib.hive_limit(UNLIMITED, UNLIMITED)  # these two only warm the calls that the job makes
            signal.setitimer(signal.ITIMER_REAL, 0)
            is_warm = True
        given.update([_receive()])
    return given


def _limit(setup: Setup, seconds: float, memory_bytes: int) -> Any:
    return lib.hive_limit(setup.own_bytes + memory_bytes, int(seconds) + 2)


def _compile_early(setup: Setup, code: str, seconds: float, memory_bytes: int) -> None:
    """Under the job's limits. What is slow or fails is left for the trial to meet, on the job's clock."""
    start = monotonic()
    if not _limit(setup, seconds, memory_bytes):
        with suppress(Exception):
            compiled(code)
    if monotonic() - start > LULL:
        compiled.cache_clear()


def rehearse(setup: Setup) -> None:
    """A forked process copies each page when it first writes there, which would double a job's time."""
    code, tests = setup.rehearsal
    trial = Trial(code, "", [], {})
    trial.run(Plan(*marshal.loads(tests)[1]))
    compiled.cache_clear()
    _encode("", trial)


def _refused(call: Any) -> bool:
    if call:
        write(CHANNEL, f"unconfined {ffi.string(call).decode()}: {os.strerror(ffi.errno)}\n".encode())
    return bool(call)


def _receive() -> Any:
    return marshal.loads(_read(int.from_bytes(_read(4))))


def _read(size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        data += read(CHANNEL, size - len(data)) or leave(0)
    return data


def _encode(proof: str, trial: Trial | Program) -> bytes:
    """Plain text: the host must not unmarshal what comes from here."""
    rows = (f"{key}\t{status}\t{line}\t{said.translate(ESCAPES)}" for key, status, line, said in trial.rows())
    return "\0".join((proof, *rows)).encode(errors="replace") + b"\n"
