"""Cuts a long source into pieces that overlap, and joins what was read from them."""

import re
from copy import deepcopy
from dataclasses import replace
from typing import Any

from hive.checks.leaves import leaves
from hive.checks.subschemas import References
from hive.core.records import Field
from hive.kinds.extract.trees import Tree, is_empty, spans_of, value_of

LONGEST, SHORT, SHORTEST = 16_000, 1000, 100  # characters. Past the first, a grammar is slow to follow
OVERLAP = 200  # so that a value and its name are whole in one piece
BREAKS = [re.compile(mark) for mark in (r"\n\s*", r"[.!?。]\s*", r"\s+")]


def halves(text: str, start: int, end: int) -> list[tuple[int, int]]:
    middle, reach = (start + end) // 2, min(OVERLAP, (end - start) // 8)
    return [
        (start, _break_in(text, middle + reach // 2, middle + reach)),
        (_break_in(text, middle - reach, middle - reach // 2), end),
    ]


def _break_in(text: str, start: int, end: int) -> int:
    return next((found.end() for mark in BREAKS if (found := mark.search(text, start, end))), start)


def with_room_for_absence(schema: dict[str, Any]) -> dict[str, Any]:
    """What the schema requires may be in another piece. An item of a list is still wanted whole."""
    references, seen = References(schema := deepcopy(schema)), set()
    waiting: list[Any] = [schema]
    while waiting:
        if isinstance(part := waiting.pop(), dict) and id(part) not in seen:
            seen.add(id(part))
            part.pop("required", None)
            part.pop("minItems", None)
            waiting += [references.target(part.get("$ref", "?")), *part.get("properties", {}).values()]
            waiting += (inner for name in ("allOf", "anyOf", "oneOf") for inner in part.get(name, ()))
    if isinstance(kind := schema.get("type"), str) and kind not in ("object", "array", "null"):
        schema["type"] = [kind, "null"]
    return schema


def merged(first: Tree, second: Tree, is_root: bool = True) -> Tree:
    if isinstance(first, dict) and isinstance(second, dict):
        both = first.keys() & second
        if not is_root and any(_differ(first[name], second[name]) for name in both):  # they are two things
            return max(
                first, second, key=lambda tree: sum(f.confidence or 1 for _, f in leaves(tree) if f.span)
            )
        return first | second | {name: merged(first[name], second[name], False) for name in both}
    if isinstance(first, list) and isinstance(second, list):
        return _joined(first, second)
    if not (isinstance(first, Field) and isinstance(second, Field)):
        return second if isinstance(first, Field) else first
    best, other = sorted([first, second], key=lambda leaf: -(leaf.confidence or 0))
    if is_empty(best) or is_empty(other):  # to be absent, it has to be absent from both
        return other if is_empty(best) else best
    if best.value is False and other.value is True:  # a piece that does not mention a thing denies it
        best, other = other, best
    if best.value == other.value or not best.confidence:
        return best
    return replace(best, confidence=best.confidence**2 / (best.confidence + (other.confidence or 0)))


def _differ(first: Tree, second: Tree) -> bool:
    are_copies = all(isinstance(leaf, Field) and leaf.span for leaf in (first, second))
    return are_copies and bool(first.value != second.value)


def _joined(first: list[Tree], second: list[Tree]) -> list[Tree]:
    """An item in the overlap is read twice, and perhaps once only in part."""
    chosen = [value_of(item) for item in first if not spans_of(item)]
    second = [item for item in second if value_of(item) not in chosen]
    kept = [item for item in first if not any(set() < spans_of(item) < spans_of(other) for other in second)]
    return kept + [item for item in second if not any(set() < spans_of(item) <= spans_of(o) for o in kept)]
