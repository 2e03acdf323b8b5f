"""Served answers, kept in SQLite for whoever asks the same again. A hit is checked like a new draft."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from os import PathLike

from hive.cascade.loop import Cascade
from hive.core.errors import HiveError, TaskError
from hive.core.fingerprint import Fingerprint
from hive.core.records import Attempt, Draft, Result, Splice
from hive.core.task import Task
from hive.runs.wording import gist

FORMAT, APPLICATION = 1, 0x68697665  # "hive"
BUSY_SECONDS = 5  # to open it
BUSY_MS = 200  # later, when every other task would wait too
SETTINGS = ("effort", "strategy", "max_tokens", "repairs", "thinking", "shadow", "lambda_")
TABLE = "CREATE TABLE answers (key BLOB PRIMARY KEY, tier INTEGER, model TEXT, text TEXT, splices TEXT)"


class Cache:
    """One thread at a time may use it. A file that fails after it was opened only stops giving hits."""

    def __init__(self, path: str | PathLike[str], ladder: Sequence[Fingerprint], cascade: Cascade) -> None:
        models = [astuple(replace(model, name="")) for model in ladder]
        gates = [gate.describe().get("sha256") for gate in cascade.gates]
        self._models = hashlib.sha256(repr((models, gates)).encode()).hexdigest()
        try:
            self._db = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            try:
                self._open(path)
            except BaseException:
                self.close()
                raise
        except sqlite3.Error as error:
            raise HiveError(f"cannot use {path} as a cache: {error}") from None

    def _open(self, path: object) -> None:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")  # another process may be making it too
            if not self._db.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in (
                    TABLE,
                    f"PRAGMA application_id={APPLICATION}",
                    f"PRAGMA user_version={FORMAT}",
                ):
                    self._db.execute(statement)
            marks = "SELECT * FROM pragma_application_id, pragma_user_version"
            application, version = self._db.execute(marks).fetchone()
        if application != APPLICATION:
            raise HiveError(f"{path} is some other program's database. Name another file as the cache.")
        if version != FORMAT:
            raise HiveError(f"{path} is a cache of format {version}, and this hive reads format {FORMAT}")
        with suppress(sqlite3.OperationalError):  # another process is making the same change
            self._db.execute("PRAGMA journal_mode=WAL")  # so that readers and the writer never wait
        self._db.execute("PRAGMA synchronous=NORMAL")
        self._db.execute(f"PRAGMA busy_timeout={BUSY_MS}")

    def get(self, cascade: Cascade, task: Task) -> Attempt | None:
        with suppress(sqlite3.Error, TaskError, ValueError, TypeError):
            query = "SELECT tier, model, text, splices FROM answers WHERE key = ?"
            for tier, model, text, stored in self._db.execute(query, [self._key(cascade, task)]).fetchall():
                # Without its splices, a value that hive put in would count as one that it had checked.
                splices = tuple(Splice(tuple(span), replaced) for span, replaced in json.loads(stored))
                draft = Draft(text, started_at=time.time(), splices=splices)
                attempt = Attempt("cache", tier, model, draft, cascade.checker.inspect(task, draft))
                return attempt if attempt.clean else None
        return None

    def put(self, cascade: Cascade, task: Task, result: Result) -> None:
        """An answer that is doubted, or is only the best that a limit left time for, is not kept."""
        if result.served is None or not result.ok or result.findings or result.stopped_by:
            return
        served = result.attempts[result.served]
        row = served.tier, served.model, served.text, json.dumps(list(map(astuple, served.splices)))
        with suppress(sqlite3.Error, UnicodeError):
            if key := self._key(cascade, task):
                self._db.execute("REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", (key, *row))

    def close(self) -> None:
        self._db.close()

    def _key(self, cascade: Cascade, task: Task) -> bytes | None:
        """None, which matches no row, where the caller asks for a sample."""
        settings = cascade.settings
        if settings.temperature if task.temperature is None else task.temperature:
            return None
        bare = replace(task, passages=None) if task.passages else task
        asked = [(one["role"], gist(one["content"])) for one in bare.messages]
        shown = [one.sha256 for one in task.images], [(one.file, one.text) for one in task.passages or ()]
        try:
            schema = cascade.checker.schema(task)
        except Exception:  # the loop will say what is wrong with it
            return None
        wanted = task.kind, task.tests, task.prelude, schema, list(task.stop), task.max_tokens, task.extend
        parts = self._models, [getattr(settings, name) for name in SETTINGS], asked, shown, wanted
        return hashlib.sha256(repr(parts).encode()).digest()
