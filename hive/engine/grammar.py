"""A JSON Schema as a grammar for llguidance, in its dialect of Lark.

A grammar that allows too much costs nothing, since the answer is validated anyway. So a keyword that
llguidance cannot hold is left out where it stands, and the rest of the schema still holds.
"""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from llguidance import LLMatcher

from hive.checks.schema import fits
from hive.checks.shapes import Node, Shapes, fields_of, first_items, part_of

MOST_PARTS = 2000  # of a schema; any more may be any JSON
# One spelling, so that all between two values is forced.
LAYOUT = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False, "lenient": True}
BOUNDS = (
    "enum", "pattern", "format", "minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum",
    "exclusiveMaximum", "multipleOf", "minItems", "maxItems",
)  # fmt: skip
# With one of these, an object may need a field that it does not list.
OPENING = {
    "patternProperties",
    "if",
    "dependentRequired",
    "dependentSchemas",
    "dependencies",
    "minProperties",
}


class Parts:
    """Names the parts of a schema as they are met, so that a recursive one ends."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._met: list[tuple[str, Any]] = []

    def name(self, part: Any) -> str | None:
        if (key := json.dumps(part)) not in self._names and len(self._met) < MOST_PARTS:
            self._names[key] = f"part{len(self._met)}"
            self._met.append((self._names[key], part))
        return self._names.get(key)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        """Includes those that are named meanwhile."""
        return iter(self._met)


def of_schema(schema: Node) -> str:
    """The body of a rule."""
    return _of_text(json.dumps(schema))


@lru_cache(maxsize=512)
def _of_text(text: str) -> str:
    schema = json.loads(text)
    return of_part(schema, Shapes(schema))


def of_part(part: Any, shapes: Shapes) -> str:
    parts = Parts()

    def options(part: Any) -> list[Node]:
        """An enum's values need not have every type that the schema leaves open."""
        return [
            s for s in shapes.of(part) if "enum" not in s or any(map(fits({"type": s["type"]}), s["enum"]))
        ]

    def reference(part: Any) -> Any:
        return bool(options(part)) and ({"$ref": f"#/$defs/{name}"} if (name := parts.name(part)) else True)

    def plain(shape: Node) -> Node:
        held = _bounded(shape)
        if shape["type"] == "array":
            first = first_items(shape)
            held |= {"prefixItems": list(map(reference, first))} if first else {}
            held["items"] = reference(part_of(shape, len(first)))
        elif shape["type"] == "object":
            fields = {name: reference(inner) for name, inner in fields_of(shape).items()}
            required = list(dict.fromkeys(shape.get("required", ())))
            held |= {"properties": fields, "required": required}
            held["additionalProperties"] = reference(other_fields(shape))
        return held

    root = reference(part) or {}
    defined = {name: {"anyOf": list(map(plain, options(inner)))} for name, inner in parts}
    return _inline(root | {"$defs": defined})


def other_fields(shape: Node) -> Any:
    """The schema of those that it does not list. A small model that may add fields seldom stops."""
    if "patternProperties" in shape:
        return True
    may_need = not shape.get("properties") or bool(shape.keys() & OPENING)
    return shape.get("additionalProperties", may_need)


def _bounded(shape: Node) -> Node:
    held = {"type": shape["type"]} | {name: shape[name] for name in BOUNDS if name in shape}
    if len(held) == 1 or _can_hold(held):
        return held
    kept = {"type": shape["type"]}
    for name, bound in held.items():
        kept |= {name: bound} if _can_hold(kept | {name: bound}) else {}
    return kept


def _can_hold(shape: Node) -> bool:
    return not LLMatcher.validate_grammar(f"start: {_inline(shape)}")


def _inline(schema: Node) -> str:
    return f"%json {json.dumps(schema | {'x-guidance': LAYOUT})}"


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def any_of(options: list[str]) -> str:
    return f"({' | '.join(dict.fromkeys(options))})"
