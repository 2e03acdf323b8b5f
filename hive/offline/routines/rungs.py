"""Fits each sort of solver, and has it answer a climber's rows as if they were new."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from hive.core.errors import HiveError
from hive.core.kind import kind_of
from hive.offline.ranking import Array
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.climbing import Climber, Cost, Proposed
from hive.offline.routines.dataset import Dataset
from hive.offline.routines.keys import key_at
from hive.offline.routines.labelling import Labelled
from hive.offline.routines.models import Models
from hive.routine import generating
from hive.routine.calibration import Calibration
from hive.routine.fields import Offer, assembled, name_of
from hive.routine.generating import MOST_QUOTED, SHOTS
from hive.routine.memory import Shot
from hive.routine.routine import Routine
from hive.routine.solvers import Fitted, Generator, Reader

FOLDS = 5
REHEARSED, COMPARED = 300, 60  # rows of each part that a model answers; and those tried with examples too
STAGE_EVIDENCE, READER_EVIDENCE, GENERATOR_EVIDENCE = 2, 3, 8
TIMED, TAGGED = 32, 4  # texts
MOST_SHOT, MOST_STORED = 4000, 10_000_000  # characters


def add_fitted(climber: Climber, kind: type[Fitted]) -> None:
    """Training rows are answered by a fit on the other folds."""
    dataset, fields = climber.dataset, climber.routine.fields
    if climber.routine.generates:
        raise HiveError(f"{kind.__name__} can answer labels and fields, and these examples are generated")
    train, folds = dataset.split.train, dataset.split.groups % FOLDS
    keys = dataset.keys(fields, train)

    def fitted(is_used: Array) -> Fitted:
        examples = [dataset.examples[row] for row in train[is_used]]
        values: list[list[Any]] = [
            [
                s.labels[c] if s.form == "label" else key_at(s, one.key)
                for s, c in zip(fields, own, strict=True)
            ]
            for one, own in zip(examples, keys[is_used].tolist(), strict=True)
        ]
        return kind.fit(fields, [one.text for one in examples], values)

    *without, whole = (fitted(folds[train] != fold) for fold in range(FOLDS + 1))
    began = time.perf_counter()
    offers = [
        (without[folds[row]] if is_trained else whole).offers(fields, dataset.examples[row].text)
        for row, is_trained in zip(climber.rows, climber.is_trained, strict=True)
    ]
    cost = Cost((time.perf_counter() - began) / len(offers))
    climber.add(whole, Proposed(offers, max(len(one.evidence) for own in offers for one in own), cost))


def add_reader(climber: Climber, models: Models, read: Labelled) -> list[str]:
    """Returns the names of its classifier's stages, if it has any."""
    routine, texts = climber.routine, [climber.dataset.examples[row].text for row in climber.rows[:TIMED]]
    offers, classifier = [read.offers[row] for row in climber.rows], routine.classifier
    solver = Reader(models.ladder.models[0] if routine.reads_model else routine.encoder)
    seconds = {routine.encoder.name: _seconds(partial(routine.memory.reach.vectors, models.embedder), texts)}
    if classifier and classifier.ngrams:
        seconds = {"n-grams": _seconds(classifier.ngrams.vocabulary.see, texts)} | seconds
    if routine.tagger and routine.tagger.on_encoder:
        seconds["tagger"] = _seconds(partial(models.embedder.states, layers=routine.tagger.layers), texts)
    if routine.reads_model:
        tagger = routine.tagger
        seconds[solver.name] = (
            models.seconds_to_tag(texts[:TAGGED], tagger) if tagger else read.about["head"]["seconds"]
        )
    if not (classifier and classifier.stages):
        offers = climber.spread(offers) if routine.has_lists else offers
        climber.add(solver, Proposed(offers, READER_EVIDENCE, Cost(sum(seconds.values()))))
        return []
    each = tuple(seconds.values())
    as_it_is = Calibration(np.array([1, 0], np.float32), np.zeros((len(routine.fields), 2), np.float32))
    mean = fmean(sum(each[: int(own[0].evidence[1]) + 1]) for own in offers)
    climber.add(solver, Proposed(offers, STAGE_EVIDENCE, Cost(mean, stages=each), calibration=as_it_is))
    return list(seconds)


