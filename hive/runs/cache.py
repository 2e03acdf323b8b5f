"""Served answers, kept in SQLite for whoever asks the same again. A hit is checked like a new draft.

Each row is sealed with a hash of all that it holds, its key included, so damage can only give a miss.
"""

import hashlib
import json
import sqlite3
import time
import warnings
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import astuple, replace
from os import PathLike
from pathlib import Path

from hive.cascade.human import PERSON
from hive.cascade.ladder import Cascade
from hive.cascade.scorers import by_checks
from hive.checks.schema import as_json_schema
from hive.core.errors import HiveError, TaskError
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Steps
from hive.core.kind import kind_of
from hive.core.records import Attempt, Draft, Field, Place, Score, Splice
from hive.core.result import Result
from hive.core.task import Task
from hive.runs.wording import gist, is_prose, survives_trimming

FORMAT = 3  # format 1 had no confidence, fields or seals
MARK, MARK_OFFSET = b"hive", 68  # SQLite's application id, and its place in the file
CHANCE = b"chance"  # begins the key of an answer whose confidence a judge gave
BUSY_SECONDS = 5  # to open it
BUSY_MS = 200  # later, when every other task would wait too
TABLE = """CREATE TABLE answers (key BLOB PRIMARY KEY, tier INTEGER, model TEXT, text TEXT, splices TEXT,
confidence REAL, fields TEXT, seal BLOB)"""
DAMAGE = (sqlite3.Error, UnicodeError, MemoryError)  # what a damaged file makes sqlite3 raise


