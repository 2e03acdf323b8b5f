"""The jobs' figures, for Prometheus. They hold a job's name and numbers, and no text of its owner's."""

from collections.abc import Iterator
from itertools import product
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from hive.proxy.passes import Passes
from hive.proxy.records import Json, Stage
from hive.runs.precision import HIVE, TEACHER

STAGES = (*get_args(Stage), "damaged")
PASSED = (
    "Requests sent upstream since the proxy started. `why` is unread, if hive could not answer in that form; "
    "new_key; no_job; or job, for the calls of one."
)
# Each has a member of a summary, the metric's type and name, and its meaning.
FIGURES = (
    ("calls", Counter, "calls", "A job's calls."),
    ("local", Counter, "local_calls", "Those that hive answered."),
    ("audited", Counter, "audited_calls", "Those that hive was ready to answer, and the upstream answered."),
    ("agreed", Counter, "agreed_calls", "Audited calls on which hive agreed with the upstream."),
    ("precision", Gauge, "promised_agreement", "The agreement that a job must prove before it serves."),
    ("examples", Gauge, "examples", "The upstream's answers that a job keeps to learn from."),
    ("held", Gauge, "held", "1 while a job is held in shadow."),
    ("last_call", Gauge, "last_call_timestamp_seconds", "When a job's last call came."),
    # Gauges, since an estimate falls when the upstream's calls get shorter.
    ("prompt_tokens", Gauge, "saved_prompt_tokens", "An estimate of the prompt tokens saved."),
    ("completion_tokens", Gauge, "saved_completion_tokens", "The same for the answers' tokens."),
    ("usd", Gauge, "saved_usd", "The same in dollars, if there is a `--price`."),
)


class Metrics(Collector):
    """`passes` counts every key's requests, so it is None for one key's view."""

    def __init__(self, summaries: list[Json], passes: Passes | None) -> None:
        self._jobs = [job | (job.get("estimated_saving") or {}) for job in summaries]
        self._passes = passes

    def collect(self) -> Iterator[Metric]:
        if self._passes:
            passed = Counter("hive_proxy_passed", PASSED, labels=["why"])
            for why, count in self._passes.counts.items():
                passed.add_metric([why], count)
            yield passed
        stages = Gauge(
            "hive_proxy_stage",
            "1 for the `stage` that a job is in: learning, proving, serving or damaged.",
            labels=["name", "stage"],
        )
        for job in self._jobs:
            for stage in STAGES:
                stages.add_metric([job["name"], stage], job["stage"] == stage)
        yield stages
        for member, kind, name, meaning in FIGURES:
            family = kind(f"hive_proxy_{name}", meaning, labels=["name"])  # Prometheus sets `job` itself
            for job in self._jobs:
                if job.get(member) is not None:
                    family.add_metric([job["name"]], job[member])
            yield family
        yield self._by_person("n", "judged", "The answers of `who`, hive or teacher, in a person's audit.")
        yield self._by_person("count", "judged_right", "Those that the person found right.")

    def _by_person(self, member: str, name: str, meaning: str) -> Metric:
        family = Gauge(f"hive_proxy_{name}", meaning, labels=["name", "who"])
        for job, who in product(self._jobs, (HIVE, TEACHER)):
            if job.get("judged") and (share := job["judged"][who]):
                family.add_metric([job["name"], who], share[member])
        return family
