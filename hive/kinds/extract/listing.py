"""A schema as a list of fields, which a small model follows better than JSON Schema, in fewer tokens."""

import json
from collections.abc import Iterator

from hive.checks.shapes import FREE, Shapes, fields_of, first_items
from hive.checks.subschemas import Node

MOST_DEPTH, MOST_LINES = 6, 500
TYPES = {"integer": "whole number", "number": "number", "boolean": "true or false"}
FORMATS = {"date": "YYYY-MM-DD", "date-time": "YYYY-MM-DDThh:mm:ss", "time": "hh:mm:ss"}
LIMITS = ("pattern", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "examples")


class _Unlistable(Exception):
    pass


def listed(schema: Node) -> str | None:
    """None unless it is one object whose fields can be listed: not a recursive one, or a union of them."""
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
