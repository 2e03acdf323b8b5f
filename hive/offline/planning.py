"""What a task file would take: each task's path, and its time and cost.

A pilot answers a few of the tasks on this machine, and its figures are extrapolated to similar tasks.
"""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median
from typing import Any

import numpy as np
from scipy.constants import golden
from scipy.optimize import nnls

from hive.core.errors import HiveError, TaskError
from hive.core.interfaces import Endpoint, Progress, Steps, relayed, single
from hive.core.records import Draft, Request
from hive.core.result import Result
from hive.core.task import Task
from hive.runs.service import Service
from hive.runtime import Runtime

REFUSED = "error"  # the path of a task that no tier can be given

Role = tuple[str, int | None]  # what is done, and by which tier

FORMAT = 1
FIRST_PILOT = 32  # tasks
NARROW = 0.25  # a pilot grows until its margin is within this share of the estimate
FEWEST = 2  # of each group, so that it has a spread
NEEDS_NO_DRAFT = ("P0", REFUSED)
ORDER = ("loading", "retrieval", "generation", "heads", "checks", "the last batches")
LOADING: Role = "loading", None
RETRIEVAL: Role = "retrieval", None
LAST_BATCHES: Role = "the last batches", None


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


Groups = dict[tuple[str, str | None], list[Routed]]  # by path and kind


class _WouldWrite(TaskError):
    cause = "plan"


def route(runtime: Runtime, tasks: Sequence[Task], progress: Progress) -> list[Routed]:
    """Finds each task's path by running the loop itself, up to the first token that it would write."""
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


@dataclass
class Piloted:
    routed: Routed
    result: Result
    drafts: list[tuple[int, Request, Draft]]
    seconds: defaultdict[Role, float] = field(default_factory=lambda: defaultdict(float))


def _loading_seconds(runtime: Runtime) -> float:
    """The seconds that the local models take to load and write a first token."""
    start = time.perf_counter()
    list(runtime.work(single(tier, Request(".", max_tokens=1)) for tier in _local(runtime)))
    return time.perf_counter() - start


def pilot(runtime: Runtime, chosen: Sequence[Routed], progress: Progress) -> tuple[list[Piloted], float]:
    """Times each role for each task, as it would be in a long run's full batches.

    Also returns the seconds lost to the half-empty last batches, which a run loses only once.
    """
    local, slots = _local(runtime), runtime.settings.slots
    start, trials = time.perf_counter(), list[Piloted]()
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


def _tried(runtime: Runtime, routed: Routed) -> Steps[Piloted]:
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
    return Piloted(routed, result, seen)


def _fill_batches(trials: Sequence[Piloted], tier: int, slots: int) -> float:
    """Subtracts from each trial the time that half-empty batches cost it, and returns the total."""

    def stamps(trial: Piloted) -> list[list[float]]:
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


def plan(
    runtime: Runtime, tasks: Sequence[Task], size: int | None, opening: float, progress: Progress
) -> dict[str, Any]:
    """`opening` is the seconds that the `Hive` took to open.

    With no `size`, the pilot doubles until its margin is narrow: a few long drafts can take most of a run.
    """
    all_routed = route(runtime, tasks, progress)
    if size == 0:
        return {"version": FORMAT, "tasks": list(map(_row, all_routed))}
    groups: Groups = defaultdict(list)
    for routed in all_routed:
        if routed.path not in NEEDS_NO_DRAFT:
            groups[routed.path, routed.task.kind].append(routed)
    count, trials = sum(map(len, groups.values())), list[Piloted]()
    retrieval = sum(routed.retrieval for routed in all_routed)
    once = {LOADING: opening + (_loading_seconds(runtime) if count else 0), RETRIEVAL: retrieval}
    wanted = size or FIRST_PILOT
    while True:
        chosen = {routed for group in groups.values() for routed in _sample(group, wanted / count)}
        chosen -= {trial.routed for trial in trials}
        more, last_batches = pilot(runtime, [routed for routed in all_routed if routed in chosen], progress)
        once[LAST_BATCHES] = max(once.get(LAST_BATCHES, 0), last_batches)
        if (trials := trials + more) and all(trial.result.error for trial in trials):
            raise HiveError(f"every task of the pilot ended in an error. One says: {trials[0].result.error}")
        found = _estimate(runtime, all_routed, groups, trials, once)
        if size or found["margin"] <= NARROW * found["seconds"] or wanted >= count / 2:
            return found
        wanted = min(2 * wanted, math.ceil(count / 2))


