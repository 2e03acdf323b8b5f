"""Has routines fitted in another process, so that neither the work nor a crash holds up a call."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from hive.core.errors import HiveError
from hive.core.records import Draft
from hive.proxy.guessing import Setup
from hive.proxy.proof import Curve
from hive.proxy.values import Style

MOST_HOURS = 2  # for one fit. The models' work is kept, so the next goes on from it


class FitRequest(NamedTuple):
    setup: Setup
    folder: Path  # the job's
    file: Path  # for the routine
    style: Style
    since: int  # the number of the first answer after the latest withdrawal
    last: int  # and of the last that it may learn from
    read: Mapping[str, Draft] = {}  # by `Request.reading`: what a routine has had the language model read


class FitResult(NamedTuple):
    curve: Curve
    forgets: bool  # the answers before `since` did harm


Learner = Callable[[FitRequest], FitResult]  # a function that pickle can name


class Fitter:
    """One fit at a time."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._turn = learner, asyncio.Lock()
        self._pool: ProcessPoolExecutor | None = None

    async def fit(self, request: FitRequest) -> FitResult:
        async with self._turn:
            context = multiprocessing.get_context("spawn")  # this process has threads
            self._pool = pool = self._pool or ProcessPoolExecutor(1, context, _begin)
            try:
                async with asyncio.timeout(MOST_HOURS * 3600):
                    return await asyncio.wrap_future(pool.submit(self._learner, request))
            except BrokenExecutor:
                self.close()
                raise HiveError("its process ended, perhaps for want of memory") from None
            except TimeoutError:
                self.close()
                raise HiveError(f"it took over {MOST_HOURS} hours") from None
            except asyncio.CancelledError:  # as its job has been forgotten
                self.close()
                raise

    def close(self) -> None:
        if pool := self._pool:
            self._pool = None
            for process in list(pool._processes.values()):  # Python 3.14 has `kill_workers`
                process.kill()
            pool.shutdown()


def _begin() -> None:
    def end_with_the_proxy() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    os.nice(5)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_proxy, daemon=True).start()
