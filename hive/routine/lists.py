"""Fields that are lists. Each item is an offer of its own, and an empty list is a null.

A list's surest item stands for it, wherever a field has one offer. The others are `Offer.more`: they have the
same calibration and the same threshold.
"""

import math
from operator import mul
from typing import Any

import numpy as np

from hive.routine.arrays import Array
from hive.routine.fields import LEAST, FieldSpec, Offer

LOGIT = 6  # what a score of 1 is roughly worth, against one of 0
FLOOR = 0.5 + LEAST / LOGIT  # the least score of any item
ONE_RUNG = "a routine with lists has only its own rung, so leave out --escalate-to and `solvers`"


def item(value: Any, score: float, oddity: float, span: tuple[int, int] | None = None) -> Offer:
    """`score` was fitted to be 1 for what is in a list, and 0 for what is not."""
    return Offer(value, (LOGIT * (score - 0.5), 0, oddity), span)


def as_guess(one: Offer) -> Offer:
    """An item that has two readings. It keeps its score, and NaN gives it no chance."""
    return one._replace(evidence=(one.evidence[0], math.nan, one.evidence[2]))


def list_offer(field: FieldSpec, items: list[Offer], oddity: float) -> Offer:
    """`items` are the surest first. If no example's list was empty, the first is kept however unsure."""
    kept = [one for one in items if one.evidence[0] >= field.least] or items[: not field.is_optional]
    if kept := sorted(kept, key=lambda one: math.isnan(one.evidence[1])):
        return kept[0]._replace(more=tuple(kept[1:]))
    doubt = max(items[0].evidence[0], LEAST) if items else LEAST
    return Offer(None, (-doubt, -doubt, oddity) if field.is_optional else ())


def labels_offer(field: FieldSpec, scores: Array, oddity: float) -> Offer:
    likely = np.argsort(-scores)[: max(int((scores >= FLOOR).sum()), not field.is_optional)].tolist()
    items = [item(field.labels[n], float(scores[n]), oddity) for n in likely]
    return list_offer(field, rescaled(field, items), oddity)


def with_rivals(items: list[Offer]) -> list[tuple[float, float, float]]:
    """For each, its own score, the best of the others', and 1."""
    first, second, *_ = [*(one.evidence[0] for one in items), LEAST, LEAST]
    return [(one.evidence[0], first if n else second, 1) for n, one in enumerate(items)]


def rescaled(field: FieldSpec, items: list[Offer]) -> list[Offer]:
    """A score means more for one label than for another, so each label weighs those three itself."""
    if not field.scales:
        return items
    scaled = []
    for one, parts in zip(items, with_rivals(items), strict=True):
        logit = sum(map(mul, field.scales[field.place_of(one.value)], parts))
        scaled.append(one._replace(evidence=(max(logit, LEAST), *one.evidence[1:])))
    return sorted(scaled, key=lambda one: -one.evidence[0])


def rank(field: FieldSpec, one: Offer) -> int:
    """Spans are listed as the text has them, and labels as the routine does."""
    return one.span[0] if one.span else field.place_of(one.value)
