"""Looks up each value of a JSON answer in its source."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from typing import Any

from hive.checks.shapes import FREE, Shapes, could_be, fields_of
from hive.checks.source.dates import dates_in, order_of
from hive.checks.source.numbers import numbers_in
from hive.checks.source.reading import Reading
from hive.checks.source.spans import strings_in
from hive.checks.subschemas import Node
from hive.core.errors import brief
from hive.core.records import Field, Finding, Place, json_path

DATE_FORMATS = ("date", "date-time", "time")
DATE_ORDER, DATE_ORDERS = "x-date-order", ("DMY", "MDY", "YMD")
IN_A_DATE = re.compile(r"^\d[-/:]|[-/:]\d$")
NEAR = 40  # characters before a value in which its field may be named


class Source:
    """A text, and the numbers and dates that it can be read to hold."""

    def __init__(self, text: str, schema: Node) -> None:
        self.text, self._order = text, schema.get(DATE_ORDER)
        self._dates = cache(partial(dates_in, text))

    @cached_property
    def numbers(self) -> list[Reading]:
        return numbers_in(self.text)

    def dates(self, shape: Node) -> list[Reading]:
        return self._dates(shape["format"], shape.get(DATE_ORDER) or self._order or self._own_order)

    @cached_property
    def _own_order(self) -> str | None:
        return order_of(self.text)

    @cached_property
    def _by_value(self) -> dict[Any, list[Reading]]:
        found = defaultdict(list)
        for reading in self.numbers:
            found[reading.value].append(reading)
        return found

    def readings(self, value: Any, shapes: list[Node]) -> list[Reading] | None:
        """Where it gives this value. None if the value is free text, or is chosen and not copied."""
        if value is None or isinstance(value, bool | list | dict):
            return None
        if any(shape.get(FREE) or value in shape.get("enum", ()) for shape in shapes):
            return None
        if not isinstance(value, str):
            return self._by_value.get(value, [])
        dated = [shape for shape in shapes if shape["type"] == "string" and is_date(shape)]
        dates = [reading for shape in dated for reading in self.dates(shape) if reading.value == value]
        return dates or strings_in(self.text, value)


def is_date(shape: Node) -> bool:
    return shape.get("format") in DATE_FORMATS


class Lookup:
    """One answer's values, as the source spells them, with their spans and what could not be found."""

    def __init__(self, value: Any, schema: Node, source: str, known: Mapping[Place, Field] = {}) -> None:
        self.fields: dict[Place, Field] = {}
        self.misses: dict[Place, Finding] = {}
        self.ambiguous: dict[Place, Finding] = {}
        self.compared = 0
        self._source, self._shapes, self._known = Source(source, schema), Shapes(schema), known
        self._used: set[tuple[int, int]] = set()
        self._at = 0  # the end of the last value found
        self._holder: Place | None = None  # and its object
        self.value = self._read(value, self._shapes.of(schema), ())

    def _read(self, value: Any, shapes: list[Node], place: Place) -> Any:
        if value and isinstance(value, list):
            return [
                self._read(item, self._shapes.within(shapes, n), (*place, n)) for n, item in enumerate(value)
            ]
        if value and isinstance(value, dict):
            # Of a union's objects, only those that this one could be may say that a field is free.
            shapes = [shape for shape in shapes if could_be(value, shape, self._shapes)] or shapes
            names = {name: self._name(name, shapes, place) for name in value}
            names = names if len(set(names.values())) == len(names) else {name: name for name in names}
            return {
                spelled: self._read(value[name], self._shapes.within(shapes, name), (*place, spelled))
                for name, spelled in names.items()
            }
        self.fields[place] = field = self._field(value, shapes, place)
        return field.value

    def _name(self, name: str, shapes: list[Node], place: Place) -> str:
        """A name that the schema does not give is copied too."""
        chosen = (option for shape in shapes for option in self._shapes.of(shape.get("propertyNames")))
        if any(name in fields_of(shape) or shape.get(FREE) for shape in shapes) or any(
            "enum" in o for o in chosen
        ):
            return name
        if not (readings := strings_in(self._source.text, name)):
            self._miss((*place, name), f"the name {_shown(name)} is not in the source")
        return str(readings[0].value) if readings else name

    def _field(self, value: Any, shapes: list[Node], place: Place) -> Field:
        known = self._known.get(place, Field(value))
        if (readings := self._source.readings(value, shapes)) is None:
            return Field(value, None, known.confidence)
        self.compared += 1
        if not readings:
            self._miss(place, f"{_shown(value)} is not in the source. Copy it exactly, or give null")
            return Field(value, None, 0.0)
        best = max(readings, key=self._ranking(place, known.span))
        self._used.add(best.span)
        self._at, self._holder = best.span[1], place[:-1]
        if best.rivals:
            written, meanings = self._source.text[slice(*best.span)], sorted([best.value, *best.rivals])
            message = f"{written} is ambiguous: it may mean {' or '.join(map(str, meanings))}"
            way_out = f'. Give the schema "{DATE_ORDER}": "DMY" or "MDY"'
            self.ambiguous[place] = _finding(place, message + way_out)
        return Field(best.value if isinstance(value, str) else value, best.span, known.confidence)

    def _ranking(self, place: Place, known: tuple[int, int] | None) -> Callable[[Reading], tuple[bool, ...]]:
        """A value may occur often. The place that is meant is probably named, or follows the last value."""
        names = re.findall(r"[^\W\d_]{3,}", str(place[-1]).casefold()) if place else []
        is_item = any(isinstance(step, int) for step in place)
        goes_on = is_item and isinstance(place[-1], str) and place[:-1] == self._holder

        def rank(reading: Reading) -> tuple[bool, ...]:
            start = reading.span[0]
            before = self._source.text[max(start - NEAR, 0) : start].rpartition("\n")[2].casefold()
            is_named = not is_item and any(name in before for name in names)
            is_near = "\n" not in self._source.text[min(start, self._at) : max(start, self._at)][:2000]
            is_new = reading.span not in self._used
            return (
                reading.span == known,
                not reading.rivals,
                goes_on and is_near,
                is_new,
                not IN_A_DATE.search(self._source.text[max(start - 2, 0) : reading.span[1] + 2]),
                is_named,
                start >= self._at,
            )

        return rank

    def _miss(self, place: Place, message: str) -> None:
        self.misses[place] = _finding(place, message)


def _shown(value: Any) -> str:
    return brief(json.dumps(value, ensure_ascii=False), 80)


def _finding(place: Place, message: str) -> Finding:
    return Finding("source", f"{json_path(place)}: {message}", path=json_path(place))
