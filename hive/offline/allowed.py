"""Reads a key of tool calls in which each argument lists its allowed values, as BFCL's keys do."""

from typing import Any

from hive.checks.shapes import Shapes
from hive.checks.subschemas import Node
from hive.kinds.sameness import AnyOf
from hive.kinds.tools.offered import parameters_of

Call = dict[str, Any]


def with_choices(calls: list[Call], tools: tuple[dict[str, Any], ...]) -> list[Call]:
    """Lists are allowed values if every argument is one, and some list stands where its tool takes none."""
    parameters = parameters_of(tools)

    def is_plain(call: Call) -> bool:
        shapes = Shapes(parameters.get(call["name"], {}))
        return _has_its_shape(call["arguments"], shapes.of(shapes.root), shapes)

    if all(map(is_plain, calls)) or not all(_is_listed(call["arguments"]) for call in calls):
        return calls
    return [call | {"arguments": _choices(call["arguments"])} for call in calls]


def _is_listed(members: dict[str, Any]) -> bool:
    return all(isinstance(member, list) for member in members.values())


def _choices(value: Any) -> Any:
    if isinstance(value, dict) and _is_listed(value):
        return {name: AnyOf(map(_choices, allowed or [None])) for name, allowed in value.items()}
    return list(map(_choices, value)) if isinstance(value, list) else value


def _has_its_shape(value: Any, here: list[Node], shapes: Shapes) -> bool:
    """Only lists and objects are looked at, so a plain key with a value out of bounds is still plain."""
    if not isinstance(value, list | dict):
        return value is None or not here or any(shape["type"] not in ("array", "object") for shape in here)
    wanted, parts = ("array", enumerate(value)) if isinstance(value, list) else ("object", value.items())
    return any(shape["type"] == wanted for shape in here) and all(
        _has_its_shape(part, shapes.within(here, step), shapes) for step, part in parts
    )
