"""Runs a user's own check, which is a function of the parsed value, plain or async."""

import asyncio
import dis
import inspect
import os
import re
from collections.abc import Awaitable, Callable
from functools import cache, partial
from threading import Lock, Thread
from typing import Any

from hive.core.errors import TaskError, brief
from hive.core.records import Finding

Check = Callable[[Any], object]

VERDICT_TYPES = ("bool", "bool_", "Match")  # by name, since numpy and `regex` have their own types
_starting = Lock()

MATCHERS = ("match", "fullmatch", "search")
LIBRARIES = ("re", "regex", "_regex")
STRING_OPS = ("BUILD_STRING", "FORMAT_VALUE", "FORMAT_SIMPLE")
IGNORED_OPS = ("COPY", "TO_BOOL", "NOT_TAKEN", "NOP")  # these leave the value on the stack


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
    passed = not _can_return_match(check) if returned is None else returned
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


def _can_return_match(function: Any) -> bool:
    """Whether it can return the result of a regular expression's `match`, `fullmatch` or `search`.

    None passes a user's check, but from `re.match` it means no. Only the check's code can tell the two apart.
    """
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return _can_return_match(function.func)
    if _is_regex_object(function) or _is_regex_object(getattr(function, "__self__", None)):
        return True
    method = function if inspect.isroutine(function) else type(function).__call__
    if not hasattr(method, "__code__") or not _uses_regex(method, getattr(method, "__self__", function)):
        return False
    steps = [step for step in dis.get_instructions(method.__code__) if step.opname not in IGNORED_OPS]
    # A call starts where the name of its function does.
    starts = {_start(step) for step in steps if step.opname.startswith("LOAD_") and step.argval in MATCHERS}
    kept: set[str] = set()
    for place, step in enumerate(steps[:-1]):
        is_call = step.opname in ("CALL", "CALL_KW") and _start(step) in starts
        if not (is_call or (step.opname.startswith("LOAD_FAST") and step.argval in kept)):
            continue
        after = steps[place + 1 :]
        if after[0].opname.startswith("STORE_FAST"):
            name = after[0].argval
            kept.add(name if isinstance(name, str) else name[0])
            after = after[1:] if isinstance(name, str) or name[0] == name[1] else []
        if after and _returns(after):
            return True
    return False


def _returns(steps: list[dis.Instruction]) -> bool:
    """Whether these steps return the value on the stack, if it is None."""
    step = steps[0]
    is_and = step.opname == "JUMP_IF_FALSE_OR_POP" or (
        step.opname == "POP_JUMP_IF_FALSE" and steps[1].opname == "POP_TOP"
    )
    if not (is_and or step.opname == "JUMP_FORWARD"):
        return step.opname == "RETURN_VALUE"
    skipped = [other for other in steps if other.offset < step.argval and other.opname != "RETURN_VALUE"]
    last = skipped[-1]
    if is_and and (
        last.opname in STRING_OPS or (last.opname == "LOAD_CONST" and isinstance(last.argval, str))
    ):
        return False  # `re.search(bad, text) and "why it is bad"`
    return _returns([other for other in steps if other.offset >= step.argval])


def _uses_regex(method: Any, owner: Any) -> bool:
    seen = inspect.getclosurevars(method)
    near = [*seen.globals.values(), *seen.nonlocals.values(), *(method.__defaults__ or ())]
    near += (inspect.getattr_static(owner, name, None) for name in method.__code__.co_names)
    return any(map(_is_regex_object, near)) or not {"re", "fullmatch"}.isdisjoint(method.__code__.co_names)


def _is_regex_object(thing: Any) -> bool:
    if inspect.ismodule(thing):
        return thing.__name__ in LIBRARIES
    return isinstance(thing, re.Pattern) or getattr(thing, "__module__", None) in LIBRARIES


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)
