"""escalation.jsonl, or `--log`: each task that went past the first tier's checks, and how it ended.

Where a journal stands beside the log, a person's decisions reach the journal first, and the log follows.
"""

import fcntl
import json
import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hive.checks.schema import as_json_schema
from hive.core.errors import HiveError, TaskError
from hive.core.files import append_whole, writing
from hive.core.task import Task
from hive.runs.journal import JOURNAL, Record, decisions_in
from hive.runs.manifest import FORMAT

LOG = "escalation.jsonl"
RESOLUTION = ("ok", "status", "tier", "answer", "checks_run", "findings", "decisions")


def given_to(task: Task) -> dict[str, Any]:
    """Those that it has of the fields that only a few kinds read."""
    names = ("source", "labels", "tools", "tool_choice")
    return {name: value for name in names if (value := getattr(task, name)) is not None}


def record_of(task: Task, item: dict[str, Any]) -> Record:
    """A task and its result, as a journal holds them."""
    asked = {name: getattr(task, name) for name in ("prompt", "system", "kind", "tests", "prelude")}
    asked |= given_to(task) | {"schema": task.schema}
    if task.schema is not None:
        with suppress(TaskError):  # which is then the result's error
            asked["schema"] = as_json_schema(task.schema)
    images = {"images": [image.name for image in task.images]} if task.images else {}
    return {"version": FORMAT, "item": item, "task": asked, **images}


def is_escalated(item: dict[str, Any]) -> bool:
    """Or abstained on, or put to a person."""
    return item["verdict"] in ("escalated", "abstained") or bool(item.get("decisions"))


def line_of(record: Record, **more: Any) -> str:
    item = record["item"]
    line = {"version": FORMAT, "id": item["id"], "task": record["task"], "attempts": item["attempts"]}
    line["resolution"] = {name: item.get(name) for name in RESOLUTION}
    shown = {"images": record.get("images"), "passages": item.get("passages")}
    return json.dumps(line | {name: part for name, part in shown.items() if part} | more, default=str) + "\n"


def escalation(task: Task, item: dict[str, Any], **more: Any) -> str:
    """A result's line, or "" if it has none."""
    return line_of(record_of(task, item), **more) if is_escalated(item) else ""


def asked_in(line: dict[str, Any]) -> Record:
    """What a log's line has, and an older journal lacks."""
    return {name: line[name] for name in ("task", "images") if name in line}


def append(log: Path, lines: str) -> None:
    """Several processes may share the file."""
    try:
        with log.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            append_whole(file, lines.encode())
            if '"action"' in lines and log.is_file():  # a person's work cannot be done again
                os.fsync(file.fileno())
    except OSError as error:
        raise HiveError(f"cannot write to the log {log}: {error.strerror}") from None


def add(log: Path, task: Task, item: dict[str, Any]) -> None:
    """Logs a result, if it has a line. An answer that the gate's journal holds is served in any case."""
    try:
        if line := escalation(task, item):
            append(log, line)
    except HiveError as error:
        if str(item["id"]) not in decisions_in(gates_journal(log)):
            raise
        warnings.warn(f"{error}. The decision is in its journal.", stacklevel=2)


def gates_journal(log: Path) -> Path:
    """Where the live gate keeps the decisions that go to this log."""
    return Path(f"{log.resolve()}.journal")


def journals_of(log: Path) -> list[Path]:
    """Those that exist: its run's, and the live gate's."""
    is_of_run = log.name == LOG and log.with_name("manifest.json").exists()
    return [path for path in [*[log.with_name(JOURNAL)] * is_of_run, gates_journal(log)] if path.is_file()]


def current_lines(log: Path) -> Iterator[bytes]:
    """The log as it will be once it has every decision in its journals. Its lines keep their numbers."""
    decided = {name: r for path in journals_of(log) for name, r in decisions_in(path).items()}
    missing = dict(decided)
    with suppress(FileNotFoundError), log.open("rb") as file:
        for text in file:
            with suppress(ValueError, LookupError, TypeError, RecursionError):  # the reader names a bad line
                if decided and (name := str((line := json.loads(text))["id"])) in decided:
                    if missing.pop(name, None) is None:  # a crash came in the middle of `correct`
                        text = b"\n"
                    elif _is_behind(line, decided[name]):
                        text = line_of(asked_in(line) | decided[name]).encode()
            yield text
    yield from (line_of(record).encode() for record in missing.values() if "task" in record)


def correct(log: Path, records: list[Record]) -> None:
    """Gives each record its line. An outdated one is blanked in place, since others may be appending."""

    def opening(text: bytes) -> bytes:
        return text.partition(b', "task": ')[0]

    wanted = {opening(line_of(record).encode()): record for record in records}
    missing, outdated = dict(wanted), []
    log.touch()
    with writing(log), log.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        for text in iter(file.readline, b""):
            with suppress(ValueError, LookupError, TypeError):  # of another task, or damaged
                record = wanted[opening(text)]
                if _is_behind(json.loads(text), record):
                    outdated.append((file.tell() - len(text), len(text)))
                else:
                    del missing[opening(text)]
        append_whole(file, "".join(map(line_of, missing.values())).encode())
        for start, size in outdated:
            os.pwrite(file.fileno(), b" " * (size - 1), start)
        os.fsync(file.fileno())


def _is_behind(line: dict[str, Any], record: Record) -> bool:
    return bool(line["resolution"]["decisions"] != record["item"]["decisions"])
