"""Workers that were given their tests ahead of time, and wait for a solution."""

import os
from contextlib import suppress
from typing import Any, Self

from hive.sandbox.pool import Worker, pool, preload_for
from hive.sandbox.suite import Compiled, compile_tests

MOST_WAITING = 16

waiting: dict[str, Worker] = {}  # by their tests, the oldest first. Whoever pops one has it alone


class Prepared(str):
    """Tests that have been compiled. It is their text too, so it can stand wherever tests do."""

    compiled: Compiled

    def __new__(cls, tests: str) -> Self:
        self = super().__new__(cls, tests)
        self.compiled = compile_tests(tests)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Prepared, (str(self),)

    def keep_a_worker(self, evicts: bool = True) -> None:
        """Many tests that took turns at evicting each other would fork two workers for each check."""
        with suppress(OSError):  # the check will meet it again, and say so
            if self not in waiting and (evicts or len(waiting) < MOST_WAITING):
                worker = pool(preload_for(self)).take()
                worker.send(self.compiled.message)
                waiting[str(self)] = worker
        for oldest in list(waiting)[:-MOST_WAITING]:
            waiting.pop(oldest, None)


os.register_at_fork(after_in_child=waiting.clear)  # they are the parent's
