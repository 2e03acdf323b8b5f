"""Has a source read, in pieces if it must be, and asks again only for the fields that are in doubt."""

import json
from dataclasses import replace
from typing import Any

from hive.checks.leaves import leaves
from hive.checks.shapes import Shapes, fields_of
from hive.checks.source.dates import order_of
from hive.checks.source.lookup import DATE_ORDER, Lookup
from hive.core.errors import TooLong
from hive.core.interfaces import Steps
from hive.core.kind import Writer, reply_tokens
from hive.core.records import Attempt, Draft, Field, json_path
from hive.core.task import Task
from hive.core.thinking import is_unfinished, reply_of
from hive.kinds.extract.asking import find_in, schema_of
from hive.kinds.extract.pieces import LONGEST, SHORTEST, halves, merged, with_room_for_absence
from hive.kinds.extract.trees import Tree, grown, pruned, value_of
from hive.kinds.json.fields import weighed


class _Unreadable(Exception):
    """A draft holds no JSON. It goes on to the checks, which say why."""


def drafted(writer: Writer, task: Task) -> Steps[Draft]:
    schema, kept = schema_of(task), _settled(writer.earlier, writer.bar, task)
    try:
        asked = replace(task, schema=_without(schema, kept)) if kept else task
        tree = yield from _read(writer, asked, 0, len(task.source or ""))
    except _Unreadable as stop:
        return stop.args[0]  # type: ignore[no-any-return]
    if kept and isinstance(tree, dict):
        tree = {name: part for name in schema["properties"] if (part := kept.get(name, tree.get(name)))}
    tree, absent = pruned(tree, Shapes(schema))
    return Draft(json.dumps(value_of(tree), ensure_ascii=False), fields=dict(leaves(tree)) | absent)


def _read(writer: Writer, task: Task, start: int, end: int) -> Steps[Tree]:
    source = task.source or ""
    if end - start <= LONGEST:
        try:
            return (yield from _read_whole(writer, task, start, end))
        except TooLong:
            if end - start < SHORTEST:
                raise
    trees = []
    for piece in halves(source, start, end):
        trees.append((yield from _read(writer, task, *piece)))
    return merged(*trees)


def _read_whole(writer: Writer, task: Task, start: int, end: int) -> Steps[Tree]:
    schema, source = schema_of(task), task.source or ""
    if end - start < len(source):
        order = schema.get(DATE_ORDER) or order_of(source)
        schema = with_room_for_absence(schema) | ({DATE_ORDER: order} if order else {})
        task = replace(task, source=source[start:end], schema=schema)
    draft = yield from writer.write(task, source=task.source)
    if draft.truncated and writer.is_full(draft):
        raise TooLong("the context has no room for the answer. Raise `context`.")
    reply = reply_of(draft.text).strip()
    if draft.truncated or is_unfinished(reply) or not (found := find_in(reply, task)):
        raise _Unreadable(draft)
    lookup = Lookup(found.value, schema, task.source or "", weighed(found.value, reply_tokens(draft)))

    def moved(leaf: Field) -> Field:
        return replace(leaf, span=leaf.span and (leaf.span[0] + start, leaf.span[1] + start))

    return grown(lookup.value, {place: moved(leaf) for place, leaf in lookup.fields.items()})


def _settled(earlier: Attempt | None, bar: float, task: Task) -> dict[str, Tree]:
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
        is_unsure = any(c is not None and c < bar for c in own) or (bool(task.min_confidence) and None in own)
        starts = tuple(json_path([name]) + end for end in ".[")
        return bool(own) and not is_unsure and not any(f"{path}.".startswith(starts) for path in paths)

    names = list(filter(is_settled, schema["properties"]))
    kept = {name: grown(value.get(name), fields, (name,)) for name in names}
    return kept if len(names) < len(schema["properties"]) else {}


def _can_narrow(schema: dict[str, Any]) -> bool:
    shapes = Shapes(schema).of(schema)
    is_plain = len(shapes) == 1 and list(fields_of(shapes[0])) == list(schema.get("properties", ()))
    is_closed = not (schema.get("additionalProperties") or schema.get("patternProperties"))
    return (
        is_plain and is_closed and '"#/properties' not in (text := json.dumps(schema)) and '"#"' not in text
    )


def _without(schema: dict[str, Any], names: dict[str, Tree]) -> dict[str, Any]:
    properties = {name: part for name, part in schema["properties"].items() if name not in names}
    required = [name for name in schema.get("required", ()) if name not in names]
    return schema | {"properties": properties, "required": required}
