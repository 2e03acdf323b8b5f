"""Answers a few tasks, and tells what each role took for each of them in a long run's full batches."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median

from hive.core.errors import HiveError
from hive.core.interfaces import Endpoint, Progress, Steps, relayed, single
from hive.core.records import Draft, Request
from hive.core.result import Result
from hive.offline.planning.paths import Routed
from hive.runtime import Runtime

Role = tuple[str, int | None]  # what is done, and by which tier


@dataclass
class Trial:
    routed: Routed
    result: Result
    drafts: list[tuple[int, Request, Draft]]
    seconds: defaultdict[Role, float] = field(default_factory=lambda: defaultdict(float))


def load(runtime: Runtime) -> float:
    """The seconds that the local models take to load and write a first token."""
    start = time.perf_counter()
    list(runtime.work(single(tier, Request(".", max_tokens=1)) for tier in _local(runtime)))
    return time.perf_counter() - start


def pilot(runtime: Runtime, chosen: Sequence[Routed], progress: Progress) -> tuple[list[Trial], float]:
    """The trials, and the seconds lost to their half-empty last batches, which a run loses only once."""
    local, slots = _local(runtime), runtime.settings.slots
    start, trials = time.perf_counter(), list[Trial]()
    for trial in runtime.work(_tried(runtime, routed) for routed in chosen):
        trials.append(trial)
        progress("pilot", len(trials), len(chosen))
    rest = time.perf_counter() - start
    for trial in trials:
        for tier, request, draft in trial.drafts:
            seconds = draft.usage.seconds / (1 if tier in local else slots)  # an endpoint takes many at once
            trial.seconds["generation" if request.max_tokens else "heads", tier] += seconds
            rest = max(rest - seconds, 0)
    lost = sum(_fill_batches(trials, tier, slots) for tier in local)
    if any(tier not in local for trial in trials for tier, _, _ in trial.drafts):
        return trials, lost + rest
    for trial in trials:
        trial.seconds["checks", None] = rest / len(trials)
    return trials, lost


def _local(runtime: Runtime) -> list[int]:
    return [place for place, tier in enumerate(runtime.tiers) if not isinstance(tier, Endpoint)]


def _tried(runtime: Runtime, routed: Routed) -> Steps[Trial]:
    seen: list[tuple[int, Request, Draft]] = []

    def noting(tier: int, requests: list[Request]) -> Steps[list[Draft]]:
        drafts = yield tier, requests
        seen.extend((tier, *pair) for pair in zip(requests, drafts, strict=True))
        return drafts

    result = yield from relayed(replace(runtime.service, cache=None).answering(routed.task, []), noting)
    if result.stopped_by in ("budget", "endpoint"):
        raise HiveError(
            f"the pilot was cut short at task {result.id}: {result.error or 'its budget is spent'}"
        )
    return Trial(routed, result, seen)


def _fill_batches(trials: Sequence[Trial], tier: int, slots: int) -> float:
    """Subtracts from each trial the time that half-empty batches cost it, and returns the total."""

    def stamps(trial: Trial) -> list[list[float]]:
        own = [draft for place, _, draft in trial.drafts if place == tier and draft.usage.completion_tokens]
        return [[at for at, _ in draft.chunks[-draft.usage.completion_tokens :]] for draft in own]

    widths = Counter(at for trial in trials for draft in stamps(trial) for at in draft)
    durations = defaultdict(list)
    for before, at in pairwise(sorted(widths)):
        durations[widths[at]].append(at - before)
    # A median, since reading a prompt or running a check falls between some steps.
    per_token = {width: median(seconds) / width for width, seconds in durations.items()}
    full = [per_token[width] for width in widths.values() if 2 * width > slots and width in per_token]
    if not full:
        return 0
    best, wasted = median(full), 0.0
    for trial in trials:
        narrow = [widths[at] for draft in stamps(trial) for at in draft if 2 * widths[at] <= slots]
        if extra := sum(max(per_token.get(width, best) - best, 0) for width in narrow):
            extra = min(extra, trial.seconds["generation", tier])
            trial.seconds["generation", tier] -= extra
            wasted += extra
    return wasted
