"""Workers that were given their tests ahead of time, and wait for a solution."""

import marshal
from contextlib import suppress
from typing import Any, Self

from hive.sandbox.pool import Worker, pool, preload_for
from hive.sandbox.suite import Compiled, compile_tests

MOST_WAITING = 16
MOST_EARLY = 20_000  # characters that a worker compiles before it has the job's limits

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

    def have_one_wait(self) -> None:
        with suppress(OSError):  # the check will meet it again, and say so
            if self not in _waiting:
                worker = self.loaded()
                worker.replace, _waiting[self] = self.have_one_wait, worker
        for oldest in list(_waiting)[:-MOST_WAITING]:
            _waiting.pop(oldest, None)

    def head_start(self, code: str) -> Self:
        """For one check, whose worker compiles `code` while the host is still reading its arguments."""
        own = str.__new__(type(self), self)
        own.compiled, own.preload, own.started = self.compiled, self.preload, []
        if len(code) <= MOST_EARLY:
            with suppress(OSError):
                own.started.append(worker := claim(self) or self.loaded())
                worker.send(marshal.dumps(("early", code)))
        return own


def claim(tests: str) -> Worker | None:
    """The worker that waits with these tests, if there is one. It is then the caller's alone."""
    if isinstance(tests, Prepared) and tests.started:
        return tests.started.pop()
    return _waiting.pop(tests, None)
