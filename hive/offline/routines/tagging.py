"""Fits the tagger, in the way and on the layers that cross-validate best.

Ridge regression on each word does best with a few short texts. A softmax over whole spans does best with
long ones, where a value such as a total occurs in several places and only one of them need be found.
A list has any number of spans, so it is always fitted by ridge regression.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.linear_model import Ridge

from hive.core.interfaces import Progress
from hive.offline.ranking import Array
from hive.offline.routines.aligning import Run
from hive.routine.fields import FieldSpec, Offer
from hive.routine.tagger import LAYOUT, Words, span_offers

MOST_WORDS, CHOOSING = 40_000, 12_000  # that train, at 35 kB each; and on which a recipe is chosen
FOLDS, ITERATIONS = 4, 50
LAYOUT_SCALE = 0.1  # beside states that are scaled to a length of 1
RIDGE, LIST_RIDGE, LOGIT = 0.03, 0.15, 8
CUTS = (0.3, 0.25, 0.3)  # from these on, a word counts for a span as its start, inside it and as its end
WORTH_IT = 0.01  # the share of right offers that another recipe must add to the first
STRENGTH = 30  # of the softmax, as scikit-learn's C


class Tagged(NamedTuple):
    words: Words
    runs: list[list[Run] | None]  # for each field: where it is, [] if it is absent, None if it was not found
    group: int


Method = Callable[[Array, Sequence[Tagged], Sequence[FieldSpec]], tuple[Array, Array]]


class Fitted(NamedTuple):
    layers: list[int]  # by their places among those that were read
    weights: Array
    bias: Array
    left_out: list[list[Offer]]  # each text's offers, from a fit without its group
    tried: dict[str, float]


def fit_tagger(
    texts: list[Tagged],
    fields: Sequence[FieldSpec],
    layers: Sequence[int],
    merit: Callable[[list[list[Offer]]], float],
    progress: Progress,
) -> Fitted:
    """`merit` is the share of the first texts' offers that are right."""
    sizes = accumulate(len(text.words.spans) for text in texts)
    n_choosing, steps = max(sum(size <= CHOOSING for size in sizes), min(len(texts), 20)), iter(range(1, 9))

    @cache
    def left_out(method: Method, places: tuple[int, ...], n: int) -> list[list[Offer]]:
        folds = np.unique([text.group for text in texts[:n]], return_inverse=True)[1] % FOLDS
        offers: dict[int, list[Offer]] = {}
        for fold in set(folds.tolist()):
            rest = [texts[row] for row in np.flatnonzero(folds != fold)]
            for row in np.flatnonzero(folds == fold).tolist() if not rest else ():
                offers[row] = [Offer(None, ())] * len(fields)
            if rest:
                weights, bias = _fitted(method, rest, fields, list(places))
                for row in np.flatnonzero(folds == fold).tolist():
                    words = texts[row].words
                    offers[row] = span_offers(fields, words, words.features(list(places)) @ weights + bias, 0)
        progress("fitting", next(steps), 6)
        return [offers[row] for row in range(n)]

    def best(recipes: Sequence[tuple[Method, tuple[int, ...]]]) -> tuple[Method, tuple[int, ...]]:
        for method, places in recipes:
            name = f"{method.__name__.strip('_')} on {' + '.join(str(layers[place]) for place in places)}"
            tried[name] = round(merit(left_out(method, places, n_choosing)), 4)
        return max(
            recipes, key=lambda one: merit(left_out(*one, n_choosing)) + WORTH_IT * (one == recipes[0])
        )

    tried, every = dict[str, float](), tuple(range(len(layers)))
    has_plain = not all(field.is_list for field in fields)
    method, _ = best([(_ridge, every), (_softmax, every)][: 1 + has_plain])
    _, places = best([(method, every), *((method, (place,)) for place in reversed(every))])
    offers, fitted = left_out(method, places, len(texts)), _fitted(method, texts, fields, list(places))
    progress("fitting", 6, 6)
    return Fitted(list(places), *fitted, offers, tried)


def _fitted(
    method: Method, texts: list[Tagged], fields: Sequence[FieldSpec], layers: list[int]
) -> tuple[Array, Array]:
    starts = [0, *accumulate(len(text.words.spans) for text in texts)]
    x = np.empty((starts[-1], texts[0].words.states.shape[2] * len(layers) + LAYOUT), np.float32)
    for text, start, end in zip(texts, starts, starts[1:], strict=False):
        x[start:end] = text.words.features(layers)
    x -= (mean := x.mean(0))
    scale = (np.sqrt(np.einsum("ij,ij->j", x, x) / len(x)) + 1e-3) * (x.shape[1] - LAYOUT) ** 0.5
    scale[-LAYOUT:] = 1 / LAYOUT_SCALE
    x /= scale
    weights, bias = np.empty((x.shape[1], len(fields), 3)), np.empty((len(fields), 3))
    for fit, is_list in ((method, False), (_list_ridge, True)):
        if own := [n for n, field in enumerate(fields) if field.is_list == is_list]:
            narrowed = [text._replace(runs=[text.runs[n] for n in own]) for text in texts]
            parts = fit(x, narrowed, [fields[n] for n in own])
            weights[:, own], bias[own] = parts[0].reshape(-1, len(own), 3), parts[1].reshape(-1, 3)
    unscaled = weights.reshape(len(weights), -1) / scale[:, None]
    return unscaled.astype(np.float32), (bias.ravel() - mean @ unscaled).astype(np.float32)


