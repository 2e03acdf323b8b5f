"""A task file. Once surveyed, its tasks stay as they were, whatever then happens to the file."""

import hashlib
import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from hive.core.errors import HiveError
from hive.core.files import digest
from hive.core.image import Image
from hive.core.records import changed, derive_seed
from hive.core.scratch import Names, Scratch
from hive.core.task import Task
from hive.core.validate import require
from hive.offline.columns import Row, names_of, row_id, take, typed, value_of
from hive.offline.formats import Entry, split_labelled, split_row
from hive.offline.rows import read_rows, reading

PAGE = 32  # entries that are read back at once
MOST_FAULTY = 100  # entries that a survey holds


class Snapshot:
    """A private copy of a task file's entries, kept on disk so that their number does not matter.

    Of each entry and its task, it stores only what is not the very same as in the first sound one.
    """

    def __init__(self) -> None:
        tables = "CREATE TABLE entries (pickled)", "CREATE TABLE images (name PRIMARY KEY, pickled)"
        self._scratch = Scratch("a copy of the tasks", *tables)
        self.first: Entry | None = None  # that has no fault

    def add(self, entry: Entry) -> Entry:
        """Returns the entry as it is stored."""
        own, options = _own(entry, self.first), _own(entry.task, self.first and self.first.task)
        del own["task"]
        if images := entry.task.images:
            options["image"] = list(map(self._add_image, images))
        try:
            self._scratch.run("INSERT INTO entries VALUES (?)", pickle.dumps((own, options)))
        except RecursionError:
            fault = f"task {entry.task.id}: it is nested too deeply"
            return self.add(Entry(Task("", id=entry.task.id), fault=fault, cells=entry.cells))
        if not (self.first or entry.fault):
            self.first = changed(entry, task=entry.task.having(image=()))
        return entry

    def __iter__(self) -> Iterator[Entry]:
        first, n_read = self.first or Entry(Task("")), 0
        while page := self._scratch.run("SELECT pickled FROM entries WHERE rowid > ? LIMIT ?", n_read, PAGE):
            n_read += len(page)
            for (pickled,) in page:
                own, options = pickle.loads(pickled)
                if "image" in options:
                    options["image"] = tuple(map(self._image, options["image"]))
                yield changed(first, task=changed(first.task, **options), **own)

    def _add_image(self, image: Image) -> str:
        """Many tasks may show one image."""
        name = ascii((image.name, image.sha256))
        self._scratch.run("INSERT OR IGNORE INTO images VALUES (?, ?)", name, pickle.dumps(image))
        return name

    def _image(self, name: str) -> Any:
        [(pickled,)] = self._scratch.run("SELECT pickled FROM images WHERE name = ?", name)
        return pickle.loads(pickled)


def _own(record: object, other: object) -> dict[str, Any]:
    """The fields that it does not share with the other, if there is one."""
    theirs = vars(other) if other else {}
    return {name: value for name, value in vars(record).items() if value is not theirs.get(name, record)}


class Survey(NamedTuple):
    about: dict[str, Any]  # for the manifest
    faulty: list[Entry]  # the first few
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
    def _own_ids(self) -> Names:
        names = Names()
        for row in islice(self.rows(), self.limit):
            if (own := row_id(row)) is not None:
                names.add(own)
        return names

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
            task.having(id=f"{task.id}#{n}", seed=None if task.seed is None else derive_seed(task.seed, n))
            for n in range(1, self.samples + 1)
        ]

    def tasks(self) -> Iterator[Task]:
        return (sample for entry in self.entries() for sample in self.samples_of(entry.task))

    def tasks_and_cells(self) -> Iterator[tuple[Task, tuple[str, ...]]]:
        return ((sample, entry.cells) for entry in self.entries() for sample in self.samples_of(entry.task))

    def survey(self) -> Survey:
        """Reads the whole file before any model loads."""
        if self.path.exists() and not self.path.is_file():
            raise HiveError(f"{self.path} is not a regular file. A run reads its tasks more than once.")
        sha256, snapshot = digest(self.path) if self.path.exists() else None, Snapshot()
        seen, n, ignored = Names(), 0, set[str]()
        faulty, images = list[Entry](), list[str]()
        for entry in map(snapshot.add, self._read()):
            if (name := str(entry.task.id)) in seen:
                raise HiveError(f"{self.path}: two tasks have the id {name!r}. Give each its own, or none.")
            seen.add(name)
            n += 1
            ignored.update(entry.ignored)
            images += (image.sha256 for image in entry.task.images)
            faulty += [entry] if entry.fault and len(faulty) < MOST_FAULTY else []
        if sha256 != digest(self.path):
            raise HiveError(f"{self.path} was saved while it was being read. Give the command again.")
        if snapshot.first is None:
            why = f" that can be run: {faulty[0].fault}" if faulty else ""
            raise HiveError(f"{self.path} holds no tasks{why}")
        self._snapshot = snapshot
        about = {"sha256": sha256, "n": n, "samples": self.samples, "kind": self.kind}
        if self.shared:
            about["shared"] = self.shared
        if images:
            about["images"] = hashlib.sha256(repr(images).encode()).hexdigest()[:12]
        return Survey(about, faulty, sorted(ignored))
