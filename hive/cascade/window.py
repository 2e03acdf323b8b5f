"""Keeps a bounded number of jobs in the scheduler, and hands their results to one caller."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from typing import Any, Generic

from hive.cascade.scheduler import Scheduler, Work
from hive.core.interfaces import Steps, T

Job = tuple[Steps[T], float | None]  # with its time limit


class Window(Generic[T]):
    def __init__(self, scheduler: Scheduler, size: int, ordered: bool = True) -> None:
        self._scheduler, self._size, self._ordered = scheduler, size, ordered
        self._held: list[Work[T]] = []
        self._open = True  # the source may have more
        self._fault: Exception | None = None

    def results(self, jobs: Iterator[Job[T]]) -> Generator[T, None, None]:
        """If `jobs` raises, the results of the jobs before that come first."""
        try:
            while self._open or self._held:
                if self._has_room:
                    self._admit(lambda: next(jobs, None))
                elif ready := self._take_ready():
                    yield ready.result()
                else:
                    self._scheduler.wait(self._candidates()).result()
        finally:
            self._cancel()
        if self._fault:
            raise self._fault

    async def aresults(self, jobs: AsyncIterator[Job[T]]) -> AsyncGenerator[T, None]:
        """The same; and while `jobs` has nothing to give, those already in go on."""
        arriving: list[asyncio.Future[Any]] = []  # at most one
        try:
            while self._open or self._held:
                if self._has_room and not arriving:
                    arriving.append(asyncio.ensure_future(anext(jobs, None)))
                    await asyncio.sleep(0)  # long enough for a source that does not have to wait
                elif arriving and arriving[0].done():
                    self._admit(arriving.pop().result)
                elif ready := self._take_ready():
                    yield ready.result()
                else:
                    await self._await_either(arriving)
        finally:
            self._cancel()
            for waiting in arriving:
                waiting.cancel()
        if self._fault:
            raise self._fault

    async def _await_either(self, arriving: list[asyncio.Future[Any]]) -> None:
        finished = [asyncio.wrap_future(self._scheduler.wait(self._candidates()))] if self._held else []
        try:
            await asyncio.wait(arriving + finished, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for signal in finished:
                signal.cancel()

    @property
    def _has_room(self) -> bool:
        return self._open and len(self._held) < self._size

    def _admit(self, take: Callable[[], Job[T] | None]) -> None:
        try:
            job = take()
        except Exception as error:
            job, self._fault = None, error
        self._open = job is not None
        if job:
            self._held.append(self._scheduler.submit(*job))

    def _candidates(self) -> list[Work[T]]:
        return self._held[:1] if self._ordered else self._held

    def _take_ready(self) -> Work[T] | None:
        ready = next((work for work in self._candidates() if work.is_done), None)
        if ready is not None:
            self._held.remove(ready)
        return ready

    def _cancel(self) -> None:
        for work in self._held:
            work.is_cancelled = True
