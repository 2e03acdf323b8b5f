"""The server's figures, for Prometheus."""

from collections.abc import Callable
from functools import cache, partial
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from hive.cascade.budget import Budget
from hive.core.records import Verdict
from hive.core.result import Result

BUCKETS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60, 120, 300)


class Metrics:
    def __init__(self, budgets: list[Budget], held: Callable[[], int]) -> None:
        self.registry = kept = CollectorRegistry()
        self._tasks = cache(Counter("hive_tasks", "Tasks that ended.", ["verdict"], registry=kept).labels)
        self._tokens = cache(Counter("hive_tokens", "Tokens of those tasks.", ["of"], registry=kept).labels)
        self._responses = cache(Counter("hive_responses", "HTTP responses.", ["code"], registry=kept).labels)
        self._seconds = Histogram(
            "hive_task_seconds", "From request to result.", buckets=BUCKETS, registry=kept
        )
        self._ended = self._escalated = 0
        for verdict in get_args(Verdict):
            self._tasks(verdict)
        gauge = partial(Gauge, registry=kept)
        gauge("hive_requests_held", "Requests running or waiting.").set_function(held)
        gauge("hive_spent_usd", "Charged to the budget.").set_function(
            lambda: sum(budget.spent.usd for budget in budgets)
        )
        rate = gauge("hive_escalation_rate", "The share of ended tasks that were escalated.")
        rate.set_function(lambda: self._escalated / max(self._ended, 1))

    def responded(self, status: int) -> None:
        self._responses(status).inc()

    def ended(self, result: Result, seconds: float) -> None:
        verdict, usage = result.verdict, result.usage
        self._ended += 1
        self._escalated += verdict == "escalated"
        self._tasks(verdict).inc()
        self._tokens("prompt").inc(usage.prompt_tokens)
        self._tokens("completion").inc(usage.completion_tokens)
        self._seconds.observe(seconds)
