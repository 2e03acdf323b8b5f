"""A file of inputs for a routine, and the same table again with the answers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

from hive.core.errors import HiveError
from hive.core.records import json_path
from hive.core.task import Task
from hive.offline.columns import Columns, Row, names_in, row_id
from hive.offline.formats import Entry, split_example
from hive.offline.rows import read_rows
from hive.offline.taskset import TaskSet
from hive.routine.routine import Routine
from hive.runs import results
from hive.runs.bundle import RESULTS, Bundle


@dataclass(kw_only=True)
class Inbox(TaskSet):
    routine: Routine
    _header: tuple[str, ...] = ()  # if the file is a table
    _encoding: str = "utf-8"

    @cached_property
    def _columns(self) -> Columns:
        return Columns.named(self.routine.input, self.routine.keys)

    def rows(self) -> Iterator[Row]:
        return read_rows(self.path, (*self._columns.input_names, "messages"))

    def _read(self) -> Iterator[Entry]:
        names, ids = dict[str, None](), list[Any]()
        for row in self.rows():
            self._header = row.header
            names |= dict.fromkeys(names_in(row))
            ids += [] if row.fault else [row_id(row)]
        self._columns.require_inputs(names)
        self._has_own_ids = None not in ids and len(set(map(str, ids))) == len(ids)
        if results.has_mark(self.path) and not self.path.read_bytes()[3:].isascii():
            self._encoding = "utf-8-sig"
        return super()._read()

    def _id_of(self, row: Row, number: int) -> str | int:
        """An inbox's `id` may be a customer's, and repeat. Its rows are then known by their numbers."""
        return super()._id_of(row, number) if self._has_own_ids else number

    def _split(self, row: Row, task_id: str | int) -> Entry:
        routine, columns, key = self.routine, self._columns, None
        with suppress(HiveError):  # an inbox needs no key
            key = columns.key(row)
        if routine.generates:
            entry = split_example(row, columns, routine.tasks.kinds[0], routine.tasks.shared, key)
            return replace(entry, task=routine.framed(replace(entry.task, id=task_id)), cells=row.cells)
        if not (text := columns.text(row)):
            raise HiveError(f"it has no {' or '.join(columns.input_columns(row)) or columns.input_names[0]}")
        return Entry(routine.framed(Task(text, id=task_id)), expect=key, cells=row.cells)

    def write_results(self, bundle: Bundle) -> str:
        """If the file is a table. Returns a message if a person's edits keep any answer out."""
        path, paths = bundle.folder / RESULTS, [json_path(field.place) for field in self.routine.fields]
        if not (self._header and len(bundle.journal)):
            return ""
        if path.exists():
            shown = results.cells_by_task(bundle.maybe_in_table(), paths)
            n_missing = results.update_table(path, paths, self._answers(bundle, paths, shown))
            return results.edited_message(path, n_missing) if n_missing else ""
        added = results.added_names(self._header, [field.place for field in self.routine.fields])
        header = map(results.as_cell, [*self._header, *added])
        rows = ([*answer.own, *answer.cells] for answer in self._answers(bundle, paths, {}))
        results.write_table(path, chain([header], rows), self._encoding)
        return ""

    def _answers(
        self, bundle: Bundle, paths: list[str], shown: dict[str, list[list[str]]]
    ) -> Iterator[results.Answer]:
        for entry in self.entries():
            own = list(map(results.as_cell, entry.cells))
            for task in self.samples_of(entry.task):
                record = bundle.journal[task.id] if task.id in bundle.journal else {}  # noqa: SIM401  (no dict)
                yield results.answer_of(record, paths, shown.get(str(task.id), []))._replace(own=own)
