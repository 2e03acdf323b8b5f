"""Fits the reader of labels and fields: the classifier and the tagger."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, starmap, takewhile
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from hive.core.errors import HiveError
from hive.core.interfaces import Progress
from hive.core.records import json_path
from hive.offline.ranking import Array
from hive.offline.routines.aligning import Run, near_run, runs_of, with_hints
from hive.offline.routines.classifying import fit_classifier
from hive.offline.routines.keys import key_at
from hive.offline.routines.lesson import Lesson, is_right
from hive.offline.routines.models import Models
from hive.offline.routines.tagging import MOST_WORDS, Tagged, fit_tagger
from hive.routine.routine import Routine
from hive.routine.slots import Offer, Slot
from hive.routine.tagger import Tagger
from hive.routine.words import spans_in

SHORT = 200  # characters in a usual input, up to which it is read twice


class Read(NamedTuple):
    routine: Routine
    offers: dict[int, list[Offer]]  # by row: for the held-out ones, and for others as if they had been
    about: dict[str, Any]
    hidden: Array  # the classifier's scores for the remembered rows, each with its whole label left out


def fit_reader(routine: Routine, lesson: Lesson, models: Models, progress: Progress) -> Read:
    split, memory = lesson.split, routine.memory
    rows = np.concatenate([split.rehearsed, split.unseen]).tolist()
    labels: dict[int, list[Offer]] = {row: [] for row in rows}
    spans, about, hidden = dict(labels), dict[str, Any](), np.empty(0)
    if any(slot.form == "label" for slot in routine.slots):
        progress("fitting labels", 0, 1)
        routine, labels, hidden = _classified(routine, lesson, rows)
        progress("fitting labels", 1, 1)
    if any(slot.is_span for slot in routine.slots):
        routine, spans, about = _tagged(routine, lesson, models, progress)
    offers = {}
    for row in filter(spans.__contains__, rows):
        oddity = memory.oddity(lesson.similar(memory.vectors, row))
        own = routine.in_order(labels[row], spans[row])
        offers[row] = [o._replace(evidence=(*o.evidence[:-1], oddity)) if o.evidence else o for o in own]
    return Read(routine, offers, about, hidden)


def _classified(
    routine: Routine, lesson: Lesson, rows: list[int]
) -> tuple[Routine, dict[int, list[Offer]], Array]:
    train, memory = lesson.split.train, routine.memory
    slots = [slot for slot in routine.slots if slot.form == "label"]
    y = np.zeros((len(train), sum(len(slot.labels) for slot in slots)), bool)
    starts = np.cumsum([0, *(len(slot.labels) for slot in slots[:-1])])
    y[np.arange(len(train))[:, None], starts + (keys := lesson.keys(slots, train))] = True
    names = memory.vectors[memory.size :]
    subjects = None if memory.subject is None else keys[:, memory.subject]
    classifier, left_out, hidden = fit_classifier(
        lesson.vectors[train], y, lesson.split.groups[train], names, subjects
    )
    places_of = dict(zip(train.tolist(), range(len(train)), strict=True))

    def scores(row: int) -> Array:
        is_trained = row in places_of and row not in lesson.repeats
        return (
            left_out[places_of[row]] if is_trained else classifier.scores(memory.similar(lesson.vectors[row]))
        )

    offers = {row: routine.label_offers(scores(row), 0) for row in rows}
    return replace(routine, classifier=classifier), offers, hidden


def _tagged(
    routine: Routine, lesson: Lesson, models: Models, progress: Progress
) -> tuple[Routine, dict[int, list[Offer]], dict[str, Any]]:
    examples, split, depth = lesson.examples, lesson.split, models.ladder.models[0].n_layers
    layers = tuple(sorted({depth // 4, max(depth // 2 - 1, 0)}))
    twice = median(len(examples[row].text) for row in split.train) <= SHORT
    sizes = accumulate(len(spans_in(examples[row].text)) for row in split.train)
    train = split.train[: max(sum(1 for _ in takewhile(lambda size: size <= MOST_WORDS, sizes)), 2)].tolist()
    slots, unaligned = list[Slot](), Counter[str]()
    for slot in (slot for slot in routine.slots if slot.is_span):
        pairs = [(key_at(slot, examples[row].key), examples[row].text) for row in train]
        slots.append(with_hints(slot, [pair for pair in pairs if pair[0] is not None]))

    def runs(row: int) -> Iterator[list[Run] | None]:
        for slot in slots:
            key, text = key_at(slot, examples[row].key), examples[row].text
            found = [] if key is None else runs_of(slot, key, text)
            if key is not None and not found:
                unaligned[json_path(slot.place)] += 1
            yield found if found or key is None else (slot.form == "text" and near_run(key, text)) or None

    unseen = split.unseen.tolist()
    found = {row: list(runs(row)) for row in dict.fromkeys([*train, *unseen])}
    read = models.words("reading", [examples[row].text for row in train], layers, twice)
    texts = {row: Tagged(w, found[row], split.groups[row]) for row, w in zip(train, read, strict=True) if w}
    if not any(runs for text in texts.values() for runs in text.runs):
        raise HiveError(
            "no key is in its text, or the texts are too long for `context`, so no head can be fitted"
        )
    slots = [_as_seen(slot, n, list(texts.values())) for n, slot in enumerate(slots)]

    def merit(offers: list[list[Offer]]) -> float:
        pairs = zip(texts, offers, strict=False)
        return fmean(
            is_right(examples[r], s, o.value, "") for r, own in pairs for s, o in zip(slots, own, strict=True)
        )

    fitted = fit_tagger(list(texts.values()), slots, layers, merit, progress)
    tagger = Tagger(tuple(layers[place] for place in fitted.layers), twice, fitted.weights, fitted.bias)
    offers = dict(zip(texts, fitted.left_out, strict=True))
    about = {"unaligned": dict(unaligned), "cross_validation": fitted.tried, "spans_fitted_on": len(texts)}
    texts.clear()
    held_out = models.words("reading held-out", [examples[row].text for row in unseen], layers, twice)
    for row, words in zip(unseen, held_out, strict=True):
        chosen = words and words._replace(states=words.states[:, fitted.layers])
        offers[row] = tagger.offers(slots, chosen, 0) if chosen else [Offer(None, ())] * len(slots)
    widened = iter(slots)
    every = tuple(next(widened) if slot.is_span else slot for slot in routine.slots)
    return replace(routine, slots=every, tagger=tagger), offers, about


def _as_seen(slot: Slot, number: int, texts: list[Tagged]) -> Slot:
    def must_share(own: list[Run] | None, other: list[Run] | None) -> bool:
        return bool(own and other and all(a <= d and c <= b for a, b in own for c, d in other))

    longest = max((last - first + 1 for text in texts for first, last in text.runs[number] or ()), default=0)
    pairs = ((text.runs[number], other) for text in texts for n, other in enumerate(text.runs) if n != number)
    cuts = any(
        all(is_cut[first] or is_cut[last + 1] for first, last in runs)
        for text in texts
        if (runs := text.runs[number]) and (is_cut := text.words.within_numerals()).any()
    )
    return replace(
        slot, longest=2 * longest + 4, overlaps=any(starmap(must_share, pairs)), cuts_numerals=cuts
    )
