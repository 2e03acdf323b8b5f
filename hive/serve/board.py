"""What the console shows: the tasks in progress, the latest that ended, and the cases that await a person."""

import asyncio
import secrets
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from hive.cascade.human import Case, checked
from hive.core.errors import brief
from hive.core.records import Attempt, Decision
from hive.core.result import Result
from hive.core.task import Task

MOST_ENDED = 30
MOST_SHOWN = 2000  # characters of a question


@dataclass(eq=False)
class Card:
    id: str | int | None
    question: str
    attempts: list[Attempt] = field(default_factory=list)  # the loop adds to it, from its own thread
    result: Result | None = None

    def to_dict(self) -> dict[str, Any]:
        so_far = self.result.to_dict() if self.result else {"attempts": [a.to_dict() for a in self.attempts]}
        return so_far | {"id": self.id, "question": self.question}


class Board:
    def __init__(self) -> None:
        self._running: list[Card] = []
        self._ended: deque[Card] = deque(maxlen=MOST_ENDED)
        self._cases: dict[str, tuple[Case, Future[Decision]]] = {}
        self._closed = False

    @contextmanager
    def showing(self, task: Task) -> Iterator[Card]:
        self._running.append(card := Card(task.id, brief(task.question, MOST_SHOWN)))
        try:
            yield card
        finally:
            self._running.remove(card)
            if card.result:
                self._ended.append(card)

    def state(self) -> dict[str, Any]:
        cases = [
            {
                "id": name,
                "question": brief(case.task.question, MOST_SHOWN),
                "text": case.draft,
                "findings": [finding.to_dict() for finding in case.findings],
                "choices": case.choices,
            }
            for name, (case, _) in self._cases.copy().items()
        ]
        return {"tasks": [card.to_dict() for card in [*self._ended, *self._running][::-1]], "cases": cases}

    async def ask_person(self, case: Case) -> Decision | None:
        """The human gate's callback, which runs on another thread than the server."""
        name, decided = secrets.token_hex(8), Future[Decision]()
        self._cases[name] = case, decided
        try:
            return None if self._closed else await asyncio.wrap_future(decided)
        finally:
            del self._cases[name]

    def decide(self, name: str, decision: Decision) -> bool:
        """Whether the case was still open."""
        with suppress(KeyError, InvalidStateError):
            case, decided = self._cases[name]
            decided.set_result(checked(decision, case))
            return True
        return False

    def close(self) -> None:
        """A server that is draining takes no more requests, so no decision can arrive."""
        self._closed = True
        for name in self._cases.copy():
            self.decide(name, Decision("skip", "the server is stopping"))
