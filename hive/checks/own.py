"""Runs a user's own check, which is a function of the parsed value, plain or async."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable
from functools import cache
from threading import Lock, Thread
from typing import Any

from hive.checks.matches import can_return_match
from hive.core.errors import TaskError, brief
from hive.core.records import Finding

Check = Callable[[Any], object]

VERDICT_TYPES = ("bool", "bool_", "Match")  # by name, since numpy and `regex` have their own types
_starting = Lock()


def name_of(check: Check) -> str:
    return getattr(check, "__name__", type(check).__name__)


def check_with(check: Check, value: Any) -> list[Finding]:
    name = name_of(check)
    try:
        returned = check(value)
        if inspect.isawaitable(returned):
            returned = _waited_for(returned)
    except AssertionError as error:
        returned = str(error)
    except (Exception, SystemExit) as error:
        raise TaskError(f"the check {name} raised {error!r}") from error
    if isinstance(returned, str):
        return [Finding(name, brief(returned) or f"the check {name} failed")]
    if returned is not None and type(returned).__name__ not in VERDICT_TYPES:
        raise TaskError(
            f"the check {name} returned {returned!r}; it must return None, True, False, a string or a match"
        )
    passed = not can_return_match(check) if returned is None else returned
    return [] if passed else [Finding(name, f"the check {name} failed")]


def on_this_loop(check: Check) -> Check:
    """For an async caller, whose check may use clients that belong to the caller's event loop."""
    loop = asyncio.get_running_loop()

    def bound(value: Any) -> object:
        returned = check(value)
        return _waited_for(returned, loop) if inspect.isawaitable(returned) else returned

    bound.__name__, bound.__wrapped__ = name_of(check), check  # type: ignore[attr-defined]
    return bound


def _waited_for(returned: Awaitable[object], loop: asyncio.AbstractEventLoop | None = None) -> object:
    async def outcome() -> object:
        try:
            return await returned
        except SystemExit as error:  # which would stop the loop
            raise RuntimeError(repr(error)) from None

    with _starting:
        loop = loop or _own_loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(outcome(), loop).result()


@cache
def _own_loop(pid: int) -> asyncio.AbstractEventLoop:
    """One for each process, so that a check's client can keep its connections between calls."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="hive checks", daemon=True).start()
    return loop
