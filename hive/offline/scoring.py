"""Scores a finished run against the keys, by answer and by field. Nothing here feeds back into the loop."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from itertools import chain
from typing import Any, NamedTuple

from hive.checks.leaves import leaves
from hive.checks.shapes import Node, Shapes
from hive.core import validate
from hive.core.errors import HiveError, TaskError, brief
from hive.core.kind import kind_of
from hive.core.pairs import has_pairs
from hive.core.records import Draft, json_path
from hive.core.thinking import reply_of
from hive.kinds.checker import Checks
from hive.kinds.code.solution import programs
from hive.kinds.code.testing import passes
from hive.kinds.sameness import NOTHING, AnyOf, is_same
from hive.kinds.tools import parameters_of
from hive.offline.formats import Entry
from hive.offline.taskset import TaskSet
from hive.runs.journal import Journal
from hive.runs.manifest import FORMAT
from hive.sandbox.suite import compile_tests

HIDDEN_TEST_SECONDS = 60
DECIMAL_COMMA = re.compile(r"\d,(?:\d\d?|\d{4,})(?![\d,])")
THREE_PLACES = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![\d.,])")
COUNTS = (
    "n",
    "served",
    "first_draft_correct",
    "served_correct",
    "catches",
    "false_rejects",
    "false_accepts",
    "first_drafts_truncated",
    "scored_on_visible_tests",
)

Call = dict[str, Any]

INDEX = re.compile(r"\[\d+\]")


def has_scorer() -> bool:
    return bool(find_spec("math_verify"))


def require_scorer() -> None:
    if not has_scorer():
        raise validate.lacking("score", "Scoring needs math-verify")


def score(tasks: TaskSet, journal: Journal) -> dict[str, Any]:
    from hive.offline.ranking import Ranked, of_confidence  # loads SciPy

    benchmarks: defaultdict[str, Counter[str]] = defaultdict(Counter)
    ranked: defaultdict[str, list[Ranked]] = defaultdict(list)
    fields: defaultdict[str, list[Scored]] = defaultdict(list)
    unscored = 0
    for entry in tasks.entries():
        if not has_key(entry):
            unscored += tasks.samples
            continue
        right = cache(partial(is_right, entry))
        for sample in tasks.samples_of(entry.task):
            item = journal[sample.id]["item"]
            benchmarks[entry.benchmark].update(_tally(entry, item, right))
            benchmarks[entry.benchmark]["weighed"] += "confidence" in item  # format 1 has no confidence
            if entry.task.source is not None:
                known = item.get("fields", {})
                fields[entry.benchmark] += scored_fields(str(entry.task.id), entry.expect, known)
            if item.get("leader") is not None and item["confidence"] is not None:
                answer = item["attempts"][item["leader"]]["text"]
                ranked[entry.benchmark].append(Ranked(str(entry.task.id), item["confidence"], right(answer)))
    overall = _figures(sum(benchmarks.values(), Counter()), tasks.samples)
    each = {name: _figures(counts, tasks.samples) for name, counts in benchmarks.items()}
    for name, figures in each.items():
        figures["confidence"] = of_confidence(ranked[name], benchmarks[name]["weighed"])
    overall["confidence"] = of_confidence(
        chain(*ranked.values()), sum(counts["weighed"] for counts in benchmarks.values())
    )
    for name, scored in fields.items():
        each[name]["fields"] = of_fields(scored)
    if fields:
        overall["fields"] = of_fields(list(chain(*fields.values())))
    # Every task has as many samples, so the mean of the tasks' own rates is the pooled rate.
    task_macro = {name: overall[name] for name in ("first_draft_accuracy", "served_accuracy")}
    return {"version": FORMAT, **overall, "unscored": unscored, "task_macro": task_macro, "benchmarks": each}


def has_key(entry: Entry) -> bool:
    if kind_of(entry.task).runs_code:
        return bool(entry.hidden_tests or entry.task.tests)
    return entry.expect is not None and kind_of(entry.task).as_value(entry.expect) is not None


def has_numeric_key(entry: Entry) -> bool:
    """Whether the task's kind reads a written key as a number."""
    return bool(kind_of(entry.task).as_value("1") == 1)


