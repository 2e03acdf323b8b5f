"""Has routines fitted in another process, so that neither the work nor a crash holds up a call."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from hive.core.errors import HiveError
from hive.proxy.proof import Curve
from hive.proxy.pupil import Setup
from hive.proxy.values import Style


class Lesson(NamedTuple):
    setup: Setup
    folder: Path  # the job's
    file: Path  # for the routine
    style: Style
    since: int  # the number of the first answer after the latest withdrawal


class Learnt(NamedTuple):
    curve: Curve
    last: int  # the number of the last answer that it was fitted on
    forgets: bool  # the answers before `since` did harm


Learner = Callable[[Lesson], Learnt]  # a function that pickle can name


class School:
    """One lesson at a time."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._turn = learner, asyncio.Lock()
        self._pool: ProcessPoolExecutor | None = None

    async def learnt(self, lesson: Lesson) -> Learnt:
        async with self._turn:
            context = multiprocessing.get_context("spawn")  # this process has threads
            self._pool = self._pool or ProcessPoolExecutor(1, context, _begin)
            try:
                return await asyncio.wrap_future(
                    await asyncio.to_thread(self._pool.submit, self._learner, lesson)
                )
            except BrokenExecutor:
                self._pool = None
                raise HiveError("its process ended, perhaps for want of memory") from None

    def close(self) -> None:
        if self._pool:
            for process in list(self._pool._processes.values()):  # Python 3.14 has `kill_workers`
                process.kill()
            self._pool.shutdown()


def _begin() -> None:
    def end_with_the_proxy() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    os.nice(5)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_the_proxy, daemon=True).start()
