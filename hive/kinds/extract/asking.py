"""The prompt for an extraction, and the value in its reply."""

import json
from typing import Any

from hive.checks.schema import as_json_schema
from hive.core.kind import Found
from hive.core.task import Task
from hive.kinds.json.reading import find_json

INSTRUCTION = (
    "Reply with JSON only. Copy each value from the text, word for word. "
    "If the text does not give a value, write null."
)
ONE_SPAN = {"type": "string"}  # is what a task without a schema asks for


def schema_of(task: Task) -> dict[str, Any]:
    return ONE_SPAN if task.schema is None else as_json_schema(task.schema)


def worded(prompt: str, schema: dict[str, Any], source: str) -> str:
    """What tasks have in common comes first, so that a run reads it once."""
    shown = json.dumps(schema, ensure_ascii=False)
    return f'{INSTRUCTION} Follow this JSON Schema:\n{shown}\n\n{prompt}\n\nText:\n"""\n{source}\n"""'


def find_in(reply: str, task: Task) -> Found | None:
    found = find_json(reply, schema_of(task))
    if task.schema is None and not (found and isinstance(found[0], str)):
        return Found(reply, json.dumps(reply)) if reply else None
    return Found(*found) if found else None
