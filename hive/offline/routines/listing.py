"""Fits what only a list has: whether values repeat, each label's scale, and how unsure an item may be."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from hive.offline.ranking import Array
from hive.offline.routines.aligning import Run, label_gist, matches, runs_of
from hive.offline.routines.examples import Example
from hive.offline.routines.keys import key_at, values_at
from hive.routine.fields import LEAST, FieldSpec, Offer
from hive.routine.lists import list_offer, rescaled, with_rivals

Offers = Mapping[int, list[Offer]]  # for each field, by the row of an example

STRENGTH = 0.3  # with which a label's scale is held to its plain score
BY_LUCK = 0.5  # what chance may add to the F1 of one item, and less to that of many


def are_right(field: FieldSpec, key: Any, values: Sequence[Any]) -> list[bool]:
    """For a field's values, the surest first. Each of the key's bears out one. None says that it has none."""
    wanted = values_at(field, key)
    left, right = wanted.copy(), []
    for value in values:
        place = next((n for n, own in enumerate(left) if matches(field, own, value)), None)
        right.append(not wanted if value is None else place is not None)
        left = [own for n, own in enumerate(left) if n != place]
    return right


def item_runs(field: FieldSpec, key: Any, text: str) -> dict[Any, list[Run]]:
    """Where the text gives each of a key's values. "Ann" is not given by an "Ann Lee" of the same list."""
    distinct = {label_gist(value): value for value in values_at(field, key)}
    each = {value: runs_of(field, value, text) for value in distinct.values()}
    every = set(chain(*each.values()))

    def is_inside(run: Run) -> bool:
        return any(first <= run[0] and run[1] <= last for first, last in every - {run})

    for value, runs in each.items() if len(each) > 1 else ():
        each[value] = [run for run in runs if not is_inside(run)] or runs
    return each


def with_repeats(field: FieldSpec, examples: Sequence[Example]) -> FieldSpec:
    """A list has a value once for each mention, if most keys of the texts that mention one twice do."""
    found = ((one.key, item_runs(field, one.key, one.text)) for one in examples if field.is_list)
    votes = [
        len(values_at(field, key)) > len(each)
        for key, each in found
        if max(map(len, each.values()), default=0) > 1
    ]
    return replace(field, repeats=2 * sum(votes) > len(votes))


def with_scales(
    fields: Sequence[FieldSpec], examples: Sequence[Example], offers: Offers, folds: Mapping[int, int]
) -> tuple[tuple[FieldSpec, ...], dict[int, list[Offer]]]:
    """For each list of labels. A training row is in `folds`, and is rescaled by the other folds' rows."""
    scaled, found = list(fields), {row: own.copy() for row, own in offers.items()}
    for n, field in ((n, field) for n, field in enumerate(fields) if field.is_list and field.labels):
        rows = [
            (fold, *item)
            for row, fold in folds.items()
            for item in _judged(field, examples[row].key, offers[row][n].items)
        ]
        table = np.reshape(rows, (-1, 6))
        each = {fold: _scaled(field, table[table[:, 0] != fold, 1:]) for fold in {*folds.values(), -1}}
        scaled[n] = each[-1]
        for row, own in found.items():
            own[n] = _offered_again(field, own[n], rescaled(each[folds.get(row, -1)], own[n].items))
    return tuple(scaled), found


def _judged(field: FieldSpec, key: Any, items: list[Offer]) -> Iterator[tuple[float, ...]]:
    """Each item's label, whether it is right, and the three numbers that are weighed."""
    right = are_right(field, key, [one.value for one in items])
    for one, is_right, numbers in zip(items, right, with_rivals(items), strict=True):
        yield field.place_of(one.value), is_right, *numbers


def _scaled(field: FieldSpec, items: Array) -> FieldSpec:
    """Logistic regression for each label, on items as `_judged` gives them."""
    labels, right, x, plain = items[:, 0].astype(int), items[:, 1], items[:, 2:], np.array([1.0, 0, 0])

    def loss(flat: Array) -> tuple[float, Array]:
        moved = flat.reshape(-1, 3)
        logits, slope = (x * (plain + moved[labels])).sum(1), STRENGTH * moved
        np.add.at(slope, labels, x * (expit(logits) - right)[:, None])
        return STRENGTH * flat @ flat / 2 - log_expit(np.where(right, logits, -logits)).sum(), slope.ravel()

    moved = minimize(loss, np.zeros(3 * len(field.labels)), jac=True, method="L-BFGS-B").x.reshape(-1, 3)
    return replace(field, scales=tuple(map(tuple, (plain + moved).tolist())))


