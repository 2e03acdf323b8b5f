"""Replays a run's first drafts through the policy and through a fixed delay, and applies the frozen gate."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from statistics import median
from typing import Any

from hive.offline.finished import keyed_results
from hive.offline.hedging import frozen, policy
from hive.offline.scoring import is_right, wilson


@dataclass(frozen=True)
class Trace:
    text: str
    failed: bool  # it is wrong, or a check failed it
    chunks: Sequence[tuple[float, str]] = ()  # seconds and text; an endpoint's draft has none

    @property
    def seconds(self) -> float:
        return self.chunks[-1][0]

    def warning(self, characters: int) -> float:
        """The seconds from the arrival of that many characters to the draft's end."""
        arrived = list(accumulate(len(text) for _, text in self.chunks))
        return self.seconds - self.chunks[bisect_left(arrived, characters)][0]


def traces_of(run: Path, tasks: Path) -> Iterator[Trace]:
    """The first draft of each task that has a key."""
    for entry, streams in keyed_results(run, tasks, streams=True):
        for first in (stream["drafts"][0] for stream in streams if stream["drafts"]):
            if first["stage"] != "cache" and first["status"] != "error":
                failed = first["status"] == "fail" or not is_right(entry, first["text"])
                written = "".join(text for _, text in first["chunks"])  # without what hive put in
                yield Trace(written or first["text"], failed, first["chunks"])


def replay(traces: Sequence[Trace]) -> dict[str, Any]:
    timed = bool(traces) and all(trace.chunks for trace in traces)
    fired = [(trace, at) for trace in traces if (at := policy.launch(trace.text)) is not None]
    risk = _figures(traces, [(trace, trace.warning(at) if timed else None) for trace, at in fired])
    delayed = _fixed_delay(traces, len(fired)) if timed else None
    failures = sum(trace.failed for trace in traces)
    enough = min(failures, len(traces) - failures) >= frozen.FEWEST_OF_EACH
    criteria = _criteria(risk, delayed) if enough else {}
    met = criteria.values()
    return {
        "version": frozen.VERSION,
        "outcome": "Not supported" if False in met else "Supported" if met and all(met) else "Censored",
        "n": len(traces),
        "failures": failures,
        "observed": sum(any(policy.observations(trace.text)) for trace in traces),
        "trace_risk": risk,
        "fixed_delay": delayed,
        "criteria": criteria,
    }


def _fixed_delay(traces: Sequence[Trace], launches: int) -> dict[str, Any]:
    """The shortest delay that launches no more often."""
    delay = [*sorted((trace.seconds for trace in traces), reverse=True), 0][launches]
    late = [(trace, trace.seconds - delay) for trace in traces if trace.seconds > delay]
    return {"seconds": delay} | _figures(traces, late)


def _figures(traces: Sequence[Trace], launched: Sequence[tuple[Trace, float | None]]) -> dict[str, Any]:
    failures, caught = sum(trace.failed for trace in traces), sum(trace.failed for trace, _ in launched)
    warnings = [seconds for trace, seconds in launched if trace.failed and seconds is not None]
    return {
        "launches": len(launched),
        "failure_recall": wilson(caught, failures),
        "false_hedges": wilson(len(launched) - caught, len(traces) - failures),
        "median_warning": round(median(warnings), 3) if warnings else None,
    }


def _criteria(risk: dict[str, Any], delayed: dict[str, Any] | None) -> dict[str, bool | None]:
    """None marks one that these traces cannot decide."""
    recall, warning = risk["failure_recall"]["rate"], risk["median_warning"] or 0
    return {
        f"catches at least {frozen.LEAST_RECALL:.0%} of failures": recall >= frozen.LEAST_RECALL,
        f"hedges at most {frozen.MOST_FALSE_HEDGES:.0%} of right drafts": (
            risk["false_hedges"]["rate"] <= frozen.MOST_FALSE_HEDGES
        ),
        "catches as many as the delay": recall >= delayed["failure_recall"]["rate"] if delayed else None,
        "warns earlier than the delay": warning > (delayed["median_warning"] or 0) if delayed else None,
    }
