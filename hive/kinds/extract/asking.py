"""The prompt for an extraction, and the value in its reply."""

import json
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from hive.checks.schema import as_json_schema, untitled
from hive.checks.shapes import FREE, Node, Shapes, fields_of, first_items, subschemas
from hive.core.kind import Found
from hive.core.records import Message
from hive.core.task import Task
from hive.kinds.json import find_json

INSTRUCTION = "Reply with JSON only, and copy each value from the text."
EXTRACT = (
    "Extract these fields as JSON. Copy values word for word. "
    "Most texts give only a few: write null for the others."
)
QUOTE = "Answer with a quotation from the text, in quotation marks, and nothing else."
ZONELESS = {"time": r"^\d\d:\d\d:\d\d", "date-time": r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"}
ONE_SPAN = {"type": "string"}  # what a task without a schema asks for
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

MOST_DEPTH, MOST_LINES = 6, 500
TYPES = {"integer": "whole number", "number": "number", "boolean": "true or false"}
FORMATS = {"date": "YYYY-MM-DD", "date-time": "YYYY-MM-DDThh:mm:ss", "time": "hh:mm:ss"}
LIMITS = ("pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "examples")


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
    elif not (fields := _field_list(schema := untitled(schema_of(task)))):
        wanted = f"{INSTRUCTION} Follow this JSON Schema:\n{json.dumps(schema, ensure_ascii=False)}"
    else:
        wanted, has_own_examples = f"{EXTRACT}\n{fields}", any(turn["role"] != "system" for turn in earlier)
        for example in EXAMPLES if has_room and not has_own_examples else ():
            earlier += _example_turns(*example)
    return [*earlier, last | {"content": _question(wanted, last["content"], str(task.source))}]


def _example_turns(names: str, text: str, given: Mapping[str, object]) -> list[Message]:
    answer = {name: given.get(name) for name in names.split()}
    fields = (f"- {name}{' (number)' * isinstance(value, int)}" for name, value in answer.items())
    question = _question("\n".join([EXTRACT, *fields]), "", text)
    return [{"role": "user", "content": question}, {"role": "assistant", "content": json.dumps(answer)}]


def _question(wanted: str, prompt: str, source: str) -> str:
    return "\n\n".join(filter(None, [wanted, prompt, f'Text:\n"""\n{source}\n"""']))


def find_in(reply: str, task: Task) -> Found | None:
    found = find_json(reply, schema_of(task))
    if task.schema is None and not (found and isinstance(found[0], str)):
        return Found(reply, json.dumps(reply)) if reply else None
    return Found(*found) if found else None


class _Unlistable(Exception):
    pass


def _field_list(schema: Node) -> str | None:
    """A small model follows this better than JSON Schema, and it takes fewer tokens.

    None unless the schema is one object whose fields can be listed: not a recursive one, or a union.
    """
    shapes, lines = Shapes(schema), []
    if [shape["type"] for shape in shapes.of(schema)] != ["object"]:
        return None
    try:
        for line in _lines(shapes, shapes.of(schema)[0], 0):
            lines.append(line)
            if len(lines) > MOST_LINES:
                return None
    except _Unlistable:
        return None
    examples = [
        f"For example: {json.dumps(value, ensure_ascii=False)}" for value in schema.get("examples", ())
    ]
    return "\n".join(filter(None, [*lines, schema.get("description"), *examples]))


def _lines(shapes: Shapes, shape: Node, depth: int) -> Iterator[str]:
    if (
        depth > MOST_DEPTH
        or not fields_of(shape)
        or shape.get("additionalProperties")
        or "patternProperties" in shape
    ):
        raise _Unlistable
    for name in fields_of(shape):
        options = [inner for inner in shapes.within([shape], name) if inner["type"] != "null"]
        about = next((" ".join(str(o["description"]).split()) for o in options if o.get("description")), "")
        form, nested = _form(shapes, options, depth)
        yield f"{'  ' * depth}- {name}{f' ({form})' if form else ''}{f': {about}' if about else ''}"
        yield from _lines(shapes, nested, depth + 1) if nested else ()


def _form(shapes: Shapes, options: list[Node], depth: int) -> tuple[str, Node | None]:
    """In words, and the object whose fields go below it."""
    if options and all("enum" in option for option in options):
        values = (json.dumps(value, ensure_ascii=False) for option in options for value in option["enum"])
        return f"one of {', '.join(dict.fromkeys(values))}", None
    containers = [option for option in options if option["type"] in ("object", "array")]
    if len(options) > len(containers) > 1:  # it has no type
        return "", None
    if not containers:
        forms = list(dict.fromkeys(map(_scalar, options)))
        return " or ".join(form or "text" for form in forms) if any(forms) else "", None
    if len(options) > 1 or first_items(options[0]) or depth > MOST_DEPTH:
        raise _Unlistable
    if options[0]["type"] == "object":
        return "object", options[0]
    form, nested = _form(shapes, shapes.within(options, 0), depth + 1)
    return ", ".join([f"list, each {form}" if form else "list", *_limits(options[0])]), nested


def _scalar(shape: Node) -> str:
    form = FORMATS.get(str(shape.get("format")), shape.get("format")) or TYPES.get(shape["type"])
    return ", ".join(filter(None, [form, "in your own words" if shape.get(FREE) else "", *_limits(shape)]))


def _limits(shape: Node) -> list[str]:
    return [f"{name} {json.dumps(shape[name], ensure_ascii=False)}" for name in LIMITS if name in shape]