def _offered_again(field: FieldSpec, offer: Offer, items: list[Offer]) -> Offer:
    ranked = sorted(items, key=lambda one: -one.evidence[0])
    return list_offer(field, ranked, offer.evidence[-1]) if items else offer


class Cut(NamedTuple):
    least: float
    f1: float


def best_cut(fields: Sequence[FieldSpec], examples: Sequence[Example], offers: Offers) -> Cut:
    """The one `least` for every list that has the best micro F1. It lies halfway between two items."""
    scored, n_wanted = [(LEAST, False)], 0
    for row, own in offers.items():
        for field, offer in compress(zip(fields, own, strict=True), (field.is_list for field in fields)):
            items, key = offer.items, examples[row].key
            scores = [one.evidence[0] if n or field.is_optional else np.inf for n, one in enumerate(items)]
            scored += zip(scores, are_right(field, key, [one.value for one in items]), strict=True)
            n_wanted += len(values_at(field, key))
    scores, right = np.array(sorted(scored, reverse=True)).T
    # f1[n] is that of the n surest, which any cut between edges[n] and edges[n + 1] keeps.
    f1 = 2 * np.r_[0, np.cumsum(right[:-1])] / np.maximum(np.arange(len(right)) + n_wanted, 1)
    edges = np.minimum(np.r_[np.inf, scores], -LEAST)
    n = int(np.where(edges[:-1] > edges[1:], f1, -1).argmax())
    return Cut(float(edges[n : n + 2].mean()), float(f1[n]))


def with_best_cut(
    fields: Sequence[FieldSpec], examples: Sequence[Example], offers: Offers, left_out: Iterable[int]
) -> tuple[tuple[FieldSpec, ...], dict[int, list[Offer]]]:
    """The cut is chosen on the training rows, each `left_out` of its fit. It then shortens every list."""
    least = best_cut(fields, examples, {row: offers[row] for row in left_out}).least
    cut = tuple(replace(field, least=least) if field.is_list else field for field in fields)

    def shortened(field: FieldSpec, offer: Offer) -> Offer:
        return _offered_again(field, offer, offer.items) if field.is_list else offer

    return cut, {row: list(map(shortened, cut, own)) for row, own in offers.items()}


def merit(fields: Sequence[FieldSpec], examples: Sequence[Example], offers: Offers) -> float:
    """The mean over the fields: of the share that is right, or for lists of their F1."""
    f1 = best_cut(fields, examples, offers).f1
    return fmean(
        f1 if field.is_list else matches(field, key_at(field, examples[row].key), offer.value)
        for row, own in offers.items()
        for field, offer in zip(fields, own, strict=True)
    )


def beats_a_constant(field: FieldSpec, keys: Sequence[Any], offers: Sequence[Offer]) -> bool:
    """Whether its F1 is clearly over that of the best one list for every text."""
    counts = Counter(label_gist(label) for key in keys for label in values_at(field, key))
    found, n = np.cumsum(sorted(counts.values(), reverse=True)), max(counts.total(), 1)
    constant = (2 * found / (n + len(keys) * np.arange(1, len(found) + 1))).max(initial=0)
    values = ([one.value for one in offer.items] for offer in offers)
    right = list(chain(*(are_right(field, *pair) for pair in zip(keys, values, strict=True))))
    return bool(constant == 1 or 2 * sum(right) / (n + len(right)) > constant + BY_LUCK / n**0.5)


def item_rows(offers: list[Offer]) -> list[list[Offer]]:
    """One text's offers, and then a row for each list's second item, its third, and so on."""
    longest, nothing = max(len(offer.more) for offer in offers), Offer(None, ())
    return [
        offers,
        *([one.more[n] if n < len(one.more) else nothing for one in offers] for n in range(longest)),
    ]
