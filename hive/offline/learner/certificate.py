"""Finds how much can be served with a promised precision, for routines and for judges.

This is Learn then Test, with fixed-sequence testing. A fixed list of thresholds is tested on held-out rows,
from strict to lenient, until one fails an exact binomial test. To serve under a false promise, the first
false threshold in the list would have to pass, and it does so with a chance of at most `risk`. Where the
list starts is chosen beforehand, from a rehearsal on other rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, expit, logit
from scipy.stats import binom

from hive.offline.ranking import Array

RISK = 0.05
STEP = 0.1  # between thresholds, in logits
LIKELY = 0.8  # the chance to pass, for which `needs` asks


class Answers(NamedTuple):
    """Rows that are served if their chance meets the threshold. An infinite chance is served at any."""

    chances: Array
    right: Array
    among: Array | None = None  # errors are a share of these rows, and not of those that are served

    def rows(self, thresholds: Any) -> tuple[Array, Array]:
        """For each threshold, which rows count, and which of them are errors."""
        served = self.chances >= np.asarray(thresholds)[..., None]
        counted = served if self.among is None else np.broadcast_to(self.among, served.shape)
        return counted, counted & served & ~self.right

    def at(self, thresholds: Any) -> tuple[Array, Array]:
        counted, wrong = self.rows(thresholds)
        return counted.sum(-1), wrong.sum(-1)

    @property
    def open(self) -> "Answers":
        """Without the rows that are served at any threshold."""
        return self._replace(chances=np.where(np.isfinite(self.chances), self.chances, 0))


@dataclass(frozen=True)
class Certifier:
    precision: float
    risk: float = RISK

    @property
    def fewest(self) -> int:
        """How many answers can certify it, if none is wrong."""
        return math.ceil(math.log(self.risk) / math.log(self.precision))

    def holds(self, counted: Any, wrong: Any) -> Array:
        return np.asarray((counted > 0) & (binom.cdf(wrong, counted, 1 - self.precision) <= self.risk))

    def holds_in_groups(self, weights: Array, is_wrong: Array, groups: Array) -> bool:
        """For rows that are not independent: the same test, at their effective number (Korn and Graubard)."""
        if not (total := weights.sum()):
            return False
        error, n = weights[is_wrong].sum() / total, total**2 / (weights**2).sum()
        if variance := (np.bincount(groups, weights * (is_wrong - error)) ** 2).sum() / total**2:
            n = min(n, error * (1 - error) / variance)
        return bool(error < 1 and betainc(n * (1 - error), n * error + 1, self.precision) <= self.risk)

    def most_flagging(self, of_right: Array) -> float | None:
        """The highest threshold that `precision` of fresh right answers reach, from the scores of some."""
        n = len(of_right)
        allowed = int(self.holds(n, np.arange(n)).sum())
        return float(np.sort(of_right)[allowed - 1]) if allowed else None

    def power(self, counted: Array, error: Array, before: tuple[Any, Any] = (0, 0)) -> Array:
        """The chance to pass, if so many rows with that rate of error join those counted `before`."""
        n = np.round(counted)
        allowed = binom.ppf(self.risk, n + before[0], 1 - self.precision) - 1 - before[1]
        return np.asarray(np.nan_to_num(binom.cdf(allowed, n, error)))


class Claim(NamedTuple):
    """One thing to certify, and its evidence."""

    certifier: Certifier
    rehearsal: Answers
    held_out: Answers

    def power(self, thresholds: Array, scale: float) -> Array:
        """A start that fails certifies nothing, so the rehearsal's errors are taken at their worst."""
        rehearsal, (settled, settled_wrong) = self.rehearsal.open, self.held_out.at(np.inf)
        counted, wrong = rehearsal.at(thresholds)
        if rehearsal.among is not None:
            return self.certifier.power(settled, (wrong + 0.5) / (counted + 1), (0, settled_wrong))
        expected = (rehearsal.chances >= thresholds[:, None]) @ (1 - rehearsal.chances)
        error = (np.maximum(wrong, expected) + 0.5) / (counted + 1)
        return self.certifier.power(counted * scale, error, (settled, settled_wrong))

    def needs(self, n: int, scale_at: Callable[[int], float], thresholds: Array) -> int:
        """The fewest examples to add to `n`. If no number would do, as many again may make a better fit."""
        counted, wrong = self.rehearsal.at(thresholds)
        # A limit that these rows set withholds about one more of any others.
        likely, error = counted**2 / (counted + 1), wrong / np.maximum(counted, 1)
        for total in np.geomspace(1.1 * n + 1, 1000 * n + 1000, 120).astype(int).tolist():
            if self.certifier.power(likely * scale_at(total), error).max() >= LIKELY:
                return int(total - n)
        return n


def thresholds_for(precision: float) -> Array:
    """The strictest first. An answer with under half the precision as its chance is never served."""
    logits = np.arange(logit(precision / 2), logit(1 - (1 - precision) / 50), STEP)
    return np.asarray(expit(logits)[::-1].astype(np.float32), float)  # as a routine's file holds them


def planned(claims: Sequence[Claim], scale: float, least: float = 0) -> Array:
    """The thresholds to test, in order. `scale` is the held-out rows for each rehearsed one."""
    thresholds = thresholds_for(claims[0].certifier.precision)
    thresholds = thresholds[thresholds >= least]
    power = np.prod([claim.power(thresholds, scale) for claim in claims], axis=0)
    # Start at the middle threshold among those with 99% of the best power.
    good = np.flatnonzero(power >= 0.99 * power.max())
    return thresholds[good[len(good) // 2] if power.any() else -1 :]  # with too few rows, only all may do


def passed(claims: Sequence[Claim], plan: Array) -> list[float]:
    """The thresholds at which every claim is certified, the most lenient last."""
    holds = np.all([claim.certifier.holds(*claim.held_out.at(plan)) for claim in claims], axis=0)
    return list(plan[np.logical_and.accumulate(holds)].tolist())


def percent(share: float) -> str:
    return f"{100 * share:g}%"
