"""Scores extractions field by field, since one wrong value makes a whole answer wrong."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hive.checks.leaves import leaves
from hive.core.records import json_path
from hive.kinds.sameness import NOTHING, is_same
from hive.offline.ranking import Ranked, of_confidence

INDEX = re.compile(r"\[\d+\]")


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
    by_path = defaultdict(list)
    for field in fields:
        by_path[INDEX.sub("[*]", field.path)].append(field)
    ranked = [Ranked(f.task, f.confidence, f.is_right) for f in fields if f.confidence is not None]
    return _figures(fields) | {
        "confidence": of_confidence(ranked, len(fields)),
        "paths": {path: _figures(group) for path, group in by_path.items()},
    }


def _figures(fields: Sequence[Scored]) -> dict[str, Any]:
    expected, served = sum(f.is_expected for f in fields), sum(f.is_served for f in fields)
    right = sum(f.is_served and f.is_right for f in fields)
    wholes = {"precision": served, "recall": expected, "f1": (served + expected) / 2}
    shares = {name: round(right / whole, 4) if whole else None for name, whole in wholes.items()}
    return {"expected": expected, "served": served, "right": right, **shares}
