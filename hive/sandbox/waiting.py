"""Workers that were given their tests ahead of time, and wait for a solution."""

import marshal
import os
from contextlib import suppress
from typing import Any, Self

from hive.sandbox.pool import Worker, pool, preload_for
from hive.sandbox.suite import Compiled, compile_tests

MOST_WAITING = 16
MOST_EARLY = 20_000  # characters of code that gets a head start

_waiting: dict[str, Worker] = {}  # by their tests, the oldest first


class Prepared(str):
    """Tests that have been compiled. It is their text too, so it can stand wherever tests do."""

    compiled: Compiled
    preload: tuple[str, ...]
    started: list[Worker]  # the one that has begun on the solution at hand

    def __new__(cls, tests: str) -> Self:
        self = super().__new__(cls, tests)
        self.compiled, self.preload, self.started = compile_tests(tests), preload_for(tests), []
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Prepared, (str(self),)

    def loaded(self) -> Worker:
        worker = pool(self.preload).take()
        worker.send(self.compiled.message)
        worker.has_tests = True
        return worker

    def keep_a_worker(self, evicts: bool = True) -> None:
        """Many tests that took turns at evicting each other would fork two workers for each check."""
        with suppress(OSError):  # the check will meet it again, and say so
            if self not in _waiting and (evicts or len(_waiting) < MOST_WAITING):
                _waiting[str(self)] = self.loaded()
        for oldest in list(_waiting)[:-MOST_WAITING]:
            _waiting.pop(oldest, None)

    def head_start(self, code: str, timeout: float, memory_mb: int) -> Self:
        """For one check, whose worker compiles `code` while the host is still reading its arguments."""
        own = str.__new__(type(self), self)
        own.compiled, own.preload, own.started = self.compiled, self.preload, []
        if len(code) <= MOST_EARLY:
            with suppress(OSError):
                own.started.append(worker := claim(self) or self.loaded())
                worker.send(marshal.dumps(("early", (code, float(timeout), int(memory_mb) << 20))))
        return own


def claim(tests: str) -> Worker | None:
    """The worker that waits with these tests, if there is one. It is then the caller's alone."""
    if isinstance(tests, Prepared) and tests.started:
        return tests.started.pop()
    return _waiting.pop(tests, None)


os.register_at_fork(after_in_child=_waiting.clear)  # they are the parent's
