"""Fits the two cheap stages of a classifier: one on n-grams, and one on the encoder's vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas
from scipy.sparse import csr_array

from hive.offline.ranking import Array
from hive.offline.routines import ridge
from hive.offline.routines.ridge import Lesson, Scores
from hive.routine.classifier import Classifier
from hive.routine.ngrams import BITS, Ngrams, Vocabulary, counted

SHARPNESS, RIDGES, NGRAM_RIDGES = (1, 2, 4), (0.03, 0.1, 0.3, 1, 3), (0.1, 0.3, 1)
BIAS = 0.3  # what every two texts have in common
MOST_NGRAMS, MOST_WEIGHTS, MOST_USUAL = 300_000, 4_000_000, 2000
AT_ONCE = 1024  # rows or columns, so that no second kernel is held


class Counted(NamedTuple):
    ngrams: Ngrams
    scores: Scores
    coverage: Array  # of each example, without itself


def fit_ngrams(texts: Sequence[str], names: list[str], shares: Sequence[float], lesson: Lesson) -> Counted:
    """Each part of the examples is fitted by itself, and their weights are averaged."""
    known = dict.fromkeys([*texts[: ridge.MOST_ROWS], *names])
    vocabulary = _vocabulary(list(known), shares, min(MOST_NGRAMS, MOST_WEIGHTS // lesson.y.shape[1]))
    weights = np.zeros((1 + len(vocabulary.hashes), lesson.y.shape[1]), np.float32)
    bias, found, coverage, strength = np.zeros_like(weights[0]), [], [], 0.0
    for rows in ridge.parts(len(texts)):
        seen, part = vocabulary.see([*texts[rows], *names], own=not rows.start), lesson.part(rows)
        kernel = _products(features := seen.features[:, 1:])
        if not strength:
            n = len((sample := part.sample()._replace(n_names=0)).y)
            strength = ridge.best_ridge(kernel[:n, :n], sample, NGRAM_RIDGES)
        each, scores = ridge.solved(kernel, part, strength)
        each *= len(part.y) / len(texts)
        weights[1:] += features.T @ each
        bias += BIAS * each.sum(0)
        found.append(scores)
        coverage.append(seen.coverage[: len(part.y)].astype(np.float32))
    ngrams = Ngrams(vocabulary, weights, bias, np.sort(coverage[0][:MOST_USUAL]))
    return Counted(ngrams, _joined(found), np.concatenate(coverage))


def _vocabulary(texts: list[str], shares: Sequence[float], most: int) -> Vocabulary:
    """The commonest n-grams."""
    holders = np.zeros(2**BITS, np.int32)
    for _, counts in counted(texts, len(shares)):
        np.add.at(holders, counts.hashes, np.int32(1))
    found = np.flatnonzero(holders)
    kept = found[np.argsort(-holders[found], kind="stable")[:most]]
    return Vocabulary(kept, holders[kept], len(texts), np.array(shares, np.float32))


def _products(x: csr_array) -> Array:
    """Its lower triangle. The common n-grams go through BLAS, since their products are dense."""
    n = x.shape[0]
    is_common = np.bincount(x.indices, minlength=x.shape[1]) > 10 + n // 100
    rare, common, kernel = x[:, ~is_common], x[:, is_common].tocsc(), np.empty((n, n), np.float32)
    turned = rare.T.tocsr()
    for start in range(0, n, AT_ONCE):
        kernel[start : start + AT_ONCE] = (rare[start : start + AT_ONCE] @ turned).toarray() + BIAS
    for start in range(0, common.shape[1], AT_ONCE):
        blas.ssyrk(1, common[:, start : start + AT_ONCE].toarray("F"), 1, kernel.T, overwrite_c=True)
    return kernel


def fit_classifier(x: Array, names: Array, lesson: Lesson) -> tuple[Classifier, Scores]:
    """Its vectors are the first rows of `x`, and then those of the labels' `names`."""
    sample, tried = lesson.sample(), {}
    for sharpness in SHARPNESS:
        vectors = np.concatenate([x[: len(sample.y)], names])
        kernel = _kernel(vectors, vectors, sharpness)
        for strength in RIDGES:
            tried[sharpness, strength] = sample.error(
                ridge.solved(kernel.copy(), sample, strength)[1].left_out
            )
    sharpness, strength = min(tried, key=tried.__getitem__)
    first, *others = ridge.parts(len(x))
    kept, found = np.concatenate([x[first], names]), []
    said = np.zeros((len(kept), lesson.y.shape[1]), np.float32)
    for rows in (first, *others):
        vectors = np.concatenate([x[rows], names])
        weights, scores = ridge.solved(_kernel(vectors, vectors, sharpness), lesson.part(rows), strength)
        found.append(scores)
        for start in range(0, len(kept), AT_ONCE) if others else ():
            some = slice(start, start + AT_ONCE)
            said[some] += _kernel(kept[some], vectors, sharpness) @ weights * (len(scores.left_out) / len(x))
    if others:  # each part was fitted by itself, and the first now learns what they all say of its vectors
        weights = ridge.solved(_kernel(kept, kept, sharpness), Lesson(said, np.arange(len(said))), RIDGES[0])[
            0
        ]
    return Classifier(sharpness, weights), _joined(found)


def _kernel(first: Array, second: Array, sharpness: float) -> Array:
    kernel = first @ second.T
    kernel -= 1
    kernel *= sharpness
    return np.asarray(np.exp(kernel, out=kernel))


def _joined(parts: list[Scores]) -> Scores:
    return Scores(np.concatenate([part.left_out for part in parts]), parts[0].hidden)
