"""Fits the classifier. One solve also gives each example's scores as if its group were left out."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from hive.offline.ranking import Array
from hive.routine.memory import Classifier

MOST_VECTORS = 11_000  # in one solve, which takes 4 bytes for each pair, and in a routine's memory
CHOOSING = 1500  # examples, on which the two settings below are chosen
SHARPNESS, RIDGES = (1, 2, 4), (0.03, 0.1, 0.3, 1, 3)


class Fit(NamedTuple):
    classifier: Classifier
    left_out: Array  # each row's scores, as if its group were left out
    hidden: Array  # and the first rows', as if their whole subject were. NaN if it was not hidden


def fit_classifier(x: Array, y: Array, groups: Array, names: Array, subjects: Array | None = None) -> Fit:
    """The classifier's vectors are the first rows of `x`, and then `names`.

    `y` is true at each row's labels. `names`, if any, are the labels' own vectors, each an example of itself.
    """

    def solved(
        rows: slice, sharpness: float, ridge: float, targets: Array | None = None, hiding: Array | None = None
    ) -> tuple[Array, ...]:
        vectors, own = np.concatenate([x[rows], names]), np.eye(len(names), y.shape[1], dtype=np.float32)
        targets = np.concatenate([y[rows], own]) if targets is None else targets
        return vectors, *_solved(vectors, targets, groups[rows], sharpness, ridge, hiding)

    def error(setting: tuple[float, float]) -> float:
        return float(((solved(slice(CHOOSING), *setting)[2] - y[:CHOOSING]) ** 2).sum())

    sharpness, ridge = min(product(SHARPNESS, RIDGES), key=error)
    first = slice(MOST_VECTORS)
    hiding = None if subjects is None else np.r_[subjects[first], np.arange(len(names))]
    kept, weights, scores, hidden = solved(first, sharpness, ridge, hiding=hiding)
    if len(x) <= MOST_VECTORS:
        return Fit(Classifier(sharpness, weights), scores, hidden)
    # Each further part is fitted by itself, and the first then learns what they all say of its vectors.
    said, left_out = _scores(kept, kept, weights, sharpness) * MOST_VECTORS, [scores]
    for start in range(MOST_VECTORS, len(x), MOST_VECTORS):
        vectors, weights, scores, _ = solved(slice(start, start + MOST_VECTORS), sharpness, ridge)
        said += _scores(kept, vectors, weights, sharpness) * len(scores)
        left_out.append(scores)
    weights = solved(first, sharpness, RIDGES[0], said / len(x))[1]
    return Fit(Classifier(sharpness, weights), np.concatenate(left_out), hidden)


def _kernel(first: Array, second: Array, sharpness: float) -> Array:
    kernel = first @ second.T
    kernel -= 1
    kernel *= sharpness
    return np.asarray(np.exp(kernel, out=kernel))


def _scores(x: Array, vectors: Array, weights: Array, sharpness: float) -> Array:
    return np.concatenate([_kernel(part, vectors, sharpness) @ weights for part in np.array_split(x, 16)])


def _solved(
    x: Array, y: Array, groups: Array, sharpness: float, ridge: float, subjects: Array | None = None
) -> tuple[Array, Array, Array]:
    kernel, n = _kernel(x, x, sharpness), len(groups)
    kernel.flat[:: len(x) + 1] += ridge
    # In place, and only the upper triangle is filled.
    inverse = lapack.spotri(lapack.spotrf(kernel.T, overwrite_a=True)[0], overwrite_c=True)[0]
    weights = blas.ssymm(1, inverse, y)

    def without(rows: Array) -> Array:
        return np.asarray(
            y[rows] - lapack.sposv(inverse[np.ix_(rows, rows)], weights[rows], overwrite_a=True)[1]
        )

    left_out, hidden = y[:n] - weights[:n] / inverse.diagonal()[:n, None], np.full_like(weights, np.nan)
    for rows in _rows_by(groups):
        if len(rows) > 1:
            left_out[rows] = without(rows)
    for rows in () if subjects is None else _rows_by(subjects):
        if len(rows) <= len(x) / 2:  # or too little would be left to stand for the routine
            hidden[rows] = without(rows)
    return weights, left_out, hidden[:n]


def _rows_by(groups: Array) -> list[Array]:
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
