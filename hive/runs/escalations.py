"""The lines of escalation.jsonl: each task that went past the first tier's checks, and how it ended."""

import fcntl
import json
import os
from pathlib import Path
from typing import Any

from hive.checks.schema import as_json_schema
from hive.core.errors import HiveError
from hive.core.files import append_whole, writing
from hive.core.task import Task
from hive.runs.manifest import FORMAT

RESOLUTION = ("ok", "status", "tier", "answer", "checks_run", "findings", "decisions")


def given_to(task: Task) -> dict[str, Any]:
    """Those that it has of the fields that only a few kinds read."""
    names = ("source", "labels", "tools", "tool_choice")
    return {name: value for name in names if (value := getattr(task, name)) is not None}


def escalation(task: Task, item: dict[str, Any], **more: Any) -> str:
    """A result's line, or "" if the task was not escalated, abstained on or put to a person."""
    if item["verdict"] not in ("escalated", "abstained") and not item.get("decisions"):
        return ""
    asked = {
        name: getattr(task, name) for name in ("prompt", "system", "kind", "tests", "prelude")
    } | given_to(task)
    line: dict[str, Any] = {
        "version": FORMAT,
        "id": item["id"],
        "task": asked | {"schema": None if task.schema is None else as_json_schema(task.schema)},
    }
    line = with_outcome(line, item)
    shown = {"images": [image.name for image in task.images], "passages": item.get("passages")}
    line |= {name: value for name, value in shown.items() if value}
    return json.dumps(line | more, default=str) + "\n"


def with_outcome(line: dict[str, Any], item: dict[str, Any]) -> dict[str, Any]:
    return line | {"attempts": item["attempts"], "resolution": {name: item.get(name) for name in RESOLUTION}}


def rewrite(path: Path, task: Task, item: dict[str, Any]) -> None:
    """Gives a task a new line, and blanks its old one in place, since others may be appending."""
    opening = json.dumps({"version": FORMAT, "id": item["id"]}).removesuffix("}").encode() + b","
    path.touch()
    with writing(path), path.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        old = [
            (file.tell() - len(line), len(line))
            for line in iter(file.readline, b"")
            if line.startswith(opening)
        ]
        append_whole(file, escalation(task, item).encode())
        for start, size in old:
            os.pwrite(file.fileno(), b" " * (size - 1), start)
        os.fsync(file.fileno())


def append(path: Path, lines: str) -> None:
    """Several processes may share the file."""
    try:
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            append_whole(file, lines.encode())
            if '"action"' in lines and path.is_file():  # a person's work cannot be done again
                os.fsync(file.fileno())
    except OSError as error:
        raise HiveError(f"cannot write to the log {path}: {error.strerror}") from None
