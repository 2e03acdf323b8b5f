"""Work that blocks, on a thread of its own, so that the models go on writing meanwhile."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from threading import Thread, local
from typing import Any

from hive.core.interfaces import Steps, T, elsewhere

PATIENCE = 0.2  # seconds


class _Line(local):
    """One for each scheduler."""

    last: Future[Any] | None = None


_line = _Line()


def beside(call: Callable[[], T]) -> Steps[T]:
    """One call at a time, since tests have a time limit and would slow each other past it.

    Quick work is waited for, so that what shares a batch does not come to depend on the clock.
    """
    is_next = _line.last is None or _line.last.done()
    _line.last = outcome = in_thread(call, after=_line.last)
    if is_next and wait([outcome], PATIENCE).done:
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

    Thread(target=run, name="hive beside", daemon=True).start()
    return outcome
