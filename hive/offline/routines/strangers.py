"""Fits a routine's scope on its training rows, so that inputs of other subjects are not served."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from hive.core.records import json_path
from hive.offline.ranking import Array
from hive.offline.routines.dataset import Dataset
from hive.offline.routines.ridge import Scores
from hive.routine.classifier import by_field, evidence_of
from hive.routine.drift import Mix
from hive.routine.fields import FieldSpec, Offer, name_of
from hive.routine.memory import Memory, Reach, familiarity, near_of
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


def memory_of(
    dataset: Dataset, fields: tuple[FieldSpec, ...], reach: Reach, names: Array, unrelated: Array
) -> Memory:
    """The floor is halfway to an unrelated text, or lower if the examples themselves are that varied."""
    vectors = dataset.vectors[dataset.remembered]
    usual = np.sort(dataset.near(vectors, _usual_rows(dataset)).likeness)
    halfway = (np.median(usual) + np.median((unrelated @ vectors.T).max(1))) / 2
    sizes = [0 if field.is_list and field.is_optional else len(field.labels) for field in fields]
    subject = int(np.argmax(sizes)) if all(sizes) else None
    floor = min(np.quantile(usual, RAREST_ALONE if subject is None else RAREST, method="lower"), halfway)
    memory = Memory(np.concatenate([vectors, names]), len(vectors), float(floor), usual, subject=subject)
    return replace(memory, reach=reach, is_grouped=any(example.group for example in dataset.examples))


def card_rows(report: Report) -> dict[str, str]:
    if not (tried := report.get("strangers")):
        return {}
    share = tried["withheld"] / tried["n"]
    return {"withheld as strangers, when their label was hidden": f"{share:.0%} of {tried['n']:,} examples"}


def _usual_rows(dataset: Dataset) -> Array:
    return (dataset.split.fair if len(dataset.split.fair) > 1 else dataset.split.train)[:MOST_USUAL]


def with_mix(routine: Routine, dataset: Dataset, offers: Offers) -> Routine:
    """Repeats count, as they do among the inputs. Hard cases do not."""
    examples, marks = dataset.examples, dataset.split.marks.tolist()
    guessed = {marks[row]: own for row, own in offers.items()}
    rows = [row for row, mark in enumerate(marks) if mark in guessed and not examples[row].is_hard]
    counts = {
        json_path(field.place): dict(Counter(name_of(guessed[marks[row]][n].value) for row in rows))
        for n, field in enumerate(routine.fields)
        if field.form == "label" and rows
    }
    return replace(routine, memory=replace(routine.memory, mix=Mix(counts)))


def with_floor(routine: Routine, dataset: Dataset, scores: Scores) -> tuple[Routine, Report, Array]:
    """The floor goes where the strangers that it withholds most outweigh the answers that it costs.

    The strangers are the examples themselves, each with its whole label hidden. Also returns what the report
    says of them, and the places among the training rows of those that are withheld.
    """
    memory, remembered, none = routine.memory, dataset.remembered, np.empty(0, int)
    if memory.subject is None:
        return routine, {}, none
    places = np.flatnonzero(np.isin(remembered, _usual_rows(dataset)))
    (field, own), (_, hidden) = (
        list(by_field(routine.fields, part[places]))[memory.subject] for part in scores
    )
    if not (is_hidden := ~np.isnan(hidden[:, 0])).any():
        return routine, {}, none
    keys, similar = (
        dataset.subjects(field, remembered),
        dataset.similar(memory.vectors, remembered[places]),
    )
    familiar = familiarity(own.max(1), near_of(similar, memory.size))
    leads = evidence_of([field], own, np.zeros(len(own)))[:, 0, 0]
    similar[keys[places][:, None] == np.r_[keys, : len(memory.vectors) - memory.size]] = -1
    strange = familiarity(hidden.max(1), near_of(similar, memory.size))[is_hidden]
    allowed = CERTIFIABLE * (1 - routine.precision) if routine.precision else 1
    floors, costs = _affordable(np.c_[familiar, leads, own.argmax(1) == keys[places]], allowed)
    gains, caught = np.searchsorted(np.sort(strange), floors) / len(strange) - PRICE * costs, none
    if gains.max(initial=0) > 0:
        memory = replace(memory, least_familiar=float(floors[gains.argmax()]) - ROUNDING)
        caught = places[is_hidden][strange < floors[gains.argmax()]]
    return (
        replace(routine, memory=memory),
        {"strangers": {"n": len(strange), "withheld": len(caught)}},
        caught,
    )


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
