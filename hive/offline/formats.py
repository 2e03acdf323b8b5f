"""Splits a row into a task and a key, and names each field that neither of them uses.

A `Task` is built only from the roles taken here, so whatever else a row holds cannot reach the loop.
"""

import json
import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Any

from hive.core import validate
from hive.core.errors import HiveError
from hive.core.kind import KINDS, taking
from hive.core.pairs import as_text
from hive.core.task import Task, implied_kind
from hive.offline.columns import (
    KEY,
    ROLES,
    TASK_KEY,
    Columns,
    Fields,
    field_name,
    keyword,
    names_of,
    take,
    typed,
)
from hive.offline.known_sets import as_native
from hive.offline.rows import as_row

NUMERIC = ("max_tokens", "temperature", "seed", "timeout")
READ_ELSEWHERE = (*ROLES["id"], "image", "origin", "verified_by")  # the last two are a harvest's notes
LABEL_SEPARATORS = "\n|;,"  # in a cell: the first of these that it has
TRUTHS = dict.fromkeys(["true", "1", "1.0", "yes", "y", "right", "correct"], True)
TRUTHS |= dict.fromkeys(["false", "0", "0.0", "no", "n", "wrong", "incorrect"], False)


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
    cells: tuple[str, ...] = ()  # of an inbox's row


def split_row(row: Fields, default_kind: str | None, shared: Fields | None = None, **options: Any) -> Entry:
    """`shared` has a schema, labels or tools, for a row that has none. `options` are a `Task`'s."""
    default_kind = default_kind or (implied_kind(shared) if shared else None)
    states_kind = "checker" in row or row.get("kind") is not None or keyword(row.get("type")) in KINDS
    native = row if states_kind else as_native(row, _checked_kind(row) or default_kind)
    return _entry(native, default_kind, shared or {}, options)


def split_labelled(row: Fields, default_kind: str | None, **options: Any) -> Entry:
    """A row whose `answer` is no key, but an answer that `correct` judges."""
    rest = dict(row)
    if (truth := keyword(take(rest, "correct"))) not in TRUTHS:
        validate.refuse("correct", "true or false, yes or no, or 1 or 0", row.get("correct"))
    if not (answer := take_answer(rest) or "").strip():
        raise HiveError(f"it has no answer; its fields are: {', '.join(row)}")
    validate.text("the answer", answer)
    return replace(_entry(rest, default_kind, {}, options), answer=answer, correct=TRUTHS[truth])


def split_example(row: Fields, columns: Columns, kind: str | None, shared: Fields, key: Any) -> Entry:
    """For a routine that generates. Its columns take the place of the usual ones, and no other is unused."""
    if not (columns.inputs or columns.keys) and as_native(row, kind) is not row:
        return split_row(row, kind, shared)
    rest, names = dict(row), columns.input_columns(row)
    is_source = names == ("source",) or "schema" in row or "schema" in shared
    if names and (columns.inputs or not is_source):
        rest = {name: value for name, value in row.items() if name not in names}
        rest["source" if is_source else "prompt"] = columns.text(row) or None
    for name in (*map(field_name, columns.keys), *names_of(*KEY)):
        rest.pop(name, None)
    return replace(split_row(rest | {"expect": key}, kind, shared), ignored=())


def take_answer(row: Fields) -> str | None:
    """A number or a JSON answer may be saved as data."""
    answer = take(row, "answer")
    return answer if isinstance(answer, str | None) else json.dumps(answer)


def take_task(row: Fields, default_kind: str | None, shared: Fields) -> Fields:
    """Removes what is asked and how it is checked, and returns that as `Task` and `check` take it."""
    _lift_checker(row)
    stated = (keyword(take(row, "kind")) or "").rstrip(".") or None
    takes = _takes(_kind(row, stated, default_kind))
    for name, value in shared.items():
        if name in takes and not _is_meant(name, row.get(name)):
            row |= {f"the row's own {name}": row.get(name), name: value}
    prompt = take(row, "prompt") or typed(take(row, "messages"))
    if not prompt and "schema" in takes and row.get("source") is None:
        row["source"] = take(row, "text")
    elif not prompt and ("labels" in takes or "tools" in takes):
        prompt = take(row, "text")
    if prompt and isinstance(prompt, str) and isinstance(row.get("body"), str):  # what the question is about
        prompt = f"{take(row, 'body')}\n\n{prompt}".lstrip("\n")
    kind = _kind(row, stated, default_kind)  # a text may have become its source
    tests = as_text(take(row, "tests")) or None
    if tests and (footer := take(row, "footer")):
        tests = f"{tests}\n{footer}"
    readers = {"prelude": _as_is, "source": _as_is, "labels": _labels, "tools": typed, "tool_choice": _choice}
    own = {name: readers[name](take(row, name)) for name in _takes(kind) if name in readers}
    return {"prompt": prompt or "", "kind": kind, "tests": tests, "schema": typed(take(row, "schema"))} | own


