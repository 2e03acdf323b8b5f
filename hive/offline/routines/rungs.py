"""Fits each sort of solver, and has it answer a climber's rows as if they were new."""

import time
from typing import Any

import numpy as np

from hive.core.errors import HiveError
from hive.offline.ranking import Array
from hive.offline.routines.climbing import Climber, Cost, Proposed
from hive.offline.routines.keys import key_at
from hive.offline.routines.models import Models
from hive.offline.routines.shots import with_shots
from hive.routine import consulting
from hive.routine.consulting import SHOTS
from hive.routine.routine import Routine
from hive.routine.slots import Offer
from hive.routine.solvers import Fitted, Generator, Reader

FOLDS = 5
REHEARSED, COMPARED = 300, 60  # rows of each part that a model answers; and those tried with examples too
READER_EVIDENCE, GENERATOR_EVIDENCE = 3, 8
TIMED = 4  # texts


def add_fitted(climber: Climber, kind: type[Fitted]) -> None:
    """Training rows are answered by a fit on the other folds."""
    lesson, slots = climber.lesson, climber.routine.slots
    if climber.routine.generates:
        raise HiveError(f"{kind.__name__} can answer labels and fields, and these examples are generated")
    train, folds = lesson.split.train, lesson.split.groups % FOLDS
    keys = lesson.keys(slots, train)

    def fitted(is_used: Array) -> Fitted:
        examples = [lesson.examples[row] for row in train[is_used]]
        values: list[list[Any]] = [
            [
                s.labels[c] if s.form == "label" else key_at(s, one.key)
                for s, c in zip(slots, own, strict=True)
            ]
            for one, own in zip(examples, keys[is_used].tolist(), strict=True)
        ]
        return kind.fit(slots, [one.text for one in examples], values)

    *without, whole = (fitted(folds[train] != fold) for fold in range(FOLDS + 1))
    began = time.perf_counter()
    offers = [
        (without[folds[row]] if is_trained else whole).offers(slots, lesson.examples[row].text)
        for row, is_trained in zip(climber.rows, climber.is_trained, strict=True)
    ]
    cost = Cost((time.perf_counter() - began) / len(offers))
    climber.add(whole, Proposed(offers, max(len(one.evidence) for own in offers for one in own), cost))


def add_reader(climber: Climber, models: Models, offers: dict[int, list[Offer]]) -> None:
    routine, texts = climber.routine, [climber.lesson.examples[row].text for row in climber.rows[:TIMED]]
    solver = Reader(models.ladder.models[0] if routine.tagger else routine.encoder)
    cost = Cost(models.seconds_to_read(texts, routine.tagger))
    climber.add(solver, Proposed([offers[row] for row in climber.rows], READER_EVIDENCE, cost))


def add_generator(climber: Climber, models: Models, tier: int) -> dict[str, float]:
    """`tier` counts the language models. Returns how often it was right in each way that was tried."""
    climber.keep_first(REHEARSED)
    routine, lesson, tried = climber.routine, climber.lesson, {}
    helped, shots = with_shots(routine, lesson, {}), SHOTS
    if routine.generates:
        # A model's own right answers show it best how to work, so they take the place of bare keys.
        some = np.flatnonzero(climber.is_trained)[:COMPARED]
        rows, alone = climber.rows[some], _asked(climber, models, routine, tier, 0, some, "rehearsing")
        right = climber.scored(alone, rows).right[:, 0]
        drafts = zip(rows[right].tolist(), np.array(alone.drafts, object)[right], strict=True)
        helped = with_shots(routine, lesson, dict(drafts))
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
    lesson, memory, scores = climber.lesson, routine.memory, models.ladder.tiers[tier].scores
    asked, tasks, oddities = np.flatnonzero(climber.climbs()[places]).tolist(), [], []
    for place in places[asked]:
        similar, task = lesson.similar(memory.vectors, row := climber.rows[place]), lesson.task(routine, row)
        tasks.append(consulting.with_help(routine, task, similar, climber.best[place], shots, scores))
        oddities.append(memory.oddity(similar))
    answers = models.answers(f"{stage}, tier {len(routine.models)}", routine, tier, tasks)
    offers, drafts = [[Offer(None, ())] * len(routine.slots)] * len(places), [""] * len(places)
    for n, task, said, oddity in zip(asked, tasks, answers, oddities, strict=True):
        offers[n] = consulting.offers_of(routine, task, said, climber.best[places[n]], oddity)
        drafts[n] = said.text
    cost = Cost(*np.mean([said.cost for said in answers] or [(0, 0, 0)], axis=0).tolist())
    return Proposed(offers, GENERATOR_EVIDENCE, cost, drafts)