class Cache:
    """One thread at a time may use it. A file that is damaged, or that fails later, only gives misses."""

    def __init__(self, path: str | PathLike[str], ladder: Sequence[Fingerprint], cascade: Cascade) -> None:
        models = [astuple(replace(model, name="")) for model in ladder]
        gates = [gate.describe().get("sha256") for gate in cascade.gates if not gate.picks]
        self._picking = [(gate.describe()["sha256"], gate) for gate in cascade.gates if gate.picks]
        self._models = hashlib.sha256(repr((models, gates)).encode()).hexdigest()
        try:
            self._db = _connect(path)
        except DAMAGE as error:
            if not _is_marked(Path(path)):
                raise HiveError(f"cannot use {path} as a cache: {error}") from None
            way_out = "If it is damaged, delete it."
            warnings.warn(
                f"cannot use the cache {path} ({error}), so it gives no hits. {way_out}", stacklevel=2
            )
            self._db = _connect(":memory:")

    def get(self, cascade: Cascade, task: Task) -> Steps[Attempt | None]:
        keys = self._keys(cascade, task)
        judged = self._row(CHANCE + keys[0]) if keys and cascade.gates else None
        if not (row := judged or next(filter(None, map(self._row, keys)), None)):
            return None
        tier, model, text, stored, confidence, fields = row
        # Without its splices, a value that hive put in would count as one that it had checked.
        splices = tuple(Splice(tuple(span), replaced) for span, replaced in json.loads(stored))
        is_persons = tier >= len(cascade.tiers)
        draft = Draft(
            text, started_at=time.time(), splices=splices, fields=_unpacked(fields), by_person=is_persons
        )
        task = cascade.with_threshold(task)
        with suppress(TaskError):  # the loop will meet it too, and report it
            attempt = yield from by_checks(cascade.checker, task, Attempt("cache", tier, model, draft), [])
            is_sure = (
                is_persons or attempt.report.is_tested or (confidence or 0) >= cascade.min_confidence(task)
            )
            return (
                replace(attempt, sureness=confidence, score=Score(tier, confidence) if judged else None)
                if attempt.clean and is_sure and not attempt.findings
                else None
            )
        return None

    def put(self, cascade: Cascade, task: Task, result: Result) -> None:
        """An answer that is doubted, or is only the best that a limit left time for, is not kept."""
        if result.served is None or not result.ok or result.findings or result.stopped_by:
            return
        served = result.attempts[result.served]
        if keys := self._keys(cascade, task):
            splices = json.dumps(list(map(astuple, served.splices)))
            fields = json.dumps([[place, *astuple(leaf)[:4]] for place, leaf in served.report.leaves.items()])
            key = keys[0] if result.p_correct is None else CHANCE + keys[0]
            row = key, served.tier, served.model, served.text, splices, result.confidence, fields
            with suppress(*DAMAGE):
                self._db.execute("DELETE FROM answers WHERE key = ?", [CHANCE + keys[0]])  # it is read first
                self._db.execute("REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*row, _seal(*row)))

    def close(self) -> None:
        self._db.close()

    def _row(self, key: bytes) -> tuple[int, str, str, str, float | None, str | None] | None:
        with suppress(*DAMAGE):
            query = "SELECT tier, model, text, splices, confidence, fields, seal FROM answers WHERE key = ?"
            for *row, seal in self._db.execute(query, [key]).fetchall():
                if seal == _seal(key, *row):
                    return tuple(row)
        return None

    def _keys(self, cascade: Cascade, task: Task) -> list[bytes]:
        """Where an answer is stored, and then where format 1 stored it. A sample has no key."""
        settings = cascade.settings
        if settings.temperature if task.temperature is None else task.temperature:
            return []
        if task.sampling or task.opening:  # no entry holds what these ask for
            return []
        shown = [image.sha256 for image in task.images], [(p.file, p.text) for p in task.passages or ()]
        try:
            schema = None if task.schema is None else as_json_schema(task.schema)
        except Exception:  # the loop will say what is wrong with it
            return []
        wanted: tuple[object, ...] = (
            task.kind,
            task.tests,
            task.prelude,
            schema,
            list(task.stop),
            task.max_tokens,
            task.extend,
        )
        if kind_of(task).composes:
            calls = [message.get("tool_calls") for message in task.messages]
            wanted += task.source, task.labels, task.tools, task.tool_choice, calls
        decoding = [*settings.stored("key").values(), *settings.stored("if changed").items()]
        keys = [
            hashlib.sha256(repr((self._models, decoding, asked, shown, wanted)).encode()).digest()
            for asked in _wordings(replace(task, passages=None) if task.passages else task)
        ]
        if not (judges := "".join(sha for sha, gate in self._picking if gate.covers(task))):
            return keys
        # `min_confidence` is then a chance, which the confidence of an answer that no judge read is not.
        return [judges.encode() + keys[0], *([] if cascade.min_confidence(task) else keys)]


def _wordings(task: Task) -> list[list[tuple[str, object]]]:
    """The forms of the prompt to look up. Only a kind that `ignores_typing` is matched loosely.

    Format 1 matched every kind loosely. Its wordings were lists, so an exact text cannot collide with one.
    """
    said = [(message["role"], message["content"]) for message in task.messages]
    if kind_of(task).ignores_typing and all(is_prose(text) for _, text in said):
        return [[(role, gist(text)) for role, text in said]]
    if all(survives_trimming(text) for _, text in said):
        return [said, [(role, [text.strip()]) for role, text in said]]
    return [said]


def _unpacked(fields: str | None) -> dict[Place, Field]:
    rows = json.loads(fields or "[]")
    return {tuple(place): Field(value, span and tuple(span), sure) for place, value, span, sure, _ in rows}


def _seal(*row: object) -> bytes:
    return hashlib.sha256(repr(row).encode()).digest()[:16]


def _is_marked(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        file.seek(MARK_OFFSET)
        return file.read(len(MARK)) == MARK
    return False


def forget(path: str | PathLike[str], typed: str) -> None:
    """Drops a person's answer from every task that has it, since a key depends on its request's settings."""
    try:
        with closing(_connect(path)) as db:
            db.execute("DELETE FROM answers WHERE model = ? AND text = ?", (PERSON, typed))
    except DAMAGE as error:
        raise HiveError(f"cannot change the cache {path} ({error}). If it is damaged, delete it.") from None


def _connect(path: str | PathLike[str]) -> sqlite3.Connection:
    db = sqlite3.connect(path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        with db:
            db.execute("BEGIN IMMEDIATE")  # another process may be making it too
            _prepare(db, path)
        with suppress(sqlite3.OperationalError):  # another process is making the same change
            db.execute("PRAGMA journal_mode=WAL")  # so that readers and the writer never wait
        db.execute("PRAGMA synchronous=NORMAL")
        db.execute(f"PRAGMA busy_timeout={BUSY_MS}")
    except BaseException:
        db.close()
        raise
    return db


def _prepare(db: sqlite3.Connection, path: object) -> None:
    application, version = db.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
    if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
        db.execute(TABLE)
        db.execute(f"PRAGMA application_id={int.from_bytes(MARK)}")
    elif application != int.from_bytes(MARK):
        raise HiveError(f"{path} is some other program's database. Name another file as the cache.")
    elif version == FORMAT:
        return
    elif version == 1:
        db.create_function("sealed", 7, _seal)
        for column in ("confidence REAL", "fields TEXT", "seal BLOB"):
            db.execute(f"ALTER TABLE answers ADD COLUMN {column}")
        db.execute("UPDATE answers SET seal = sealed(key, tier, model, text, splices, confidence, fields)")
    else:
        raise HiveError(f"{path} is a cache of format {version}, and this hive reads formats 1 and {FORMAT}")
    db.execute(f"PRAGMA user_version={FORMAT}")
