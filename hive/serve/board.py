"""The tasks that the console shows: those in progress, and the latest that ended."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from hive.core.errors import brief
from hive.core.records import Attempt
from hive.core.result import Result
from hive.core.task import Task
from hive.runs.queue import GateQueue, Queue
from hive.runs.reports import excerpts, question_of

MOST_ENDED = 30


@dataclass(eq=False)
class Card:
    task: Task
    attempts: list[Attempt] = field(default_factory=list)  # the loop adds to it, from its own thread
    result: Result | None = None
    stopped: str | None = None  # why there is none

    def to_dict(self) -> dict[str, Any]:
        so_far = self.result.to_dict() if self.result else {"attempts": [a.to_dict() for a in self.attempts]}
        about = {"id": self.task.id, "question": question_of(self.task), "stopped": self.stopped}
        return so_far | about | excerpts(so_far, self.task.source or self.task.question)  # as a routine reads


class Board:
    def __init__(self, queue: Queue | None = None) -> None:
        self._running: list[Card] = []
        self._ended: deque[Card] = deque(maxlen=MOST_ENDED)
        self.queue = GateQueue(None) if queue is None else queue

    @contextmanager
    def showing(self, task: Task) -> Iterator[Card]:
        self._running.append(card := Card(task))
        try:
            with self.queue.serving(task.id):
                yield card
        except asyncio.CancelledError:
            card.stopped = "its client left before the answer"
            raise
        except Exception as error:
            card.stopped = brief(str(error))
            raise
        finally:
            self._running.remove(card)
            self._ended.append(card)

    def tasks(self) -> list[dict[str, Any]]:
        cards = [*self._ended, *self._running][::-1]
        waiting = {client.case.task.id for client in self.queue.clients} if self._running else set()
        return [card.to_dict() | {"awaits_person": card.task.id in waiting} for card in cards]
