"""Splits a row into a task and a key, and names each field that neither of them uses.

A `Task` is built only from the fields named here, so whatever else a row holds cannot reach the loop.
"""

import json
import re
import unicodedata
from dataclasses import dataclass, field, replace
from typing import Any

from hive.core import validate
from hive.core.errors import HiveError
from hive.core.kind import KINDS
from hive.core.pairs import as_text
from hive.core.task import Task, implied_kind
from hive.offline.columns import checked_kind, row_kind, take_columns, takes_of, typed
from hive.offline.known_sets import Fields, as_native
from hive.offline.rows import PROMPT_COLUMNS, lower_keys

ID_FIELDS = ("id", "task_id", "unique_id")
KEY_FIELDS, LABEL_FIELDS = ("expect", "expected", "answer"), ("label", "category")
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
    cells: dict[str, str] = field(default_factory=dict)  # of a table's row, under its header as typed


def row_id(row: Fields) -> Any:
    return _take(dict(row), *ID_FIELDS)


def split_row(row: Fields, default_kind: str | None, shared: Fields | None = None) -> Entry:
    """`shared` has a schema, labels or tools, for a row that has none of its own."""
    default_kind = default_kind or implied_kind(shared or {})
    states_kind = "checker" in row or row.get("kind") is not None or keyword(row.get("type")) in KINDS
    native = row if states_kind else as_native(row, checked_kind(row) or default_kind)
    return _native(native, default_kind, shared or {})


def split_labelled(row: Fields, default_kind: str | None) -> Entry:
    """A row whose `answer` is no key, but an answer that `correct` judges."""
    rest = dict(row)
    label, answer = keyword(_take(rest, "correct")), _take(rest, "answer")
    if label not in LABELS:
        validate.refuse("correct", "true or false, yes or no, or 1 or 0", row.get("correct"))
    if answer is None or not (text := answer if isinstance(answer, str) else json.dumps(answer)).strip():
        raise HiveError(f"it has no answer; its fields are: {', '.join(row)}")
    validate.text("the answer", text)
    return replace(_native(rest, default_kind, {}), answer=text, correct=LABELS[label])


def _native(row: Fields, default_kind: str | None, shared: Fields) -> Entry:
    left = _with_checker(row)
    stated = keyword(_take(left, "kind", "type"))
    kind = row_kind(left, stated, default_kind)
    left |= {
        name: value for name, value in shared.items() if name in takes_of(kind) and left.get(name) is None
    }
    prompt = _take_prompt(left, takes_of(kind))
    takes = takes_of(kind := row_kind(left, stated, default_kind))
    columns = take_columns(left, kind)
    if not str(prompt).strip() and not ("source" in columns and left.get("schema") is not None):
        raise HiveError(f"it has no prompt; its fields are: {', '.join(row)}")
    if isinstance(prompt, str) and isinstance(left.get("body"), str):  # what the question is about
        prompt = f"{left.pop('body')}\n\n{prompt}".lstrip("\n")
    tests = as_text(_take(left, "tests"))
    footer = _take(left, "footer") if tests else None
    task = Task(
        prompt,
        kind=kind,
        tests=f"{tests}\n{footer}" if footer else tests or None,
        prelude=_take(left, "prelude") if "prelude" in takes else None,
        schema=typed(_take(left, "schema")),
        system=_take(left, "system"),
        **columns,
        **{name: _number(name, _take(left, name)) for name in NUMERIC_FIELDS},
    )
    key = None if "tests" in takes else _take(left, *KEY_FIELDS, *LABEL_FIELDS * ("labels" in takes))
    entry = Entry(
        task,
        unicodedata.normalize("NFC", str(_take(left, "benchmark") or "tasks")),
        typed(key) if "schema" in takes or "tools" in takes else key,
        as_text(_take(left, "hidden_tests")) if "tests" in takes else None,
        difficulty=keyword(_take(left, "difficulty", "level")),
        group=keyword(_take(left, "group")),
    )
    unused = (name for name, value in left.items() if value is not None and name not in READ_ELSEWHERE)
    return replace(entry, ignored=tuple(filter(None, unused)))


def _take_prompt(row: Fields, takes: tuple[str, ...]) -> Any:
    """Where a row has none, its `text` is what is to be sorted or acted on, or else becomes its source."""
    if prompt := _take(row, *PROMPT_COLUMNS) or typed(_take(row, "messages")):
        return prompt
    if "schema" in takes and row.get("source") is None:
        row["source"] = _take(row, "text")
    return (_take(row, "text") or "") if "labels" in takes or "tools" in takes else ""


def _with_checker(row: Fields) -> Fields:
    """The checker's fields beside the row's own, which they overrule."""
    row = dict(row)
    if not isinstance(checker := lower_keys(typed(row.pop("checker", None) or {})), dict):
        raise HiveError('checker must be an object, such as {"type": "number"}')
    overruled = [name for name, value in checker.items() if row.get(name) not in (None, value)]
    return row | checker | {f"the {name} outside checker": row[name] for name in overruled}


def _take(row: Fields, *names: str) -> Any:
    """Removes the first of these that has a value, so that what is left in the row is unused."""
    return next((row.pop(name) for name in names if row.get(name) is not None), None)


def keyword(value: Any) -> str | None:
    return None if value is None else unicodedata.normalize("NFC", str(value).strip().lower())


def _number(name: str, value: Any) -> Any:
    if name != "temperature" and isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", value):
        raise HiveError(f"the point in its {name}, {value}, may mark thousands. Write 1000, or 1.5.")
    return typed(value)
