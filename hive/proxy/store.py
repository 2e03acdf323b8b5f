"""A proxy's store: a private folder, with a folder for each job, so that deleting that one forgets the job.

The proxy writes a job's answers and state in one transaction. Other commands may read it meanwhile.
"""

import hashlib
import json
import math
import secrets
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from hive.core.errors import HiveError, brief
from hive.core.files import require_format, write_whole
from hive.proxy.records import About, Answer, Drawn, Status

FORMAT = 1
MARK, BOOK, HELD = "store.json", "job.sqlite", "held"
MOST_ANSWERS, MOST_CHARACTERS = 10_000, 16_000_000  # that one job keeps. The oldest go first
MOST_DRAWN = 500
TABLES = """
PRAGMA journal_mode = WAL;
CREATE TABLE parts (name TEXT PRIMARY KEY, json TEXT);
CREATE TABLE answers (text TEXT UNIQUE, value TEXT, is_fair INT, number INTEGER PRIMARY KEY);
CREATE TABLE drawn (draw REAL PRIMARY KEY, text TEXT, ours TEXT, theirs TEXT, is_audited INT);
CREATE TABLE judged (text TEXT PRIMARY KEY, value TEXT);
"""
ABOUT, STATUS = TypeAdapter(About), TypeAdapter(Status)


def is_store(folder: Path) -> bool:
    return (folder / MARK).is_file()


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            stored = json.loads((folder / MARK).read_bytes())
            require_format(folder / MARK, stored["version"], FORMAT)
            self.upstream: str = stored["upstream"]
            self.salt, self.token = bytes.fromhex(stored["salt"]), str(stored["token"])  # for the console
        except (FileNotFoundError, NotADirectoryError):
            raise HiveError(f"{folder} is not the store of a `hive proxy`") from None
        except (ValueError, LookupError, TypeError):
            raise HiveError(f"{folder / MARK} is damaged. Use another --store.") from None

    @classmethod
    def made(cls, folder: Path, upstream: str) -> "Store":
        """Or opened, if it is there. What was proved of one endpoint says nothing of another."""
        if not is_store(folder):
            if folder.exists() and (folder.is_file() or any(folder.iterdir())):
                raise HiveError(f"{folder} holds other files. Give --store a new folder.")
            folder.mkdir(parents=True, exist_ok=True)
            own = {"upstream": upstream, "salt": secrets.token_hex(16), "token": secrets.token_urlsafe(24)}
            folder.chmod(0o700)
            write_whole(folder / MARK, json.dumps({"version": FORMAT, **own}) + "\n")
            (folder / MARK).chmod(0o600)
        if (store := cls(folder)).upstream != upstream:
            raise HiveError(f"{folder} holds the calls to {store.upstream}. Use another --store.")
        return store

    def books(self) -> list["Book"]:
        return [Book(path.parent) for path in sorted(self.folder.glob(f"*/{BOOK}"))]

    def book(self, name: str) -> "Book":
        if found := [book for book in self.books() if book.name == name]:
            return found[0]
        raise HiveError(f"there is no job {brief(name, 40)}. `hive store {self.folder}` lists them.")

    def book_for(self, about: About) -> "Book":
        """It need not exist yet."""
        named = json.dumps([about.owner, about.family, about.template])
        return Book(self.folder / hashlib.sha256(named.encode()).hexdigest()[:12])


class Book:
    """All that is kept of one job. Any thread may use it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name

    def create(self, about: About) -> None:
        self.forget()  # whatever a kill left of an earlier one
        self.folder.mkdir(0o700)
        (partial := self.folder / f"{BOOK}.part").touch(0o600)
        with closing(sqlite3.connect(partial)) as db, db:
            db.executescript(TABLES)
            db.execute("INSERT INTO parts VALUES ('about', ?)", [ABOUT.dump_json(about).decode()])
        partial.replace(self.folder / BOOK)

    def forget(self) -> None:
        (self.folder / BOOK).unlink(missing_ok=True)  # first, so that a running proxy writes no more
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder)

    @property
    def exists(self) -> bool:
        return (self.folder / BOOK).exists()

    @property
    def is_held(self) -> bool:
        """In shadow: it learns and is tested, and the upstream answers every call."""
        return (self.folder / HELD).exists()

    def hold(self, is_held: bool) -> None:
        if is_held:
            (self.folder / HELD).touch(0o600)
        else:
            (self.folder / HELD).unlink(missing_ok=True)

    @cached_property
    def about(self) -> About:
        return ABOUT.validate_json(self.part("about"))

    def status(self) -> Status:
        return STATUS.validate_json(self.part("status") or "{}")

    def part(self, name: str) -> str:
        with self._open() as db:
            [stored] = db.execute("SELECT json FROM parts WHERE name = ?", [name]).fetchone() or [""]
        return str(stored)

    def answers(self) -> list[Answer]:
        with self._open() as db:
            rows = db.execute("SELECT * FROM answers ORDER BY number")
            return [Answer(text, json.loads(value), bool(is_fair), n) for text, value, is_fair, n in rows]

    def drawn(self) -> list[Drawn]:
        """The lowest draws first, so that any number of the first are a fair sample."""
        with self._open() as db:
            rows = db.execute("SELECT * FROM drawn ORDER BY draw")
            return [Drawn(d, text, json.loads(a), json.loads(b), bool(own)) for d, text, a, b, own in rows]

    def judged(self) -> dict[str, Any]:
        """People's values, by their texts."""
        with self._open() as db:
            return {text: json.loads(value) for text, value in db.execute("SELECT * FROM judged")}

    def judge(self, text: str, value: Any) -> None:
        """None takes a person's value back."""
        with self._open() as db:
            db.execute("DELETE FROM judged WHERE text = ?", [text])
            if value is not None:
                db.execute("INSERT INTO judged VALUES (?, ?)", [text, json.dumps(value)])

    def examples(self, last: float = math.inf) -> list[Answer]:
        """What there is to learn from, up to a number. A person's value takes the place of the upstream's."""
        judged, answers = self.judged(), [one for one in self.answers() if one.number <= last]
        number = answers[-1].number if answers else 0
        own = [one._replace(value=judged.pop(one.text, one.value)) for one in answers]
        return own + [Answer(text, value, False, number) for text, value in judged.items()]

    def write(
        self,
        parts: dict[str, str],
        answers: Sequence[Answer] = (),
        drawn: Sequence[Drawn] = (),
        oldest: int = 0,
    ) -> None:
        """All of it or none. It deletes the answers before the number `oldest`."""
        with self._open() as db:
            db.executemany("REPLACE INTO parts VALUES (?, ?)", parts.items())
            rows = (one._replace(value=json.dumps(one.value)) for one in answers)
            db.executemany("REPLACE INTO answers VALUES (?, ?, ?, ?)", rows)
            db.execute("DELETE FROM answers WHERE number < ?", [oldest])
            kept = (one._replace(ours=json.dumps(one.ours), theirs=json.dumps(one.theirs)) for one in drawn)
            db.executemany("REPLACE INTO drawn VALUES (?, ?, ?, ?, ?)", kept)
            last = "SELECT draw FROM drawn ORDER BY draw LIMIT 1 OFFSET ?"
            db.execute(f"DELETE FROM drawn WHERE draw >= ({last})", [MOST_DRAWN])

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            path = f"{(self.folder / BOOK).absolute().as_uri()}?mode=rw"
            with closing(sqlite3.connect(path, uri=True)) as db, db:
                yield db
        except sqlite3.Error as error:
            raise HiveError(f"the job in {self.folder} cannot be used: {error}") from None
