"""The small clean process that forks workers ahead of time. It never sees a job.

Its standard input is a socket to the host. Each message there adds one worker, whose channel is sent
back. When the host lets go of a channel, that worker is killed and another takes its place; when the
host goes, they all do. That loop is native/forks.c.
"""

import gc
import marshal
import os
import sys
from contextlib import suppress
from importlib import import_module

from hive._native import ffi, lib
from hive.sandbox.shims import add_shims
from hive.sandbox.worker import CHANNEL, Life

COMMON = "bisect collections copy functools heapq itertools math operator re string typing"


def main() -> None:
    folder, readable, preload, rehearsal = marshal.loads(os.read(0, 65536))
    try:
        os.environ.pop("LD_LIBRARY_PATH", None)  # the loader has read it
        for name in [*COMMON.split(), *preload]:
            with suppress(ImportError):
                import_module(name)
        add_shims()
        life = Life(readable, rehearsal)
        # Out of the code's reach by name. They are kept, so that they are not torn down.
        _hidden = [sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "hive"]
        # No worker may inherit what a library has opened. Without `close_range`, each number costs a call.
        os.closerange(CHANNEL, max(map(int, os.listdir("/proc/self/fd"))) + 1)
        with suppress(OSError):  # refilling must not push aside the host that has just been answered
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        gc.freeze()  # or a worker's first collection would copy every page
        if (place := lib.hive_fork_workers(os.fsencode(folder))) > 0:
            life.live()
        elif place < 0:
            raise OSError(ffi.errno, os.strerror(ffi.errno))
    finally:
        os.rmdir(folder)
