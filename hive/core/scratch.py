"""Tables that grow with a file's rows, kept on disk so that memory does not."""

import threading
import weakref
from typing import Any

from hive.core.files import DiskFull


class Scratch:
    """A private database. Its file has no name, so nothing else reaches it, even after a crash."""

    def __init__(self, what: str, *tables: str) -> None:
        """`what` names its content in an error."""
        import sqlite3  # which `import hive` does without

        self._what, self._lock, self._failure = what, threading.Lock(), sqlite3.DatabaseError
        self._database = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        for statement in ("PRAGMA journal_mode = OFF", *tables, "BEGIN"):  # nothing is ever committed
            self.run(statement)

    def run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except self._failure as error:
            raise DiskFull(f"{self._what} in the temporary folder", error) from None


class Names:
    """A set of tasks' ids."""

    def __init__(self) -> None:
        self._scratch = Scratch("the tasks' ids", "CREATE TABLE names (name PRIMARY KEY) WITHOUT ROWID")

    def __contains__(self, task_id: object) -> bool:
        return bool(self._scratch.run("SELECT 1 FROM names WHERE name = ?", key_of(task_id)))

    def add(self, task_id: object) -> None:
        self._scratch.run("INSERT OR IGNORE INTO names VALUES (?)", key_of(task_id))


def key_of(task_id: object) -> bytes:
    """An id from a JSON file may hold half a character, which SQLite's text cannot."""
    return str(task_id).encode(errors="surrogatepass")
