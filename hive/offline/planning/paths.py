"""Finds each task's path by running the loop itself, up to the first token that it would write."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from hive.core.errors import TaskError
from hive.core.interfaces import Progress, Steps, relayed
from hive.core.records import Draft, Request
from hive.core.task import Task
from hive.runs.service import Service
from hive.runtime import Runtime

REFUSED = "error"  # the path of a task that no tier can be given


@dataclass(frozen=True, eq=False)
class Routed:
    task: Task  # with its passages
    path: str
    retrieval: float = 0  # seconds
    error: str | None = None

    @property
    def length(self) -> int:
        task = self.task
        beside = (task.tests, task.source, task.labels, task.tools)
        return sum(len(str(part)) for part in (*(m["content"] for m in task.messages), *beside) if part)


class _WouldWrite(TaskError):
    cause = "plan"


def route(runtime: Runtime, tasks: Sequence[Task], progress: Progress) -> list[Routed]:
    found = {}
    for routed in runtime.work(_routed(runtime.service, task) for task in tasks):
        found[routed.task.id] = routed
        progress("paths", len(found), len(tasks))
    return [found[task.id] for task in tasks]


def _routed(service: Service, task: Task) -> Steps[Routed]:
    start = time.perf_counter()
    task = service.grounded(task)
    retrieval = time.perf_counter() - start if service.documents else 0
    result = yield from relayed(service.answering(task, []), _only_reading)
    if result.ok or result.stopped_by == _WouldWrite.cause:
        return Routed(task, str(result.path), retrieval)
    return Routed(task, REFUSED, retrieval, result.error)


def _only_reading(tier: int, requests: list[Request]) -> Steps[list[Draft]]:
    if any(request.max_tokens for request in requests):
        raise _WouldWrite
    return (yield tier, requests)