def unused(row: Fields) -> tuple[str, ...]:
    """Of what is left once every role has been taken."""
    return tuple(
        name for name, value in row.items() if name and value is not None and name not in READ_ELSEWHERE
    )


def _entry(row: Fields, default_kind: str | None, shared: Fields, options: Fields) -> Entry:
    left = dict(row)
    asked = take_task(left, default_kind, shared)
    if not str(asked["prompt"]).strip() and (asked.get("source") is None or asked["schema"] is None):
        raise HiveError(f"it has no prompt; its fields are: {', '.join(row)}")
    numbers = {name: _number(name, take(left, name)) for name in NUMERIC if name in left}
    task = Task(**asked, **numbers, **options, system=take(left, "system"))
    takes = _takes(asked["kind"])
    key = None if "tests" in takes else take(left, *TASK_KEY, *["label"] if "labels" in takes else [])
    return Entry(
        task,
        unicodedata.normalize("NFC", str(take(left, "benchmark") or "tasks")),
        typed(key) if "schema" in takes or "tools" in takes else key,
        as_text(take(left, "hidden_tests")) if "tests" in takes else None,
        difficulty=keyword(take(left, "difficulty")),
        group=keyword(take(left, "group")),
        ignored=unused(left),
    )


def _lift_checker(row: Fields) -> None:
    """Puts the checker's fields beside the row's own, which they overrule."""
    if given := take(row, "checker"):
        if (checker := as_row(typed(given))).fault:
            raise HiveError('checker must be an object, such as {"type": "number"}')
        overruled = [name for name, value in checker.items() if row.get(name) not in (None, value)]
        row |= checker | {f"the {name} outside checker": row[name] for name in overruled}


def _kind(row: Fields, stated: str | None, default: str | None) -> str | None:
    """`default` is for rows that name no kind. Tests and a schema overrule it; labels and tools do not."""
    kind = stated or _checked_kind(row) or default
    has_source = isinstance(row.get("source"), str) and row.get("schema") is not None
    if kind and kind in taking("schema") and (has_source or (not stated and default in taking("source"))):
        return taking("source")[0]
    return kind or next((taking(n)[0] for n in ("labels", "tools") if _is_meant(n, row.get(n))), None)


def _checked_kind(row: Fields) -> str | None:
    return implied_kind({"tests": row.get("tests") or None, "schema": row.get("schema")})


def _takes(kind: str | None) -> tuple[str, ...]:
    return KINDS[kind].takes if kind in KINDS else ()


def _is_meant(name: str, cell: Any) -> bool:
    """Files also have notes named `labels` and `tools`, such as one tag, token ids or the tools' names."""
    if cell is None or name not in ("labels", "tools"):
        return cell is not None
    if name == "tools":
        return isinstance(tools := typed(cell), list) and any(isinstance(tool, dict) for tool in tools)
    if not isinstance(labels := _labels(cell), list | dict) or len(labels) < 2:
        return False
    if isinstance(labels, dict):
        return all(isinstance(about, str | None) for about in labels.values())
    return all(isinstance(label, str) or (isinstance(label, dict) and "name" in label) for label in labels)


def _as_is(cell: Any) -> Any:
    return cell


def _labels(cell: Any) -> Any:
    if not isinstance(cell, str) or cell.lstrip().startswith(("[", "{")):
        return typed(cell)
    separator = next((mark for mark in LABEL_SEPARATORS if mark in cell.strip()), "\n")
    return [name.strip() for name in cell.strip().split(separator)]


def _choice(cell: Any) -> Any:
    return typed(cell) if str(cell).lstrip().startswith("{") else cell


def _number(name: str, cell: Any) -> Any:
    """A comma is a decimal point, but before three digits either mark could be one of thousands."""
    if not isinstance(cell, str):
        return typed(cell)
    if name != "temperature" and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell):
        raise HiveError(f"its {name}, {cell}, could be read in two ways. Write 1000, or 1.5.")
    number = typed(re.sub(r"\s(?=\d{3}\b)", "", cell).replace(",", "."))
    return cell if isinstance(number, str) else number