def review_keys(tasks: TaskSet) -> list[str]:
    """Names each key that no answer can match. Refuses a file whose numbers could be misread."""
    doubts, forms = [], dict[re.Pattern[str], str]()
    for entry in tasks.entries():
        task = entry.task
        if fault := _fault_of(entry.hidden_tests):
            doubts.append(f"task {task.id} has hidden tests that no answer can pass: {fault}")
        if (key := entry.expect) is None:
            continue
        about = f"task {task.id} has the key {brief(repr(key), 60)}"
        if has_numeric_key(entry):
            for form in (DECIMAL_COMMA, THREE_PLACES):
                if isinstance(key, str) and form.search(key):
                    forms.setdefault(form, about)
            if kind_of(task).as_value(key) is None:
                doubts.append(f"{about}, which is not one plain number such as -1234.5, so it is not scored")
        elif kind_of(task).composes:
            doubts += [f"{about}, {why}" for why in _why_unmatched(entry)]
        elif task.schema is not None and (faults := Checks().inspect(task, Draft(json.dumps(key))).findings):
            doubts.append(f"{about}, which its own schema rejects: {faults[0].message}")
    if len(forms) == 2:
        raise HiveError(
            f"{tasks.path}: {forms[DECIMAL_COMMA]}, with a decimal comma, and {forms[THREE_PLACES]}, which "
            "could then be read in two ways. Write numbers as 1234.5."
        )
    return doubts


def _fault_of(tests: str | None) -> TaskError | None:
    try:
        if tests and not has_pairs(tests):
            compile_tests(tests)
    except TaskError as error:
        return error
    return None


def _why_unmatched(entry: Entry) -> Iterator[str]:
    task, kind = entry.task, kind_of(entry.task)
    if (key := kind.as_value(entry.expect)) is None:
        yield f"which is no {kind.wanted}, so it is not scored"
    elif task.labels and not any(kind.equals(key, label) for label in task.labels):
        yield "which is none of its labels"
    elif task.tools and not {call["name"] for call in key} <= parameters_of(task.tools).keys():
        yield "which calls a tool that it does not offer"


def _tally(entry: Entry, item: dict[str, Any], right: Callable[[str], bool]) -> dict[str, int]:
    first = item["attempts"][0] if item["attempts"] else None
    cut_off = bool(first and any(finding["check"] == "truncated" for finding in first["findings"]))
    flagged = bool(first and first["status"] == "fail" and not cut_off)
    first_right = bool(first and not cut_off and right(first["text"]))
    is_partial = any(field["withheld"] for field in item.get("fields", {}).values())  # unlike its draft
    served_right = item["ok"] and right(
        item["answer"] if is_partial else item["attempts"][item["served"]]["text"]
    )
    return {
        "n": 1,
        "served": item["ok"],
        "first_draft_correct": first_right,
        "served_correct": served_right,
        "catches": flagged and not first_right,
        "false_rejects": flagged and first_right,
        "false_accepts": item["ok"] and not served_right,
        "first_drafts_truncated": cut_off,
        "scored_on_visible_tests": kind_of(entry.task).runs_code and not entry.hidden_tests,
    }


def is_right(entry: Entry, text: str) -> bool:
    task, kind = entry.task, kind_of(entry.task)
    if kind.runs_code:
        return _passes_hidden_tests(entry, text)
    found = kind.read(reply_of(text), task)
    key = kind.as_value(entry.expect)
    if found is None:
        return False
    return kind.equals(_with_allowed_values(key, task.tools) if task.tools else key, found.value)


def _passes_hidden_tests(entry: Entry, text: str) -> bool:
    """The code is the one that the visible tests chose, or the key would choose the answer."""
    task, hidden = entry.task, entry.hidden_tests
    if hidden and not task.tests and has_pairs(hidden):
        code = next(programs(reply_of(text).strip()), None)
    else:
        report = Checks(False, HIDDEN_TEST_SECONDS, 4096).inspect(task, Draft(text))
        if not hidden:
            return report.status == "pass"
        code = report.value
    try:
        return bool(code) and passes(str(code), replace(task, tests=hidden), HIDDEN_TEST_SECONDS, 4096)
    except TaskError:  # `review_keys` names such tests
        return False


