"""An append-only file of JSON lines. It is what survives `kill -9`.

Each line is the whole state of one task, and the last line for an id counts. In a run or at the live gate:

    task      what was asked (journals from before it was added leave it to escalation.jsonl)
    item      the result, with its `id`
    reviewed  true, if the line is a person's decision or undoes one
    before    in a decision, the line that it replaces. An undo writes that line again
    reviewer  in a decision, who made it

A routine's large run writes most of its lines in the form of short.py.
"""

import copy
import fcntl
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import IO, Any, Self

from hive.core.errors import HiveError
from hive.core.files import append_whole, writing
from hive.core.scratch import Scratch, key_of

Record = dict[str, Any]
JOURNAL = "journal.jsonl"  # in a run's folder
SYNC_SECONDS = 1  # for which a line that is not urgent may wait for a later one, to reach the disk with it
LINES = "CREATE TABLE lines (name, number, place, length, PRIMARY KEY (name, number)) WITHOUT ROWID"

spaced = json.JSONEncoder(default=str).encode
packed = json.JSONEncoder(default=str, separators=(",", ":"), check_circular=False).encode


class Journal:
    """Its memory does not grow with its lines. Unless it is `shared`, one process at a time may hold it."""

    def __init__(self, path: Path | None, shared: bool = False) -> None:
        """With no path, it lasts only until it is closed."""
        self._file: IO[bytes] = path.open("a+b") if path else tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._shared = shared
        self._index = Scratch("a journal's index", LINES)
        self.n_lines, self._n_tasks, self._synced_at = 0, 0, 0.0
        self.whole: Callable[[Record], Record] = lambda line: line  # gives a short line's record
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
                self._note(name, place, length)
                place += length
            if place < self._size():
                self._file.truncate(place)

    def __len__(self) -> int:
        return self._n_tasks

    def __iter__(self) -> Iterator[str]:
        """The tasks' ids, in the order of their last lines."""
        names = "SELECT name FROM lines WHERE number < ? GROUP BY name ORDER BY max(number)"
        return (name.decode(errors="surrogatepass") for (name,) in self._index.run(names, self.n_lines))

    def __contains__(self, task_id: object) -> bool:
        return bool(self._lines_of(task_id))

    def __getitem__(self, task_id: object) -> Record:
        if not (record := self.get(task_id)):
            raise KeyError(task_id)
        return record

    def get(self, task_id: object) -> Record:
        """Empty if the task has no line."""
        return self._read(*lines[-1]) if (lines := self._lines_of(task_id)) else {}

    def replaced(self, task_id: object, n_lines: int) -> list[Record]:
        """The task's records that a line after the first `n_lines` has replaced."""
        lines = pairwise(self._lines_of(task_id))
        return [self._read(*line) for line, (next_number, *_) in lines if next_number >= n_lines]

    def since(self, n_lines: int) -> Iterator[Record]:
        """Every record after the first `n_lines`, even one that a later line has replaced."""
        with Path(self._file.name).open("rb") as file:
            yield from (self.whole(json.loads(line)) for line in islice(file, n_lines, self.n_lines))

    def snapshot(self) -> Self:
        """For reading, unchanged by what is appended later."""
        return copy.copy(self)

    def append(self, record: Record, is_urgent: bool = True, as_json: Callable[[Any], str] = spaced) -> None:
        """The line is in the file if this returns, and not if it raises. An urgent one is on disk too."""
        line = as_json(record).encode() + b"\n"
        with self._locked(), writing(self._file.name):
            place = self._size()
            append_whole(self._file, line)
            try:
                if is_urgent or time.monotonic() - self._synced_at > SYNC_SECONDS:
                    self.sync()
                self._note(record["item"]["id"], place, len(line))
            except OSError:  # some file systems say only now that they are full
                os.ftruncate(self._file.fileno(), place)
                raise

    def sync(self) -> None:
        os.fsync(self._file.fileno())
        self._synced_at = time.monotonic()

    def _note(self, task_id: object, place: int, length: int) -> None:
        is_new = task_id not in self
        self._index.run(
            "REPLACE INTO lines VALUES (?, ?, ?, ?)", key_of(task_id), self.n_lines, place, length
        )
        self._n_tasks += is_new
        self.n_lines += 1  # last, so that a snapshot counts no line that it lacks

    def _lines_of(self, task_id: object) -> list[tuple[int, int, int]]:
        lines = "SELECT number, place, length FROM lines WHERE name = ? AND number < ? ORDER BY number"
        return self._index.run(lines, key_of(task_id), self.n_lines)

    def _read(self, _: int, place: int, length: int) -> Record:
        return self.whole(json.loads(os.pread(self._file.fileno(), length, place).decode()))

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


def last_lines(path: Path) -> dict[str, Record]:
    """Of every task. Another process may hold the journal."""
    with path.open("rb") as file:
        return {name: record for name, record, _ in _parsed(file, path)}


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
