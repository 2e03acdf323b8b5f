"""The prompt for an extraction, and the value in its reply."""

import json
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from hive.checks.schema import as_json_schema, untitled
from hive.checks.subschemas import subschemas
from hive.core.kind import Found
from hive.core.records import Message
from hive.core.task import Task
from hive.kinds.extract.listing import listed
from hive.kinds.json.reading import find_json

INSTRUCTION = "Reply with JSON only, and copy each value from the text."
EXTRACT = (
    "Extract these fields as JSON. Copy values word for word. "
    "Most texts give only a few: write null for the others."
)
QUOTE = "Answer with a quotation from the text, in quotation marks, and nothing else."
ZONELESS = {"time": r"^\d\d:\d\d:\d\d", "date-time": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"}
ONE_SPAN = {"type": "string"}  # is what a task without a schema asks for
# Without examples, a small model fills every field, and with whole sentences.
EXAMPLES: list[tuple[str, str, Mapping[str, object]]] = [
    (
        "address day dentist fee patient sender",
        "REMINDER\nOak Dental Care Ltd\nUnit 3, 4 Quay Road\nNorthside,\nBS1 4QA Bristol\nTel 0117 496 0123\n"
        "Your visit: 2 May 2019 10:30\nFee: $48",
        {"sender": "Oak Dental Care Ltd", "address": "Unit 3, 4 Quay Road Northside, BS1 4QA Bristol"}
        | {"day": "2 May 2019", "fee": 48},
    ),
    (
        "airline cabin date destination origin seats",
        "I need 2 seats to New Delhi next Monday, in economy please.",
        {"seats": "2", "destination": "New Delhi", "date": "next Monday", "cabin": "economy"},
    ),
    (
        "colour deadline material payment product size",
        "Send me a blue umbrella",
        {"colour": "blue", "product": "umbrella"},
    ),
]


def schema_of(task: Task) -> dict[str, Any]:
    return ONE_SPAN if task.schema is None else as_json_schema(task.schema)


def validator_of(task: Task) -> Any:
    """JSON Schema's times need a zone, and hive adds none that the source lacks."""
    if not isinstance(task.schema, Mapping | bool | None):
        return task.schema
    for _, part in subschemas(schema := deepcopy(schema_of(task))):
        if str(part.get("format")) in ZONELESS and "pattern" not in part:
            part["pattern"] = ZONELESS[part.pop("format")]
    return schema


def asked(task: Task, has_room: bool = True) -> list[Message]:
    """What tasks have in common comes first, so that a run reads it once."""
    *earlier, last = task.messages
    if task.schema is None:
        wanted = QUOTE
    elif not (fields := listed(schema := untitled(schema_of(task)))):
        wanted = f"{INSTRUCTION} Follow this JSON Schema:\n{json.dumps(schema, ensure_ascii=False)}"
    else:
        wanted, has_own_examples = f"{EXTRACT}\n{fields}", any(turn["role"] != "system" for turn in earlier)
        for example in EXAMPLES if has_room and not has_own_examples else ():
            earlier += _shown(*example)
    return [*earlier, last | {"content": _worded(wanted, last["content"], str(task.source))}]


def _shown(names: str, text: str, given: Mapping[str, object]) -> list[Message]:
    answer = {name: given.get(name) for name in names.split()}
    fields = (f"- {name}{' (number)' * isinstance(value, int)}" for name, value in answer.items())
    question = _worded("\n".join([EXTRACT, *fields]), "", text)
    return [{"role": "user", "content": question}, {"role": "assistant", "content": json.dumps(answer)}]


def _worded(wanted: str, prompt: str, source: str) -> str:
    return "\n\n".join(filter(None, [wanted, prompt, f'Text:\n"""\n{source}\n"""']))


def find_in(reply: str, task: Task) -> Found | None:
    found = find_json(reply, schema_of(task))
    if task.schema is None and not (found and isinstance(found[0], str)):
        return Found(reply, json.dumps(reply)) if reply else None
    return Found(*found) if found else None
