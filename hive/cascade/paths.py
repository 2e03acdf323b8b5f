"""Names the way that a task took through the one loop. docs/runs.md has the seven."""

from hive.core.kind import kind_of
from hive.core.records import PathName
from hive.core.result import Result
from hive.core.task import Task


def path_of(task: Task, result: Result, n_tiers: int) -> PathName:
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
