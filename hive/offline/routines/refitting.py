"""Fits a routine on a proxy's job. Nothing is held out, since the calls still to come will test it."""

import warnings
from collections import Counter
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from hive.core.errors import HiveError
from hive.core.files import write_whole
from hive.kinds.label import MOST_LABELS
from hive.offline.columns import is_blank
from hive.offline.learner.labels import BY_LUCK
from hive.offline.learner.splitting import split
from hive.offline.ranking import Array
from hive.offline.routines import rungs
from hive.offline.routines.examples import Example, members
from hive.offline.routines.keys import fields_of, kind_of_keys
from hive.offline.routines.learning import MOST_INSTRUCTED, climber_of, first_rung
from hive.offline.routines.models import FILE, Models, Work
from hive.offline.routines.preparing import Prepared
from hive.proxy.fitter import FitRequest, FitResult
from hive.proxy.guessing import SharedModels, Writer
from hive.proxy.proof import curve_of
from hive.proxy.records import About
from hive.proxy.store import Book
from hive.proxy.values import agrees
from hive.routine.file import to_bytes
from hive.routine.framing import Tasks
from hive.routine.policy import NEVER
from hive.routine.routine import Reading, Routine
from hive.routine.scope import UNLIKE

MOST_WORK = 128 << 20  # bytes of the models' work that are kept for the next fit
HARM = 0.02  # of agreement, that older answers must cost for them to be forgotten
BLANK = Reading([], [], 0, None, None, 0, 0, "", None, None)
_shared = cache(SharedModels)


class Rehearsed(NamedTuple):
    routine: Routine
    chances: Array  # for the fair examples, each as if it had been left out
    agrees: Array


def fit(request: FitRequest) -> FitResult:
    """After a withdrawal, the older answers still train unless they do harm on the newer."""
    book = Book(request.folder)
    answers = book.examples(request.last)
    examples = [
        Example(str(one.number), one.text, one.value, is_hard=not one.is_fair or one.number < request.since)
        for one in answers
    ]
    newer = [example for example, one in zip(examples, answers, strict=True) if one.number >= request.since]
    with (
        closing(Work(book.folder, lambda *_: None)) as work,
        threadpool_limits(request.setup.threads, "blas"),
        warnings.catch_warnings(action="ignore"),
    ):
        best, forgets = _rehearsed(newer, book.about, request, work), len(newer) < len(examples)
        if forgets:
            whole = _rehearsed(examples, book.about, request, work)
            forgets = whole.agrees.mean() < best.agrees.mean() - HARM
            best = best if forgets else whole
        if (book.folder / FILE).stat().st_size > MOST_WORK:
            work.discard()
    write_whole(request.file, to_bytes(best.routine))
    return FitResult(curve_of(best.chances, best.agrees), bool(forgets))


def _rehearsed(examples: list[Example], about: About, request: FitRequest, work: Work) -> Rehearsed:
    setup, given, shared = request.setup, _prepared(examples), _shared(request.setup)
    has_head = setup.model and setup.reader and all(field.is_choice for field in given.fields)
    is_read = has_head or (setup.reader and any(field.is_span for field in given.fields))
    models = Models(
        shared.embedder, shared.runtime if is_read else None, work, not setup.reader, request.read
    )
    asked = "\n".join(filter(None, map(str.strip, [about.instruction, *about.template])))[:MOST_INSTRUCTED]
    # A trial needs far fewer errors than the precision allows, so the encoder leaves more texts to a head.
    precision = 1 - (1 - setup.precision) / 3 if has_head else setup.precision
    dataset, read = first_rung(given, models, precision, asked if has_head else None)
    climber = climber_of(read, dataset, {})
    # With few fair examples of each label, a tenth of the labels would seem sacrificed by luck.
    climber.promise = climber.promise._replace(precision=setup.precision, by_luck=BY_LUCK)
    rungs.add_reader(climber, models, read)
    # Each label keeps its own threshold. The common one is the trial's to set, for the whole answer.
    claims = climber.routine.rungs[0].thresholds.claims
    claims[:] = 0
    claims[:, climber.found[0].unlearnt] = NEVER
    writer, strangers, found = Writer(climber.routine, request.style, about.schema), set(read.strangers), []
    for row in filter(read.offers.__contains__, dataset.split.fair.tolist()):
        one, reading = given.examples[row], BLANK._replace(doubt=UNLIKE * (row in strangers))
        guess = writer.guess(one.text, reading, read.offers[row])
        found.append((guess.chance, agrees(guess.value, one.key)))
    chances, agreed = np.reshape(found, (-1, 2)).T
    return Rehearsed(climber.routine, chances, agreed > 0)


def _prepared(examples: list[Example]) -> Prepared:
    examples = _usual(examples)
    parts = split([e.text for e in examples], [None] * len(examples), [e.is_hard for e in examples], None)
    if len(parts.fair) < 2:
        raise HiveError("too few of its answers are alike")
    try:
        kind = "extract" if kind_of_keys(examples) == "extract" else "label"
    except HiveError:  # many labels have been seen only once so far
        kind = "label"
    return Prepared(
        examples, Counter(), parts, fields_of(examples, parts.train.tolist(), kind), Tasks((kind,)), []
    )


def _usual(examples: list[Example]) -> list[Example]:
    """Without the odd answers, so that none of them can stop the rest from being learnt."""
    each = [dict(_sorts(example.key)) for example in examples]
    counts = Counter(pair for sorts in each for pair in sorts.items())
    usual = dict(pair for pair, count in reversed(counts.most_common()) if count > 1)
    examples = [one for one, sorts in zip(examples, each, strict=True) if sorts.items() <= usual.items()]
    labels = Counter(one.key for one in examples if isinstance(one.key, str))
    is_spans = (
        sum(label in one.text for one in examples if isinstance(label := one.key, str)) > len(examples) / 2
    )
    rare = {label for label, _ in labels.most_common()[MOST_LABELS:] if not is_spans}
    return [one for one in examples if not (isinstance(one.key, str) and one.key in rare)]


def _sorts(key: Any) -> Any:
    """Whether each place that has a value holds an object, a list or a plain one."""
    for place, member in members(key):
        yield from ((place[:end], dict) for end in range(len(place)))
        if isinstance(member, list) or not is_blank(member):
            yield place, list if isinstance(member, list) else object
