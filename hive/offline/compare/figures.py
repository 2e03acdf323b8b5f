"""What a comparison found. A task's seeds are averaged first, so every interval counts tasks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from hive.offline.compare.arms import BASELINE, ORACLE, Arm
from hive.offline.ranking import Ranked, of_confidence
from hive.offline.scoring import wilson
from hive.runs.manifest import FORMAT

Item = dict[str, Any]
Z = 1.959964


def summarise(items: Sequence[Item], arms: Sequence[Arm], n_seeds: int) -> dict[str, Any] | None:
    """Over the tasks that every arm has finished with every seed. None if there are none yet."""
    done = Counter(item["task"] for item in items)
    by_arm: defaultdict[str, list[Item]] = defaultdict(list)
    for item in items:
        if done[item["task"]] == len(arms) * n_seeds:
            by_arm[item["arm"]].append(item)
    if not by_arm:
        return None
    about = {arm.name: arm.about for arm in arms}
    if "top" in by_arm:
        about[ORACLE] = "the first or top tier's greedy draft, chosen with the key: a ceiling for routing"
        by_arm[ORACLE] = list(map(_oracle, by_arm[BASELINE], by_arm["top"]))
    rates = {name: _by_task(rows, lambda item: item["right"]) for name, rows in by_arm.items()}
    figures = {
        name: {"about": about[name], **_figures(rows, len(rates[name]))}
        | {"against": {other: difference(rates[name], rates[other]) for other in rates if other != name}}
        for name, rows in by_arm.items()
    }
    return {
        "version": FORMAT,
        "n": len(rates[BASELINE]),
        "seeds": n_seeds,
        "best": _best(figures),
        "arms": figures,
    }


def difference(ours: Sequence[float], theirs: Sequence[float]) -> dict[str, Any]:
    """The paired lead, with Agresti and Min's 95% interval.

    Half a task is added to each of the four ways in which two arms can fare. Without that, a few tasks
    that all went one way would give an interval of no width.
    """
    leads = np.subtract(ours, theirs)
    padded, weights = np.append(leads, [1, -1, 0, 0]), np.append(np.ones(len(leads)), [0.5] * 4)
    centre = np.average(padded, weights=weights)
    half = Z * np.sqrt(np.average((padded - centre) ** 2, weights=weights) / weights.sum())
    low, high = max(float(centre - half), -1), min(float(centre + half), 1)
    rounded = {
        name: round(value, 4)
        for name, value in {"lead": float(leads.mean()), "low": low, "high": high}.items()
    }
    return rounded | {"within_noise": low <= 0 <= high}


def _oracle(first: Item, top: Item) -> Item:
    """It pays only for the tier that it picks, which is the cheaper unless only the top is right."""
    return (top if top["right"] and not first["right"] else first) | {"ranked": None}


def _by_task(items: Sequence[Item], value: Callable[[Item], float]) -> list[float]:
    tasks = defaultdict(list)
    for item in items:
        tasks[item["task"]].append(value(item))
    return [fmean(values) for values in tasks.values()]


def _figures(items: Sequence[Item], n_tasks: int) -> dict[str, Any]:
    def count(*marks: str, but: str = "") -> int:
        return sum(all(item[mark] for mark in marks) and not item.get(but) for item in items)

    def mean(name: str) -> float:
        return fmean(item["usage"][name] for item in items)

    n, right, served, seconds = len(items), count("right"), count("served"), mean("seconds")
    return {
        "answers": n,
        "served_correct": wilson(right / n * n_tasks, n_tasks),
        "precision": round(right / served, 4) if served else None,
        "coverage": round(served / n, 4),
        "confidence": of_confidence(
            (Ranked(item["task"], *item["ranked"]) for item in items if item.get("ranked")),
            sum("ranked" in item for item in items),
        ),
        "first_draft_correct": wilson(count("first_right") / n * n_tasks, n_tasks),
        "first_drafts_truncated": count("first_cut_off"),
        "catches": count("first_flagged", but="first_right"),
        "false_rejects": count("first_flagged", "first_right"),
        "passed_tests": count("passed_tests"),
        "passed_tests_but_wrong": count("passed_tests", but="right"),
        "changes": _changes(items),
        "errors": count("error"),
        "drafts": round(fmean(item["drafts"] for item in items), 2),
        "tokens_read": round(mean("prompt_tokens") - mean("cached_tokens"), 1),
        "tokens_written": round(mean("completion_tokens"), 1),
        "seconds": round(seconds, 4),
        "right_per_second": round(right / n / seconds, 4),
    }


def _changes(items: Sequence[Item]) -> dict[str, dict[str, int]]:
    """The answers that repair on the first tier, and then each tier above, made right and made wrong."""
    changes: defaultdict[str, dict[str, int]] = defaultdict(lambda: {"mended": 0, "broken": 0})
    for item in items:
        before = item["first_right"]
        for tier, after in item["right_after_tier"].items() if item["drafts"] > 1 else ():
            step = changes["repair" if tier == "0" else f"tier {tier}"]
            step["mended"] += after and not before
            step["broken"] += before and not after
            before = after
    return dict(sorted(changes.items()))


def _best(figures: dict[str, Any]) -> str:
    """Of the arms within noise of the most accurate, the one with the most right answers per second."""
    real = {name: arm for name, arm in figures.items() if name != ORACLE}
    leader = max(real, key=lambda name: real[name]["served_correct"]["rate"])
    level = [name for name in real if name == leader or real[leader]["against"][name]["within_noise"]]
    return max(level, key=lambda name: (real[name]["right_per_second"], name == leader))
