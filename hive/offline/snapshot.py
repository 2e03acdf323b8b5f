"""A private copy of a task file's entries. It is on disk, so that their number does not matter."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from hive.core.errors import HiveError
from hive.core.image import Image
from hive.offline.formats import Entry


class Snapshot:
    """Its file has no name, so nothing else can write to it, and a crash leaves no keys behind."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as this object)
        weakref.finalize(self, self._file.close)
        self._places: list[tuple[int, ...]] = []  # of each entry, and then of its images
        stored: dict[tuple[str, str], int] = {}

        def image_place(image: Image) -> int:
            if (name := (image.name, image.sha256)) not in stored:  # many tasks may show one image
                stored[name] = self._write(image)
            return stored[name]

        for entry in entries:
            images = entry.task.images
            try:
                place = self._write(replace(entry, task=replace(entry.task, image=())) if images else entry)
            except RecursionError:
                raise HiveError(f"task {entry.task.id} is nested too deeply") from None
            self._places.append((place, *map(image_place, images)))

    def __iter__(self) -> Iterator[Entry]:
        for places in self._places:
            entry, *images = map(self._read, places)
            yield replace(entry, task=replace(entry.task, image=images)) if images else entry

    def _write(self, value: object) -> int:
        place = self._file.tell()
        pickle.dump(value, self._file)
        return place

    def _read(self, place: int) -> Any:
        self._file.seek(place)
        return pickle.load(self._file)
