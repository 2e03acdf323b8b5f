"""What each tier offered for some examples, and what a routine would serve of that. It holds no text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from hive.offline.certificate import LIKELY, RISK, Answers, Certifier
from hive.offline.ranking import Array
from hive.routine.routine import NEVER, Calibration
from hive.routine.slots import Slot

VALUE, ABSENCE = 0, 1
SHARED_BIAS = 10  # times as free as any other weight


class Offered(NamedTuple):
    """By one tier."""

    evidence: Array  # [rows, slots, width], NaN where it offered nothing that could be served
    absent: Array  # [rows, slots]
    right: Array

    def first(self, n: int) -> "Offered":
        return Offered(*(part[:n] for part in self))


def calibrated(offered: Offered) -> Calibration:
    """With few rows it stays near the first piece of evidence, and treats every slot alike."""
    rows, slots = np.nonzero(~np.isnan(offered.evidence).any(-1))
    x, right = offered.evidence[rows, slots].astype(float), offered.right[rows, slots]
    claims, width, n_claims = 2 * slots + offered.absent[rows, slots], x.shape[1], 2 * offered.right.shape[1]

    def loss(w: Array) -> tuple[float, Array]:
        logits = x[:, 0] + x @ w[:width] + w[width:-1][claims] + SHARED_BIAS * w[-1]
        errors = expit(logits) - right
        slope = np.r_[x.T @ errors, np.bincount(claims, errors, n_claims), SHARED_BIAS * errors.sum()]
        return w @ w / 2 - log_expit(np.where(right, logits, -logits)).sum(), slope + w

    w = minimize(loss, np.zeros(width + n_claims + 1), jac=True, method="L-BFGS-B").x
    weights, biases = w[:width] + np.eye(width)[0], (w[width:-1] + SHARED_BIAS * w[-1]).reshape(-1, 2)
    return Calibration(weights.astype(np.float32), biases.astype(np.float32))


@dataclass(frozen=True)
class Trials:
    chances: Array  # [rows, tiers, slots]
    absent: Array
    right: Array

    @classmethod
    def of(cls, tiers: Sequence[Offered], calibrations: Sequence[Calibration]) -> "Trials":
        chances = [c.chances(t.evidence, t.absent) for t, c in zip(tiers, calibrations, strict=True)]
        return cls(
            *(np.stack(part, 1) for part in (chances, [t.absent for t in tiers], [t.right for t in tiers]))
        )

    def __len__(self) -> int:
        return len(self.chances)

    @property
    def claims(self) -> Array:
        """[rows, slots]: whether the first tier gives a value, or says that there is none."""
        return self.absent[:, 0].astype(int)

    @property
    def _eligible(self) -> Array:
        """A tier above cannot move a slot from one claim to the other, or their certificates would mix."""
        return np.where(self.absent == self.absent[:, :1], self.chances, 0)

    def best(self) -> tuple[Array, Array]:
        """The chance of each guess, and whether it is right."""
        tiers = self.chances.argmax(1)[:, None]
        return self.chances.max(1), np.take_along_axis(self.right, tiers, 1)[:, 0]

    def served(self, bars: Array) -> tuple[Array, Array]:
        """Whether each slot is served under a promise, and is then right. `Standing` does the same, live."""
        meets = self._eligible >= bars[:, np.arange(bars.shape[1]), self.claims].swapaxes(0, 1)
        is_met = np.asarray(meets.any(1))
        right = np.take_along_axis(self.right, meets.argmax(1)[:, None], 1)[:, 0]
        is_served = is_met & ((is_met & (self.claims == VALUE)).any(1) | is_met.all(1))[:, None]
        return is_served, is_served & right

    def answers(self, slot: int, claim: int, bars: Array) -> Answers:
        """The rows that one certificate is about. An absence is served only beside a value, or with none."""
        rows, is_value = self.claims[:, slot] == claim, self.claims == VALUE
        if claim == ABSENCE:
            rows &= (self.served(bars)[0] & is_value).any(1) | ~is_value.any(1)
        return Answers(self._eligible[rows, :, slot], self.right[rows, :, slot])


def certifiers(slots: Sequence[Slot], precision: float) -> Iterator[tuple[int, int, Certifier]]:
    """A field that is mostly absent would be nearly all right whatever its values, so each is held apart."""
    for claim in (VALUE, ABSENCE):
        for number, slot in enumerate(slots):
            if claim == VALUE or slot.is_optional:
                yield number, claim, Certifier(precision, RISK / (1 + slot.is_optional))


class Certified(NamedTuple):
    bars: Array  # [tiers, slots, 2]
    ceilings: Array  # [slots, 2]: a chance at which the rehearsal says that this ladder will do, or else 1


def certified(
    slots: Sequence[Slot],
    precision: float,
    rehearsal: Trials,
    held_out: Trials,
    every_row: Trials | None = None,
    ceilings: Array | None = None,
) -> Certified:
    """The certificate counts a group once, but a large one weighs more in use. So a head's bar must also
    give the precision over `every_row`."""
    starts, bars = np.full((2, held_out.chances.shape[1], len(slots), 2), NEVER)
    found, scale = np.ones((len(slots), 2)), len(held_out) / max(len(rehearsal), 1)
    for slot, claim, certifier in certifiers(slots, precision):
        ceiling = 1 if ceilings is None else ceilings[slot, claim]
        plan = certifier.plan(rehearsal.answers(slot, claim, starts), scale, ceiling)
        passed = certifier.passed(held_out.answers(slot, claim, bars), plan)
        if every_row and not plan.first:
            tallies = zip(passed, map(every_row.answers(slot, claim, bars[:1]).at, passed), strict=True)
            passed = [bar for bar, (served, wrong, _) in tallies if wrong <= (1 - precision) * served]
        starts[plan.first :, slot, claim] = plan.start
        bars[plan.first :, slot, claim] = min(passed, default=NEVER)
        found[slot, claim] = plan.start if plan.power >= LIKELY else 1
    return Certified(bars, found)
