"""Has a source read, in pieces if it must be, and asks again only for the fields that are in doubt."""

import json
import re
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any

from hive.checks.leaves import leaves
from hive.checks.shapes import References, Shapes, fields_of
from hive.checks.source.lookup import Lookup, Source
from hive.core.errors import TooLong
from hive.core.interfaces import Steps
from hive.core.kind import Writer
from hive.core.records import Attempt, Draft, Field, json_path
from hive.core.task import Task
from hive.core.thinking import is_unfinished, reply_of
from hive.kinds.extract.asking import asked, find_in, schema_of
from hive.kinds.extract.trees import (
    Tree,
    as_tree,
    is_empty,
    share_confidence,
    spans_of,
    tidied,
    value_of,
    with_nulls,
)
from hive.kinds.json import scored_fields

LONGEST, SHORT, SHORTEST = 16_000, 1000, 100  # characters. Past the first, a grammar is slow to follow
OVERLAP = 200  # so that a value and its name are whole in one piece
BREAKS = [re.compile(mark) for mark in (r"\n\s*", r"[.!?。]\s*", r"\s+")]


class _Unreadable(Exception):
    """A draft holds no JSON. It goes on to the checks, which say why."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft


def drafted(writer: Writer, task: Task) -> Steps[Draft]:
    schema, kept = schema_of(task), _settled_fields(writer.earlier, writer.threshold, task)
    try:
        rest = replace(task, schema=_without_fields(schema, kept)) if kept else task
        tree = yield from _read(writer, rest, 0, len(task.source or ""))
    except _Unreadable as stop:
        return stop.draft
    if kept and isinstance(tree, dict):
        tree = {name: part for name in schema["properties"] if (part := kept.get(name, tree.get(name)))}
    shapes = Shapes(schema)
    tree, absent = tidied(share_confidence(tree, shapes, shapes.of(schema), kept), shapes)
    return Draft(json.dumps(value_of(tree), ensure_ascii=False), fields=dict(leaves(tree)) | absent)


def _read(writer: Writer, task: Task, start: int, end: int) -> Steps[Tree]:
    if (size := end - start) <= LONGEST:
        with suppress(TooLong):
            return (yield from _read_whole(writer, task, start, end, has_room=True))
    if size <= SHORT:  # in a small context, the examples make room before a short text is cut
        try:
            return (yield from _read_whole(writer, task, start, end, has_room=False))
        except TooLong:
            if size < SHORTEST:
                raise
    trees = []
    for piece in _halves(task.source or "", start, end):
        trees.append((yield from _read(writer, task, *piece)))
    return _merged(*trees)


def _read_whole(writer: Writer, task: Task, start: int, end: int, has_room: bool) -> Steps[Tree]:
    schema, source = schema_of(task), task.source or ""
    if end - start < len(source):
        # A piece gets the date order and decimal mark of the whole. A decimal point needs no hint.
        hints = {name: hint for name, hint in Source(source, schema).hints.items() if hint != "."}
        schema = _with_nothing_required(schema) | hints
        task = replace(task, source=source[start:end], schema=schema)
    bare = {} if has_room else {"prompt": asked(task, has_room)}
    draft = yield from writer.write(task, source=task.source, **bare)
    if draft.truncated and writer.is_full(draft):
        raise TooLong("the context has no room for the answer. Raise `context`.")
    reply = reply_of(draft.text).strip()
    if draft.truncated or is_unfinished(reply) or not (found := find_in(reply, task)):
        raise _Unreadable(draft)
    shapes = Shapes(schema)
    value = with_nulls(found.value, shapes, shapes.of(schema))
    lookup = Lookup(value, schema, task.source or "", scored_fields(value, draft), is_held=writer.scores)

    def moved(leaf: Field) -> Field:
        return replace(leaf, span=leaf.span and (leaf.span[0] + start, leaf.span[1] + start))

    return as_tree(lookup.value, {place: moved(leaf) for place, leaf in lookup.fields.items()})


def _settled_fields(earlier: Attempt | None, threshold: float, task: Task) -> dict[str, Tree]:
    """The top-level fields in which nothing is in doubt, if some others are."""
    if not (earlier and earlier.draft.fields and _can_narrow(schema := schema_of(task))):
        return {}
    if not isinstance(value := json.loads(earlier.text), dict):
        return {}
    fields, paths = earlier.draft.fields, [finding.path or "$" for finding in earlier.report.findings]
    if "$" in paths:
        return {}

    def is_settled(name: str) -> bool:
        own = [leaf.confidence for place, leaf in fields.items() if place[:1] == (name,)]
        is_unsure = any(c is not None and c < threshold for c in own) or (
            bool(task.min_confidence) and None in own
        )
        starts = tuple(json_path([name]) + end for end in ".[")
        return bool(own) and not is_unsure and not any(f"{path}.".startswith(starts) for path in paths)

    names = list(filter(is_settled, schema["properties"]))
    kept = {name: as_tree(value.get(name), fields, (name,)) for name in names}
    return kept if len(names) < len(schema["properties"]) else {}


def _can_narrow(schema: dict[str, Any]) -> bool:
    shapes = Shapes(schema).of(schema)
    is_plain = len(shapes) == 1 and list(fields_of(shapes[0])) == list(schema.get("properties", ()))
    is_closed = not (schema.get("additionalProperties") or schema.get("patternProperties"))
    return (
        is_plain and is_closed and '"#/properties' not in (text := json.dumps(schema)) and '"#"' not in text
    )


def _without_fields(schema: dict[str, Any], names: dict[str, Tree]) -> dict[str, Any]:
    properties = {name: part for name, part in schema["properties"].items() if name not in names}
    required = [name for name in schema.get("required", ()) if name not in names]
    return schema | {"properties": properties, "required": required}


def _halves(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Two pieces that overlap."""
    middle, reach = (start + end) // 2, min(OVERLAP, (end - start) // 8)
    return [
        (start, _break_in(text, middle + reach // 2, middle + reach)),
        (_break_in(text, middle - reach, middle - reach // 2), end),
    ]


def _break_in(text: str, start: int, end: int) -> int:
    return next((found.end() for mark in BREAKS if (found := mark.search(text, start, end))), start)


def _with_nothing_required(schema: dict[str, Any]) -> dict[str, Any]:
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


def _merged(first: Tree, second: Tree, is_root: bool = True) -> Tree:
    """Joins what was read from two pieces."""
    if isinstance(first, dict) and isinstance(second, dict):
        both = first.keys() & second
        if not is_root and any(_differ(first[name], second[name]) for name in both):  # they are two things
            return max(
                first, second, key=lambda tree: sum(f.confidence or 1 for _, f in leaves(tree) if f.span)
            )
        return first | second | {name: _merged(first[name], second[name], False) for name in both}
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
