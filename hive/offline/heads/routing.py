"""Replays Chow's rule over two tiers' first drafts for the same tasks. Repairs are left out.

Time is counted in the lower tier's mean drafts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hive.core.errors import HiveError
from hive.core.settings import DEFAULT_LAMBDA
from hive.judge.head import Head, Upper
from hive.offline.heads.examples import Examples
from hive.offline.heads.figures import routing_faults, share
from hive.offline.ranking import Array, auc_interval

FEWEST_SHARED = 20
SWEEP_POINTS = 21


def paired(lower: Examples, upper: Examples) -> tuple[Examples, Examples]:
    """One answer of each tier to every question that both have, in the same order."""

    def firsts(examples: Examples, among: Array) -> Examples:
        questions = examples["question"]
        is_first = np.isin(np.arange(len(examples)), np.unique(questions, return_index=True)[1])
        return examples.where(is_first & np.isin(questions, among))

    lower, upper = firsts(lower, upper["question"]), firsts(upper, lower["question"])
    if len(lower) < FEWEST_SHARED:
        raise HiveError(
            f"the two tiers share only {len(lower)} questions in one split, and routing needs "
            f"{FEWEST_SHARED}. Collect both on the same task file."
        )
    return lower, upper


def require_timed_alike(lower: Examples, upper: Examples) -> None:
    if not upper.binding.writer or any(item["seconds"] is None for item in lower.items + upper.items):
        raise HiveError("routing needs each tier's own drafts, and labelled answers have no cost")
    setups = {
        (source["decode"]["slots"], source["machine"]["threads"]) for source in lower.sources + upper.sources
    }
    if len(setups) > 1:
        raise HiveError("the tiers were collected with other slots or threads, so their times do not compare")


def measure_upper(lower: Examples, upper: Examples) -> Upper:
    lower, upper = paired(lower, upper)
    assert upper.binding.writer
    accuracy, cost = _served_right(upper).mean(), upper["seconds"].sum() / lower["seconds"].sum()
    return Upper(upper.binding.writer, round(float(accuracy), 4), round(float(cost), 3))


def _served_right(examples: Examples) -> Array:
    return np.asarray(examples["right"] & examples["clean"])


@dataclass(frozen=True)
class Replay:
    head: Head
    lower: Examples
    upper: Examples
    p: Array

    def report(self) -> dict[str, Any]:
        [above], difficulties = self.head.uppers, self.lower["difficulty"]
        everyone, nobody = np.ones(len(self.p), bool), np.zeros(len(self.p), bool)
        levels = sorted({level for level in difficulties if level is not None})
        never = above.accuracy / max(above.cost - self.head.forecasts, 0.1)  # the λ that puts the bar at 0
        sweep = np.linspace(0, never, SWEEP_POINTS).round(4).tolist()
        return {
            "upper": {"model": str(above.model), "accuracy": above.accuracy, "cost": above.cost},
            "lambda": DEFAULT_LAMBDA,
            "all": self._figures(everyone),
            "by_difficulty": {level: self._figures(difficulties == level) for level in levels},
            "sweep": [
                {"lambda": lambda_, **self._means(*self._route(self.p < self.head.bar(above, lambda_)))}
                for lambda_ in sweep
            ],
            "references": {
                "checks alone": self._means(*self._route(nobody)),
                "upper tier alone": self._means(*self._alone(self.upper)),
                "oracle": self._means(*self._oracle()),
            },
        }

    def _figures(self, rows: Array) -> dict[str, Any]:
        doubted = self.p < self.head.bar(self.head.uppers[0], DEFAULT_LAMBDA)
        escalated, easy = doubted | ~self.lower["clean"], _served_right(self.lower)
        (right, cost), questions = self._route(doubted), self.lower.groups
        regret = (_reward(*self._oracle()) - _reward(right, cost))[rows]
        read = rows & (self.lower["finished"] | self.head.forecasts)
        return {
            "n": int(rows.sum()),
            **self._means(right, cost, rows),
            **routing_faults(escalated[rows], easy[rows], regret, questions[rows]),
            "auroc": auc_interval(self.lower["right"][read], self.p[read], questions[read]),
        }

    def _alone(self, tier: Examples) -> tuple[Array, Array]:
        return _served_right(tier), tier["seconds"] / self.lower["seconds"].mean()

    def _route(self, doubted: Array) -> tuple[Array, Array]:
        """Whether each task is served right, and its cost. A failed upper draft leaves the lower one."""
        (low_right, low_cost), (up_right, up_cost) = self._alone(self.lower), self._alone(self.upper)
        escalated = doubted | ~self.lower["clean"]
        settled_above = escalated & self.upper["clean"]
        if self.head.forecasts:
            low_cost = np.where(doubted & settled_above, low_cost * self.lower["prefill"], low_cost)
        return np.where(settled_above, up_right, low_right), low_cost + escalated * up_cost

    def _oracle(self) -> tuple[Array, Array]:
        """It knows both outcomes beforehand, and pays only for the tier that it picks."""
        low, up = self._alone(self.lower), self._alone(self.upper)
        better_above = _reward(*up) > _reward(*low)
        return np.where(better_above, up[0], low[0]), np.where(better_above, up[1], low[1])

    def _means(self, right: Array, cost: Array, rows: Array | slice = slice(None)) -> dict[str, Any]:
        accuracy = share(right[rows], self.lower.groups[rows])
        return {"accuracy": accuracy, "cost": round(float(cost[rows].mean()), 3)}


def _reward(right: Array, cost: Array) -> Array:
    return np.asarray(right - DEFAULT_LAMBDA * cost)