def _seconds(work: Callable[[list[str]], object], texts: list[str]) -> float:
    work(texts[:1])
    began = time.perf_counter()
    work(texts)
    return (time.perf_counter() - began) / len(texts)


def add_generator(climber: Climber, models: Models, tier: int) -> dict[str, float]:
    """`tier` counts the language models. Returns how often it was right in each way that was tried."""
    climber.keep_first(REHEARSED)
    routine, dataset, tried = climber.routine, climber.dataset, {}
    helped, shots = with_shots(routine, dataset, {}), SHOTS
    if routine.generates:
        # A model's own right answers show it best how to work, so they take the place of bare keys.
        some = np.flatnonzero(climber.is_trained)[:COMPARED]
        rows, alone = climber.rows[some], _asked(climber, models, routine, tier, 0, some, "rehearsing")
        right = climber.scored(alone, rows).right[:, 0]
        drafts = zip(rows[right].tolist(), np.array(alone.drafts, object)[right], strict=True)
        helped = with_shots(routine, dataset, dict(drafts))
        shown = _asked(climber, models, helped, tier, SHOTS, some, "rehearsing with examples")
        shares = float(right.mean()), float(climber.scored(shown, rows).right.mean())
        ways = f"tier {tier} alone", f"tier {tier} with {SHOTS} examples"
        tried = {way: round(share, 4) for way, share in zip(ways, shares, strict=True)}
        helped, shots = (helped, SHOTS) if shares[1] > shares[0] else (routine, 0)
    climber.routine, every = helped, np.arange(len(climber.rows))
    proposed = _asked(climber, models, helped, tier, shots, every, "asking")
    climber.add(Generator(models.ladder.models[tier], shots), proposed)
    return tried


def _asked(
    climber: Climber, models: Models, routine: Routine, tier: int, shots: int, places: Array, stage: str
) -> Proposed:
    """About those of the climber's rows at `places` that the rungs below leave."""
    dataset, memory, scores = climber.dataset, routine.memory, models.ladder.tiers[tier].scores
    asked, tasks, oddities = np.flatnonzero(climber.climbs()[places]).tolist(), [], []
    for place in places[asked]:
        [similar] = dataset.similar(memory.vectors, climber.rows[[place]])
        task = dataset.task(routine, climber.rows[place])
        tasks.append(generating.with_help(routine, task, similar, climber.best[place], shots, scores))
        oddities.append(climber.oddity[climber.rows[place]])
    answers = models.answers(f"{stage}, tier {len(routine.models)}", routine, tier, tasks)
    offers, drafts = [[Offer(None, ())] * len(routine.fields)] * len(places), [""] * len(places)
    for n, task, said, oddity in zip(asked, tasks, answers, oddities, strict=True):
        offers[n] = generating.offers_of(routine, task, said, climber.best[places[n]], oddity)
        drafts[n] = said.text
    cost = Cost(*np.mean([said.cost for said in answers] or [(0, 0, 0)], axis=0).tolist())
    return Proposed(offers, GENERATOR_EVIDENCE, cost, drafts)


def with_shots(routine: Routine, dataset: Dataset, drafts: dict[int, str]) -> Routine:
    """`drafts` are right answers, by row, to show in place of the keys."""
    if routine.memory.shots:
        return routine
    names = {label_gist(label): name_of(label) for label in routine.fields[0].labels}

    def shot(row: int) -> Shot:
        example = dataset.examples[row]
        if routine.has_labels:
            return Shot(example.text[:MOST_QUOTED], names[label_gist(example.key)])
        if not routine.generates:
            key = assembled(routine.fields, (key_at(field, example.key) for field in routine.fields))
            return Shot(example.text, json.dumps(key, ensure_ascii=False))
        task = dataset.task(routine, row)
        found = None if example.key is None else kind_of(task).find(name_of(example.key), task)
        return Shot(task.asked[-1]["content"], drafts.get(row) or (found.framed if found else ""))

    rows = dataset.remembered.tolist()
    most = min(MOST_SHOT, MOST_STORED // len(rows))
    kept = (one if one.answer and len(one.text + one.answer) <= most else None for one in map(shot, rows))
    return replace(routine, memory=replace(routine.memory, shots=tuple(kept)))
