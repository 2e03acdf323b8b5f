"""A JSON Schema as a grammar or a reader needs it: for each place, the plain shapes that a value may have.

Shapes may allow more than the schema does, since every answer is validated anyway. They never allow less.
"""

from collections.abc import Iterable
from itertools import islice, product
from typing import Any

from hive.checks.subschemas import Node, References

MOST_SHAPES = 256  # at one place
TYPES = ("string", "number", "boolean", "null", "object", "array")
JOINING = ("$ref", "allOf", "anyOf", "oneOf", "$defs", "definitions")
TIGHTER = {"minItems": max, "maxItems": min, "minLength": max, "maxLength": min}
TIGHTER |= {"minimum": max, "maximum": min, "exclusiveMinimum": max, "exclusiveMaximum": min}
FREE = "x-free"


class Shapes:
    def __init__(self, schema: Node) -> None:
        self.root, self._references = schema, References(schema)
        self._known: dict[int, tuple[Any, list[Node]]] = {}  # it holds each node, so that no id is reused

    def of(self, node: Any) -> list[Node]:
        """Each shape has one `type` and no `$ref`, `allOf`, `anyOf` or `oneOf`. A `const` is an `enum`."""
        return [shape | {"type": kind} for shape in self._joined(node) for kind in _types(shape)]

    def within(self, shapes: Iterable[Node], step: int | str) -> list[Node]:
        """The shapes of a field or an item. What is free text is so throughout."""
        return [
            inner | {FREE: True} if shape.get(FREE) else inner
            for shape in shapes
            if shape["type"] == ("array" if isinstance(step, int) else "object")
            for inner in self.of(part_of(shape, step))
        ][:MOST_SHAPES]

    def _joined(self, node: Any) -> list[Node]:
        if not isinstance(node, dict):
            return [] if node is False else [{}]
        if id(node) not in self._known:
            own = {name: part for name, part in node.items() if name not in JOINING}
            shapes = [own | {"enum": [own["const"]]} if "const" in own else own]
            every = [self._references.target(node["$ref"])] if "$ref" in node else []
            some = [node[name] for name in ("anyOf", "oneOf") if name in node]
            for options in [[part] for part in (*every, *node.get("allOf", ()))] + some:
                others = [shape for option in options for shape in self._joined(option)]
                both = (_both(shape, other) for shape, other in product(shapes, others))
                joined = list(islice(filter(_types, both), MOST_SHAPES + 1))
                shapes = joined if len(joined) <= MOST_SHAPES else [{}]
            self._known[id(node)] = node, shapes
        return self._known[id(node)][1]


def allows_null(shape: Node) -> bool:
    return shape["type"] == "null" and None in shape.get("enum", [None])


def may_be_absent(name: str, here: list[Node], shapes: Shapes) -> bool:
    """As null, or by being left out."""
    is_required = all(name in shape.get("required", ()) for shape in here if shape["type"] == "object")
    return not is_required or any(map(allows_null, shapes.within(here, name)))


def could_be(value: dict[str, Any], shape: Node, shapes: Shapes) -> bool:
    """Tells a union's objects apart, by the fields that they require and by any that are constants."""

    def allows(name: str) -> bool:
        inner = shapes.within([shape], name)
        return value[name] is None or any(value[name] in one.get("enum", [value[name]]) for one in inner)

    return value.keys() >= set(shape.get("required", ())) and all(map(allows, value))


def fields_of(shape: Node) -> Node:
    """Those that are listed, and then any others that are required."""
    names = dict.fromkeys([*shape.get("properties", ()), *shape.get("required", ())])
    return {name: part_of(shape, name) for name in names}


def first_items(shape: Node) -> list[Any]:
    return list(shape["items"] if isinstance(shape.get("items"), list) else shape.get("prefixItems", ()))


def part_of(shape: Node, step: int | str) -> Any:
    if isinstance(step, str):
        others = True if "patternProperties" in shape else shape.get("additionalProperties", True)
        return shape.get("properties", {}).get(step, others)
    if step < len(first := first_items(shape)):
        return first[step]
    return shape.get("additionalItems" if isinstance(shape.get("items"), list) else "items", True)


def _types(shape: Node) -> list[str]:
    if "type" in shape:
        return [shape["type"]] if isinstance(shape["type"], str) else list(shape["type"])
    return ["object"] if "properties" in shape else ["array"] if "items" in shape else list(TYPES)


def _both(first: Node, second: Node) -> Node:
    shape = first | second
    for name in first.keys() & second.keys():
        ours, theirs = first[name], second[name]
        if name == "type":
            kinds = ({a, b} for a in _types(first) for b in _types(second))
            shape[name] = [min(pair) for pair in kinds if len(pair) == 1 or pair == {"integer", "number"}]
        elif name == "properties":
            shape[name] = ours | {k: {"allOf": [ours[k], v]} if k in ours else v for k, v in theirs.items()}
        elif name == "items" and isinstance(ours, dict) and isinstance(theirs, dict):
            shape[name] = {"allOf": [ours, theirs]}
        elif name == "required":
            shape[name] = [*ours, *theirs]
        elif name == "enum":
            shape[name] = [value for value in ours if value in theirs]
        elif name in TIGHTER:
            shape[name] = TIGHTER[name](ours, theirs)
    return shape