def _figures(counts: Counter[str], samples: int) -> dict[str, Any]:
    return {
        **{name: int(counts[name]) for name in COUNTS},
        # Samples of one task are not independent, so an interval counts tasks.
        "first_draft_accuracy": wilson(counts["first_draft_correct"] / samples, counts["n"] // samples),
        "served_accuracy": wilson(counts["served_correct"] / samples, counts["n"] // samples),
    }


def wilson(right: float, n: int) -> dict[str, float] | None:
    """A rate with its 95% Wilson interval."""
    if not n:
        return None
    z, rate = 1.959964, right / n
    centre = (rate + z * z / (2 * n)) / (1 + z * z / n)
    half = z * math.sqrt(rate * (1 - rate) / n + z * z / (4 * n * n)) / (1 + z * z / n)
    return {"rate": round(rate, 4), "low": round(max(centre - half, 0), 4), "high": round(centre + half, 4)}


def _with_allowed_values(calls: list[Call], tools: tuple[dict[str, Any], ...]) -> list[Call]:
    """Reads a key of tool calls in which each argument lists its allowed values, as BFCL's keys do.

    A key is read so only if every argument is a list, and some list stands where its tool takes none.
    """
    parameters = parameters_of(tools)

    def is_plain(call: Call) -> bool:
        shapes = Shapes(parameters.get(call["name"], {}))
        return _has_its_shape(call["arguments"], shapes.of(shapes.root), shapes)

    if all(map(is_plain, calls)) or not all(_is_listed(call["arguments"]) for call in calls):
        return calls
    return [call | {"arguments": _allowed(call["arguments"])} for call in calls]


def _is_listed(members: dict[str, Any]) -> bool:
    return all(isinstance(member, list) for member in members.values())


def _allowed(value: Any) -> Any:
    if isinstance(value, dict) and _is_listed(value):
        return {name: AnyOf(map(_allowed, allowed or [None])) for name, allowed in value.items()}
    return list(map(_allowed, value)) if isinstance(value, list) else value


def _has_its_shape(value: Any, here: list[Node], shapes: Shapes) -> bool:
    """Only lists and objects are looked at, so a plain key with a value out of bounds is still plain."""
    if not isinstance(value, list | dict):
        return value is None or not here or any(shape["type"] not in ("array", "object") for shape in here)
    wanted, parts = ("array", enumerate(value)) if isinstance(value, list) else ("object", value.items())
    return any(shape["type"] == wanted for shape in here) and all(
        _has_its_shape(part, shapes.within(here, step), shapes) for step, part in parts
    )


class Scored(NamedTuple):
    task: str
    path: str
    is_expected: bool  # the key has a value here
    is_served: bool  # and so has the answer, not withheld
    is_right: bool  # of the guess, which may rightly be null
    confidence: float | None


def scored_fields(task: str, key: Any, fields: dict[str, dict[str, Any]]) -> Iterator[Scored]:
    """`fields` are a result's. The items of a list are matched by their places."""
    expected = {place: leaf for place, leaf in leaves(key) if leaf not in NOTHING}
    values = {json_path(place): leaf for place, leaf in expected.items()}
    holders = {json_path(place[:end]) for place in expected for end in range(len(place))}
    for path in values | fields:
        field = fields.get(path, {})
        is_served = field.get("value") not in NOTHING and not field["withheld"]
        is_right = path not in holders and is_same(values.get(path), field.get("value"))
        yield Scored(task, path, path in values, is_served, is_right, field.get("confidence"))


def of_fields(fields: Sequence[Scored]) -> dict[str, Any]:
    from hive.offline.ranking import Ranked, of_confidence  # loads SciPy

    by_path = defaultdict(list)
    for field in fields:
        by_path[INDEX.sub("[*]", field.path)].append(field)
    ranked = [Ranked(f.task, f.confidence, f.is_right) for f in fields if f.confidence is not None]
    return _field_figures(fields) | {
        "confidence": of_confidence(ranked, len(fields)),
        "paths": {path: _field_figures(group) for path, group in by_path.items()},
    }


def _field_figures(fields: Sequence[Scored]) -> dict[str, Any]:
    expected, served = sum(f.is_expected for f in fields), sum(f.is_served for f in fields)
    right = sum(f.is_served and f.is_right for f in fields)
    wholes = {"precision": served, "recall": expected, "f1": (served + expected) / 2}
    shares = {name: round(right / whole, 4) if whole else None for name, whole in wholes.items()}
    return {"expected": expected, "served": served, "right": right, **shares}
