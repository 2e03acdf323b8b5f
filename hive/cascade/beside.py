"""Work that blocks, on a thread of its own, so that the models go on writing meanwhile."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from threading import Thread

from hive.core.interfaces import Steps, T, elsewhere

PATIENCE = 0.2  # seconds


def beside(call: Callable[[], T]) -> Steps[T]:
    """Quick work is waited for, so that what shares a batch does not come to depend on the clock."""
    outcome = in_thread(call)
    if wait([outcome], PATIENCE).done:
        return outcome.result()
    return (yield from elsewhere(partial(asyncio.wrap_future, outcome)))


def in_thread(call: Callable[[], T]) -> Future[T]:
    """A daemon, unlike an executor's, so that a call which never returns cannot keep Python alive."""
    outcome: Future[T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)

    Thread(target=run, name="hive beside", daemon=True).start()
    return outcome
