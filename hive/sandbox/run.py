"""Runs a solution and its tests in a fresh child process that has confined itself.

The child cannot write a file, open a socket, start a process or signal one. It can read the files
that the user can read. A failing program is a result; only a sandbox that cannot be had raises.
"""

import json
import math
import os
import secrets
import selectors
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Literal, NamedTuple

from hive.core.errors import HiveError, brief

WORKER = Path(__file__).with_name("worker.py")
START_SECONDS = 30  # for the interpreter to start and confine itself; the tests' own clock starts after
MOST_REPLY = 65_536


class Outcome(NamedTuple):
    status: Literal["pass", "fail", "unknown", "error"]
    message: str = ""


def run_tests(code: str, tests: str, prelude: str = "", timeout: float = 5, memory_mb: int = 1024) -> Outcome:
    # Output can imitate a reply, so a reply counts only if it carries this.
    proof = secrets.token_hex(16)
    job = {
        "code": code,
        "tests": tests,
        "prelude": prelude,
        "proof": proof,
        "limits": [memory_mb << 20, math.ceil(timeout) + 2],
        "native": import_module("hive._native").__file__,
        "path": [entry for entry in sys.path if Path(entry).is_absolute()],
    }
    try:
        child = subprocess.Popen(
            [sys.executable, "-P", "-S", "-B", WORKER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd="/",
            env=_environment(),
            start_new_session=True,  # no terminal, and no Ctrl-C that would look like a crash
        )
    except OSError as error:
        return Outcome("error", f"the sandbox could not start: {error}")
    with child:
        try:
            return _supervise(child, json.dumps(job).encode(), proof, timeout)
        finally:
            child.kill()


def _environment() -> dict[str, str]:
    """None of the host's secrets, the same hashes every time, and no thread pools."""
    loader = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    return {**loader, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "OPENBLAS_NUM_THREADS": "1"}


def _supervise(child: "subprocess.Popen[bytes]", job: bytes, proof: str, timeout: float) -> Outcome:
    assert child.stdin and child.stdout
    with suppress(BrokenPipeError), open(child.stdin.fileno(), "wb", closefd=False) as pipe:
        pipe.write(job)
    child.stdin.close()

    # This line is written before any untrusted code runs, so it can be believed.
    greeting = _read_line(child.stdout, START_SECONDS) or ""
    if greeting.startswith("unconfined "):
        raise HiveError(
            f"code cannot be checked here, because the sandbox cannot be had: {greeting.partition(' ')[2]}. "
            "Nothing was run. Use Linux with seccomp enabled, or leave out the tests."
        )
    if greeting != "confined":
        return Outcome("error", "the sandbox could not start. Run `hive doctor`.")

    reply = _read_line(child.stdout, timeout)
    if reply and reply.startswith(proof):
        status, message = json.loads(reply.removeprefix(proof))
        return Outcome(status, brief(message, 400))
    if reply is None:
        return Outcome("fail", f"the code did not finish within {timeout:g} s")
    child.kill()
    crashed = (code := child.wait()) < 0 and -code != signal.SIGKILL
    ending = f"crashed ({signal.strsignal(-code)})" if crashed else "exited"
    return Outcome("fail", f"the code {ending} before the tests had finished")


def _read_line(pipe: IO[bytes], seconds: float) -> str | None:
    """What comes before a newline or the end; None if time runs out first."""
    deadline, line = time.monotonic() + seconds, bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while len(line) < MOST_REPLY:
            if not selector.select(deadline - time.monotonic()):
                return None
            if (byte := pipe.read(1)) in (b"", b"\n"):
                break
            line += byte
    return line.decode(errors="replace")
