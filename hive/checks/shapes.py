"""Walks a JSON Schema: its parts, its references, and the shapes that it allows."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import islice, product
from typing import Any
from urllib.parse import unquote

from hive.core.records import Place

Node = dict[str, Any]

SPARE_VISITS = 5000
DATA = ("const", "enum", "default", "examples")
NAMED = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")

MOST_SHAPES = 256  # at one place
TYPES = ("string", "number", "boolean", "null", "object", "array")
JOINING = ("$ref", "allOf", "anyOf", "oneOf", "$defs", "definitions")
TIGHTER = {"minItems": max, "maxItems": min, "minLength": max, "maxLength": min}
TIGHTER |= {"minimum": max, "maximum": min, "exclusiveMinimum": max, "exclusiveMaximum": min}
FREE = "x-free"


def subschemas(part: Any, place: Place = (), named: bool = False) -> Iterator[tuple[Place, Node]]:
    """`named` says that the keys of `part` are the user's names, and not keywords."""
    if isinstance(part, list):
        for step, inner in enumerate(part):
            yield from subschemas(inner, (*place, step))
    elif isinstance(part, dict):
        if not named:
            yield place, part
        for name, inner in part.items():
            if named or name not in DATA:
                yield from subschemas(inner, (*place, name), not named and name in NAMED)


class References:
    """Follows a `$ref` by pointer, anchor or `$id`. Any other is taken to lead nowhere."""

    def __init__(self, schema: Node) -> None:
        self._root, self._nodes = schema, list(subschemas(schema))
        self._targets: dict[str, Node] = {}
        for place, node in self._nodes:
            steps = (str(step).replace("~", "~0").replace("/", "~1") for step in place)
            anchors = (f"#{node[name]}" for name in ("$anchor", "$dynamicAnchor") if name in node)
            for name in ("/".join(["#", *steps]), str(node.get("$id")), *anchors):
                self._targets.setdefault(name, node)

    def target(self, reference: object) -> Node | None:
        return self._targets.get(unquote(str(reference)))

    def circle(self) -> Place | None:
        """Where a schema refers to itself without going into the value, and so says nothing."""
        graph = {id(node): map(id, self._same_level(node)) for _, node in self._nodes}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            return next(place for place, node in self._nodes if id(node) in error.args[1] and "$ref" in node)
        return None

    def explodes_on(self, value: Any) -> bool:
        """Listing errors tries every branch at every level, which in a recursive union is exponential."""
        seen: set[tuple[int, int]] = set()
        waiting, visits = [(self._root, value, 0)], 0
        while waiting:
            node, part, place = waiting.pop()
            seen.add((id(node), place))
            if (visits := visits + 1) > SPARE_VISITS + 10 * len(seen):
                return True
            waiting += ((other, part, place) for other in self._same_level(node))
            waiting += ((other, part[step], hash((place, step))) for other, step in _nested(node, part))
        return False

    def _same_level(self, node: Node) -> list[Node]:
        """The subschemas that apply to the same value."""
        found = [self.target(node[name]) for name in ("$ref", "$dynamicRef") if name in node]
        for inner in filter(None, map(node.get, SAME_VALUE)):
            found += inner if isinstance(inner, list) else [inner]
        return [other for other in found if isinstance(other, dict)]


def _nested(node: Node, value: Any) -> list[tuple[Node, Any]]:
    """The subschemas that may apply to a part of the value, each with that part's key."""
    found: list[tuple[Any, Any]] = []
    if isinstance(value, dict):
        fields, patterns = node.get("properties", {}), node.get("patternProperties", {})
        for name in value:
            inner = fields.get(name, node.get("additionalProperties"))
            found += ((other, name) for other in (inner, *patterns.values()))
    elif isinstance(value, list):
        items = node.get("items")
        first = items if isinstance(items, list) else node.get("prefixItems", [])
        found += ((first[at] if at < len(first) else items, at) for at in range(len(value)))
    return [(other, step) for other, step in found if isinstance(other, dict)]


class Shapes:
    """For each place in a value, the plain shapes that it may have, as a grammar or a reader needs them.

    Shapes may allow more than the schema does, since every answer is validated anyway. They never allow less.
    """

    def __init__(self, schema: Node) -> None:
        self.root, self._references = schema, References(schema)
        self._known: dict[int, tuple[Any, list[Node]]] = {}  # it holds each node, so that no id is reused

    def of(self, node: Any) -> list[Node]:
        """Each shape has one `type` and no `$ref`, `allOf`, `anyOf` or `oneOf`. A `const` is an `enum`."""
        return [shape | {"type": kind} for shape in self._joined(node) for kind in _types(shape)]

    def within(self, shapes: Iterable[Node], step: int | str) -> list[Node]:
        """The shapes of a field or an item. The parts of a free value are free too."""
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
