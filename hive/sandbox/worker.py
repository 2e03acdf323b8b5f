"""A worker's whole life: it confines itself, warms up, runs one job, and replies with one line.

A forked process copies each page when it first writes there, and to call a function writes to several.
So all that can be done once is done in the parent, and all that can be done early is.
"""

import marshal
import os
import random
import signal
from select import select
from typing import Any, NoReturn

from hive._native import ffi, lib
from hive.sandbox.cheats import forbid_inspection
from hive.sandbox.programs import Program
from hive.sandbox.steps import Plan, Rows
from hive.sandbox.trial import Trial, compiled

CHANNEL = 3
MOST_FILE_BYTES = 16 << 20
LULL = 0.01  # seconds without a message, after which there is time to warm up
JOB = b"J"  # begins a job, where tests have no such mark
SPIN = 700  # microseconds for which tests that are being compiled are awaited without sleeping
NAP = 0.002  # after tests that come early, since the check that sent them still needs the cores
REHEARSALS = 10  # enough for the interpreter to specialise its bytecode
UNLIMITED = 2**64 - 1

# Bound now, because the code may replace them.
read, write, leave, set_timer, TIMER = os.read, os.write, os._exit, signal.setitimer, signal.ITIMER_REAL


class Life:
    _trial: Trial | Program
    _channel: int | None  # until it has replied

    def __init__(self, readable: list[str], rehearsal: tuple[str, bytes]) -> None:
        """In the parent. `rehearsal` is a solution and its tests, which touch the pages that a job will."""
        self._paths = [ffi.new("char[]", os.fsencode(path)) for path in readable]
        self._readable = ffi.new("char *[]", [*self._paths, ffi.NULL])
        self._rehearsal, self._parent = rehearsal, os.getpid()
        forbid_inspection()
        signal.signal(signal.SIGALRM, self._out_of_time)
        with open("/proc/self/statm") as sizes:  # its own address space is not charged to the code
            self._own_bytes = int(sizes.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        for _ in range(REHEARSALS):
            self._rehearse()
        random.seed(0)  # so that a verdict repeats

    def live(self) -> NoReturn:
        try:
            _require(lib.hive_confine(self._readable, b".", MOST_FILE_BYTES))
            if os.getppid() == self._parent:  # or it died before the kernel was told to pass that on
                os.environ["TMPDIR"] = os.environ["HOME"] = os.getcwd()
                self._run(*self._await_job(), CHANNEL)
                _end()
        finally:
            leave(1)

    def _await_job(self) -> tuple[bytearray, Trial | None]:
        """The host may send the tests before the job, or after it."""
        trial = None
        while True:
            if not select([CHANNEL], [], [], LULL)[0]:
                self._rehearse()
            if (message := _receive()).startswith(JOB):
                return message, trial
            select([CHANNEL], [], [], NAP)
            trial = _trial_of(message)

    def _run(self, job: bytes | bytearray, trial: Trial | None, channel: int) -> None:
        source, prelude, subjects, modules, stdin, self._proof, self._seconds, memory = marshal.loads(job[1:])
        self._channel = channel
        _require(lib.hive_limit(self._own_bytes + memory if memory else UNLIMITED, _cpu(self._seconds)))
        os.getcwd()  # raises if a cleaner has removed its folder, and the host then takes another worker
        write(channel, b"started\n")  # before any untrusted code runs, so it can be believed
        code = compiled(source)  # while the host compiles the tests
        if stdin is None and not trial:
            lib.hive_spin(CHANNEL, SPIN)
            trial = _trial_of(_receive())
        if isinstance(code, tuple):
            return self._reply([("", *code)])
        self._trial = trial or Program(stdin)
        set_timer(TIMER, self._seconds)
        if isinstance(self._trial, Program):
            self._trial.run(code, prelude, self._stop)
        else:
            self._trial.run(source, code, prelude, subjects, modules)
        return self._reply(self._trial.rows())

    def _reply(self, rows: Rows) -> None:
        channel, self._channel = self._channel, None  # so that the timer cannot add a second reply
        message = _encode(self._proof, rows)
        while message and channel:
            message = message[write(channel, message) :]

    def _stop(self) -> NoReturn:
        self._reply(self._trial.rows())
        _end()

    def _out_of_time(self, *_: object) -> None:
        if self._channel is not None:
            self._trial.fail(f"did not finish within {self._seconds:g} s")
            self._stop()

    def _rehearse(self) -> None:
        """A whole job, with no limits. Its reply goes to the standard output, which is thrown away."""
        source, tests = self._rehearsal
        self._run(JOB + marshal.dumps((source, "", (), None, None, "", 0.0, 0)), _trial_of(tests), 1)


def _cpu(seconds: float) -> int:
    return int(seconds) + 2 if seconds else UNLIMITED


def _end() -> NoReturn:
    read(CHANNEL, 1)  # until it is killed: taking a process down would compete with the host
    leave(0)


def _require(failed_call: Any) -> None:
    if failed_call:
        write(CHANNEL, f"unconfined {ffi.string(failed_call).decode()}: {os.strerror(ffi.errno)}\n".encode())
        leave(1)


def _receive() -> bytearray:
    size = int.from_bytes(read(CHANNEL, 4) or leave(0))  # the host sends those four bytes at once
    data = bytearray()
    while len(data) < size:
        data += read(CHANNEL, size - len(data)) or leave(0)
    return data


def _trial_of(message: bytes | bytearray) -> Trial:
    return Trial(Plan(*marshal.loads(message)))


def _encode(proof: str, rows: Rows) -> bytes:
    """Plain text: the host must not unmarshal what comes from here."""
    lines = [f"{key}\t{status}\t{line}\t{said and _escaped(said)}" for key, status, line, said in rows]
    return "\0".join([proof, *lines]).encode(errors="replace") + b"\n"


def _escaped(text: str) -> str:
    return text.replace("\n", "\\n").replace("\t", "\\t").replace("\0", "\\0")
