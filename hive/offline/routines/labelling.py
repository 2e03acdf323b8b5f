"""Fits a routine's classifier and its scope, and has them read every example as if it were new."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hive.offline.routines import prefilling, ridge, strangers
from hive.offline.routines.classifying import fit_classifier
from hive.offline.routines.dataset import Dataset
from hive.offline.routines.margins import Counted, fit_ngrams
from hive.offline.routines.models import Models
from hive.offline.routines.prefilling import Part
from hive.offline.routines.ridge import Scores
from hive.offline.routines.staging import Staged, Stages
from hive.routine.classifier import label_names
from hive.routine.fields import Offer
from hive.routine.routine import Routine


class Labelled(NamedTuple):
    routine: Routine
    offers: dict[int, list[Offer]]  # by row: for the held-out ones, and for others as if they had been
    oddity: dict[int, float]
    strangers: list[int]
    about: dict[str, Any]
    guesses: dict[int, list[Offer]] | None = None  # the offers below a head, by which drift is watched


def labelled(routine: Routine, dataset: Dataset, models: Models, instruction: str | None) -> Labelled:
    """With an `instruction`, even an empty one, the first language model has a head if that helps."""
    split, about, stages = dataset.split, dict[str, Any](), None
    places = np.flatnonzero(np.isin(split.train, np.r_[dataset.remembered, split.rehearsed]))
    rows, nothing = split.train[places], np.empty((len(places), 0))
    trained = Staged(rows, nothing, nothing, nothing, dataset.near(routine.memory.vectors, rows, True))
    if any(field.labels for field in routine.fields):
        routine, counted, scores = _fitted(routine, dataset)
        routine, about, caught = strangers.with_floor(routine, dataset, scores)
        by_words, coverage = counted.scores.left_out[places], counted.coverage[places]
        trained = Staged(rows, by_words, coverage, scores.left_out[places], trained.near)
        if all(field.is_choice for field in routine.fields):
            fair = np.flatnonzero(np.isin(rows, split.rehearsed))
            stages = Stages(routine, dataset, trained.where(fair))
            stages.leave_to_the_encoder(counted.scores.hidden[caught], about.get("strangers", {}).get("n", 0))
            routine = stages.routine(has_head=False)
    seen = trained, _unseen(routine, dataset)
    if stages and instruction is not None:
        below = stages.routine(has_head=True)
        doubted = [(part.rows, part.found(below)) for part in seen]
        headed = prefilling.with_head(below, dataset, models, instruction, *doubted)
        about["head"] = headed.about if headed else {"helps": False}
        if headed:
            guesses = _by_row(below, dataset, doubted, about).offers
            return _by_row(headed.routine, dataset, headed.found, about)._replace(guesses=guesses)
    return _by_row(routine, dataset, [(part.rows, part.found(routine)) for part in seen], about)


def _by_row(routine: Routine, dataset: Dataset, parts: list[Part], about: dict[str, Any]) -> Labelled:
    """`parts` are the training rows, and the unseen ones."""
    offers, oddity, is_stranger = dict[int, list[Offer]](), dict[int, float](), dict[int, bool]()
    for (rows, found), wanted in zip(parts, (dataset.split.rehearsed, dataset.split.unseen), strict=True):
        is_wanted = np.isin(rows, wanted)
        own, found = rows[is_wanted].tolist(), found.where(is_wanted)
        offers |= zip(own, found.offers(routine.fields), strict=True)
        oddity |= zip(own, found.oddity.tolist(), strict=True)
        is_stranger |= zip(own, found.is_stranger.tolist(), strict=True)
    return Labelled(routine, offers, oddity, [row for row in offers if is_stranger[row]], about)


def _fitted(routine: Routine, dataset: Dataset) -> tuple[Routine, Counted, Scores]:
    train, known = dataset.split.train, routine.memory
    problem = dataset.problem(routine.fields, train, known.subject)
    texts, names = [dataset.examples[row].text for row in train], label_names(routine.fields)
    counted = fit_ngrams(texts, names, known.reach.shares, problem)
    classifier, scores = fit_classifier(dataset.vectors[train], known.vectors[known.size :], problem)
    clipped = [part.clip(0, 1) for part in counted.scores]
    own, below = ridge.blend(scores.left_out, clipped[0], problem.y)
    classifier = replace(classifier, weights=own * classifier.weights, ngrams=counted.ngrams, below=below)
    both = (own * first + below * second for first, second in zip(scores, clipped, strict=True))
    return replace(routine, classifier=classifier), counted, Scores(*both)


def _unseen(routine: Routine, dataset: Dataset) -> Staged:
    rows, vectors, classifier = dataset.split.unseen, routine.memory.vectors, routine.classifier
    near, width = dataset.near(vectors, rows), sum(len(field.labels) for field in routine.fields)
    counted, scores = np.zeros((2, len(rows), width), np.float32)
    coverage = np.zeros(len(rows))
    for some in dataset.batches(rows) if classifier and classifier.ngrams else ():
        assert classifier and classifier.ngrams
        seen = classifier.ngrams.vocabulary.see([dataset.examples[row].text for row in rows[some]])
        counted[some], coverage[some] = classifier.ngrams.scores(seen), seen.coverage
        scores[some] = classifier.scores(dataset.vectors[rows[some]] @ vectors.T, counted[some])
    return Staged(rows, counted, coverage, scores, near)
