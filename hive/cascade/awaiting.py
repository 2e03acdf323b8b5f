"""Waits on endpoints and people, on an event loop of its own. To the scheduler it looks like an engine."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future

from hive.core.interfaces import Endpoint, Wait
from hive.core.records import Draft, Request


class Awaiter:
    """Takes the requests for one endpoint, or else those that carry their own call."""

    def __init__(self, wake: Callable[[], None], endpoint: Endpoint | None = None) -> None:
        self._wake, self._endpoint = wake, endpoint
        self._pending: dict[Request, Future[Draft | Exception]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None

    @property
    def any_ended(self) -> bool:
        return any(future.done() for future in self._pending.values())

    def submit(self, request: Request) -> None:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=self._run, args=[self._loop], name="hive awaiting", daemon=True).start()
        self._pending[request] = asyncio.run_coroutine_threadsafe(self._do(request), self._loop)
        self._pending[request].add_done_callback(lambda _: self._wake())

    def step(self) -> list[tuple[Request, Draft | Exception]]:
        ended = [request for request, future in self._pending.items() if future.done()]
        return [(request, self._pending.pop(request).result()) for request in ended]

    def cancel(self, request: Request) -> None:
        self._pending.pop(request).cancel()

    def interrupt(self) -> None:
        """A step never waits, so there is nothing to cut short."""

    def close(self) -> None:
        loop, self._loop = self._loop, None
        self._pending.clear()
        if loop:
            loop.call_soon_threadsafe(loop.stop)

    async def _do(self, request: Request) -> Draft | Exception:
        try:
            if self._endpoint:
                return await self._endpoint.write(request)
            assert isinstance(request, Wait)
            return await request.awaited()
        except Exception as error:
            return error

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:  # which cancels whatever is left
            runner.get_loop().run_forever()
            if self._endpoint:
                runner.run(self._endpoint.aclose())
