"""Finds how much can be served with a promised precision, for routines and for heads.

A fixed list of bars is tested on held-out rows, from strict to lenient, until one fails an exact binomial
test. To serve under a false promise, the first false bar in the list would have to pass, and it does so with
a chance of at most `risk`. Where the list starts is chosen beforehand, from a rehearsal on other rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit
from scipy.stats import binom

from hive.core import validate
from hive.offline.ranking import Array

RISK = 0.05
STEP = 0.1  # between bars, in logits
NEARLY = 0.99  # of the best chance to pass: the tests start amid the bars that have so much
SAFER = 0.1  # the chance to pass that must be gained, for a lower tier to serve nothing
LIKELY = 0.8  # the chance to pass, for which `needs` asks


class Answers(NamedTuple):
    """Independent rows, each with an answer from every tier. The first that meets a bar is served."""

    chances: Array  # [rows, tiers]
    right: Array

    def at(self, bar: float) -> tuple[int, int, float]:
        """How many are served, how many of those are wrong, and how many their chances expect to be."""
        meets = self.chances >= bar
        rows = np.flatnonzero(meets.any(1))
        served = rows, meets[rows].argmax(1)
        return len(rows), int((~self.right[served]).sum()), float((1 - self.chances[served]).sum())

    def ladders(self, first: int) -> list["Answers"]:
        """From this tier up to each of those above it. Any of them is what runs when the next tier fails."""
        tiers = (slice(first, last + 1) for last in range(first, self.chances.shape[1]))
        return [Answers(self.chances[:, some], self.right[:, some]) for some in tiers]


class Plan(NamedTuple):
    start: float
    power: float  # the chance that it passes
    first: int = 0  # the lowest tier that may serve


def require_precision(precision: Any) -> None:
    holds = isinstance(precision, float) and 0.5 <= precision <= 0.9999
    validate.require(holds, "precision", "from 0.5 to 0.9999 (write 0.95 for 95%)", precision)


@dataclass(frozen=True)
class Certifier:
    precision: float
    risk: float = RISK

    @property
    def fewest(self) -> int:
        """How many served answers can certify it, if none is wrong."""
        return math.ceil(math.log(self.risk) / math.log(self.precision))

    @cached_property
    def bars(self) -> Array:
        """The strictest first. An answer with under half the precision as its chance is never served."""
        logits = np.arange(logit(self.precision / 2), logit(1 - (1 - self.precision) / 50), STEP)
        return np.asarray(expit(logits)[::-1].astype(np.float32), float)  # as a routine's file holds them

    def holds(self, served: int, wrong: int) -> bool:
        return bool(served and binom.cdf(wrong, served, 1 - self.precision) <= self.risk)

    def plan(self, rehearsal: Answers, scale: float, ceiling: float = 1) -> Plan:
        """`scale` is the held-out rows for each rehearsed one. Past `ceiling`, no tier above is asked."""
        bars, plans = self.bars[self.bars <= ceiling], []
        for first in range(rehearsal.chances.shape[1] if ceiling == 1 else 1):
            power = np.min([self._worst_power(one, bars, scale) for one in rehearsal.ladders(first)], axis=0)
            good = np.flatnonzero(power >= NEARLY * power.max())
            start = good[len(good) // 2] if power.any() else -1  # with too few rows, only all of them may do
            plans.append(Plan(float(bars[start]), float(power[start]), first))
        return next(plan for plan in plans if plan.power >= max(other.power for other in plans) - SAFER)

    def passed(self, held_out: Answers, plan: Plan) -> list[float]:
        """The bars that are certified, all at once, the most lenient last."""
        ladders = held_out.ladders(plan.first)
        bars = self.bars[self.bars <= plan.start].tolist()
        return list(takewhile(lambda bar: all(self.holds(*one.at(bar)[:2]) for one in ladders), bars))

    def needs(self, rehearsal: Answers, n: int, scale_at: Callable[[int], float]) -> int:
        """The fewest examples to add to `n`. If no number would do, as many again may make a better head."""
        served, wrong, _ = np.array([rehearsal.at(bar) for bar in self.bars]).T
        for total in np.geomspace(1.1 * n + 1, 1000 * n + 1000, 120).astype(int).tolist():
            if self._power(served * scale_at(total), wrong / np.maximum(served, 1)).max() >= LIKELY:
                return int(total - n)
        return n

    def _worst_power(self, rehearsal: Answers, bars: Array, scale: float) -> Array:
        """A start that fails certifies nothing, so its errors are taken at their worst."""
        served, wrong, expected = np.array([rehearsal.at(bar) for bar in bars]).T
        return self._power(served * scale, (np.maximum(wrong, expected) + 0.5) / (served + 1))

    def _power(self, served: Array, error: Array) -> Array:
        n = np.round(served)
        allowed = binom.ppf(self.risk, n, 1 - self.precision) - 1
        return np.asarray(np.nan_to_num(binom.cdf(allowed, n, error)))


def percent(share: float) -> str:
    return f"{100 * share:g}%"
