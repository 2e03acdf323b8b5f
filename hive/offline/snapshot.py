"""A private copy of a task file's entries. It is on disk, so that their number does not matter."""

import os
import pickle
import tempfile
import weakref
from array import array
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hive.core.files import append_whole, writing
from hive.core.image import Image
from hive.core.task import Task
from hive.offline.formats import Entry


class Snapshot:
    """Its file has no name, so nothing else can write to it, and a crash leaves no keys behind."""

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
