"""Fits the reader of labels and fields: the classifier and the tagger."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, chain, starmap, takewhile
from statistics import median
from typing import Any

from hive.core.errors import HiveError
from hive.core.interfaces import Progress
from hive.core.records import json_path
from hive.offline.routines.aligning import Run, near_run, with_hints
from hive.offline.routines.dataset import Dataset
from hive.offline.routines.keys import values_at
from hive.offline.routines.labelling import Labelled, labelled
from hive.offline.routines.listing import item_runs, merit, with_best_cut, with_repeats, with_scales
from hive.offline.routines.models import Models
from hive.offline.routines.tagging import FOLDS, MOST_WORDS, Tagged, fit_tagger
from hive.routine.fields import FieldSpec, Offer
from hive.routine.routine import Routine
from hive.routine.tagger import Tagger, spans_in

SHORT = 200  # characters in a usual input, up to which it is read twice


def fit_reader(
    routine: Routine, dataset: Dataset, models: Models, instruction: str | None, progress: Progress
) -> Labelled:
    """A routine that generates has only its scope fitted, and no offers."""
    progress("fitting", 0, 1)
    read = labelled(routine, dataset, models, instruction)
    progress("fitting", 1, 1)
    if routine.generates:
        return read._replace(offers={})
    if any(field.is_span for field in routine.fields):
        read = _with_spans(read, dataset, models, progress)
    if not routine.has_lists:
        return read
    folds = {row: dataset.split.groups[row] % FOLDS for row in dataset.split.rehearsed if row in read.offers}
    fields, offers = with_scales(read.routine.fields, dataset.examples, read.offers, folds)
    fields, offers = with_best_cut(fields, dataset.examples, offers, folds)
    return read._replace(routine=replace(read.routine, fields=fields), offers=offers)


def _with_spans(read: Labelled, dataset: Dataset, models: Models, progress: Progress) -> Labelled:
    routine, spans, about = _tagged(read.routine, dataset, models, progress)
    offers = {}
    for row in filter(spans.__contains__, read.offers):
        own = [_with_oddity(offer, read.oddity[row]) for offer in spans[row]]
        offers[row] = routine.in_order(read.offers[row], own)
    return read._replace(routine=routine, offers=offers, about=read.about | about)


def _with_oddity(offer: Offer, oddity: float) -> Offer:
    more = tuple(_with_oddity(item, oddity) for item in offer.more)
    return offer._replace(evidence=(*offer.evidence[:-1], oddity), more=more) if offer.evidence else offer


def _tagged(
    routine: Routine, dataset: Dataset, models: Models, progress: Progress
) -> tuple[Routine, dict[int, list[Offer]], dict[str, Any]]:
    examples, split = dataset.examples, dataset.split
    if on_encoder := models.tags_by_encoder:
        depth = routine.encoder.n_layers
        layers = tuple(sorted({max(depth - 4, 0), depth - 1}))
    else:
        depth = models.ladder.models[0].n_layers
        layers = tuple(sorted({depth // 4, max(depth // 2 - 1, 0)}))
    twice = not on_encoder and median(len(examples[row].text) for row in split.train) <= SHORT
    sizes = accumulate(len(spans_in(examples[row].text)) for row in split.train)
    train = split.train[: max(sum(1 for _ in takewhile(lambda size: size <= MOST_WORDS, sizes)), 2)].tolist()
    fields, unaligned = list[FieldSpec](), Counter[str]()
    for field in (field for field in routine.fields if field.is_span):
        pairs = [(key, examples[row].text) for row in train for key in values_at(field, examples[row].key)]
        fields.append(with_repeats(with_hints(field, pairs), [examples[row] for row in train]))

    def runs(row: int) -> Iterator[list[Run] | None]:
        for field in fields:
            each = item_runs(field, examples[row].key, text := examples[row].text)
            found = list(chain(*each.values()))
            for key in (key for key, own in each.items() if not own):
                unaligned[json_path(field.place)] += 1
                found += near_run(key, text) if field.form == "text" else []
            yield found if found or not each else None

    unseen = split.unseen.tolist()
    found = {row: list(runs(row)) for row in dict.fromkeys([*train, *unseen])}
    read = models.words("reading", [examples[row].text for row in train], layers, twice)
    texts = {row: Tagged(w, found[row], split.groups[row]) for row, w in zip(train, read, strict=True) if w}
    if not any(runs for text in texts.values() for runs in text.runs):
        raise HiveError(
            "no key is in its text, or the texts are too long for `context`, so no tagger can be fitted"
        )
    fields = [_as_seen(field, n, list(texts.values())) for n, field in enumerate(fields)]

    def merit_of(offers: list[list[Offer]]) -> float:
        return merit(fields, examples, dict(zip(texts, offers, strict=False)))

    fitted = fit_tagger(list(texts.values()), fields, layers, merit_of, progress)
    tagger = Tagger(
        tuple(layers[place] for place in fitted.layers), twice, fitted.weights, fitted.bias, on_encoder
    )
    offers = dict(zip(texts, fitted.left_out, strict=True))
    about = {"unaligned": dict(unaligned), "cross_validation": fitted.tried, "spans_fitted_on": len(texts)}
    texts.clear()
    held_out = models.words("reading held-out", [examples[row].text for row in unseen], layers, twice)
    for row, words in zip(unseen, held_out, strict=True):
        chosen = words and words._replace(states=words.states[:, fitted.layers])
        offers[row] = tagger.offers(fields, chosen, 0)
    widened = iter(fields)
    every = tuple(next(widened) if field.is_span else field for field in routine.fields)
    return replace(routine, fields=every, tagger=tagger), offers, about


def _as_seen(field: FieldSpec, number: int, texts: list[Tagged]) -> FieldSpec:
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
        field, longest=2 * longest + 4, overlaps=any(starmap(must_share, pairs)), cuts_numerals=cuts
    )
