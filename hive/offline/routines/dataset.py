"""The examples of one routine, split, with their vectors, and whether an offer for one of them is right."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from hive.core.task import Task
from hive.offline import scoring
from hive.offline.learner.labels import MOST_WRONG
from hive.offline.learner.splitting import Split
from hive.offline.learner.trials import Offered, calibrated
from hive.offline.ranking import Array
from hive.offline.routines import ridge
from hive.offline.routines.aligning import label_gist, matches
from hive.offline.routines.examples import Example
from hive.offline.routines.keys import key_at, values_at
from hive.offline.routines.listing import are_right
from hive.routine.calibration import Calibration, as_arrays
from hive.routine.classifier import by_field, evidence_of, label_names
from hive.routine.fields import FieldSpec, Offer
from hive.routine.memory import Near, near_of
from hive.routine.routine import Routine

AT_ONCE = 512  # rows


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    split: Split
    vectors: Array

    @property
    def remembered(self) -> Array:
        return self.split.train[: ridge.MOST_ROWS]

    @cached_property
    def repeats(self) -> set[int]:
        return set(self.split.repeats.tolist())

    def with_disputes(self, fields: tuple[FieldSpec, ...], precision: float | None) -> tuple[FieldSpec, ...]:
        """A text is disputed where no answer to it would be right often enough, on its own copies."""
        copies = defaultdict[int, list[Any]](list)
        for row in self.split.train.tolist():
            copies[int(self.split.marks[row])].append(self.examples[row].key)

        def is_disputed(field: FieldSpec, keys: list[Any]) -> bool:
            counts = Counter(str(sorted(map(label_gist, values_at(field, key)))) for key in keys)
            return max(counts.values()) < (precision or 1 - MOST_WRONG) * len(keys)

        recurring = {text: keys for text, keys in copies.items() if len(keys) > 1}
        return tuple(
            replace(field, disputed=frozenset(t for t, keys in recurring.items() if is_disputed(field, keys)))
            for field in fields
        )

    def keys(self, fields: Sequence[FieldSpec], rows: Array) -> Array:
        """[rows, fields]: each key as a choice, or -1 for a label that no training row has."""
        found = np.zeros((len(rows), len(fields)), int)
        for number, field in enumerate(fields):
            keys = [key_at(field, self.examples[row].key) for row in rows]
            if field.is_choice:
                places = {gist_of(label): place for place, label in enumerate(field.labels)}
                found[:, number] = [places.get(gist_of(key), -1) for key in keys]
            else:
                found[:, number] = list(map(field.choice, keys))
        return found

    def labels(self, field: FieldSpec, rows: Array) -> list[list[int]]:
        """The places of each training row's labels. Only a list has other than one."""
        places = {gist_of(label): place for place, label in enumerate(field.labels)}
        keys = (values_at(field, self.examples[row].key) or [None] * (not field.is_list) for row in rows)
        return [[places[gist_of(label)] for label in own] for own in keys]

    def subjects(self, field: FieldSpec, rows: Array) -> Array:
        """Each training row's first label."""
        return np.array([own[0] for own in self.labels(field, rows)])

    def problem(self, fields: Sequence[FieldSpec], rows: Array, subject: int | None = None) -> ridge.Problem:
        """For training rows, and the fields that have labels."""
        fields = [field for field in fields if field.labels]
        y = np.zeros((len(rows), sum(len(field.labels) for field in fields)), bool)
        for field, own in by_field(fields, y):
            for marks, places in zip(own, self.labels(field, rows), strict=True):
                marks[places] = True
        subjects = None if subject is None else self.subjects(fields[subject], rows)
        return ridge.Problem(y, self.split.groups[rows], len(label_names(fields)), subjects)

    def calibrated(
        self, fields: Sequence[FieldSpec], rows: Array, scores: Array, oddity: Array
    ) -> tuple[Calibration, Array, Array]:
        """For a stage of the classifier. And of each row, its least logit and whether it is all right."""
        choices = np.stack([own.argmax(1) for _, own in by_field(fields, scores)], 1)
        evidence, right = evidence_of(fields, scores, oddity), choices == self.keys(fields, rows)
        calibration = calibrated(Offered(evidence, np.zeros_like(right), right, choices), signs=(1, 1, -1))
        return calibration, calibration.logits(evidence, False).min(1), right.all(1)

    def similar(self, vectors: Array, rows: Array, is_left_out: bool = False) -> Array:
        """To each of a memory's vectors. A row's own group is out of reach, unless the row is a repeat."""
        similar, groups = self.vectors[rows] @ vectors.T, self.split.groups
        is_own = groups[rows][:, None] == groups[self.remembered]
        is_own[np.isin(rows, self.split.repeats) & (not is_left_out)] = False
        similar[:, : len(self.remembered)][is_own] = -2
        return np.asarray(similar)

    def near(self, vectors: Array, rows: Array, is_left_out: bool = False) -> Near:
        size = len(self.remembered)
        parts = [near_of(self.similar(vectors, rows[some], is_left_out), size) for some in self.batches(rows)]
        return Near(*map(np.concatenate, zip(*parts, strict=True))) if parts else Near(*np.empty((3, 0)))

    @staticmethod
    def batches(rows: Array) -> list[slice]:
        return [slice(start, start + AT_ONCE) for start in range(0, len(rows), AT_ONCE)]

    def task(self, routine: Routine, row: int) -> Task:
        example = self.examples[row]
        return routine.framed(example.entry.task if example.entry else Task(example.text))

    def offered(
        self,
        routine: Routine,
        rows: Array,
        offers: list[list[Offer]],
        width: int,
        drafts: list[str],
    ) -> Offered:
        """A generated answer is scored by its draft. A row that recurs holds further items of its lists."""
        shape = (len(rows), len(routine.fields))
        offered = Offered(
            np.empty((*shape, width), np.float32), *(np.empty(shape, t) for t in (bool, bool, int))
        )
        for n, (row, own) in enumerate(zip(rows.tolist(), offers, strict=True)):
            offered.evidence[n], offered.absent[n] = as_arrays(own, width)
            offered.choices[n] = [s.choice(offer.value) for s, offer in zip(routine.fields, own, strict=True)]
            offered.right[n] = [
                not field.is_list
                and (offer.value is not None or bool(offer.evidence))
                and is_right(self.examples[row], field, offer.value, drafts[n])
                for field, offer in zip(routine.fields, own, strict=True)
            ]
        for n in (n for n, field in enumerate(routine.fields) if field.is_list):
            texts = groupby(zip(rows.tolist(), offers, strict=True), key=lambda pair: pair[0])
            values = ((self.examples[row].key, [own[n].value for _, own in pairs]) for row, pairs in texts)
            offered.right[:, n] = [right for one in values for right in are_right(routine.fields[n], *one)]
        offered.absent[:] &= not routine.generates
        return offered


def gist_of(label: Any) -> str | None:
    return None if label is None else label_gist(label)


def is_right(example: Example, field: FieldSpec, value: Any, draft: str) -> bool:
    if example.entry:
        return scoring.is_right(example.entry, draft)
    return matches(field, key_at(field, example.key), value)
