"""The parts of a JSON value, and where a text writes each."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from hive.core.records import Place

Names = tuple[str, ...]
LEXEME = re.compile(r'(?P<key>"(?:[^"\\]|\\.)*+")\s*+:|"(?:[^"\\]|\\.)*+"|[-+.\w]++|[\[\]{}]|(?P<cut>")')


def leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """An empty list or object is a leaf too."""
    if value and isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(inner, (*place, step))
    else:
        yield place, value


def members(value: Any, depth: float = math.inf, place: Names = ()) -> Iterator[tuple[Names, Any]]:
    """Its leaves, where a list is one leaf, and so is an object that lies `depth` names down."""
    if value and isinstance(value, dict) and len(place) < depth:
        for name, member in value.items():
            yield from members(member, depth, (*place, name))
    else:
        yield place, value


def is_empty(value: Any) -> bool:
    """An object is empty if all of its members are."""
    return all(map(is_empty, value.values())) if isinstance(value, dict) else value in (None, "", [])


def written_at(text: str) -> Iterator[tuple[Place, int, int]]:
    """The span of each value, as it ends. The text must be JSON, or the start of some."""
    steps: list[Any] = []
    starts: list[int] = []
    for found in LEXEME.finditer(text):
        if found["cut"]:
            return
        if found["key"]:
            steps[-1] = json.loads(found["key"])
        elif found[0] in "[{":
            steps.append(0 if found[0] == "[" else "")
            starts.append(found.start())
        else:
            if closes := found[0] in "]}":
                steps.pop()
            yield tuple(steps), starts.pop() if closes else found.start(), found.end()
            if steps and isinstance(steps[-1], int):
                steps[-1] += 1
