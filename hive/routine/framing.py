"""Puts a task as a routine's examples were put, and refuses one that was not certified in that form."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hive.core.errors import HiveError, TaskError
from hive.core.kind import taking
from hive.core.task import DEFAULT_KIND, IMPLYING, Task
from hive.routine.fields import FieldSpec, name_of, schema_of

OPTIONS = (*IMPLYING, "prelude", "system", "tool_choice")
KEPT = ("id", "checks", "timeout", "min_confidence")  # how it is decoded is the routine's own matter
SIGN = re.compile(r"[\W_](?!\d)")  # before a digit, one may change what a number means
BETWEEN, BLANK_LINES = "\n\n", re.compile(r"\n\s*\n")  # the first parts a row's columns


@dataclass(frozen=True)
class Tasks:
    """What the examples' tasks were like."""

    kinds: tuple[str, ...]
    shared: dict[str, Any] = field(default_factory=dict)  # the options that all had alike
    varying: tuple[str, ...] = ()  # and those that each had its own of
    has_turns: bool = False  # some were conversations


def blank_task(fields: Sequence[FieldSpec]) -> Task:
    """What every task of a routine that reads is, but for its text."""
    if fields[0].is_choice and not fields[0].place:
        return Task("", labels=list(map(name_of, fields[0].labels)))
    return Task("", source=".", schema=schema_of(fields))


def framed(task: Task, blank: Task | None, tasks: Tasks) -> Task:
    """A routine that generates has no `blank`."""
    kept = {name: getattr(task, name) for name in KEPT}
    if task.images:
        raise TaskError("a routine reads no images")
    if task.opening:
        raise TaskError("a routine cannot go on from an answer that was begun for it")
    try:
        made = _read(task, blank, kept) if blank else _generated(task, tasks, kept)
    except HiveError as error:
        raise TaskError(f"the task does not suit this routine: {error}") from None
    if not text_of(made).strip():
        raise TaskError("the text is empty")
    return made


def text_of(task: Task) -> str:
    return "\n\n".join(filter(None, [task.question, task.source]))


def joined(columns: Sequence[str]) -> str:
    """A row's input columns as one text, or "" if all are blank. `columns_in` gives them back.

    So an empty column keeps its place, and only the last may have blank lines of its own.
    """
    if not any(map(str.strip, columns)):
        return ""
    *earlier, last = columns
    return BETWEEN.join([*(BLANK_LINES.sub("\n", column.strip()) for column in earlier), last])


def columns_in(text: str, n: int) -> list[str]:
    """Always `n` of them. Those that the text lacks are empty."""
    columns = text.split(BETWEEN, n - 1)
    return columns + [""] * (n - len(columns))


def mark(text: str) -> int:
    """The same for two texts that differ only in case, spacing or punctuation."""
    packed = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    plain = SIGN.sub(lambda sign: "" if unicodedata.category(sign[0])[0] == "P" else sign[0], packed) or text
    return int.from_bytes(hashlib.sha256(plain.encode()).digest()[:8])


def _read(task: Task, blank: Task, kept: dict[str, Any]) -> Task:
    """The reader sees only the text, so any other message is dropped, for the tiers above too."""
    if blank.labels:
        made = blank.having(prompt=task.question, **kept)
    else:
        made = replace(blank, source=task.question if task.source is None else task.source, **kept)
    _require_same(task, made, IMPLYING)
    if task.kind != DEFAULT_KIND and task.kind not in taking("labels" if blank.labels else "schema"):
        raise HiveError(f"it answers tasks of kind {made.kind}, not {task.kind}")
    return made


def _generated(task: Task, tasks: Tasks, kept: dict[str, Any]) -> Task:
    kind = tasks.kinds[0] if task.kind == DEFAULT_KIND and len(tasks.kinds) == 1 else task.kind
    if kind not in tasks.kinds:
        raise HiveError(f"it answers tasks of kind {' or '.join(tasks.kinds)}, not {kind}")
    if not (isinstance(task.prompt, str) or len(task.prompt) == 1 or tasks.has_turns):
        raise HiveError("its examples were single messages, so leave out the others")
    own = {name: getattr(task, name) for name in OPTIONS if name in tasks.varying}
    _require_same(task, made := Task(task.prompt, kind=kind, **tasks.shared, **own, **kept), OPTIONS)
    return made


def _require_same(task: Task, made: Task, names: Sequence[str]) -> None:
    for name in names:
        if (given := getattr(task, name)) is not None and given != getattr(made, name):
            raise HiveError(f"it was not learnt with this `{name}`, so leave that out")
