"""How many of the keys' items a routine's lists miss. The promise says nothing of those."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from hive.core.records import json_path
from hive.offline.ranking import Array
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.keys import values_at
from hive.routine.fields import FieldSpec, n_choices, name_of


class Listed(NamedTuple):
    """What the figures need beside the trials. It holds no text. A span counts as its list's first label."""

    is_further: Array  # [rows]: it holds further items of the text in the row above
    item_labels: Array  # [rows, fields]: by their places
    wanted: Array  # [fields, labels + 1]: the keys' items. The last are labels that no training row has

    @classmethod
    def of(
        cls, fields: Sequence[FieldSpec], is_further: Array, keys: Sequence[Any], values: Sequence[list[Any]]
    ) -> Self:
        """`keys` and `values` are each row's, the latter by field."""
        labels, wanted = (
            np.zeros((len(keys), len(fields)), int),
            np.zeros((len(fields), n_choices(fields) + 1), int),
        )
        for n, field in enumerate(fields):
            places = {label_gist(label): place for place, label in enumerate(field.labels)}
            other = -1 if places else 0
            labels[:, n] = [places.get(label_gist(own[n]), other) for own in values]
            for row in np.flatnonzero(~is_further).tolist() if field.is_list else ():
                for value in values_at(field, keys[row]):
                    wanted[n, places.get(label_gist(value), other)] += 1
        return cls(is_further, labels, wanted)


class Counts(NamedTuple):
    """Of some items."""

    wanted: int
    guessed: int
    guessed_right: int
    served: int
    served_right: int

    @property
    def f1(self) -> float:
        """Of the guesses, served or not."""
        return round(2 * self.guessed_right / max(self.guessed + self.wanted, 1), 4)


def counted(
    fields: Sequence[FieldSpec], listed: Listed, is_value: Array, served: Array, right: Array
) -> tuple[Counts, dict[str, Counts]]:
    """Over all the lists, and for each list of spans and each label. The arrays are [rows, fields]."""

    def among(cells: Array, wanted: Array) -> Counts:
        parts = is_value, is_value & right, is_value & served, is_value & served & right
        return Counts(int(wanted.sum()), *(int((part & cells).sum()) for part in parts))

    each, columns = {}, np.arange(len(fields))
    for n, field in ((n, field) for n, field in enumerate(fields) if field.is_list):
        at = f" at {json_path(field.place)}" * bool(field.place)
        names = [name_of(label) + at for label in field.labels] or [json_path(field.place)]
        for place, name in enumerate(names):
            each[name] = among((columns == n) & (listed.item_labels == place), listed.wanted[n, place])
    return among(np.array([field.is_list for field in fields]), listed.wanted), each
