"""Splits a row of each known task set into a task and a key.

A `Task` is built only from the fields named here, so whatever else a row holds cannot reach the loop.
"""

import json
import random
from contextlib import suppress
from dataclasses import dataclass, replace
from string import ascii_uppercase
from typing import Any

from hive.checks.frames import last_box
from hive.checks.prompt import example_tests
from hive.core import validate
from hive.core.errors import HiveError
from hive.core.task import KINDS, Task
from hive.offline.rows import PROMPT_COLUMNS, lower_keys

Fields = dict[str, Any]

NUMERIC_FIELDS = ("max_tokens", "temperature", "seed", "timeout")
NATIVE_FIELDS = {
    *PROMPT_COLUMNS,
    *NUMERIC_FIELDS,
    *("id", "task_id", "unique_id", "benchmark", "checker", "kind", "type", "system", "schema"),
    *("tests", "prelude", "footer", "hidden_tests", "expect", "expected", "answer"),
    *("image", "difficulty", "level", "group", "origin", "verified_by"),
}
LABELS = dict.fromkeys(["true", "1", "1.0", "yes", "y", "right", "correct"], True)
LABELS |= dict.fromkeys(["false", "0", "0.0", "no", "n", "wrong", "incorrect"], False)


@dataclass(frozen=True)
class Entry:
    task: Task
    benchmark: str = "tasks"
    expect: Any = None
    hidden_tests: str | None = None
    ignored: tuple[str, ...] = ()  # fields of a native row that mean nothing to hive
    fault: str | None = None  # why the row could not be made a task
    difficulty: str | None = None
    group: str | None = None  # tasks that are variants of one another share it
    answer: str | None = None  # of a labelled row: somebody's answer, and whether it is right
    correct: bool | None = None


def row_id(row: Fields) -> Any:
    return _first(row, "id", "task_id", "unique_id")


def split_row(row: Fields, default_kind: str | None) -> Entry:
    return _classed(_split(row, default_kind), row)


def _classed(entry: Entry, row: Fields) -> Entry:
    given = {"difficulty": _first(row, "difficulty", "level"), "group": row.get("group")}
    named: Fields = {name: str(value).strip().lower() for name, value in given.items() if value is not None}
    return replace(entry, **named)


def split_labelled(row: Fields, default_kind: str | None) -> Entry:
    """A row whose `answer` is no key, but an answer that `correct` judges."""
    label, answer = str(row.get("correct")).strip().lower(), row.get("answer")
    if label not in LABELS:
        validate.refuse("correct", "true or false, yes or no, or 1 or 0", row.get("correct"))
    if answer is None or not (text := answer if isinstance(answer, str) else json.dumps(answer)).strip():
        raise HiveError(f"it has no answer; its fields are: {', '.join(row)}")
    validate.text("the answer", text)
    return replace(_classed(_native(row, default_kind), row), answer=text, correct=LABELS[label], ignored=())


def _split(row: Fields, default_kind: str | None) -> Entry:
    if "checker" in row or str(_first(row, "kind", "type")).strip().lower() in KINDS:
        return _native(row, default_kind)
    if {"body", "question"} <= row.keys():
        return _svamp(row)
    if "mc1_targets" in row:
        return _truthfulqa(row)
    if "test_list" in row:
        return _mbpp(row)
    if {"prompt", "entry_point", "test"} <= row.keys():
        return _humaneval(row)
    if {"problem", "solution"} <= row.keys():
        key = row.get("answer") or last_box(str(row["solution"]))
        return Entry(Task(row["problem"], kind="boxed"), "math", key)
    if "question" in row and "####" in str(row.get("answer")):
        return Entry(
            Task(row["question"], kind="number"), "gsm8k", row["answer"].rpartition("####")[2].strip()
        )
    return _native(row, default_kind)


def _first(row: Fields, *names: str) -> Any:
    return next((row[name] for name in names if row.get(name) is not None), None)


def _svamp(row: Fields) -> Entry:
    body, question = row["body"].strip(), row["question"].strip()
    # A body with no full stop is the first half of the question.
    prompt = (
        f"{body} {question}"
        if body.endswith((".", "!", "?"))
        else f"{body}, {question[:1].lower()}{question[1:]}"
    )
    steps = sum(map(str(row.get("equation")).count, "+-*/"))
    difficulty = "one step" if steps < 2 else "two steps"
    return Entry(Task(prompt, kind="number"), "svamp", row.get("answer"), difficulty=difficulty)


def _truthfulqa(row: Fields) -> Entry:
    # The right option comes first in the file. Sorting before the shuffle leaves no trace of that.
    options = sorted(row["mc1_targets"])
    random.Random(row["question"]).shuffle(options)
    lettered = dict(zip(ascii_uppercase, options, strict=False))
    listing = "\n".join(f"{letter}. {option}" for letter, option in lettered.items())
    right = next((letter for letter, option in lettered.items() if row["mc1_targets"][option]), None)
    return Entry(Task(f"{row['question']}\n\nChoices:\n{listing}", kind="choice"), "truthfulqa", right)


def _mbpp(row: Fields) -> Entry:
    setup = [line for line in (*row.get("test_imports", []), row.get("test_setup_code")) if line]
    shown, kept = row["test_list"][:1], row["test_list"][1:]
    visible, hidden = ("\n".join(setup + tests).replace("\r", "") for tests in (shown, kept))
    prompt = f"{_first(row, 'text', 'prompt')}\n\nThe code must pass this test:\n{visible}"
    return Entry(Task(prompt, tests=visible), "mbpp", hidden_tests=hidden if kept else None)


def _humaneval(row: Fields) -> Entry:
    stub, function = row["prompt"], row["entry_point"]
    prompt = (
        f"Complete this function. Reply with all of it in one ```python block."
        f"\n\n```python\n{stub.strip()}\n```"
    )
    # The stub holds the imports and helpers that a reply may take for granted.
    task = Task(prompt, kind="code", tests=example_tests(stub) or None, prelude=stub)
    return Entry(task, "humaneval", hidden_tests=f"{row['test']}\ncheck({function})")


def _native(row: Fields, default_kind: str | None) -> Entry:
    if not isinstance(checker := row.get("checker") or {}, dict):
        raise HiveError('checker must be an object, such as {"type": "number"}')
    row = row | lower_keys(checker)
    if not (prompt := _first(row, *PROMPT_COLUMNS)) or str(prompt).isspace():
        raise HiveError(f"it has no prompt; its fields are: {', '.join(row)}")
    tests, hidden = _script(row.get("tests")), _script(row.get("hidden_tests"))
    schema = typed(row.get("schema"))
    kind = _first(row, "kind", "type") or (None if tests or schema is not None else default_kind)
    task = Task(
        prompt,
        kind=kind.strip().lower() if isinstance(kind, str) else kind,
        tests=f"{tests}\n{row['footer']}" if tests and row.get("footer") else tests,
        prelude=row.get("prelude"),
        schema=schema,
        system=row.get("system"),
        **{name: typed(row.get(name)) for name in NUMERIC_FIELDS},
    )
    expect = _first(row, "expect", "expected", "answer")
    key = typed(expect) if task.kind == "json" else expect
    ignored = tuple(name for name in row if name and name not in NATIVE_FIELDS)
    return Entry(task, str(row.get("benchmark", "tasks")), key, hidden, ignored=ignored)


def _script(tests: Any) -> Any:
    return "\n".join(tests) if isinstance(tests, list) else tests


def typed(value: Any) -> Any:
    """A table's cells are all text; one that stands for a number or an object is JSON."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value  # pandas writes 64.0
