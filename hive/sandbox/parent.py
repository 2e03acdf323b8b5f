"""The small clean process that forks workers ahead of time. It never sees a job.

Its standard input is a socket to the host. Each message there adds one worker, whose channel is sent
back. When the host lets go of a channel, that worker is killed and another takes its place; when the
host goes, they all do.
"""

import gc
import marshal
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module
from itertools import count
from typing import NoReturn

from hive._native import ffi
from hive.sandbox.shims import add_shims
from hive.sandbox.worker import CHANNEL, Setup, rehearse, work

COMMON = "bisect collections copy functools heapq itertools math operator re string typing"
REHEARSALS = 10  # enough for the interpreter to specialise its bytecode


class Child:
    def __init__(self, setup: Setup, scratch: str, host: socket.socket) -> None:
        self.scratch = scratch
        self.status: int | None = None
        self.awaited = 2  # its death, and the host's letting go, in either order
        os.mkdir(scratch, 0o700)
        self.channel, theirs = socket.socketpair()
        self.life, alive = os.pipe()  # it reads as ended once the worker has died
        # A Python built without `close_range` closes each number in turn, so it is given only those in use.
        parent, highest = os.getpid(), max(map(int, os.listdir("/proc/self/fd")))
        if not (pid := os.fork()):
            _become_worker(setup, scratch, parent, self.channel.fileno(), alive, highest)
        self.pid = pid
        os.close(alive)
        with theirs, suppress(OSError):  # a host that has gone is noticed by the loop
            socket.send_fds(host, [b"%d %s" % (pid, os.fsencode(scratch))], [theirs.fileno()])

    def kill(self) -> None:
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)

    def end(self) -> None:
        """Kills it if it still lives, and tells the host how it ended."""
        if self.status is None:
            self.kill()
            self.status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            with suppress(OSError):
                self.channel.send(b"ended %d\n" % self.status, socket.MSG_DONTWAIT)
            self.channel.shutdown(socket.SHUT_RD)  # so that a host which is still sending stops

    def remove(self) -> None:
        self.end()
        self.channel.close()
        os.close(self.life)
        _remove(self.scratch)


def _become_worker(
    setup: Setup, scratch: str, parent: int, channel: int, alive: int, highest: int
) -> NoReturn:
    try:
        nothing = os.open(os.devnull, os.O_RDWR)
        for number, source in enumerate([nothing, nothing, nothing, channel, alive]):
            os.dup2(source, number)
        os.closerange(CHANNEL + 2, highest + 1)
        work(setup, scratch, parent)
    finally:
        os._exit(1)


def _remove(folder: str) -> None:
    try:
        os.rmdir(folder)
    except OSError:  # code can nest folders deeper than `shutil.rmtree` can go
        os.waitpid(os.posix_spawnp("rm", ["rm", "-rf", folder], {}), 0)


def serve(host: socket.socket, setup: Setup, folder: str) -> None:
    events, numbers = select.poll(), count()
    events.register(host, select.POLLIN)
    children: dict[int, Child] = {}  # by channel

    def add() -> None:
        child = Child(setup, f"{folder}/{next(numbers)}", host)
        children[child.channel.fileno()] = child
        events.register(child.channel, select.POLLHUP)
        events.register(child.life, select.POLLHUP)

    try:
        while True:
            (ready, _), *_ = events.poll()
            if ready == host.fileno():
                if not host.recv(1):
                    return
                add()
                continue
            child = children.get(ready) or next(other for other in children.values() if other.life == ready)
            events.unregister(ready)
            child.awaited -= 1
            if ready == child.life:
                child.end()
            else:
                child.kill()
                add()  # while it dies, which takes as long as a fork
            if not child.awaited:
                children.pop(child.channel.fileno()).remove()
    finally:
        for child in children.values():
            child.remove()


def main() -> None:
    host = socket.socket(fileno=0)
    folder, readable, preload, rehearsal = marshal.loads(host.recv(65536))
    try:
        os.environ.pop("LD_LIBRARY_PATH", None)  # the loader has read it
        for name in [*COMMON.split(), *preload]:
            with suppress(ImportError):
                import_module(name)
        add_shims()
        paths = [ffi.new("char[]", os.fsencode(path)) for path in readable]
        with open("/proc/self/statm") as sizes:
            own_bytes = int(sizes.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        setup = Setup(ffi.new("char *[]", [*paths, ffi.NULL]), rehearsal, own_bytes)
        for _ in range(REHEARSALS):
            rehearse(setup)
        # Out of the code's reach by name. They are kept, so that they are not torn down.
        _hidden = [sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "hive"]
        gc.freeze()  # or a worker's first collection would copy every page
        # Two spare numbers, so that a worker's descriptors can be moved there without a clash.
        _spare = os.pipe()
        with suppress(OSError):  # refilling must not push aside the host that has just been answered
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        with suppress(ConnectionResetError):
            serve(host, setup, folder)
    finally:
        _remove(folder)