def _row(routed: Routed) -> dict[str, Any]:
    return {"id": routed.task.id, "kind": routed.task.kind, "path": routed.path, "error": routed.error}


def _estimate(
    runtime: Runtime, all_routed: list[Routed], groups: Groups, trials: list[Piloted], once: dict[Role, float]
) -> dict[str, Any]:
    rows = {routed: _row(routed) | {"seconds": routed.retrieval, "usd": 0.0} for routed in all_routed}
    roles, variance, summaries = defaultdict(float, once), 0.0, []
    for (path, kind), group in groups.items():
        tried = [trial for trial in trials if (trial.routed.path, trial.routed.task.kind) == (path, kind)]
        took = [sum(trial.seconds.values()) for trial in tried]
        seconds, its_variance = _extrapolated(tried, took, group)
        usd, _ = _extrapolated(tried, [trial.result.usage.usd for trial in tried], group)
        for routed, its_seconds, its_usd in zip(group, seconds, usd, strict=True):
            rows[routed] |= {"seconds": routed.retrieval + its_seconds, "usd": its_usd}
        for trial in tried:
            rows[trial.routed]["error"] = trial.result.error
            for role, spent in trial.seconds.items():
                roles[role] += spent and spent * sum(seconds) / sum(took)
        variance += its_variance
        summaries.append({"path": path, "kind": kind, "tasks": len(group)} | _outcomes(tried))
    return {
        "version": FORMAT,
        "tasks": list(rows.values()),
        "groups": summaries,
        "roles": [
            _described(runtime, role, roles[role]) for role in sorted(roles, key=_order) if roles[role]
        ],
        "seconds": sum(roles.values()),
        "margin": 1.96 * variance**0.5,
        "usd": sum(row["usd"] for row in rows.values()),
    }


def _outcomes(tried: Sequence[Piloted]) -> dict[str, int]:
    return {
        "piloted": len(tried),
        "escalated": sum(any(attempt.tier for attempt in trial.result.attempts) for trial in tried),
        "errors": sum(bool(trial.result.error) for trial in tried),
    }


def _sample(group: Sequence[Routed], share: float) -> list[Routed]:
    """Spread evenly over the prompts' lengths, so that a larger sample contains any smaller one."""
    by_length = sorted(group, key=lambda routed: routed.length)
    places = sorted(range(len(group)), key=lambda place: (place + 0.5) * golden % 1)
    return [by_length[place] for place in places[: max(round(share * len(group)), FEWEST)]]


def _extrapolated(
    tried: Sequence[Piloted], amounts: list[float], group: Sequence[Routed]
) -> tuple[list[float], float]:
    """Each task's amount, as a part that is fixed and a part by its length; and the variance of their sum."""

    def terms(some: Sequence[Routed]) -> Any:
        return np.array([[1, routed.length] for routed in some], float)

    known = terms([trial.routed for trial in tried])
    weights, _ = nnls(known, np.array(amounts))
    fitted = known @ weights
    scale = sum(amounts) / fitted.sum() if fitted.any() else 0
    spread = np.sum((amounts - scale * fitted) ** 2) / max(len(tried) - 2, 1)
    untried = len(group) - len(tried)
    return (terms(group) @ weights * scale).tolist(), float(spread * untried * len(group) / len(tried))


def _order(role: Role) -> tuple[int, int]:
    return ORDER.index(role[0]), role[1] or 0


def _described(runtime: Runtime, role: Role, seconds: float) -> dict[str, Any]:
    name, tier = role
    model = {"spec": None, "device": "CPU"} if tier is None else runtime.tiers[tier].describe()
    return {"role": name, "model": model["spec"], "device": model["device"], "seconds": seconds}