def _runs(texts: Sequence[Tagged]) -> Array:
    """Each as its text, field, first word and last word."""
    runs = [
        (t, s, *run) for t, text in enumerate(texts) for s, own in enumerate(text.runs) for run in own or ()
    ]
    return np.array(runs, int).reshape(-1, 4)


def _ridge(x: Array, texts: Sequence[Tagged], fields: Sequence[FieldSpec]) -> tuple[Array, Array]:
    weights, bias = _regression(x, texts, len(fields), RIDGE)
    return LOGIT * weights, LOGIT * (bias - np.tile(CUTS, len(fields)))


def _list_ridge(x: Array, texts: Sequence[Tagged], fields: Sequence[FieldSpec]) -> tuple[Array, Array]:
    return _regression(x, texts, len(fields), LIST_RIDGE)


def _regression(x: Array, texts: Sequence[Tagged], n_fields: int, ridge: float) -> tuple[Array, Array]:
    """To 1 where a word starts a span, is inside one, or ends one."""
    y = np.zeros((len(x), n_fields, 3), np.float32)
    starts = [0, *accumulate(len(text.words.spans) for text in texts)]
    for text, field, first, last in _runs(texts).tolist():
        own = y[starts[text] : starts[text + 1], field]
        own[first, 0] = own[first : last + 1, 1] = own[last, 2] = 1
    fitted = Ridge(ridge, solver="cholesky", copy_X=False).fit(x, y.reshape(len(x), -1))
    return fitted.coef_.T, fitted.intercept_


def _softmax(x: Array, texts: Sequence[Tagged], fields: Sequence[FieldSpec]) -> tuple[Array, Array]:
    loss_of = _span_loss(texts, fields)

    def loss(flat: Array) -> tuple[float, Array]:
        weights = flat.reshape(-1, 3 * len(fields)).astype(np.float32)
        value, slope = loss_of(x @ weights[:-1] + weights[-1])
        slopes = np.vstack([x.T @ slope, slope.sum(0)]).ravel()
        return value + flat @ flat / (2 * STRENGTH), slopes + flat / STRENGTH

    start = np.zeros((x.shape[1] + 1) * 3 * len(fields))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS})
    weights = found.x.reshape(-1, 3 * len(fields))
    return weights[:-1], weights[-1]


def _span_loss(
    texts: Sequence[Tagged], fields: Sequence[FieldSpec]
) -> Callable[[Array], tuple[float, Array]]:
    """From the words' scores to the keys' negative log-likelihood and its slope, in one pass each way."""
    starts = [0, *accumulate(len(text.words.spans) for text in texts)]
    absence = np.where([field.is_optional for field in fields], 0, -np.inf)

    def loss(flat: Array) -> tuple[float, Array]:
        scores, total = flat.reshape(len(flat), len(fields), 3).astype(float), 0.0
        slopes = np.empty(scores.shape, np.float32)
        for text, start, end in zip(texts, starts, starts[1:], strict=False):
            first, inside, last = scores[start:end].transpose(2, 0, 1)
            so_far = np.cumsum(inside, 0)
            opening, closing = first + inside - so_far, last + so_far
            before, after = np.logaddexp.accumulate(opening), np.logaddexp.accumulate(closing[::-1])[::-1]
            whole = np.logaddexp(np.logaddexp.reduce(before + closing), absence)
            is_known = np.array([runs is not None for runs in text.runs])
            opens, closes = (
                np.exp(opening + after - whole) * is_known,
                np.exp(closing + before - whole) * is_known,
            )
            total += whole @ is_known
            for field, runs in enumerate(text.runs):
                if runs:
                    firsts, lasts = np.array(runs).T
                    own = opening[firsts, field] + closing[lasts, field]
                    total -= (found := np.logaddexp.reduce(own))
                    np.subtract.at(opens[:, field], firsts, np.exp(own - found))
                    np.subtract.at(closes[:, field], lasts, np.exp(own - found))
            slopes[start:end] = np.stack([opens, np.cumsum(opens - closes, 0) + closes, closes], -1)
        return total, slopes.reshape(flat.shape)

    return loss
