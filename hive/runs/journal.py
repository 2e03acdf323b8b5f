"""An append-only file of finished tasks, one JSON line each. It is what survives `kill -9`."""

import fcntl
import json
import os
from pathlib import Path
from typing import Any

from hive.core.errors import HiveError
from hive.core.files import append_whole, writing


class Journal:
    """Only each line's place is kept in memory. One process at a time may hold the journal."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("a+b")
        self._places: dict[str, tuple[int, int]] = {}  # each line's start and length
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise HiveError(
                f"another run is writing to {path.parent}. Wait for it, or use another --out."
            ) from None

    def recover(self) -> None:
        """Finds the finished tasks, and drops a last line that a crash cut short."""
        place = self._file.seek(0)
        for number, line in enumerate(self._file, 1):
            if not line.endswith(b"\n"):
                self._file.truncate(place)
                break
            try:
                self._places[str(json.loads(line)["item"]["id"])] = place, len(line)
            except (ValueError, KeyError, TypeError):
                raise HiveError(
                    f"line {number} of {self._file.name} is damaged. Delete it, and its task is run again."
                ) from None
            place += len(line)

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, task_id: object) -> bool:
        return str(task_id) in self._places

    def __getitem__(self, task_id: object) -> dict[str, Any]:
        place, length = self._places[str(task_id)]
        return dict(json.loads(os.pread(self._file.fileno(), length, place)))

    def place(self, task_id: object) -> int:
        """Later records have later places."""
        return self._places[str(task_id)][0]

    def append(self, record: dict[str, Any]) -> None:
        place = os.fstat(self._file.fileno()).st_size
        with writing(self._file.name):
            append_whole(self._file, line := json.dumps(record).encode() + b"\n")
            os.fsync(self._file.fileno())
        self._places[str(record["item"]["id"])] = place, len(line)

    def close(self) -> None:
        self._file.close()
