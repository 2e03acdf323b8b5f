"""Proves from a stream of the upstream's answers that a frozen routine agrees with it, and audits that.

A trial is a betting test (an e-process), so it may be looked at after every answer. It bets that the answers
over a threshold agree more often than the precision, and passes if its stake grows to 1. If they do not, that
happens with a chance of at most the stake (Ville's inequality). Its thresholds pass in a fixed sequence.

The stakes come out of one account of risk. A trial that ends pays back what is left of its stake, and never
more. So the account bounds the chance that any routine ever passes falsely, however many are fitted.

What is expected of a routine chooses the bets and the audit's rate. It has no bearing on that bound.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hive.routine.arrays import Array

BETS = np.array([0.1, 0.25, 0.45, 0.65, 0.85])  # the share of its wealth that one disagreement loses
FAVOURED = 8  # times the others' wealth goes on the bet that is expected to do best
RATES = np.array([0.03, 0.06, 0.12, 0.25, 0.5, 1])  # of the audit. The first is its rate at rest
HORIZON = 5000  # calls that a job is expected to go on for, or as many again as it has had
REFUTED = math.log(1000)  # the log likelihood ratio at which an audit withdraws a promise
STEPS = 40  # thresholds in a curve
STAKED = 0.4  # of a full account, on one trial
WORTH = 0.3  # of the quickest threshold's pace, for a more lenient one to be tested too
FADING = 0.002  # the weight of the newest call, in the share that a certificate covers
MIDDLING = 3  # the place of the rate at which thresholds and bets are chosen
SUREST = 0.98  # so that no single answer weighs too much


class Curve(NamedTuple):
    """What is expected at each threshold, the strictest first. Both are shares of all the calls."""

    thresholds: list[float]
    served: list[float]
    wrong: list[float]
    n: float  # the calls that it rests on

    def spoilt(self, share: float) -> "Curve":
        """If the upstream gives no usable answer to this share of the calls."""
        pairs = zip(self.served, self.wrong, strict=True)
        return self._replace(wrong=[wrong + share * (served - wrong) for served, wrong in pairs])

    def learning(self, chance: float, agrees: bool, weight: float) -> "Curve":
        share, is_served = weight / (self.n + weight), [chance >= each for each in self.thresholds]
        served = [own + share * (new - own) for own, new in zip(self.served, is_served, strict=True)]
        wrong = [
            own + share * ((new and not agrees) - own) for own, new in zip(self.wrong, is_served, strict=True)
        ]
        return Curve(self.thresholds, served, wrong, self.n + weight)


@dataclass
class Certificate:
    routine: int
    threshold: float
    served: float  # the share of the latest calls that met it

    def count(self, is_met: bool) -> None:
        self.served += FADING * (is_met - self.served)


@dataclass
class Trial:
    routine: int
    curve: Curve
    stake: float
    first: int  # the place in the curve of the first threshold that has yet to pass
    wealth: list[list[float]]  # [thresholds, bets]

    @property
    def is_over(self) -> bool:
        return self.first == len(self.wealth)

    @property
    def left(self) -> float:
        """Any threshold that has yet to pass may be the first false one."""
        return min([self.stake, *map(sum, self.wealth[self.first :])])

    @property
    def progress(self) -> float:
        """Towards its next threshold, from 0 to 1."""
        return max(1 - math.log(max(sum(self.wealth[self.first]), self.stake)) / math.log(self.stake), 0)


@dataclass
class Proof:
    """For one sort of call in one job."""

    precision: float
    risk: float  # in all
    lost: float = 0  # of that, by the trials that have ended
    calls: int = 0
    certificate: Certificate | None = None
    trial: Trial | None = None
    planned_rate: float = float(RATES[0])
    # Page's CUSUMs of the audit: for a slight fall in agreement, and for a steep one.
    slight: float = 0
    steep: float = 0
    surprise: float = 0  # likewise, by the routine's own chances. It only quickens the audit

    @property
    def rate(self) -> float:
        """The chance that a call is audited. It never depends on the call, or the trial would be unfair."""
        quickened = float(RATES[0]) * math.exp(max(self.steep, self.surprise - 1))
        return min(max(self.planned_rate, quickened), 1)

    def trial_for(self, routine: int, curve: Curve) -> Trial | None:
        """If it is expected to save more calls than the present one.

        Nothing about it may depend on the answers that it will see. So ask a copy of the proof that was
        taken before their calls arrived.
        """
        account = self.risk - self.lost - (self.trial.stake - self.trial.left if self.trial else 0)
        # The less is left, the smaller the part that is staked, so that failures never use it up. It is
        # under half, so the account covers it even if the present trial goes on to lose all of its own.
        stake = account * math.sqrt(account / self.risk) * STAKED
        growth = self._growth(curve)[MIDDLING]
        best = np.where(np.array(curve.served) > self._served, growth.max(1), 0)
        if not best.max(initial=0) > 0:
            return None
        end = int(np.flatnonzero(best > WORTH * best.max())[-1]) + 1
        shares = np.where(growth == growth.max(1, keepdims=True), FAVOURED, 1)[:end]
        wealth = stake * shares / shares.sum(1, keepdims=True)
        curve = Curve(curve.thresholds[:end], curve.served[:end], curve.wrong[:end], curve.n)
        trial = Trial(routine, curve, stake, int(best.argmax()), wealth.tolist())
        return trial if self._outlook(trial)[0] > max(self._outlook(self.trial)[0], 0) else None

    def begin(self, trial: Trial) -> None:
        self._end_trial()
        self.trial = trial
        self.plan()

    def test(self, chance: float, agrees: bool, weight: float = 1) -> None:
        """With an answer that the routine on trial was not fitted on.

        `weight` is the audit's rate over the chance that this call had of going upstream.
        """
        if not (trial := self.trial):
            return
        trial.curve = trial.curve.learning(chance, agrees, weight)
        factors = (1 + BETS * weight * (1 / self.precision - 1 if agrees else -1)).tolist()
        for place in range(trial.first, len(trial.wealth)):
            wealth = trial.wealth[place]
            if chance >= trial.curve.thresholds[place] and sum(wealth) < 1:
                wealth[:] = [part * factor for part, factor in zip(wealth, factors, strict=True)]
        while not trial.is_over and sum(trial.wealth[trial.first]) >= 1:
            threshold, served = trial.curve.thresholds[trial.first], trial.curve.served[trial.first]
            if not self.certificate or self.certificate.routine == trial.routine or served > self._served:
                self._certify(Certificate(trial.routine, threshold, served))
            trial.first += 1
        if trial.is_over:
            self._end_trial()

    def plan(self) -> None:
        """Sets the audit's rate by what the trial still needs."""
        saved, rate = self._outlook(self.trial)
        self.planned_rate = rate if saved > 0 else float(RATES[0])

    def audit(self, chance: float, agrees: bool, is_served: bool) -> bool:
        """With any answer that the certified routine guessed at. Returns whether the promise is refuted."""
        sure, precision = min(chance, SUREST), self.precision
        self.surprise = _summed(self.surprise, agrees, sure, sure / 2)
        if is_served:
            self.slight = _summed(self.slight, agrees, precision, max(2 * precision - 1, 0.75 * precision))
            self.steep = _summed(self.steep, agrees, precision, precision / 2)
        return max(self.slight, self.steep) >= REFUTED

    def alert(self) -> None:
        """Audits every call until a few have agreed."""
        self.surprise = REFUTED if self.certificate else 0

    def withdraw(self) -> None:
        self._end_trial()
        self.certificate = None
        self.slight = self.steep = self.surprise = self.calls = 0

    def _certify(self, certificate: Certificate) -> None:
        before, self.certificate = self.certificate, certificate
        if not (before and before.routine == certificate.routine):
            self.alert()  # the answers that proved it may be old

    def _end_trial(self) -> None:
        if self.trial:
            self.lost += self.trial.stake - self.trial.left
        self.trial, self.planned_rate = None, float(RATES[0])

    @property
    def _served(self) -> float:
        return self.certificate.served if self.certificate else 0

    def _growth(self, curve: Curve) -> Array:
        """[rates, thresholds, bets]: the log of wealth that each call is expected to add.

        The calls that the certified routine serves are seen only if audited, and the rest weigh less.
        """
        served, wrong = (np.array(part)[:, None] for part in (curve.served, curve.wrong))
        inner = np.minimum(served, self._served)
        inner_wrong, rates = np.interp(inner, [0, *curve.served], [0, *curve.wrong]), RATES[:, None, None]

        def of(served: Array, wrong: Array, bets: Array) -> Array:
            won = np.log1p(bets * (1 / self.precision - 1))
            return np.asarray((served - wrong) * won + wrong * np.log1p(-bets))

        outer = of(served - inner, wrong - inner_wrong, rates * BETS)
        return np.asarray(rates * of(inner, inner_wrong, BETS) + outer)

    def _outlook(self, trial: Trial | None) -> tuple[float, float]:
        """The calls that a trial is expected to save, less those of its audit, at the best rate for it."""
        if not trial:
            return 0, 0
        growth, wealth = self._growth(trial.curve)[:, trial.first :], np.array(trial.wealth[trial.first :])
        needed = -np.log(np.maximum(wealth, 1e-300)) * (wealth.sum(1, keepdims=True) < 1)
        calls = np.maximum.accumulate((needed / np.maximum(growth, 1e-12)).min(2), 1)
        gains = np.array(trial.curve.served[trial.first :]) - self._served
        saved = (
            gains * (max(HORIZON, self.calls) - calls) - (RATES - RATES[0])[:, None] * self._served * calls
        )
        return float(saved.max()), float(RATES[saved.max(1).argmax()])


def _summed(total: float, agrees: bool, usual: float, fallen: float) -> float:
    ratio = fallen / usual if agrees else (1 - fallen) / (1 - usual)
    return min(max(total + math.log(ratio), 0), REFUTED)


def curve_of(chances: Array, agrees: Array) -> Curve:
    """From a rehearsal, in which a chance of 0 is never served. Its own errors alone are too few to go by."""
    if not len(order := np.argsort(-chances)[: (chances > 0).sum()]):
        return Curve([], [], [], 1)
    chances, wrong, n = chances[order], np.cumsum(~agrees[order]), len(agrees)
    thresholds = np.unique(chances[np.linspace(0, len(order) - 1, STEPS + 1)[1:].astype(int)])[::-1]
    last = np.searchsorted(-chances, -thresholds, "right") - 1
    expected = (wrong[last] + np.cumsum(1 - chances)[last]) / 2 + 0.5
    return Curve(thresholds.tolist(), ((last + 1) / n).tolist(), (expected / n).tolist(), n)
