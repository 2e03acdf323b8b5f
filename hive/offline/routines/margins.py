"""Fits a classifier's first stage: a linear SVM on n-grams for each label.

With squared hinge loss, an SVM is ridge regression on its support vectors. So once liblinear has found
those, one solve gives each example's score as if its group were left out (the span estimate).
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from hive.offline.ranking import Array
from hive.offline.routines import ridge
from hive.offline.routines.ridge import AT_ONCE, Problem, Scores
from hive.routine.ngrams import BITS, Ngrams, Vocabulary, counted

RIDGE, SPREAD = 0.3, 0.5  # 1 / 2C, where the features' variances add up to so much or more
BIAS = 1  # what every two texts have in common
MOST_NGRAMS, MOST_WEIGHTS, MOST_USUAL = 300_000, 4_000_000, 2000


class Counted(NamedTuple):
    ngrams: Ngrams
    scores: Scores
    coverage: Array  # of each example, without itself


def fit_ngrams(texts: Sequence[str], names: list[str], shares: Sequence[float], problem: Problem) -> Counted:
    """Each part of the examples is fitted by itself, and their weights are averaged."""
    known, width = dict.fromkeys([*texts[: ridge.MOST_ROWS], *names]), problem.y.shape[1]
    vocabulary = _vocabulary(list(known), shares, min(MOST_NGRAMS, MOST_WEIGHTS // width))
    weights, found, coverage = np.zeros((2 + len(vocabulary.hashes), width), np.float32), [], []
    for rows in ridge.parts(len(texts)):
        seen, part = vocabulary.see([*texts[rows], *names], own=not rows.start), problem.part(rows)
        own, scores = _fitted(seen.features[:, 1:], part)
        weights[1:] += own * (len(part.y) / len(texts))
        found.append(scores)
        coverage.append(seen.coverage[: len(part.y)].astype(np.float32))
    ngrams = Ngrams(vocabulary, weights[:-1], weights[-1], np.sort(coverage[0][:MOST_USUAL]))
    return Counted(ngrams, ridge.joined(found), np.concatenate(coverage))


def _vocabulary(texts: list[str], shares: Sequence[float], most: int) -> Vocabulary:
    """The commonest n-grams."""
    holders = np.zeros(2**BITS, np.int32)
    for counts in counted(texts, len(shares)):
        np.add.at(holders, counts.hashes, np.int32(1))
    found = np.flatnonzero(holders)
    kept = found[np.argsort(-holders[found], kind="stable")[:most]]
    return Vocabulary(kept, holders[kept], len(texts), np.array(shares, np.float32))


def _fitted(x: csr_array, problem: Problem) -> tuple[Array, Scores]:
    """The weights, with the bias last. They give 1 and 0 at the margins, as a ridge's would at best."""
    signs, n = 2 * problem.targets - 1, len(problem.y)
    kernel, groups, subjects = _products(x), problem.large_groups, problem.hidden_subjects
    # Text that every example has, such as a notice, leaves little to tell them apart by.
    strength = RIDGE * float(np.clip((kernel.diagonal().mean() - kernel.mean()) / SPREAD, 0.01, 1))
    wide = csr_array((x.data.astype(float), x.indices.astype(np.int32), x.indptr.astype(np.int32)), x.shape)
    weights = np.zeros((x.shape[1] + 1, signs.shape[1]), np.float32)
    left_out, hidden = np.empty_like(signs), np.full_like(signs, np.nan)
    for label, own in enumerate(signs.T):
        support = _support(wide, own, strength)
        inverse = ridge.inverted(kernel[np.ix_(support, support)], strength)
        pulls, places = blas.ssymv(1, inverse, own[support]), np.full(len(own), -1)
        places[support] = np.arange(len(support))
        weights[:-1, label], weights[-1, label] = x[support].T @ pulls, BIAS * pulls.sum()
        scores = left_out[:, label] = x @ weights[:-1, label] + weights[-1, label]
        left_out[support, label] = own[support] - pulls / inverse.diagonal()
        for into, each in ((left_out, groups), (hidden, subjects)):
            for rows in each:
                into[rows, label] = scores[rows]
                if len(taken := places[rows][places[rows] >= 0]):
                    lost = _columns(inverse, taken) @ ridge.errors_without(inverse, pulls, taken)
                    into[rows, label] -= kernel[np.ix_(rows, support)] @ lost
    weights[-1] += 1
    return weights / 2, Scores((left_out[:n] + 1) / 2, (hidden[:n] + 1) / 2)


def _support(x: csr_array, signs: Array, strength: float) -> Array:
    """The rows that lie within their margin."""
    if signs.min() == signs.max():
        return np.arange(min(len(signs), AT_ONCE))
    svm = LinearSVC(C=1 / (2 * strength), intercept_scaling=BIAS**0.5, dual=True, tol=0.05, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the solve finishes it
        return np.flatnonzero(signs * svm.fit(x, signs).decision_function(x) < 1)


def _columns(upper: Array, which: Array) -> Array:
    """Of a symmetric matrix, of which only the upper triangle is filled."""
    return np.where(np.arange(len(upper))[:, None] <= which, upper[:, which], upper[which].T)


def _products(x: csr_array) -> Array:
    """The common n-grams go through BLAS, since their products are dense."""
    n = x.shape[0]
    is_common = np.bincount(x.indices, minlength=x.shape[1]) > 10 + n // 100
    rare, common, kernel = x[:, ~is_common], x[:, is_common].tocsc(), np.empty((n, n), np.float32)
    turned = rare.T.tocsr()
    for start in range(0, n, AT_ONCE):
        kernel[start : start + AT_ONCE] = (rare[start : start + AT_ONCE] @ turned).toarray() + BIAS
    for start in range(0, common.shape[1], AT_ONCE):
        dense = common[:, start : start + AT_ONCE].toarray("F")
        blas.sgemm(1, dense, dense, 1, kernel.T, trans_b=True, overwrite_c=True)
    return kernel
