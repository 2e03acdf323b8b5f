"""A task file. Once surveyed, its tasks stay as they were, whatever then happens to the file."""

import hashlib
import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from hive.core.errors import HiveError
from hive.core.files import append_whole, digest, writing
from hive.core.image import Image
from hive.core.records import derive_seed
from hive.core.task import Task
from hive.core.validate import require
from hive.offline.columns import Row, names_of, row_id, take, typed, value_of
from hive.offline.formats import Entry, split_labelled, split_row
from hive.offline.rows import read_rows, reading


class Snapshot:
    """A private copy of a task file's entries, kept on disk so that their number does not matter.

    Its file has no name, so nothing else can write to it, and a crash leaves no keys behind.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as this object)
        weakref.finalize(self, self._file.close)
        self._name = f"a copy of the tasks in {tempfile.gettempdir()}"
        self._starts = array("q", [0])  # of each value, and then the file's end
        self._entries = array("q")  # the number of each one's value
        self._images: dict[tuple[str, str], int] = {}

    def add(self, entry: Entry) -> Entry:
        """Returns the entry as it is stored."""
        images = entry.task.images
        try:
            bare = replace(entry, task=replace(entry.task, image=())) if images else entry
            self._entries.append(self._write((bare, list(map(self._add_image, images)))))
        except RecursionError:
            fault = f"task {entry.task.id}: it is nested too deeply"
            return self.add(Entry(Task("", id=entry.task.id), fault=fault, cells=entry.cells))
        return entry

    def __iter__(self) -> Iterator[Entry]:
        for entry, numbers in map(self._read, self._entries):
            images = list(map(self._read, numbers))
            yield replace(entry, task=replace(entry.task, image=images)) if images else entry

    def _add_image(self, image: Image) -> int:
        if (name := (image.name, image.sha256)) not in self._images:  # many tasks may show one image
            self._images[name] = self._write(image)
        return self._images[name]

    def _write(self, value: object) -> int:
        with writing(self._name):
            append_whole(self._file, data := pickle.dumps(value))
        self._starts.append(self._starts[-1] + len(data))
        return len(self._starts) - 2

    def _read(self, number: int) -> Any:
        start, end = self._starts[number : number + 2]
        return pickle.loads(os.pread(self._file.fileno(), end - start, start))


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
        for number, row in enumerate(islice(self.rows(), self.limit), 1):
            task_id = self._id_of(row, number)
            try:
                with reading(row):
                    entry = self._split(row, task_id)
            except HiveError as error:
                entry = Entry(Task("", id=task_id), fault=f"{row.place}: {error}", cells=row.cells)
            yield entry

    def rows(self) -> Iterator[Row]:
        source = "source" if self.shared or self.kind else "schema"  # alone, it may be a line of a title
        return read_rows(self.path, names_of("prompt", "messages", "text", source))

    def _id_of(self, row: Row, number: int) -> str | int:
        """Its own; or else its number, unless that is another row's id. Answers may share a question's."""
        if self.labelled:
            return number
        if (own := row_id(row)) is not None:
            return own if isinstance(own, int) else str(own)
        return row.place if str(number) in self._own_ids else number

    @cached_property
    def _own_ids(self) -> set[str]:
        return {str(row_id(row)) for row in islice(self.rows(), self.limit)}

    def _split(self, row: Row, task_id: str | int) -> Entry:
        if self.labelled:
            return split_labelled(row, self.kind, id=task_id, image=self._images(row))
        take(dict(row), "id")  # refuses two columns of that name
        return split_row(row, self.kind, self.shared, id=task_id, image=self._images(row))

    def _images(self, row: Row) -> list[Path]:
        given = typed(value_of(row, "image") or [])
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
        sha256, snapshot = digest(self.path) if self.path.exists() else None, Snapshot()
        seen, ignored = set[str](), set[str]()
        faulty, images = list[Entry](), list[str]()
        for entry in map(snapshot.add, self._read()):
            if (name := str(entry.task.id)) in seen:
                raise HiveError(f"{self.path}: two tasks have the id {name!r}. Give each its own, or none.")
            seen.add(name)
            ignored.update(entry.ignored)
            images += (image.sha256 for image in entry.task.images)
            faulty += [entry] if entry.fault else []
        if sha256 != digest(self.path):
            raise HiveError(f"{self.path} was saved while it was being read. Give the command again.")
        if len(faulty) == len(seen):
            why = f" that can be run: {faulty[0].fault}" if faulty else ""
            raise HiveError(f"{self.path} holds no tasks{why}")
        self._snapshot = snapshot
        about = {"sha256": sha256, "n": len(seen), "samples": self.samples, "kind": self.kind}
        if self.shared:
            about["shared"] = self.shared
        if images:
            about["images"] = hashlib.sha256(repr(images).encode()).hexdigest()[:12]
        return Survey(about, faulty, sorted(ignored))
