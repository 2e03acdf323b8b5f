"""What stands around the loop for each task: documents and the cache before, a person and the log after."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from hive.cascade.human import HumanGate
from hive.cascade.ladder import Cascade
from hive.cascade.streaming import Stream
from hive.core.errors import TaskError
from hive.core.interfaces import Steps
from hive.core.kind import kind_of
from hive.core.records import Attempt, PathName, changed
from hive.core.result import Result
from hive.core.task import Task
from hive.runs import escalations

if TYPE_CHECKING:
    from hive.retrieval import Documents
    from hive.runs.cache import Cache


@dataclass(frozen=True)
class Service:
    cascade: Cascade
    human: HumanGate | None = None
    cache: "Cache | None" = None
    documents: "Documents | None" = None

    def answering(self, task: Task, attempts: list[Attempt]) -> Steps[Result]:
        cascade, stream = self.cascade, Stream(task, task.on_text) if task.on_text else None
        try:
            task = cascade.framed(self.grounded(task))
        except TaskError as error:
            return Result(task.id, attempts, str(error), stopped_by=error.cause)
        if stream and task.on_text:  # a routine has dropped it, since it scores whole answers
            task = task.having(on_text=None)
            if not self.human:  # who may yet replace the answer
                cascade = stream.watching(cascade, task)
        if self.cache and (hit := (yield from self.cache.get(cascade, task))):
            attempts.append(hit)
            result = self._labelled(task, Result(task.id, attempts))
        else:
            result = yield from cascade.run(task, attempts)
            if self.human:
                result = yield from self.human.settle(cascade, task, result)
            self._keep(cascade, task, result := self._labelled(task, result))
        return stream.finish(result) if stream else result

    def _keep(self, cascade: Cascade, task: Task, result: Result) -> None:
        if log := cascade.settings.log:
            escalations.add(Path(log), task, result.to_dict())
        if self.cache:
            self.cache.put(cascade, task, result)

    def with_settings(self, **changes: Any) -> Self:
        if not changes:
            return self
        cascade = replace(self.cascade, settings=replace(self.cascade.settings, **changes))
        return replace(self, cascade=cascade)

    def grounded(self, task: Task) -> Task:
        if self.documents is None or task.passages is not None:
            return task
        return replace(task, passages=self.documents.passages(task.question))

    def _labelled(self, task: Task, result: Result) -> Result:
        path = _path_of(task, result, len(self.cascade.tiers))
        return changed(result, path=path, passages=list(task.passages or ()))


def _path_of(task: Task, result: Result, n_tiers: int) -> PathName:
    """Names the way that a task took through the loop. docs/runs.md has the seven."""
    if result.cached:
        return "P0"
    if task.images:
        return "P6"
    if task.passages is not None:
        return "P2"
    if kind_of(task).runs_code:
        return "P4"
    skipped = sum(forecast.escalate for forecast in result.forecasts)
    if skipped == n_tiers - 1 > 0:
        return "P5"
    return "P3" if skipped or result.decisions or any(attempt.tier for attempt in result.attempts) else "P1"
