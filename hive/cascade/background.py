"""Work that blocks, on a thread of its own, so that the models go on writing meanwhile."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from threading import Thread, local
from typing import Any

from hive.core.interfaces import Steps, T, elsewhere

PATIENCE = 0.2  # seconds to wait for a call before other tasks go on


class _Calls(local):
    """The background calls of one scheduler's thread."""

    def __init__(self) -> None:
        self.running: list[Future[Any]] = []
        self.last_serial: Future[Any] | None = None


_calls = _Calls()


def in_background(call: Callable[[], T], in_line: bool = False) -> Steps[T]:
    """Calls `in_line` run one at a time, since tests have a time limit and would slow each other past it.

    A quick call is waited for here, so that timing does not decide which requests share a batch.
    """
    outcome = in_thread(call, after=_calls.last_serial if in_line else None)
    if in_line:
        _calls.last_serial = outcome
    _calls.running = [*(other for other in _calls.running if not other.done()), outcome]
    if len(_calls.running) == 1 and wait([outcome], PATIENCE).done:
        return outcome.result()
    return (yield from elsewhere(partial(asyncio.wrap_future, outcome)))


def in_thread(call: Callable[[], T], after: Future[Any] | None = None) -> Future[T]:
    """A daemon, unlike an executor's, so that a call which never returns cannot keep Python alive."""
    outcome: Future[T] = Future()

    def run() -> None:
        wait([after] if after else [])
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)
            except BaseException as error:  # raised again, it would stop the thread that waits
                outcome.set_exception(RuntimeError(repr(error)))

    Thread(target=run, name="hive background", daemon=True).start()
    return outcome
