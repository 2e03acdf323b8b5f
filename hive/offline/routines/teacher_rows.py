"""Rows whose keys a teacher gave, and the places that hold them: a routine's folder, a run and a store.

Such a row has the column `taught_by`, an object with these members. Only the first is needed.

    model     the teacher's name
    question  a digest of what it was asked, so that answers to two questions are never mixed
    kind      "label", if the key is one
    outcome   why the row has no key: see `Outcome`
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from hive.core.errors import HiveError
from hive.core.settings import is_url
from hive.core.task import Task
from hive.offline.columns import Row
from hive.offline.rows import as_row
from hive.proxy.store import Book, Store
from hive.runs.journal import JOURNAL, last_lines
from hive.runs.manifest import routine_in
from hive.runs.results import is_open

FILE, MARK = "taught.jsonl", "taught_by"
AND = " + "  # between the models of a ladder


class Outcome(StrEnum):
    UNUSABLE = "unusable"  # it is no label, or does not fit the schema
    REFUSED = "refused"  # likewise, but it cost nothing, so the text may be sent again
    LOST = "lost"  # it may have been paid for, and never came
    UNSENT = "unsent"  # the line before, which says that it is lost, is taken back


class Teacher(NamedTuple):
    model: str
    question: str

    def row(self, cells: Mapping[str, Any], key: Any, place: str = "", **notes: Any) -> Row:
        own = {name: note for name, note in notes.items() if note}
        return as_row({**cells, "expect": key, MARK: self._asdict() | own}, place)


def notes_of(row: Row) -> dict[str, Any]:
    """Empty, unless the row is a teacher's."""
    notes = row.get(MARK)
    return notes if isinstance(notes, dict) and isinstance(notes.get("model"), str) else {}


def teacher_of(row: Row) -> Teacher | None:
    return Teacher(notes["model"], str(notes.get("question", ""))) if (notes := notes_of(row)) else None


def model_name(described: Mapping[str, Any]) -> str:
    """From a tier's description. An endpoint's price and the variable of its key are no part of it."""
    spec = str(described["spec"])
    return f"{spec.partition('#')[0].rstrip('/')}#{described['type']}" if is_url(spec) else spec


def digest_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def kept_rows(path: Path) -> dict[str, Row]:
    """Of a routine's own file, by their ids. The last line for a text counts, if a crash did not cut it."""
    rows: dict[str, Row] = {}
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    row = as_row(json.loads(line), f"{path.name}, line {number}")
                    rows[notes_of(row)["id"]] = row
            except (ValueError, KeyError, TypeError, RecursionError):
                if line.endswith(b"\n"):
                    raise HiveError(f"line {number} of {path} is damaged. Delete that line.") from None
    return {name: row for name, row in rows.items() if notes_of(row).get("outcome") != Outcome.UNSENT}


def rows_of_run(folder: Path) -> Iterator[Row]:
    """The labels and the JSON that its models gave. A routine's own answers are never keys."""
    with suppress(OSError, ValueError, LookupError, TypeError):  # which make it no run of models
        manifest = json.loads((folder / "manifest.json").read_bytes())
        if routine_in(manifest) or manifest.keys() & {"compares", "collected"}:
            return
        shared = manifest["task_set"].get("shared", {})
        question = digest_of(shared.get("labels"), shared.get("schema"), None)
        teacher = Teacher(AND.join(map(model_name, manifest["models"])), question)
        for name, record in last_lines(folder / JOURNAL).items():
            task, item = Task(**record["task"]), record["item"]
            if task.labels or task.schema:
                is_cut = item["stopped_by"] not in (None, "task")
                outcome = is_open(item) and (Outcome.LOST if is_cut else Outcome.UNUSABLE)
                cells, key = {"text": task.source or task.question}, None if outcome else item["value"]
                notes = {"kind": task.labels and "label", "outcome": outcome, "is_of_run": True}
                yield teacher.row(cells, key, f"{folder.name}, task {name}", **notes)


def rows_of_job(book: Book) -> Iterator[Row]:
    """A call that went upstream because hive was unsure is a hard case."""
    model = {"spec": Store(book.folder.parent).upstream, "type": book.about.frame.get("model", "default")}
    teacher, judged = Teacher(model_name(model), book.name), book.judged()
    for one in book.examples():
        yield teacher.row(
            {"text": one.text},
            one.value,
            f"{book.name}, answer {one.number}",
            kind=isinstance(one.value, str) and "label",
            is_hard=not one.is_fair,
            is_judged=one.text in judged,
        )
