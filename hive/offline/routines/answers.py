"""A teacher's answers in a routine's folder, and what they have cost."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from hive.core.errors import HiveError
from hive.core.files import append_whole, write_whole, writing
from hive.core.records import FREE, Usage
from hive.core.settings import Settings
from hive.offline.columns import Row
from hive.offline.routines.teacher_rows import FILE, Outcome, kept_rows, notes_of


class Answers:
    """A folder's taught.jsonl. One process at a time may hold it."""

    def __init__(self, folder: Path) -> None:
        self.path, self._folder = folder / FILE, os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.rows = {notes_of(row)["id"]: row for row in _kept_in(folder)}
            self._tidy()  # a crash may have cut its last line
        except BaseException as error:
            os.close(self._folder)
            if isinstance(error, BlockingIOError):
                raise HiveError(f"another `hive learn` is writing to {folder}") from None
            raise

    def add(self, row: Row) -> None:
        with writing(self.path), self.path.open("ab") as file:
            append_whole(file, _line(row).encode())
        self.rows[notes_of(row)["id"]] = row
        if notes_of(row).get("outcome") == Outcome.UNSENT:
            del self.rows[notes_of(row)["id"]]

    def close(self) -> None:
        with suppress(OSError):  # it is whole as it is
            self._tidy()
        os.close(self._folder)

    def _tidy(self) -> None:
        if self.path.exists():
            write_whole(self.path, "".join(_line(self.rows[name]) for name in sorted(self.rows)))


def _line(row: Row) -> str:
    return json.dumps(row, ensure_ascii=False).encode(errors="backslashreplace").decode() + "\n"


def _kept_in(folder: Path) -> list[Row]:
    return list(kept_rows(folder / FILE).values()) if (folder / FILE).is_file() else []


def spent_in(folder: Path) -> Usage:
    costs = map(notes_of, _kept_in(folder))
    return sum((Usage(cost.get("tokens", 0), usd=cost.get("usd", 0)) for cost in costs), FREE)


@contextmanager
def pointing_to(folder: Path) -> Iterator[None]:
    """An error tells how to use the answers that have been paid for."""
    try:
        yield
    except HiveError as error:
        kept = f"{folder} keeps a teacher's answers: add it to the examples, and none is paid for again."
        if kept not in str(error) and any(row.get("expect") is not None for row in _kept_in(folder)):
            error.args = (f"{str(error).rstrip('.')}. {kept}",)
        raise


def with_less(settings: Settings, spent: Usage) -> Settings:
    """A budget is for all that goes into one folder, however often the command is given."""
    usd, tokens = settings.budget_usd, settings.budget_tokens
    return replace(
        settings,
        budget_usd=usd and max(usd - spent.usd, 0),
        budget_tokens=tokens and max(tokens - spent.tokens, 1),
    )
