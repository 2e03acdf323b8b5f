"""Finds how much can be served with a promised precision, for routines and for heads.

A fixed list of bars is tested on held-out rows, from strict to lenient, until one fails an exact binomial
test. To serve under a false promise, the first false bar in the list would have to pass, and it does so with
a chance of at most `risk`. Where the list starts is chosen beforehand, from a rehearsal on other rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit
from scipy.stats import binom

from hive.core import validate
from hive.offline.ranking import Array

RISK = 0.05
STEP = 0.1  # between bars, in logits
NEARLY = 0.99  # of the best chance to pass, which a more lenient start must keep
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


class Plan(NamedTuple):
    start: float
    power: float  # the chance that it passes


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
        """`scale` is the number of held-out rows for each rehearsed one."""
        bars = self.bars[self.bars <= ceiling]
        served, wrong, expected = np.array([rehearsal.at(bar) for bar in bars]).T
        # A start that fails certifies nothing, so its errors are taken at their worst.
        power = self._power(served * scale, (np.maximum(wrong, expected) + 0.5) / (served + 1))
        last = np.flatnonzero(power >= NEARLY * power.max())[-1]
        return Plan(float(bars[last]), float(power[last]))

    def bar(self, held_out: Answers, start: float, least: float = 0) -> float | None:
        """The most lenient that is certified. None past the start is under `least`."""
        passed = None
        for bar in self.bars[(self.bars <= start) & (self.bars >= min(least, start))].tolist():
            if not self.holds(*held_out.at(bar)[:2]):
                break
            passed = bar
        return passed

    def needs(self, rehearsal: Answers, n: int, scale_at: Callable[[int], float]) -> int:
        """The fewest examples to add to `n`. If no number would do, as many again may make a better head."""
        served, wrong, _ = np.array([rehearsal.at(bar) for bar in self.bars]).T
        for total in np.geomspace(1.1 * n + 1, 1000 * n + 1000, 120).astype(int).tolist():
            if self._power(served * scale_at(total), wrong / np.maximum(served, 1)).max() >= LIKELY:
                return int(total - n)
        return n

    def _power(self, served: Array, error: Array) -> Array:
        n = np.round(served)
        allowed = binom.ppf(self.risk, n, 1 - self.precision) - 1
        return np.asarray(np.nan_to_num(binom.cdf(allowed, n, error)))


def percent(share: float) -> str:
    return f"{100 * share:g}%"
