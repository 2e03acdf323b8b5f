"""Kernel ridge regression. One solve also gives each example's scores as if its group were left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import nnls

from hive.offline.ranking import Array

MOST_ROWS = 11_000  # in one solve, which takes 4 bytes for each pair, and in a routine's memory
CHOOSING = 1500  # examples, on which settings are chosen
AT_ONCE = 1024  # rows or columns, so that no second kernel is held


class Problem(NamedTuple):
    """What a stage is to learn. After the examples come the labels' own names, if they are examples too."""

    y: Array  # [rows, labels], true at each row's own
    groups: Array
    n_names: int = 0
    subjects: Array | None = None  # to hide in turn

    @property
    def targets(self) -> Array:
        names = np.eye(self.n_names, self.y.shape[1], dtype=np.float32)
        return np.concatenate([self.y, names], dtype=np.float32)

    @property
    def large_groups(self) -> list[Array]:
        return [rows for rows in _rows_by(self.groups) if len(rows) > 1]

    @property
    def hidden_subjects(self) -> list[Array]:
        """Not one that has most of the rows, since too little would be left to stand for the routine."""
        each = [] if self.subjects is None else _rows_by(np.r_[self.subjects, : self.n_names])
        return [rows for rows in each if len(rows) <= (len(self.y) + self.n_names) / 2]

    def part(self, rows: slice) -> "Problem":
        subjects = None if self.subjects is None or rows.start else self.subjects[rows]
        return Problem(self.y[rows], self.groups[rows], self.n_names, subjects)

    def sample(self) -> "Problem":
        return Problem(self.y[:CHOOSING], self.groups[:CHOOSING], self.n_names)

    def error(self, scores: Array) -> float:
        return float(((scores - self.y) ** 2).sum())


class Scores(NamedTuple):
    left_out: Array  # each example's, as if its group were left out
    hidden: Array  # and the first examples', as if their whole subject were. NaN if it was not hidden


def parts(n: int) -> list[slice]:
    return [slice(start, start + MOST_ROWS) for start in range(0, n, MOST_ROWS)]


def joined(each: list[Scores]) -> Scores:
    return Scores(np.concatenate([part.left_out for part in each]), each[0].hidden)


def inverted(kernel: Array, ridge: float) -> Array:
    """In place, and only the upper triangle is filled."""
    kernel.flat[:: len(kernel) + 1] += ridge
    return np.asarray(lapack.spotri(lapack.spotrf(kernel.T, overwrite_a=True)[0], overwrite_c=True)[0])


def errors_without(inverse: Array, weights: Array, rows: Array) -> Array:
    """At those rows, which are in order, of a fit on all the others."""
    return np.asarray(lapack.sposv(inverse[np.ix_(rows, rows)], weights[rows], overwrite_a=True)[1])


def solved(kernel: Array, problem: Problem, ridge: float) -> tuple[Array, Scores]:
    """Each row's weights. The kernel is overwritten."""
    y, n, inverse = problem.targets, len(problem.y), inverted(kernel, ridge)
    weights = blas.ssymm(1, inverse, y)
    left_out, hidden = y - weights / inverse.diagonal()[:, None], np.full_like(weights, np.nan)
    for into, each in ((left_out, problem.large_groups), (hidden, problem.hidden_subjects)):
        for rows in each:
            into[rows] = y[rows] - errors_without(inverse, weights, rows)
    return weights, Scores(left_out[:n], hidden[:n])


def best_ridge(kernel: Array, problem: Problem, ridges: Sequence[float]) -> float:
    return min(ridges, key=lambda ridge: problem.error(solved(kernel.copy(), problem, ridge)[1].left_out))


def blend(own: Array, below: Array, y: Array) -> tuple[float, float]:
    """The weights of a stage's left-out scores and of those below it. Few rows leave each near a half."""
    both = np.stack([own.ravel(), below.ravel()]).astype(float)
    root = np.linalg.cholesky(both @ both.T + np.eye(2))
    first, second = nnls(root.T, np.linalg.solve(root, both @ y.ravel() + 0.5))[0]
    return float(first), float(second)


def _rows_by(groups: Array) -> list[Array]:
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
