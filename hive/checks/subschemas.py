"""Walks a JSON Schema, to foresee what its validator cannot cope with."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote

from hive.core.records import Place

Node = dict[str, Any]

SPARE_VISITS = 5000
DATA = ("const", "enum", "default", "examples")
NAMED = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
SAME_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")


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
