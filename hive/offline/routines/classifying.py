"""Fits a classifier's second stage: kernel ridge regression on the encoder's vectors."""

import numpy as np

from hive.offline.ranking import Array
from hive.offline.routines import ridge
from hive.offline.routines.ridge import AT_ONCE, Problem, Scores
from hive.routine.classifier import Classifier, kernel_of

SHARPNESS, RIDGES = (1, 2, 4), (0.03, 0.1, 0.3, 1, 3)


def fit_classifier(x: Array, names: Array, problem: Problem) -> tuple[Classifier, Scores]:
    """Its vectors are the first rows of `x`, and then those of the labels' `names`."""
    sample, tried = problem.sample(), {}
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
    said = np.zeros((len(kept), problem.y.shape[1]), np.float32)
    for rows in (first, *others):
        vectors = np.concatenate([x[rows], names])
        weights, scores = ridge.solved(_kernel(vectors, vectors, sharpness), problem.part(rows), strength)
        found.append(scores)
        for start in range(0, len(kept), AT_ONCE) if others else ():
            some = slice(start, start + AT_ONCE)
            said[some] += _kernel(kept[some], vectors, sharpness) @ weights * (len(scores.left_out) / len(x))
    if others:  # each part was fitted by itself, and the first now learns what they all say of its vectors
        taught = Problem(said, np.arange(len(said)))
        weights, _ = ridge.solved(_kernel(kept, kept, sharpness), taught, RIDGES[0])
    return Classifier(sharpness, weights), ridge.joined(found)


def _kernel(first: Array, second: Array, sharpness: float) -> Array:
    return kernel_of(similar := first @ second.T, sharpness, into=similar)
