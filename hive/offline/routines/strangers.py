"""Fits a routine's scope on its training rows, so that inputs of other subjects are not served."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from hive.core.records import json_path
from hive.offline.ranking import Array
from hive.offline.routines.dataset import Dataset
from hive.routine.drift import Mix
from hive.routine.fields import FieldSpec, Offer, name_of
from hive.routine.memory import Memory, familiarity, own_score
from hive.routine.routine import Routine

Offers = dict[int, list[Offer]]  # the reader's, by row. A routine that generates has none
Report = dict[str, Any]

MOST_USUAL = 2000
# The shares of the examples that may be under the floor of likeness: beside that of familiarity, and alone.
RAREST, RAREST_ALONE = 0.01, 0.03
# What the floor of familiarity may cost: of the right answers, and in points of the share served.
MOST_LOST, MOST_COST = 0.04, 0.045
CERTIFIABLE = 0.75  # of the errors that a precision allows, roughly: the rest is the certificate's margin
PRICE = 3  # the points of strangers that must be withheld, for each point of that cost
ROUNDING = 1e-4  # so that the example that sets a floor is over it
# How like the examples a text is by chance, which differs from one encoder to the next.
UNRELATED = (
    "Basalt forms when lava cools quickly at the surface.",
    "Simmer the lentils until they are soft, then stir in the cumin.",
    "The goalkeeper saved two penalties in the second half.",
    "She tuned the cello and began the slow movement.",
    "Why do swallows fly south before winter?",
    "The treaty ended a war that had lasted thirty years.",
    "Prune the apple tree while it is dormant.",
)


def memory_of(dataset: Dataset, fields: tuple[FieldSpec, ...], names: Array, unrelated: Array) -> Memory:
    """The floor is halfway to an unrelated text, or lower if the examples themselves are that varied."""
    vectors, rows = dataset.vectors[dataset.remembered], _usual_rows(dataset)
    usual = np.sort(np.array([dataset.similar(vectors, row).max() for row in rows], np.float32))
    halfway = (np.median(usual) + np.median((unrelated @ vectors.T).max(1))) / 2
    sizes = [len(field.labels) for field in fields]
    subject = int(np.argmax(sizes)) if all(sizes) else None
    floor = min(np.quantile(usual, RAREST_ALONE if subject is None else RAREST, method="lower"), halfway)
    memory = Memory(np.concatenate([vectors, names]), len(vectors), float(floor), usual, subject=subject)
    return replace(memory, is_grouped=any(example.group for example in dataset.examples))


def with_scope(routine: Routine, dataset: Dataset, offers: Offers, hidden: Array) -> tuple[Routine, Report]:
    """And what the report says of it. `hidden` is as the reader gives it."""
    allowed = CERTIFIABLE * (1 - routine.precision) if routine.precision else 1
    memory, about = _with_floor(routine, dataset, offers, hidden, allowed)
    return replace(routine, memory=replace(memory, mix=_mix(routine, dataset, offers))), about


def in_scope(routine: Routine, dataset: Dataset, rows: Array, offers: Offers) -> Array:
    """As `Watch` would find each, live."""
    memory = routine.memory
    strangers = [
        memory.is_stranger(dataset.similar(memory.vectors, row), offers.get(row, ())) for row in rows
    ]
    return ~np.array(strangers, bool)


def card_rows(report: Report) -> dict[str, str]:
    if not (tried := report.get("strangers")):
        return {}
    share = tried["withheld"] / tried["n"]
    return {"withheld as strangers, when their label was hidden": f"{share:.0%} of {tried['n']:,} examples"}


def _usual_rows(dataset: Dataset) -> Array:
    return (dataset.split.fair if len(dataset.split.fair) > 1 else dataset.split.train)[:MOST_USUAL]


def _mix(routine: Routine, dataset: Dataset, offers: Offers) -> Mix:
    """Repeats count, as they do among the inputs. Hard cases do not."""
    examples, marks = dataset.examples, dataset.split.marks.tolist()
    guessed = {marks[row]: own for row, own in offers.items()}
    rows = [row for row, mark in enumerate(marks) if mark in guessed and not examples[row].is_hard]
    return Mix(
        {
            json_path(field.place): dict(Counter(name_of(guessed[marks[row]][n].value) for row in rows))
            for n, field in enumerate(routine.fields)
            if field.form == "label" and rows
        }
    )


def _with_floor(
    routine: Routine, dataset: Dataset, offers: Offers, hidden: Array, allowed: float
) -> tuple[Memory, Report]:
    """The floor goes where the strangers that it withholds most outweigh the answers that it costs.

    The strangers are the examples themselves, each with its whole label hidden.
    """
    memory = routine.memory
    if (number := memory.subject) is None:
        return memory, {}
    field, start = routine.fields[number], sum(len(field.labels) for field in routine.fields[:number])
    remembered, scores = dataset.remembered, hidden[:, start : start + len(field.labels)].max(1)
    keys = dataset.keys([field], remembered)[:, 0]
    subjects = np.r_[keys, np.arange(len(memory.vectors) - memory.size)]
    known, strange, rows = [], [], [row for row in _usual_rows(dataset) if row in offers]
    for place in np.flatnonzero(np.isin(remembered, rows)).tolist():
        similar, offer = dataset.similar(memory.vectors, remembered[place]), offers[remembered[place]][number]
        is_right = field.choice(offer.value) == keys[place]
        known.append((familiarity(own_score(offer), similar), offer.evidence[0], is_right))
        if not np.isnan(scores[place]):
            strange.append(familiarity(scores[place], np.where(subjects == keys[place], -1, similar)))
    if not strange:
        return memory, {}
    floors, costs = _affordable(np.array(known), allowed)
    withheld = np.searchsorted(np.sort(strange), floors)
    gains, about = withheld / len(strange) - PRICE * costs, {"n": len(strange), "withheld": 0}
    if gains.max(initial=0) > 0:
        memory = replace(memory, least_familiar=float(floors[gains.argmax()]) - ROUNDING)
        about["withheld"] = int(withheld[gains.argmax()])
    return memory, {"strangers": about}


def _affordable(known: Array, allowed: float) -> tuple[Array, Array]:
    """The floors that cost little enough, and what each costs.

    `known` has a row for each example: its familiarity, its lead, and whether it is right. The surest
    would be served, until the `allowed` share of them is wrong.
    """
    familiar, _, is_right = known[np.argsort(-known[:, 1])].T
    errors = np.cumsum(1 - is_right) / np.arange(1, len(known) + 1)
    n_served = np.flatnonzero(errors <= allowed).max(initial=-1) + 1
    floors = np.sort(familiar[is_right > 0])
    # A new input falls under the k-th lowest of n with a chance of k in n + 1.
    lost = np.arange(1, len(floors) + 1) / (len(floors) + 1)
    cost = np.searchsorted(np.sort(familiar[:n_served]), floors, "right") / (len(known) + 1)
    is_cheap = (lost <= MOST_LOST) & (cost <= MOST_COST)
    return floors[is_cheap], np.maximum(lost, cost)[is_cheap]
