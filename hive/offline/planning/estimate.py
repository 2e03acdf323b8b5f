"""Chooses the pilot's tasks, and carries what they took over to the tasks that are like them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import nnls

from hive.api import Parts
from hive.core.errors import HiveError
from hive.core.interfaces import Progress
from hive.core.task import Task
from hive.models.machine import cores
from hive.offline.planning.paths import REFUSED, Routed, route
from hive.offline.planning.pilot import LOADING, Role, Trial, pilot

FORMAT = 1
FEWEST = 2  # of each group, so that it has a spread
UNWRITTEN = ("P0", REFUSED)
RETRIEVAL = ("retrieval", None)
ORDER = ("loading", "retrieval", "generation", "heads", "checks", "the last batches")


def plan(
    parts: Parts, tasks: Sequence[Task], size: int, opening: float, progress: Progress
) -> dict[str, Any]:
    """`size` is the pilot's, and `opening` the seconds that the `Hive` took to open."""
    routed = route(parts, tasks, progress)
    rows: dict[Routed, dict[str, Any]] = {
        one: {"id": one.task.id, "kind": one.task.kind, "path": one.path, "error": one.error}
        for one in routed
    }
    found = {"version": FORMAT, "tasks": list(rows.values())}
    if not size:
        return found
    groups = defaultdict(list)
    for one in routed:
        rows[one] |= {"seconds": one.retrieval, "usd": 0.0}
        if one.path not in UNWRITTEN:
            groups[one.path, one.task.kind].append(one)
    share = size / max(sum(map(len, groups.values())), 1)
    chosen = {one for group in groups.values() for one in _spread(group, round(share * len(group)))}
    trials, roles = pilot(parts, [one for one in routed if one in chosen], progress) if chosen else ([], {})
    errors = {trial.routed: trial.result.error for trial in trials if trial.result.error}
    if trials and len(errors) == len(trials):
        raise HiveError(f"every task of the pilot ended in an error. One says: {trials[0].result.error}")
    for one, error in errors.items():
        rows[one]["error"] = error
    roles = defaultdict(float, roles | {RETRIEVAL: sum(one.retrieval for one in routed)})
    roles[LOADING] += opening
    variance, summaries = 0.0, []
    for (path, kind), group in groups.items():
        tried = [trial for trial in trials if (trial.routed.path, trial.routed.task.kind) == (path, kind)]
        took = [sum(trial.seconds.values()) for trial in tried]
        seconds, unsure = _carried(tried, took, group)
        usd, _ = _carried(tried, [trial.result.usage.usd for trial in tried], group)
        for one, its_seconds, its_usd in zip(group, seconds, usd, strict=True):
            rows[one] |= {"seconds": one.retrieval + its_seconds, "usd": its_usd}
        for role, spent in (pair for trial in tried for pair in trial.seconds.items()):
            roles[role] += spent and spent * sum(seconds) / sum(took)
        variance += unsure
        summaries.append({"path": path, "kind": kind, "tasks": len(group)} | _outcomes(tried))
    return found | {
        "groups": summaries,
        "roles": [_described(parts, role, roles[role]) for role in sorted(roles, key=_order) if roles[role]],
        "seconds": sum(roles.values()),
        "margin": 1.96 * variance**0.5,
        "usd": sum(row["usd"] for row in rows.values()),
    }


def _outcomes(tried: Sequence[Trial]) -> dict[str, int]:
    return {
        "piloted": len(tried),
        "escalated": sum(any(one.tier for one in trial.result.attempts) for trial in tried),
        "errors": sum(bool(trial.result.error) for trial in tried),
    }


def _spread(group: Sequence[Routed], count: int) -> list[Routed]:
    """Evenly, from the shortest prompt to the longest."""
    count = min(max(count, FEWEST), len(group))
    by_length = sorted(group, key=lambda one: one.length)
    return [by_length[(2 * n + 1) * len(group) // (2 * count)] for n in range(count)]


def _carried(
    tried: Sequence[Trial], amounts: list[float], group: Sequence[Routed]
) -> tuple[list[float], float]:
    """Each task's amount, as a part that is fixed and a part by its length; and the variance of their sum."""

    def terms(some: Sequence[Routed]) -> Any:
        return np.array([[1, one.length] for one in some], float)

    known = terms([trial.routed for trial in tried])
    weights, _ = nnls(known, np.array(amounts))
    fitted = known @ weights
    scale = sum(amounts) / fitted.sum() if fitted.any() else 0
    spread = np.sum((amounts - scale * fitted) ** 2) / max(len(tried) - 2, 1)
    untried = len(group) - len(tried)
    return (terms(group) @ weights * scale).tolist(), float(spread * untried * len(group) / len(tried))


def _order(role: Role) -> tuple[int, int]:
    return ORDER.index(role[0]), role[1] or 0


def _described(parts: Parts, role: Role, seconds: float) -> dict[str, Any]:
    name, tier = role
    model = (
        {"spec": None, "device": f"CPU, {cores()} cores"} if tier is None else parts.tiers[tier].describe()
    )
    return {"role": name, "model": model["spec"], "device": model["device"], "seconds": seconds}
