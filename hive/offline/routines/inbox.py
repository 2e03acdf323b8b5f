"""A file of inputs for a routine, and the same table again with the answers."""

import csv
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hive.core.errors import HiveError, TaskError
from hive.core.files import replacing
from hive.core.records import json_path
from hive.core.task import Task
from hive.offline.formats import Entry, row_id
from hive.offline.known_sets import Fields
from hive.offline.routines.columns import Columns
from hive.offline.rows import Row, read_rows
from hive.offline.tables import field_name
from hive.offline.taskset import TaskSet
from hive.routine.routine import Routine
from hive.runs.journal import Journal
from hive.runs.results import ADDED, answered, as_cell


@dataclass(kw_only=True)
class Inbox(TaskSet):
    routine: Routine

    @property
    def _columns(self) -> Columns:
        return Columns(self.routine.input, self.routine.keys)

    def _rows(self) -> Iterator[Row]:
        return read_rows(self.path, self._columns.inputs, others=("messages",))

    @cached_property
    def _has_own_ids(self) -> bool:
        """An inbox's `id` may be a customer's, and repeat. Its rows are then known by their numbers."""
        ids = [row_id(row) if isinstance(row, dict) else None for _, row in self._rows()]
        return None not in ids and len(set(map(str, ids))) == len(ids)

    def _split(self, row: Fields) -> Entry:
        routine, columns = self.routine, self._columns
        if routine.generates:
            entry = columns.entry(row, routine.tasks.kinds[0], routine.tasks.shared)
        elif text := columns.text(row):
            entry = Entry(Task(text), expect=_key(columns, row))
        else:
            raise HiveError(f"it has no {columns.input_column(row) or columns.inputs[0]}")
        try:
            return replace(entry, task=routine.framed(entry.task))
        except TaskError as error:
            raise HiveError(str(error)) from None

    def write_results(self, path: Path, journal: Journal) -> None:
        """If the file is a table. A value that is not served stands only under `guess`."""
        if not (first := next(self.entries())).cells:
            return
        own = list(map(field_name, first.cells))
        fields = [".".join(slot.place) or "answer" for slot in self.routine.slots]
        added, paths = [*fields, *ADDED], [json_path(slot.place) for slot in self.routine.slots]
        with replacing(path) as partial, partial.open("w", encoding=self._encoding, newline="") as file:
            table = csv.writer(file)
            table.writerow(map(as_cell, [*first.cells, *(_unused(name, own) for name in added)]))
            for entry in self.entries():
                for task in self.samples_of(entry.task):
                    answer = answered(journal[task.id]["item"], paths) if task.id in journal else []
                    answer = answer or [*[None] * (len(added) - 2), "yes", "it has not been run yet"]
                    table.writerow(map(as_cell, [*entry.cells.values(), *answer]))

    @property
    def _encoding(self) -> str:
        """A spreadsheet that marks its UTF-8 needs the mark to read accents."""
        with self.path.open("rb") as file:
            is_marked = file.read(len(BOM_UTF8)) == BOM_UTF8
            return "utf-8-sig" if is_marked and not all(map(bytes.isascii, file)) else "utf-8"


def _key(columns: Columns, row: Fields) -> Any:
    """An inbox need have no key, and so may have two columns that could be one."""
    try:
        return columns.key(row)
    except HiveError:
        return None


def _unused(name: str, taken: list[str]) -> str:
    while field_name(name) in taken:
        name = f"hive_{name}"
    taken.append(field_name(name))
    return name
