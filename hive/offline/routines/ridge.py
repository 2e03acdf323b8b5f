"""Kernel ridge regression. One solve also gives each example's scores as if its group were left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import nnls

from hive.offline.ranking import Array

MOST_ROWS = 11_000  # in one solve, which takes 4 bytes for each pair, and in a routine's memory
CHOOSING = 1500  # examples, on which settings are chosen


class Lesson(NamedTuple):
    """What a stage is to learn. After the examples come the labels' own names, if they are examples too."""

    y: Array  # [rows, labels], true at each row's own
    groups: Array
    n_names: int = 0
    subjects: Array | None = None  # to hide in turn

    def part(self, rows: slice) -> "Lesson":
        subjects = None if self.subjects is None or rows.start else self.subjects[rows]
        return Lesson(self.y[rows], self.groups[rows], self.n_names, subjects)

    def sample(self) -> "Lesson":
        return Lesson(self.y[:CHOOSING], self.groups[:CHOOSING], self.n_names)

    def error(self, scores: Array) -> float:
        return float(((scores - self.y) ** 2).sum())


class Scores(NamedTuple):
    left_out: Array  # each example's, as if its group were left out
    hidden: Array  # and the first examples', as if their whole subject were. NaN if it was not hidden


def parts(n: int) -> list[slice]:
    return [slice(start, start + MOST_ROWS) for start in range(0, n, MOST_ROWS)]


def solved(kernel: Array, lesson: Lesson, ridge: float) -> tuple[Array, Scores]:
    """Each row's weights. Only the kernel's lower triangle is read, and it is overwritten."""
    n, own = len(lesson.y), np.eye(lesson.n_names, lesson.y.shape[1], dtype=np.float32)
    y = np.concatenate([lesson.y, own], dtype=np.float32)
    kernel.flat[:: len(y) + 1] += ridge
    inverse = lapack.spotri(lapack.spotrf(kernel.T, overwrite_a=True)[0], overwrite_c=True)[0]
    weights = blas.ssymm(1, inverse, y)

    def without(rows: Array) -> Array:
        errors = lapack.sposv(inverse[np.ix_(rows, rows)], weights[rows], overwrite_a=True)[1]
        return np.asarray(y[rows] - errors)

    left_out, hidden = y[:n] - weights[:n] / inverse.diagonal()[:n, None], np.full_like(weights, np.nan)
    for rows in _rows_by(lesson.groups):
        if len(rows) > 1:
            left_out[rows] = without(rows)
    for rows in () if lesson.subjects is None else _rows_by(np.r_[lesson.subjects, : lesson.n_names]):
        if len(rows) <= len(y) / 2:  # or too little would be left to stand for the routine
            hidden[rows] = without(rows)
    return weights, Scores(left_out, hidden[:n])


def best_ridge(kernel: Array, lesson: Lesson, ridges: Sequence[float]) -> float:
    return min(ridges, key=lambda ridge: lesson.error(solved(kernel.copy(), lesson, ridge)[1].left_out))


def blend(own: Array, below: Array, y: Array) -> tuple[float, float]:
    """The weights of a stage's left-out scores and of those below it. Few rows leave each near a half."""
    both = np.stack([own.ravel(), below.ravel()]).astype(float)
    root = np.linalg.cholesky(both @ both.T + np.eye(2))
    first, second = nnls(root.T, np.linalg.solve(root, both @ y.ravel() + 0.5))[0]
    return float(first), float(second)


def _rows_by(groups: Array) -> list[Array]:
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
