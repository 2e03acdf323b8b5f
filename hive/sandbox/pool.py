"""The host's end of the sandbox: starts the parent on first use, and takes workers from it.

The pool itself is a socket's queue. The parent puts channels in, and any thread takes one out.
"""

import atexit
import marshal
import mimetypes
import os
import select
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from socket import SocketType

from hive._native import lib
from hive.sandbox.suite import compile_tests

SPARE = 2  # workers beyond those in use
MOST_WORKERS = 160
START_SECONDS = 30  # for a worker to take the job; the code's own clock starts after
SLOW_IMPORTS = ("numpy", "unittest", "pytest")  # a job that names one gets a parent that has imported it
ONE_FD = socket.CMSG_SPACE(4)
NO_SIGNAL, BOTH_WAYS = int(getattr(socket, "MSG_NOSIGNAL", 0)), socket.SHUT_RDWR
LIBRARIES = "/lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /etc/ld.so.cache"
# What the standard library looks things up in. None of it is about this machine's users or its network.
TABLES = "/usr/share/zoneinfo /etc/protocols /etc/services /dev/urandom /dev/random /dev/zero"
MIME_TYPES = tuple(mimetypes.knownfiles)

# A bare stand-in for the package, whose real `__init__` would load all of hive.
LAUNCH = """
import sys
sys.modules["hive"] = type(sys)("hive")
sys.modules["hive"].__path__ = sys.argv[1:3]
sys.path += sys.argv[3:]
del sys.argv[1:]
__import__("hive.sandbox.parent").sandbox.parent.main()
"""

REHEARSED_CODE = '''
from typing import List
import math

def spread(numbers: List[float], names: str = "a b") -> dict:
    """A little of everything."""
    found, n = {}, 0
    for i, x in enumerate(sorted(numbers, key=lambda x: -x)):
        if x % 2 == 0 and not i > len(numbers) - 1 or x in (1.5, None):
            found[str(x)] = [abs(x) ** 2 // 3 for _ in range(2)][::-1]
        while n < max(i, 1):
            n += int(math.sqrt(sum(ord(c) for c in names if c.isalpha())))
    return {"found": found, "names": "".join(set(names.lower().split())), "n": f"{n:d}"}
'''
REHEARSED_TESTS = """
def check(candidate):
    assert candidate([1.0, 2])["found"] == {"2": [1, 1]}, "message"
    assert abs(len(candidate([3], "x")) - 3.0) < 1e-6
    assert candidate([]) == [(1, 2)]
check(spread)
"""


class Lost(OSError):
    """The parent has gone."""


class Worker:
    """For one job. It is killed and replaced once it is released, or no longer referred to."""

    def __init__(self, source: "Pool", ticket: object, channel: SocketType, about: bytes) -> None:
        self.pool, self._ticket, self._channel = source, ticket, channel
        pid, _, scratch = about.partition(b" ")
        self.pid, self.scratch = int(pid), os.fsdecode(scratch)
        self.proof = os.urandom(16).hex()  # the code can write to the channel, so a reply must carry this
        channel.setblocking(False)  # with a timeout, each call would first poll

    def send(self, message: bytes) -> None:
        rest = memoryview(len(message).to_bytes(4) + message)
        while rest:
            try:
                rest = rest[self._channel.send(rest, NO_SIGNAL) :]
            except BlockingIOError:
                self._await(select.POLLOUT, START_SECONDS)
            except ConnectionError:  # what the worker left in the channel says why
                return

    def receive(self, seconds: float, spin: int = 0) -> bytes:
        """Raises `TimeoutError`. For the first `spin` microseconds, it does not sleep."""
        if spin:
            lib.hive_spin(self._channel.fileno(), spin)
        while True:
            try:
                if data := self._channel.recv(65536):
                    return data
            except BlockingIOError:
                self._await(select.POLLIN, seconds)
                continue
            except ConnectionResetError:
                pass
            # The parent also holds the other end, and reports a worker's death. So it is the one that died.
            raise Lost("its parent process died")

    def _await(self, event: int, seconds: float) -> None:
        (watched := select.poll()).register(self._channel, event)
        if not watched.poll(seconds * 1000):
            raise TimeoutError("timed out")

    def release(self) -> None:
        if self._ticket in self.pool.tickets:
            self.pool.tickets.discard(self._ticket)
            self.pool.released_at = time.monotonic()
            try:  # noqa: SIM105 (`suppress` is three more calls)
                self._channel.shutdown(BOTH_WAYS)  # closing would not do if a fork holds a copy
            except OSError:
                pass
        self._channel.close()

    __del__ = release


