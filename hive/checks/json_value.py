"""Finds the JSON value in a chat reply."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from hive.checks.solution import FENCE

MOST_STARTS = 20  # places in one text at which a value is looked for
MOST_DEPTH = 100
OPENING = re.compile(r"[{\[]")
IN_PROSE = re.compile(r"(?<=[\w\])])\[|(?<=[^\s:] )(?<!\bis )(?<!\bare )\[(?:\d{1,3}| ?)\]")  # xs[0], see [1]
STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*"?|[{}\[\]()]')


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not JSON")
    return number


DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def find_json(reply: str) -> tuple[Any, str] | None:
    """The longest value and its text, from the last fence that has one, or else from the reply."""
    fences = [
        fence
        for fence in FENCE.finditer(reply)
        if "json" in fence["language"].lower() or not fence["language"]
    ]
    for source in reversed([reply, *(fence["body"].strip() for fence in fences)]):
        if found := list(_values(source)):
            return max(found, key=lambda one: len(one[1]))
    return None


def _values(source: str) -> Iterator[tuple[Any, str]]:
    """Objects and arrays, or a scalar that is the whole text; never a part of a broken value."""
    at = 0
    for _ in range(MOST_STARTS):
        try:
            value, end = DECODER.raw_decode(source, at)
        except (ValueError, RecursionError):
            end = _closing(source, at)
        else:
            is_bracketed = isinstance(value, dict | list) and not IN_PROSE.match(source, at)
            if (is_bracketed or end - at == len(source)) and _fits(value, MOST_DEPTH):
                yield value, source[at:end]
        if not (opening := OPENING.search(source, end)):
            return
        at = opening.start()


def _closing(text: str, start: int) -> int:
    """Where the bracket at `start` closes; `start` itself if none opens there."""
    if not OPENING.match(text, start):
        return start
    depth = 0
    for token in STRING_OR_BRACKET.finditer(text, start):
        depth += (token[0] in "{[(") - (token[0] in "}])")  # round ones too, for [0, 1)
        if not depth:
            return token.end()
    return len(text)


def _fits(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    inner = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_fits(one, depth - 1) for one in inner)
