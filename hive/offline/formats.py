"""Splits a row into a task and a key, and names each field that neither of them uses.

A `Task` is built only from the fields named here, so whatever else a row holds cannot reach the loop.
"""

import json
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from hive.core import validate
from hive.core.errors import HiveError
from hive.core.kind import KINDS
from hive.core.task import Task, implied_kind
from hive.offline.known_sets import Fields, as_native
from hive.offline.rows import PROMPT_COLUMNS, lower_keys

ID_FIELDS = ("id", "task_id", "unique_id")
NUMERIC_FIELDS = ("max_tokens", "temperature", "seed", "timeout")
READ_ELSEWHERE = (*ID_FIELDS, "image", "origin", "verified_by")  # the last two are a harvest's notes
LABELS = dict.fromkeys(["true", "1", "1.0", "yes", "y", "right", "correct"], True)
LABELS |= dict.fromkeys(["false", "0", "0.0", "no", "n", "wrong", "incorrect"], False)


@dataclass(frozen=True)
class Entry:
    task: Task
    benchmark: str = "tasks"
    expect: Any = None
    hidden_tests: str | None = None
    ignored: tuple[str, ...] = ()  # fields that the row has, and that have no effect
    fault: str | None = None  # why the row could not be made a task
    difficulty: str | None = None
    group: str | None = None  # tasks that are variants of one another share it
    answer: str | None = None  # of a labelled row: somebody's answer, and whether it is right
    correct: bool | None = None


def row_id(row: Fields) -> Any:
    return _take(dict(row), *ID_FIELDS)


def split_row(row: Fields, default_kind: str | None) -> Entry:
    states_kind = "checker" in row or row.get("kind") is not None or keyword(row.get("type")) in KINDS
    return _native(row if states_kind else as_native(row, _implied_kind(row) or default_kind), default_kind)


def split_labelled(row: Fields, default_kind: str | None) -> Entry:
    """A row whose `answer` is no key, but an answer that `correct` judges."""
    rest = dict(row)
    label, answer = keyword(_take(rest, "correct")), _take(rest, "answer")
    if label not in LABELS:
        validate.refuse("correct", "true or false, yes or no, or 1 or 0", row.get("correct"))
    if answer is None or not (text := answer if isinstance(answer, str) else json.dumps(answer)).strip():
        raise HiveError(f"it has no answer; its fields are: {', '.join(row)}")
    validate.text("the answer", text)
    return replace(_native(rest, default_kind), answer=text, correct=LABELS[label])


def _native(row: Fields, default_kind: str | None) -> Entry:
    left = _with_checker(row)
    if not (prompt := _take(left, *PROMPT_COLUMNS)) or str(prompt).isspace():
        raise HiveError(f"it has no prompt; its fields are: {', '.join(row)}")
    if isinstance(prompt, str) and isinstance(left.get("body"), str):  # what the question is about
        prompt = f"{left.pop('body')}\n\n{prompt}".lstrip("\n")
    kind = keyword(_take(left, "kind", "type")) or _implied_kind(left) or default_kind
    tests = _script(_take(left, "tests"))
    footer = _take(left, "footer") if tests else None
    takes = KINDS[kind].takes if kind in KINDS else ()
    task = Task(
        prompt,
        kind=kind,
        tests=f"{tests}\n{footer}" if footer else tests or None,
        prelude=_take(left, "prelude") if "prelude" in takes else None,
        schema=typed(_take(left, "schema")),
        system=_take(left, "system"),
        **{name: _number(name, _take(left, name)) for name in NUMERIC_FIELDS},
    )
    key = None if "tests" in takes else _take(left, "expect", "expected", "answer")
    entry = Entry(
        task,
        unicodedata.normalize("NFC", str(_take(left, "benchmark") or "tasks")),
        typed(key) if "schema" in takes else key,
        _script(_take(left, "hidden_tests")) if "tests" in takes else None,
        difficulty=keyword(_take(left, "difficulty", "level")),
        group=keyword(_take(left, "group")),
    )
    unused = (name for name, value in left.items() if value is not None and name not in READ_ELSEWHERE)
    return replace(entry, ignored=tuple(filter(None, unused)))


def _with_checker(row: Fields) -> Fields:
    """The checker's fields beside the row's own, which they overrule."""
    row = dict(row)
    if not isinstance(checker := lower_keys(typed(row.pop("checker", None) or {})), dict):
        raise HiveError('checker must be an object, such as {"type": "number"}')
    overruled = [name for name, value in checker.items() if row.get(name) not in (None, value)]
    return row | checker | {f"the {name} outside checker": row[name] for name in overruled}


def _implied_kind(row: Fields) -> str | None:
    return implied_kind({"tests": row.get("tests") or None, "schema": row.get("schema")})


def _take(row: Fields, *names: str) -> Any:
    """Removes the first of these that has a value, so that what is left in the row is unused."""
    return next((row.pop(name) for name in names if row.get(name) is not None), None)


def keyword(value: Any) -> str | None:
    return None if value is None else unicodedata.normalize("NFC", str(value).strip().lower())


def _number(name: str, value: Any) -> Any:
    if name != "temperature" and isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", value):
        raise HiveError(f"the point in its {name}, {value}, may mark thousands. Write 1000, or 1.5.")
    return typed(value)


def _script(tests: Any) -> Any:
    return "\n".join(tests) if isinstance(tests, list) else tests


def typed(value: Any) -> Any:
    """A table's cells are all text; one that stands for a number or an object is JSON."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value  # pandas writes 64.0
