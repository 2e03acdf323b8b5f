"""Keeps a bounded number of jobs in the scheduler, and hands their results to one caller."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from concurrent.futures import Future
from typing import Any, Generic

from hive.cascade.loop import Steps, T
from hive.cascade.scheduler import Scheduler

Job = tuple[Steps[T], float | None]  # with its time limit


class Window(Generic[T]):
    def __init__(self, scheduler: Scheduler, size: int, ordered: bool = True) -> None:
        self._scheduler, self._size, self._ordered = scheduler, size, ordered
        self._futures: list[Future[T]] = []

    def results(self, jobs: Iterable[Job[T]]) -> Generator[T, None, None]:
        try:
            for job in jobs:
                self._futures.append(self._scheduler.submit(*job))
                if len(self._futures) == self._size:
                    yield self._next()
            while self._futures:
                yield self._next()
        finally:
            self._cancel()

    async def aresults(self, jobs: AsyncIterable[Job[T]]) -> AsyncGenerator[T, None]:
        try:
            async for job in jobs:
                self._futures.append(self._scheduler.submit(*job))
                if len(self._futures) == self._size:
                    yield await self._anext()
            while self._futures:
                yield await self._anext()
        finally:
            self._cancel()

    def _next(self) -> T:
        while (ready := self._take_ready()) is None:
            self._scheduler.wait(self._candidates()).result()
        return ready.result()

    async def _anext(self) -> T:
        while (ready := self._take_ready()) is None:
            await asyncio.wrap_future(self._scheduler.wait(self._candidates()))
        return ready.result()

    def _candidates(self) -> list[Future[Any]]:
        return self._futures[:1] if self._ordered else self._futures

    def _take_ready(self) -> Future[T] | None:
        ready = next((future for future in self._candidates() if future.done()), None)
        if ready is not None:
            self._futures.remove(ready)
        return ready

    def _cancel(self) -> None:
        for future in self._futures:
            future.cancel()
