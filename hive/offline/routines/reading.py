"""Fits the reader of labels and fields: the classifier and the tagger."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, starmap, takewhile
from statistics import fmean, median
from typing import Any

from hive.core.errors import HiveError
from hive.core.interfaces import Progress
from hive.core.records import json_path
from hive.offline.routines.aligning import Run, near_run, runs_of, with_hints
from hive.offline.routines.dataset import Dataset, is_right
from hive.offline.routines.keys import key_at
from hive.offline.routines.labelling import Labelled, labelled
from hive.offline.routines.models import Models
from hive.offline.routines.tagging import MOST_WORDS, Tagged, fit_tagger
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
    if not any(field.is_span for field in routine.fields):
        return read
    routine, spans, about = _tagged(read.routine, dataset, models, progress)
    offers = {}
    for row in filter(spans.__contains__, read.offers):
        oddity = read.oddity[row]
        own = [o._replace(evidence=(*o.evidence[:-1], oddity)) if o.evidence else o for o in spans[row]]
        offers[row] = routine.in_order(read.offers[row], own)
    return read._replace(routine=routine, offers=offers, about=read.about | about)


def _tagged(
    routine: Routine, dataset: Dataset, models: Models, progress: Progress
) -> tuple[Routine, dict[int, list[Offer]], dict[str, Any]]:
    examples, split, depth = dataset.examples, dataset.split, models.ladder.models[0].n_layers
    layers = tuple(sorted({depth // 4, max(depth // 2 - 1, 0)}))
    twice = median(len(examples[row].text) for row in split.train) <= SHORT
    sizes = accumulate(len(spans_in(examples[row].text)) for row in split.train)
    train = split.train[: max(sum(1 for _ in takewhile(lambda size: size <= MOST_WORDS, sizes)), 2)].tolist()
    fields, unaligned = list[FieldSpec](), Counter[str]()
    for field in (field for field in routine.fields if field.is_span):
        pairs = [(key_at(field, examples[row].key), examples[row].text) for row in train]
        fields.append(with_hints(field, [pair for pair in pairs if pair[0] is not None]))

    def runs(row: int) -> Iterator[list[Run] | None]:
        for field in fields:
            key, text = key_at(field, examples[row].key), examples[row].text
            found = [] if key is None else runs_of(field, key, text)
            if key is not None and not found:
                unaligned[json_path(field.place)] += 1
            yield found if found or key is None else (field.form == "text" and near_run(key, text)) or None

    unseen = split.unseen.tolist()
    found = {row: list(runs(row)) for row in dict.fromkeys([*train, *unseen])}
    read = models.words("reading", [examples[row].text for row in train], layers, twice)
    texts = {row: Tagged(w, found[row], split.groups[row]) for row, w in zip(train, read, strict=True) if w}
    if not any(runs for text in texts.values() for runs in text.runs):
        raise HiveError(
            "no key is in its text, or the texts are too long for `context`, so no tagger can be fitted"
        )
    fields = [_as_seen(field, n, list(texts.values())) for n, field in enumerate(fields)]

    def merit(offers: list[list[Offer]]) -> float:
        pairs = zip(texts, offers, strict=False)
        return fmean(
            is_right(examples[r], s, o.value, "")
            for r, own in pairs
            for s, o in zip(fields, own, strict=True)
        )

    fitted = fit_tagger(list(texts.values()), fields, layers, merit, progress)
    tagger = Tagger(tuple(layers[place] for place in fitted.layers), twice, fitted.weights, fitted.bias)
    offers = dict(zip(texts, fitted.left_out, strict=True))
    about = {"unaligned": dict(unaligned), "cross_validation": fitted.tried, "spans_fitted_on": len(texts)}
    texts.clear()
    held_out = models.words("reading held-out", [examples[row].text for row in unseen], layers, twice)
    for row, words in zip(unseen, held_out, strict=True):
        chosen = words and words._replace(states=words.states[:, fitted.layers])
        offers[row] = tagger.offers(fields, chosen, 0) if chosen else [Offer(None, ())] * len(fields)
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
