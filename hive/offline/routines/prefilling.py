"""Fits a classifier's last stage: a head on the states of a language model's last prompt token."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hive.core.errors import HiveError
from hive.core.records import Request
from hive.offline.ranking import Array
from hive.offline.routines import ridge
from hive.offline.routines.dataset import Dataset
from hive.offline.routines.models import Models
from hive.routine.classifier import HEAD, Head, Stage, prefill
from hive.routine.fields import FieldSpec, name_of
from hive.routine.reader import Found
from hive.routine.routine import Routine

DEPTHS = (0.5, 0.56, 0.62)  # of the layers that it reads. No later one is computed
RIDGES = (0.3, 1, 3, 10)
FIRST, EACH, MOST = 200, 4, 3200  # examples that are read at first, or for each label; and at most
GAIN = 0.03  # of the error, for a head to be kept, and for twice as many examples to be read
MOST_ALIKE = 300  # repeats, and other rows of held-out groups

Part = tuple[Array, Found]  # some rows, and what the stages below make of them


class Headed(NamedTuple):
    routine: Routine
    found: list[Part]  # of the rows that it has reached
    about: dict[str, Any]


class _Fit(NamedTuple):
    head: Head
    places: Array  # of the examples that it has read
    left_out: Array
    seconds: float  # for one


def instruction_for(fields: tuple[FieldSpec, ...], given: str) -> str:
    lines = [
        f"{f'For {name}, answer' if (name := ' '.join(field.place)) else 'Answer'} with one of: "
        + ", ".join(map(name_of, field.labels))
        for field in fields
    ]
    return "\n".join([given.strip() or "Classify the text.", *lines])


def with_head(
    routine: Routine, dataset: Dataset, models: Models, instruction: str, trained: Part, unseen: Part
) -> Headed | None:
    """None if it does not help."""
    (rows, found), is_doubted = trained, _is_doubted(trained[1])
    depth, classifier = models.ladder.models[0].n_layers, routine.classifier
    layers = tuple(sorted({max(int(share * depth) - 1, 0) for share in DEPTHS}))
    blank = Head(instruction_for(routine.fields, instruction), layers, np.empty(0), np.empty(0), 0)
    fit, n_read = _grown(routine, dataset, models, blank, trained)
    if not (fit and classifier):
        return None
    places, scores = fit.places[is_doubted[fit.places]], fit.left_out[is_doubted[fit.places]]
    calibration = dataset.calibrated(routine.fields, rows[places], scores, found.oddity[places])[0]
    classifier = replace(classifier, head=fit.head, stages=(*classifier.stages, Stage(calibration)))
    routine = replace(routine, classifier=classifier)
    found = _by_head(routine, _unanswered(found), places, scores)
    # The rows before the first that it did not read are a fair sample, and only they can be rehearsed.
    unread = np.flatnonzero(is_doubted)[n_read:]
    reached = np.arange(unread[0] if len(unread) else len(rows))
    trained = rows[reached], found.where(reached)

    split, (rows, found) = dataset.split, unseen
    kept = np.flatnonzero(
        np.isin(rows, np.r_[split.held_out, split.beside[:MOST_ALIKE], split.repeats[:MOST_ALIKE]])
    )
    rows, found = rows[kept], found.where(kept)
    places = np.flatnonzero(_is_doubted(found))
    states, is_read, _ = models.prefills(
        "prefilling held-out", _prompts(routine, dataset, blank, rows[places])
    )
    found = _unanswered(found)
    if is_read.any():
        scores = fit.head.scores(states, found.scores[places[is_read]])
        found = _by_head(routine, found, places[is_read], scores)
    about = {"helps": True, "read": len(fit.places), "seconds": fit.seconds, "instruction": blank.instruction}
    return Headed(routine, [trained, (rows, found)], about)


def _is_doubted(found: Found) -> Array:
    return np.asarray(~found.is_enough & ~found.is_stranger)


def _unanswered(found: Found) -> Found:
    """A doubted text that the model refuses is an error in use, so here it has no chance."""
    evidence = found.evidence.copy()
    evidence[_is_doubted(found), :, 0] = np.nan
    return found._replace(evidence=evidence)


def _grown(
    routine: Routine, dataset: Dataset, models: Models, blank: Head, trained: Part
) -> tuple[_Fit | None, int]:
    """Reads the doubted examples first, and twice as many each time that this has helped."""
    (rows, found), is_doubted = trained, _is_doubted(trained[1])
    order, below = np.argsort(~is_doubted, kind="stable")[:MOST], found.scores
    problem = dataset.problem(routine.fields, rows)
    before, n, fit = ((below - problem.y) ** 2).sum(1), 0, None
    judged = order[: min(is_doubted.sum(), max(FIRST, EACH * below.shape[1]))]
    while len(judged) and n < len(order):
        n = min(max(2 * n, FIRST, EACH * below.shape[1]), len(order))
        states, is_read, seconds = models.prefills(
            "prefilling", _prompts(routine, dataset, blank, rows[order[:n]])
        )
        if is_read.sum() < n / 2:
            name = models.ladder.tiers[0].name
            raise HiveError(f"the head's prompts are too long for {name}. Raise `context`, or leave out -m.")
        places = order[:n][is_read]
        head, scores = _fitted(
            blank, states, below[places], ridge.Problem(problem.y[places], problem.groups[places])
        )
        errors = before.copy()
        errors[places] = ((scores - problem.y[places]) ** 2).sum(1)
        has_helped = errors[judged].sum() < (1 - GAIN) * before[judged].sum()
        fit = _Fit(head, places, scores, seconds) if has_helped or fit else None
        if not has_helped:
            break
        before, judged = errors, places[is_doubted[places]]
    return fit, n


def _fitted(blank: Head, states: Array, below: Array, problem: ridge.Problem) -> tuple[Head, Array]:
    """And each example's scores, as if its group were left out."""
    mean, scale = states.mean(0), (states.std(0) + 1e-6) * np.float32(np.sqrt(states.shape[1]))
    x = (states - mean) / scale
    kernel = x @ x.T + 1
    each, scores = ridge.solved(kernel.copy(), problem, ridge.best_ridge(kernel, problem, RIDGES))
    own, share = ridge.blend(scores.left_out, below, problem.y)
    weights = own * (x.T @ each) / scale[:, None]
    head = replace(blank, weights=weights, bias=own * each.sum(0) - mean @ weights, below=share)
    return head, own * scores.left_out + share * below


def _prompts(routine: Routine, dataset: Dataset, head: Head, rows: Array) -> list[Request]:
    return [prefill(head, dataset.examples[row].text, len(routine.memory.reach.shares)) for row in rows]


def _by_head(routine: Routine, found: Found, places: Array, scores: Array) -> Found:
    assert routine.classifier
    own = found.where(places)
    graded = routine.classifier.graded(HEAD, routine.fields, scores, own.oddity)
    return found.with_rows(places, own._replace(stages=np.full(len(places), HEAD), **graded._asdict()))
