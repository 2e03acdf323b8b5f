"""An append-only file of JSON lines. It is what survives `kill -9`.

Each line is the whole state of one task, and the last line for an id counts. In a run or at the live gate:

    task      what was asked (journals from before it was added leave it to escalation.jsonl)
    item      the result, with its `id`
    reviewed  true, if the line is a person's decision or undoes one
    before    in a decision, the line that it replaces. An undo writes that line again
    reviewer  in a decision, who made it
"""

import copy
import fcntl
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, Self

from hive.core.errors import HiveError
from hive.core.files import append_whole, writing

Record = dict[str, Any]
JOURNAL = "journal.jsonl"  # in a run's folder


class Journal:
    """Only each line's place is kept in memory. Unless it is `shared`, one process at a time may hold it."""

    def __init__(self, path: Path | None, shared: bool = False) -> None:
        """With no path, it lasts only until it is closed."""
        self._file: IO[bytes] = path.open("a+b") if path else tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._shared = shared
        self._places: dict[str, tuple[int, int]] = {}  # each line's start and length
        self.n_lines = 0
        if path and not shared:
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.close()
                raise HiveError(
                    f"another run is writing to {path.parent}. Wait for it, or use another --out."
                ) from None

    def recover(self) -> None:
        """Finds the finished tasks, and drops a last line that a crash cut short."""
        with self._locked():
            place = self._file.seek(0)
            for name, _, length in _parsed(self._file, self._file.name):
                self._places[name] = place, length
                place += length
                self.n_lines += 1
            if place < self._size():
                self._file.truncate(place)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[str]:
        """The tasks' ids, in the order of their last lines."""
        return iter(sorted(self._places, key=self._places.__getitem__))

    def __contains__(self, task_id: object) -> bool:
        return str(task_id) in self._places

    def __getitem__(self, task_id: object) -> Record:
        place, length = self._places[str(task_id)]
        return dict(json.loads(os.pread(self._file.fileno(), length, place)))

    def since(self, n_lines: int) -> Iterator[Record]:
        """Every record after the first `n_lines`, even one that a later line has replaced."""
        with Path(self._file.name).open("rb") as file:
            yield from map(json.loads, islice(file, n_lines, self.n_lines))

    def snapshot(self) -> Self:
        """For reading, unchanged by what is appended later."""
        frozen = copy.copy(self)
        frozen._places = self._places.copy()
        return frozen

    def append(self, record: Record) -> None:
        """The line is on disk if this returns, and is not in the file if it raises."""
        line = json.dumps(record, default=str).encode() + b"\n"
        with self._locked(), writing(self._file.name):
            place = self._size()
            append_whole(self._file, line)
            try:
                os.fsync(self._file.fileno())
            except OSError:  # some file systems say only now that they are full
                os.ftruncate(self._file.fileno(), place)
                raise
        self._places[str(record["item"]["id"])] = place, len(line)
        self.n_lines += 1  # last, so that a snapshot counts no line that it lacks

    def close(self) -> None:
        self._file.close()

    def _size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    @contextmanager
    def _locked(self) -> Iterator[None]:
        if self._shared:
            fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            if self._shared:
                fcntl.flock(self._file, fcntl.LOCK_UN)


def decisions_in(path: Path) -> dict[str, Record]:
    """The last line of each task that a person has dealt with. Another process may hold the journal."""
    found: dict[str, Record] = {}
    with suppress(FileNotFoundError), path.open("rb") as file:
        for name, record, _ in _parsed(file, path):
            if name in found or record.get("reviewed") or record["item"].get("decisions"):
                found[name] = record
    return found


def _parsed(lines: Iterable[bytes], path: object) -> Iterator[tuple[str, Record, int]]:
    """The id, record and length of each whole line."""
    for number, line in enumerate(lines, 1):
        if not line.endswith(b"\n"):
            return
        try:
            record = json.loads(line)
            name = str(record["item"]["id"])
        except (ValueError, KeyError, TypeError):
            raise HiveError(
                f"line {number} of {path} is damaged. Delete it, and its task is run again."
            ) from None
        yield name, record, len(line)
