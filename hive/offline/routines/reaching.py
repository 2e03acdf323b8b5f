"""Chooses how much of a text the encoder reads. The n-grams read all of it, so more may add nothing."""

from collections.abc import Sequence

import numpy as np

from hive.offline.routines import ridge
from hive.offline.routines.classifying import fit_classifier
from hive.offline.routines.dataset import Dataset
from hive.offline.routines.margins import fit_ngrams
from hive.offline.routines.models import Models
from hive.routine.fields import FieldSpec
from hive.routine.framing import columns_in
from hive.routine.memory import Reach

STEPS = (64, 1), (128, 1), (128, 2), (128, 4), (128, 16)  # a window's tokens, and the windows
SAMPLE = 600  # examples
FEW = 0.1  # of them. Cross-validation cannot show what is lost by cutting so few
GAIN = 0.015  # of the error, for a longer reach to pay


def reach_of(dataset: Dataset, fields: Sequence[FieldSpec], n_columns: int, models: Models) -> Reach:
    if not any(field.labels for field in fields):
        return Reach()
    rows = dataset.split.train[:SAMPLE]
    texts = [dataset.examples[row].text for row in rows]
    problem = dataset.problem(fields, rows)._replace(n_names=0)
    shares = _shares(texts, n_columns)
    if Reach(*STEPS[0], shares).cuts(models.embedder, texts).mean() <= FEW:
        return Reach(shares=shares)
    below = fit_ngrams(texts, [], shares, problem).scores.left_out.clip(0, 1)
    best, least = 0, np.inf
    for number, step in enumerate(STEPS):
        reach = Reach(*step, shares)
        vectors = models.vectors(f"embedding up to {step[0] * step[1]:,} tokens", texts, reach)
        scores = fit_classifier(vectors, vectors[:0], problem)[1].left_out
        own, share = ridge.blend(scores, below, problem.y)
        if (error := problem.error(own * scores + share * below)) < (1 - GAIN) * least:
            best, least = number, error
        if reach.cuts(models.embedder, texts).mean() <= FEW:
            break
    return Reach(*STEPS[best], shares)


def _shares(texts: list[str], n_columns: int) -> tuple[float, ...]:
    """A column counts for more the longer it usually is, but far less than in proportion."""
    lengths = np.mean([list(map(len, columns_in(text, n_columns))) for text in texts], axis=0)
    weights = np.log(2 + lengths / 5)
    return tuple((weights / weights.sum()).round(3).tolist())
