"""A file of inputs for a routine, and the same table again with the answers."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from hive.core.errors import HiveError
from hive.core.records import json_path
from hive.core.scratch import Names
from hive.core.task import plain_task
from hive.offline.columns import Columns, Row, names_in, row_id
from hive.offline.formats import Entry, split_example
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.examples import key_in
from hive.offline.rows import read_rows
from hive.offline.taskset import TaskSet
from hive.routine.routine import Routine
from hive.runs import results
from hive.runs.bundle import RESULTS, Bundle
from hive.runs.journal import Record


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
        names, ids, self._has_own_ids = dict[str, None](), Names(), True
        for row in self.rows():
            self._header = row.header
            names |= dict.fromkeys(names_in(row))
            if self._has_own_ids and not row.fault:
                self._has_own_ids = (own := row_id(row)) is not None and own not in ids
                ids.add(own)
            if self._header and not self._has_own_ids:  # the other rows can tell no more
                break
        self._columns.require_inputs(names)
        if results.has_mark(self.path) and not _is_ascii(self.path):
            self._encoding = "utf-8-sig"
        return super()._read()

    def _id_of(self, row: Row, number: int) -> str | int:
        """An inbox's `id` may be a customer's, and repeat. Its rows are then known by their numbers."""
        return super()._id_of(row, number) if self._has_own_ids else number

    def _split(self, row: Row, task_id: str | int) -> Entry:
        routine, columns, key = self.routine, self._columns, None
        with suppress(HiveError):  # an inbox needs no key
            key = columns.key(row) if routine.generates else self._key(row)
        if routine.generates:
            entry = split_example(row, columns, routine.tasks.kinds[0], routine.tasks.shared, key)
            return replace(entry, task=routine.framed(entry.task.having(id=task_id)), cells=row.cells)
        if not (text := columns.text(row)):
            raise HiveError(f"it has no {' or '.join(columns.input_columns(row)) or columns.input_names[0]}")
        return Entry(routine.framed(plain_task(text).having(id=task_id)), expect=key, cells=row.cells)

    def _key(self, row: Row) -> Any:
        """As the routine would give it, so that it can be scored."""
        key, field = key_in(row, self._columns), self.routine.fields[0]
        if not (isinstance(key, list) and field.labels):
            return key
        return sorted(key, key=label_gist) if field.is_list else key[0] if len(key) == 1 else key

    def write_results(self, bundle: Bundle, records: Iterator[Record]) -> str:
        """If the file is a table. Returns a message if a person's edits keep any answer out."""

        def own(record: Record) -> list[str]:
            return list(map(results.as_cell, record["cells"]))

        def answer(record: Record) -> results.Answer:
            replaced = bundle.journal.replaced(record["item"]["id"], n_reported) if "item" in record else []
            return results.answer_of(record, paths, replaced)._replace(own=own(record))

        path, paths = bundle.folder / RESULTS, [json_path(field.place) for field in self.routine.fields]
        if not (self._header and len(bundle.journal)):
            return ""
        if path.exists():
            n_reported = bundle.n_reported()
            n_missing = results.update_table(path, paths, map(answer, records))
            return results.edited_message(path, n_missing) if n_missing else ""
        added = results.added_names(self._header, [field.place for field in self.routine.fields])
        header = map(results.as_cell, [*self._header, *added])
        rows = (own(record) + results.answered(record.get("item"), paths) for record in records)
        results.write_table(path, chain([header], rows), self._encoding)
        return ""


def _is_ascii(path: Path) -> bool:
    """But for its mark."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return all(map(str.isascii, file))
