"""Gives each label a threshold of its own, on the training rows, so that none is sacrificed to the average.

Any other field has two choices here, a value and null, so that a rare value cannot vanish among right nulls.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from hive.offline.ranking import Array
from hive.routine.policy import NEVER

MOST_WRONG = 0.2
FEW = 10  # training rows of a label
MARGIN = 0.25  # the chance that a label at its limit would show so few errors
BY_LUCK = 0.01  # the chance that a solver which has learnt nothing seems to beat the commonest label


def most_wrong(precision: float | None) -> float:
    return max(MOST_WRONG, 2 * (1 - (precision or 1)))


class Own(NamedTuple):
    thresholds: Array
    costs: dict[int, float]  # the share of the answers that are withheld to protect a label
    unprotected: list[int]


def own_thresholds(
    chances: Array,
    choices: Array,
    keys: Array,
    width: int,
    limit: float,
    limits: Mapping[int, float],
    by_luck: float = 1,
) -> Own:
    """The lowest at which no label is wrong, or is served as another, over `limit` of the time.

    The rows are one field's. A chance is 0 where nothing is served, and infinite where a rung below serves.
    `limits` has those of labels whose recall is to be certified. A label is over its limit only if
    one that is at it would show so many errors with a chance of at most `by_luck`.
    """
    (thresholds, costs, unprotected) = found = Own(np.zeros(width, np.float32), {}, [])
    is_wrong, is_served = choices != keys, chances > 0
    for key in np.unique(keys[is_wrong]).tolist():
        errors = np.flatnonzero((keys == key) & is_wrong & is_served)
        n, own = int((keys == key).sum()), limits.get(key, limit)
        if not _is_over(len(errors), n, own, by_luck):
            continue
        raised = np.zeros_like(thresholds)
        allowed = _is_well_under(np.arange(1, len(errors)), n, own).sum()
        raised[choices[errors]] = _above(np.sort(chances[errors])[::-1][allowed])
        cost = float((chances < raised[choices])[is_served].mean())
        if n < FEW and cost > 0.5 and key not in limits:  # a few stray rows must not switch off the rest
            unprotected.append(key)
        else:
            thresholds[:], costs[key] = np.maximum(thresholds, raised), cost
    for label in np.unique(choices[is_wrong]).tolist():
        rows = np.flatnonzero((choices == label) & (chances > thresholds[label]))
        rows = rows[np.argsort(-chances[rows], kind="stable")]
        if _is_over((wrong := is_wrong[rows].cumsum()).max(initial=0), len(rows), limit, by_luck):
            # Rows with equal chances are served together, so only the last of them ends a set.
            is_last = np.r_[chances[rows][1:] < chances[rows][:-1], True]
            sound = np.flatnonzero(is_last & _is_well_under(wrong, np.arange(1, len(rows) + 1), limit))
            thresholds[label] = _above(chances[rows[sound[-1] + 1]]) if len(sound) else NEVER
    return found


def _is_over(errors: int, n: int, limit: float, by_luck: float) -> bool:
    """As in conformal risk control, the next row counts as an error. One error alone shows nothing."""
    return errors > 1 and errors + 1 > limit * (n + 1) and binom.sf(errors - 1, n, limit) <= by_luck


def _is_well_under(errors: Array, n: Array | int, limit: float) -> Array:
    """A threshold that only just did for the rows that set it would fail on half of all new ones."""
    return np.asarray(binom.cdf(errors, n, limit) <= MARGIN)


def _above(chance: float) -> np.float32:
    return np.nextafter(np.float32(chance), np.float32(NEVER)) if chance <= 1 else np.float32(NEVER)


def commonest(keys: Array) -> tuple[int, float]:
    """And its share."""
    counts = np.bincount(keys[keys >= 0], minlength=1)
    return int(counts.argmax()), float(counts.max() / max(len(keys), 1))


def beats_the_commonest(served_right: Array, keys: Array) -> bool:
    """Whether what is served is right more often than one answer for every input would be."""
    share = commonest(keys)[1]
    return share == 1 or bool(binom.cdf((~served_right).sum(), len(served_right), 1 - share) < BY_LUCK)
