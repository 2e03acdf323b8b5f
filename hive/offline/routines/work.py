"""Keeps what models have made for a routine that is being learnt, so that it can be stopped and resumed."""

import hashlib
import sqlite3
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from hive.core.errors import HiveError
from hive.core.interfaces import Progress

FILE = "unfinished.sqlite"
SAVE_EVERY = 1  # seconds


def key_of(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


class Work:
    """One process at a time may hold it."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        self._path, self._progress = folder / FILE, progress
        self._store = sqlite3.connect(self._path, timeout=0)
        try:
            self._store.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS made (key BLOB PRIMARY KEY, value BLOB); COMMIT;"
            )
        except sqlite3.Error as error:
            self._store.close()
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise HiveError(f"another `hive learn` is writing to {folder}") from None
            raise HiveError(f"{self._path} cannot be used ({error}). Delete it, to start afresh.") from None

    def ensure(
        self, label: str, keys: Sequence[bytes], make: Callable[[list[int]], Iterable[tuple[int, bytes]]]
    ) -> None:
        """`make` is given the places of the keys that are missing, and yields each place with its value."""
        has = "SELECT 1 FROM made WHERE key = ?"
        due = [n for key, n in {k: n for n, k in enumerate(keys)}.items() if not self._one(has, key)]
        done, saved = len(keys) - len(due), time.monotonic()
        if keys:
            self._progress(label, done, len(keys))
        try:
            for place, value in make(due) if due else ():
                self._store.execute("INSERT INTO made VALUES (?, ?)", (keys[place], value))
                self._progress(label, done := done + 1, len(keys))
                if time.monotonic() - saved > SAVE_EVERY:
                    self._store.commit()
                    saved = time.monotonic()
        except sqlite3.Error as error:
            raise HiveError(f"cannot write to {self._path}: {error}") from None
        finally:
            self._store.commit()

    def __getitem__(self, key: bytes) -> bytes:
        return self._one("SELECT value FROM made WHERE key = ?", key)[0]

    def _one(self, query: str, key: bytes) -> tuple[bytes]:
        return self._store.execute(query, (key,)).fetchone()  # type: ignore[no-any-return]

    def discard(self) -> None:
        self._path.unlink()

    def close(self) -> None:
        self._store.close()
