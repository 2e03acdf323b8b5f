"""A task file. Once surveyed, its tasks stay as they were, whatever then happens to the file."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from hive.core.errors import HiveError
from hive.core.files import digest
from hive.core.records import derive_seed
from hive.core.task import Task
from hive.core.validate import require
from hive.offline.columns import takes_of, typed
from hive.offline.formats import Entry, row_id, split_labelled, split_row
from hive.offline.rows import Row, read_rows
from hive.offline.snapshot import Snapshot


class Survey(NamedTuple):
    about: dict[str, Any]  # for the manifest
    faulty: list[Entry]
    ignored_fields: list[str]


@dataclass
class TaskSet:
    path: Path
    limit: int | None = None
    samples: int = 1
    kind: str | None = None  # for rows that name none
    labelled: bool = False  # each row is an answer, with whether it is correct
    shared: dict[str, Any] = field(default_factory=dict)  # a schema, labels or tools, for rows with none
    _snapshot: Snapshot | None = field(default=None, init=False)

    def entries(self) -> Iterator[Entry]:
        return iter(self._snapshot) if self._snapshot else self._read()

    def _read(self) -> Iterator[Entry]:
        """A row that cannot be a task becomes an entry with a fault, and the rest go on."""
        for number, (place, row) in enumerate(islice(self._rows(), self.limit), 1):
            named = row_id(row) if isinstance(row, dict) and self._has_own_ids else None
            task_id = number if named is None else named if isinstance(named, int) else str(named)
            try:
                if not isinstance(row, dict):
                    raise HiveError('a task must be an object, such as {"prompt": "..."}')
                entry = self._split(row)
                if image := row.get("image"):
                    entry = replace(entry, task=replace(entry.task, image=self._image_paths(typed(image))))
            except HiveError as error:
                entry = Entry(Task(""), fault=f"{place}: {error}")
            except (KeyError, TypeError, AttributeError) as error:
                entry = Entry(Task(""), fault=f"{place}: a field is missing or of the wrong type ({error})")
            cells = {shown: row.get(name, "") for name, shown in getattr(row, "header", {}).items()}
            yield replace(entry, task=replace(entry.task, id=task_id), cells=cells)

    @cached_property
    def _has_own_ids(self) -> bool:
        """Several labelled answers may carry the id of one question."""
        return not self.labelled

    def _split(self, row: dict[str, Any]) -> Entry:
        return split_labelled(row, self.kind) if self.labelled else split_row(row, self.kind, self.shared)

    def _rows(self) -> Iterator[Row]:
        """A table with one of the other columns needs no prompt."""
        is_read = self.shared or "source" in takes_of(self.kind)
        others = ("messages", "schema", "labels", "tools", *(("source", "text") if is_read else ()))
        return read_rows(self.path, others=others)

    def _image_paths(self, given: Any) -> list[Path]:
        names = given if isinstance(given, list) else [given]
        require(all(isinstance(name, str) for name in names), "image", "a path, or a list of paths", given)
        return [self.path.parent / name for name in names]

    def samples_of(self, task: Task) -> list[Task]:
        if self.samples == 1:
            return [task]
        return [
            replace(task, id=f"{task.id}#{n}", seed=None if task.seed is None else derive_seed(task.seed, n))
            for n in range(1, self.samples + 1)
        ]

    def tasks(self) -> Iterator[Task]:
        return (sample for entry in self.entries() for sample in self.samples_of(entry.task))

    def survey(self) -> Survey:
        """Reads the whole file before any model loads."""
        if self.path.exists() and not self.path.is_file():
            raise HiveError(f"{self.path} is not a regular file. A run reads its tasks more than once.")
        sha256 = digest(self.path) if self.path.exists() else None
        self._snapshot = Snapshot(self._read())
        if sha256 != digest(self.path):
            raise HiveError(f"{self.path} was saved while it was being read. Give the command again.")
        seen: set[str] = set()
        ignored: set[str] = set()
        faulty, images = list[Entry](), list[str]()
        for entry in self.entries():
            if (name := str(entry.task.id)) in seen:
                cause = "".join(f" ({bad.fault})" for bad in faulty if str(bad.task.id) == name)
                raise HiveError(
                    f"{self.path}: two tasks have the id {name!r}{cause}. A row with no id has its number, "
                    "so give each its own, or none."
                )
            seen.add(name)
            ignored.update(entry.ignored)
            images += (image.sha256 for image in entry.task.images)
            faulty += [entry] if entry.fault else []
        if len(faulty) == len(seen):
            why = f" that can be run: {faulty[0].fault}" if faulty else ""
            raise HiveError(f"{self.path} holds no tasks{why}")
        about = {"sha256": sha256, "n": len(seen), "samples": self.samples, "kind": self.kind}
        if self.shared:
            about["shared"] = self.shared
        if images:
            about["images"] = hashlib.sha256(repr(images).encode()).hexdigest()[:12]
        return Survey(about, faulty, sorted(ignored))