class Pool:
    def __init__(self, preload: tuple[str, ...]) -> None:
        self._size = 0
        self._ahead: list[Worker] = []
        self.tickets: set[object] = set()  # of the workers that are taken, or waited for
        self.released_at = 0.0  # of the latest worker, which the parent then replaces
        self._folder = tempfile.mkdtemp(prefix="hive-")
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.settimeout(None)  # whatever default the host program has set
        packages = [entry for entry in sys.path if entry.endswith(("/site-packages", "/dist-packages"))]
        native = Path(str(import_module("hive._native").__file__)).parent
        backend = Path(str(import_module("_cffi_backend").__file__)).parent
        places = map(str, [Path(__file__).parents[1], native, *packages, backend])
        try:
            with theirs:
                self.parent = subprocess.Popen(
                    [sys.executable, "-P", "-S", "-B", "-c", LAUNCH, *places],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=theirs.fileno(),
                    cwd="/",
                    env=_environment(),
                    start_new_session=True,  # no terminal, and no Ctrl-C that would look like a crash
                )
        except OSError:
            self._forget()
            raise
        rehearsal = REHEARSED_CODE, compile_tests(REHEARSED_TESTS).message
        with suppress(OSError):  # a parent that has died already says why in `take`
            self._control.send(marshal.dumps((self._folder, _readable(packages), preload, rehearsal)))

    def take_ahead(self) -> None:
        """So that the next `take` need not wait for the socket."""
        with suppress(OSError):  # that one will meet it again, and say so
            self._ahead += [] if self._ahead else [self.take()]

    def take(self) -> Worker:
        if self._ahead:
            with suppress(IndexError):  # another thread came first
                return self._ahead.pop()
        with _lock:
            self.tickets.add(ticket := object())
            more = max(min(len(self.tickets) + SPARE, MOST_WORKERS) - self._size, 0)
            self._size += more
        try:
            with suppress(OSError):
                for _ in range(more):
                    self._control.send(b"+")
            return Worker(self, ticket, *self._next_channel())
        except BaseException:
            self.tickets.discard(ticket)
            raise

    def _next_channel(self) -> tuple[SocketType, bytes]:
        complaint = b""  # the parent's stderr comes this way too
        while True:
            with suppress(ConnectionResetError):  # what it had queued can still be read
                message, extra, flags, _ = self._control.recvmsg(8192, ONE_FD, socket.MSG_CMSG_CLOEXEC)
                if extra:
                    fd = int.from_bytes(extra[0][2], sys.byteorder)
                    return SocketType(socket.AF_UNIX, socket.SOCK_STREAM, 0, fd), message
                if flags & socket.MSG_CTRUNC:
                    raise OSError("this process has too many open files")
                if not message:
                    last = complaint.decode(errors="replace").strip().rpartition("\n")[2]
                    raise Lost(last or "its parent process died")
                complaint += message

    def close(self) -> None:
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        self.parent.wait()
        self._forget()

    def _forget(self) -> None:
        self._ahead.clear()
        self._control.close()
        shutil.rmtree(self._folder, ignore_errors=True)  # a parent that was killed left it


_lock = threading.Lock()
_pools: dict[tuple[str, ...], Pool] = {}


def preload_for(text: str) -> tuple[str, ...]:
    return tuple(filter(text.__contains__, SLOW_IMPORTS))


def pool(preload: tuple[str, ...] = ()) -> Pool:
    with _lock:
        if preload not in _pools:
            _pools[preload] = Pool(preload)
        return _pools[preload]


def discard(lost: Pool) -> None:
    """The next job starts a new one."""
    with _lock:
        if keys := [key for key, running in _pools.items() if running is lost]:
            _pools.pop(keys[0]).close()


@atexit.register
def close_all() -> None:
    for running in list(_pools.values()):
        discard(running)


def _drop_inherited_pools() -> None:
    """A forked host starts pools of its own, and must not keep its parent's alive."""
    global _lock
    _lock = threading.Lock()
    while _pools:
        _, inherited = _pools.popitem()
        inherited._control.close()
        inherited.tickets.clear()  # or a waiting worker would be released from here
        inherited._ahead.clear()
        inherited.parent.poll()  # learns that it is not this process's child


os.register_at_fork(after_in_child=_drop_inherited_pools)


def _readable(packages: list[str]) -> list[str]:
    python = [
        sys.executable,
        sysconfig.get_path("stdlib"),
        f"{sys.base_prefix}/lib",
        f"{sys.base_prefix}/lib64",
    ]
    zones = (sysconfig.get_config_var("TZPATH") or "").split(os.pathsep)  # conda keeps its own
    tables = [*TABLES.split(), *zones, *MIME_TYPES]
    paths = map(Path, filter(None, [*python, *packages, *LIBRARIES.split(), *tables]))
    return list(dict.fromkeys(str(path.resolve()) for path in paths if os.access(path, os.F_OK)))


def _environment() -> dict[str, str]:
    """None of the host's secrets, the same hashes every time, and no thread pools or their arenas."""
    loader = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    single = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MALLOC_ARENA_MAX"), "1")
    return {**loader, **single, "PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "LD_BIND_NOW": "1", "USER": "hive"}
