"""Narrows a schema to the fields that an earlier attempt left in doubt."""

import json
from typing import Any

from hive.checks.shapes import Shapes, fields_of
from hive.core.records import Attempt, json_path
from hive.core.task import Task
from hive.kinds.extract.asking import schema_of
from hive.kinds.extract.trees import Tree, grown


def settled(earlier: Attempt | None, bar: float, task: Task) -> dict[str, Tree]:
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


def without(schema: dict[str, Any], names: dict[str, Tree]) -> dict[str, Any]:
    properties = {name: part for name, part in schema["properties"].items() if name not in names}
    required = [name for name in schema.get("required", ()) if name not in names]
    return schema | {"properties": properties, "required": required}
