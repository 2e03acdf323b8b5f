"""Chooses the pilot's tasks, and extrapolates their time and cost to similar tasks."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.constants import golden
from scipy.optimize import nnls

from hive.core.errors import HiveError
from hive.core.interfaces import Progress
from hive.core.task import Task
from hive.offline.planning.paths import REFUSED, Routed, route
from hive.offline.planning.pilot import Role, Trial, load, pilot
from hive.runtime import Runtime

FORMAT = 1
FIRST, NARROW = 32, 0.25  # a pilot starts at this size, and grows until its margin is within this share
FEWEST = 2  # of each group, so that it has a spread
NEEDS_NO_DRAFT = ("P0", REFUSED)
ORDER = ("loading", "retrieval", "generation", "heads", "checks", "the last batches")
LOADING: Role = "loading", None
RETRIEVAL: Role = "retrieval", None
LAST_BATCHES: Role = "the last batches", None

Groups = dict[tuple[str, str | None], list[Routed]]  # by path and kind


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
    count, trials = sum(map(len, groups.values())), list[Trial]()
    retrieval = sum(routed.retrieval for routed in all_routed)
    once = {LOADING: opening + (load(runtime) if count else 0), RETRIEVAL: retrieval}
    wanted = size or FIRST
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
    runtime: Runtime, all_routed: list[Routed], groups: Groups, trials: list[Trial], once: dict[Role, float]
) -> dict[str, Any]:
    rows = {routed: _row(routed) | {"seconds": routed.retrieval, "usd": 0.0} for routed in all_routed}
    roles, variance, summaries = defaultdict(float, once), 0.0, []
    for (path, kind), group in groups.items():
        tried = [trial for trial in trials if (trial.routed.path, trial.routed.task.kind) == (path, kind)]
        took = [sum(trial.seconds.values()) for trial in tried]
        seconds, unsure = _extrapolated(tried, took, group)
        usd, _ = _extrapolated(tried, [trial.result.usage.usd for trial in tried], group)
        for routed, its_seconds, its_usd in zip(group, seconds, usd, strict=True):
            rows[routed] |= {"seconds": routed.retrieval + its_seconds, "usd": its_usd}
        for trial in tried:
            rows[trial.routed]["error"] = trial.result.error
            for role, spent in trial.seconds.items():
                roles[role] += spent and spent * sum(seconds) / sum(took)
        variance += unsure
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


def _outcomes(tried: Sequence[Trial]) -> dict[str, int]:
    return {
        "piloted": len(tried),
        "escalated": sum(any(attempt.tier for attempt in trial.result.attempts) for trial in tried),
        "errors": sum(bool(trial.result.error) for trial in tried),
    }


def _sample(group: Sequence[Routed], share: float) -> list[Routed]:
    """Evenly, from the shortest prompt to the longest. The golden ratio keeps a smaller share in a larger."""
    by_length = sorted(group, key=lambda routed: routed.length)
    places = sorted(range(len(group)), key=lambda place: (place + 0.5) * golden % 1)
    return [by_length[place] for place in places[: max(round(share * len(group)), FEWEST)]]


def _extrapolated(
    tried: Sequence[Trial], amounts: list[float], group: Sequence[Routed]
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
