"""A worker's whole life: it confines itself, warms up, runs one job, and replies with one line.

A forked process copies each page when it first writes there, and to call a function writes to several.
So all that can be done once is done in the parent, and all that can be done early is.
"""

import marshal
import os
import random
import signal
from contextlib import suppress
from select import select
from time import monotonic
from typing import Any, NoReturn

from hive._native import ffi, lib
from hive.sandbox.cheats import forbid_inspection
from hive.sandbox.programs import Program
from hive.sandbox.steps import Plan
from hive.sandbox.trial import Trial, compiled

CHANNEL = 3
MOST_FILE_BYTES = 16 << 20
LULL = 0.01  # seconds without a message, after which there is time to warm up
REHEARSALS = 10  # enough for the interpreter to specialise its bytecode
UNLIMITED = 2**64 - 1

# Bound now, because the code may replace them.
read, write, leave, set_timer, TIMER = os.read, os.write, os._exit, signal.setitimer, signal.ITIMER_REAL


class Life:
    _trial: Trial | Program

    def __init__(self, readable: list[str], rehearsal: tuple[str, bytes]) -> None:
        """In the parent. `rehearsal` is a solution and its tests, which touch the pages that a job will."""
        self._paths = [ffi.new("char[]", os.fsencode(path)) for path in readable]
        self._readable = ffi.new("char *[]", [*self._paths, ffi.NULL])
        self._rehearsal, self._parent = rehearsal, os.getpid()
        forbid_inspection()
        signal.signal(signal.SIGALRM, self._out_of_time)
        for _ in range(REHEARSALS):
            self._rehearse()
        random.seed(0)  # so that a verdict repeats
        with open("/proc/self/statm") as sizes:  # its own address space is not charged to the code
            self._own_bytes = int(sizes.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")

    def live(self) -> NoReturn:
        try:
            _require(lib.hive_confine(self._readable, b".", MOST_FILE_BYTES))
            if os.getppid() == self._parent:  # or it died before the kernel was told to pass that on
                os.environ["TMPDIR"] = os.environ["HOME"] = os.getcwd()
                self._run(*self._await_job())
        finally:
            leave(1)

    def _await_job(self) -> tuple[Any, Trial | None]:
        """The host may first send the tests, and then the code that it expects to run."""
        trial, may_wait = None, True
        while True:
            if may_wait and not select([CHANNEL], [], [], LULL)[0]:
                self._rehearse()
                lib.hive_limit(UNLIMITED, UNLIMITED)  # these two only warm the calls that the job makes
                set_timer(TIMER, 0)
            name, content = _receive()
            if name == "job":
                return content, trial
            if may_wait := name == "tests":
                trial = Trial(Plan(*content))
            else:
                self._compile_early(*content)

    def _run(self, job: Any, trial: Trial | None) -> None:
        code, prelude, subjects, modules, stdin, self._proof, self._seconds, memory_bytes = job
        _require(self._limit(self._seconds, memory_bytes))
        os.getcwd()  # raises if a cleaner has removed its folder, and the host then takes another worker
        write(CHANNEL, b"started\n")  # before any untrusted code runs, so it can be believed
        if stdin is None:
            if not trial:
                with suppress(Exception):  # while the host compiles the tests
                    compiled(code)
                trial = Trial(Plan(*_receive()[1]))
            self._trial = trial
            set_timer(TIMER, self._seconds)
            trial.run(code, prelude, subjects, modules)
        else:
            self._trial = program = Program(code, prelude, stdin)
            set_timer(TIMER, self._seconds)
            program.run(self._reply)
        self._reply()

    def _out_of_time(self, *_: object) -> None:
        self._trial.fail(f"did not finish within {self._seconds:g} s")
        self._reply()

    def _reply(self) -> None:
        set_timer(TIMER, 0)
        message = _encode(self._proof, self._trial)
        while message:
            message = message[write(CHANNEL, message) :]
        read(CHANNEL, 1)  # until it is killed: taking a process down would compete with the host
        leave(0)

    def _limit(self, seconds: float, memory_bytes: int) -> Any:
        return lib.hive_limit(self._own_bytes + memory_bytes, int(seconds) + 2)

    def _compile_early(self, code: str, seconds: float, memory_bytes: int) -> None:
        """Under the job's limits. What is slow or fails is left for the trial to meet, on the job's clock."""
        start = monotonic()
        if not self._limit(seconds, memory_bytes):
            with suppress(Exception):
                compiled(code)
        if monotonic() - start > LULL:
            compiled.cache_clear()

    def _rehearse(self) -> None:
        code, tests = self._rehearsal
        trial = Trial(Plan(*marshal.loads(tests)[1]))
        trial.run(code, "", [], {})
        compiled.cache_clear()
        _encode("", trial)


def _require(failed_call: Any) -> None:
    if failed_call:
        write(CHANNEL, f"unconfined {ffi.string(failed_call).decode()}: {os.strerror(ffi.errno)}\n".encode())
        leave(1)


def _receive() -> Any:
    return marshal.loads(_read(int.from_bytes(_read(4))))


def _read(size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        data += read(CHANNEL, size - len(data)) or leave(0)
    return data


def _encode(proof: str, trial: Trial | Program) -> bytes:
    """Plain text: the host must not unmarshal what comes from here."""
    rows = [f"{key}\t{status}\t{line}\t{said and _escaped(said)}" for key, status, line, said in trial.rows()]
    return "\0".join([proof, *rows]).encode(errors="replace") + b"\n"


def _escaped(text: str) -> str:
    return text.replace("\n", "\\n").replace("\t", "\\t").replace("\0", "\\0")
