"""Keeps what models have made for a routine that is being learnt, so that it can be stopped and resumed."""

import hashlib
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from hive.core.errors import HiveError
from hive.core.files import DiskFull
from hive.core.interfaces import Progress

FILE = "unfinished.sqlite"
SAVE_EVERY = 1  # seconds


def key_of(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()


class Work:
    """One process at a time may hold it."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        self._path, self._progress = folder / FILE, progress
        with self._explaining(), ExitStack() as on_failure:
            self._store = on_failure.enter_context(closing(sqlite3.connect(self._path, timeout=0)))
            self._store.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE;"
                "CREATE TABLE IF NOT EXISTS made (key BLOB PRIMARY KEY, value BLOB); COMMIT;"
            )
            on_failure.pop_all()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = error.sqlite_errorcode & 0xFF  # without its detail
            if code == sqlite3.SQLITE_BUSY:
                raise HiveError(f"another `hive learn` is writing to {self._path.parent}") from None
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN):
                raise DiskFull(self._path, error) from None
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
        with self._explaining(), ExitStack() as at_the_end:
            at_the_end.callback(self._store.commit)  # on Ctrl-C too
            for place, value in make(due) if due else ():
                self._store.execute("INSERT INTO made VALUES (?, ?)", (keys[place], value))
                self._progress(label, done := done + 1, len(keys))
                if time.monotonic() - saved > SAVE_EVERY:
                    self._store.commit()
                    saved = time.monotonic()

    def __getitem__(self, key: bytes) -> bytes:
        return self._one("SELECT value FROM made WHERE key = ?", key)[0]

    def _one(self, query: str, key: bytes) -> tuple[bytes]:
        return self._store.execute(query, (key,)).fetchone()  # type: ignore[no-any-return]

    def discard(self) -> None:
        self._path.unlink()

    def close(self) -> None:
        self._store.close()
