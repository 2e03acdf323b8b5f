"""What each rung offered for some examples, and what the policy makes of that. It holds no text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from hive.offline.learner.certificate import Answers
from hive.offline.ranking import Array
from hive.routine import policy
from hive.routine.calibration import Calibration
from hive.routine.policy import Candidates, Thresholds

SHARED_BIAS = 10  # times as free as any other weight


class Offered(NamedTuple):
    """By one rung."""

    evidence: Array  # [rows, fields, width], NaN where it offered nothing that could be served
    absent: Array  # [rows, fields]
    right: Array
    choices: Array

    def where(self, rows: Array) -> "Offered":
        return Offered(*(part[rows] for part in self))


def calibrated(offered: Offered, signs: Sequence[int] = ()) -> Calibration:
    """With few rows it stays near the first piece of evidence, and treats every field alike.

    `signs` are those that the weights must have, so that a few errors cannot turn the evidence around.
    """
    rows, fields = np.nonzero(~np.isnan(offered.evidence).any(-1))
    x, right = offered.evidence[rows, fields].astype(float), offered.right[rows, fields]
    claims, width, n_claims = (
        2 * fields + offered.absent[rows, fields],
        x.shape[1],
        2 * offered.right.shape[1],
    )

    def loss(w: Array) -> tuple[float, Array]:
        logits = x[:, 0] + x @ w[:width] + w[width:-1][claims] + SHARED_BIAS * w[-1]
        errors = expit(logits) - right
        slope = np.r_[x.T @ errors, np.bincount(claims, errors, n_claims), SHARED_BIAS * errors.sum()]
        return w @ w / 2 - log_expit(np.where(right, logits, -logits)).sum(), slope + w

    bounds = np.full((width + n_claims + 1, 2), (-np.inf, np.inf))
    for n, sign in enumerate(signs):
        zero = -1 if n == 0 else 0  # the first weight is held less 1
        bounds[n] = (zero, np.inf) if sign > 0 else (-np.inf, zero)
    w = minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    weights, biases = w[:width] + np.eye(width)[0], (w[width:-1] + SHARED_BIAS * w[-1]).reshape(-1, 2)
    return Calibration(weights.astype(np.float32), biases.astype(np.float32))


class Replay(NamedTuple):
    """What the policy does with some trials. Each is [rows, fields], and is of the rung that it took."""

    is_served: Array
    rung: Array
    chances: Array
    choices: Array
    right: Array

    def of_field(self, field: int) -> "Replay":
        return Replay(*(part[:, field] for part in self))


@dataclass(frozen=True)
class Trials:
    candidates: Candidates
    right: Array  # [rows, rungs, fields]
    keys: Array  # [rows, fields]: as choices

    @classmethod
    def of(cls, rungs: Sequence[Offered], calibrations: Sequence[Calibration], keys: Array) -> "Trials":
        chances = [c.chances(r.evidence, r.absent) for r, c in zip(rungs, calibrations, strict=True)]
        _, absent, right, choices = zip(*rungs, strict=True)
        parts = (np.stack(part, 1) for part in (chances, absent, choices))
        return cls(Candidates(*parts), np.stack(right, 1), keys)

    @classmethod
    def of_one(cls, chances: Array, right: Array) -> "Trials":
        """One rung's whole answers, as a judge scores them."""
        zeros = np.zeros((len(right), 1, 1), int)
        return cls(Candidates(chances[:, None, None], zeros > 0, zeros), right[:, None, None], zeros[:, 0])

    def __len__(self) -> int:
        return len(self.right)

    def where(self, rows: Array) -> "Trials":
        return Trials(
            Candidates(*(part[rows] for part in self.candidates)), self.right[rows], self.keys[rows]
        )

    def replay(self, thresholds: Thresholds) -> Replay:
        decision = policy.decide(self.candidates, thresholds)
        return self.taken(decision.is_served, decision.rung)

    def taken(self, is_served: Array, rung: Array) -> Replay:
        parts = self.candidates.chances, self.candidates.choices, self.right
        return Replay(is_served, rung, *(policy.at(part, rung) for part in parts))

    def guesses(self) -> tuple[Array, Array]:
        """The chance of each field's surest candidate, and whether it is right."""
        chances = self.candidates.chances
        return chances.max(1), policy.at(self.right, chances.argmax(1))

    def answers(self, thresholds: Thresholds, field: int, claim: int) -> Answers:
        """For each row, the top rung's threshold for this claim up to which the policy serves it, or 0."""
        claims = thresholds.claims.copy()
        claims[-1, field, claim] = 0
        replay = self.replay(thresholds._replace(claims=claims)).of_field(field)
        chances = np.where(replay.rung < len(claims) - 1, np.inf, replay.chances)
        is_counted = replay.is_served & (self.candidates.claims[:, field] == claim)
        return Answers(np.where(is_counted, chances, 0), replay.right)
