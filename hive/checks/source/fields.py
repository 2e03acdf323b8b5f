"""Looks up each field of a JSON answer in its source, and picks the place that is meant."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

from hive.checks.schema import fits
from hive.checks.shapes import FREE, Shapes, could_be, fields_of
from hive.checks.source.lookup import DATE_ORDER, DECIMAL_MARK, HINTS, UNCLEAR_SIGN, Source, is_date
from hive.checks.source.normal import Normal
from hive.checks.source.reading import Reading, Span
from hive.checks.source.spans import strings_in
from hive.checks.subschemas import Node
from hive.core.errors import brief
from hive.core.records import Field, Finding, Place, json_path

IN_A_DATE = re.compile(r"^\d[-/:]|[-/:]\d$")
TEXT_BOUNDS = ("type", "pattern", "format", "minLength", "maxLength")
NAME = re.compile(r"[^\W\d_]{3,}")
NEAR = 40  # characters before a value in which its field may be named


class Lookup:
    """One answer's values, as the source spells them, with their spans and what could not be found.

    A model that `is_held` to the source only points at words, so a sign that it left out is added for it.
    """

    def __init__(
        self, value: Any, schema: Node, source: str, known: Mapping[Place, Field] = {}, is_held: bool = False
    ) -> None:
        self.fields: dict[Place, Field] = {}
        self.misses: dict[Place, Finding] = {}
        self.ambiguous: dict[Place, Finding] = {}
        self.compared = 0
        self._source, self._shapes, self._known = Source(source, schema), Shapes(schema), known
        self._is_held = is_held
        self._used: set[Span] = set()
        self._at = 0  # the end of the last value found
        self._holder: Place | None = None  # and its object
        self.value = self._read(value, self._shapes.of(schema), ())

    def unread(self, places: Iterable[Place]) -> dict[Place, Finding]:
        """Those fields of dates that may be absent only because their date cannot be read."""
        findings, root = {}, self._shapes.of(self._shapes.root)
        for place in (place for place in places if self.fields.get(place, Field(None)).value is None):
            shapes = reduce(self._shapes.within, place, root)
            if words := next(filter(None, map(self._source.unread, shapes)), None):
                findings[place] = _finding(place, f"{_shown(words)} may be its value, and cannot be read")
        return findings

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
        value = self._source.as_decimal(value, shapes) if self._is_held else value
        if (readings := self._source.places(value, shapes)) is None:
            return Field(value, None, known.confidence)
        self.compared += 1
        signed = self._source.signed(value, shapes) if self._is_held or not readings else []
        # In `Lamp 45.10, Total 45.10-`, the digits that were copied for `total` are the second.
        is_meant = not readings or (self._is_named(place, signed) and not self._is_named(place, readings))
        if self._is_held and signed and is_meant:
            readings, value = signed, signed[0].value
        if not readings:
            has = f", which has {_shown(signed[0].value)}" if signed else ""
            self._miss(place, f"{_shown(value)} is not in the source{has}. Copy it exactly, or give null")
            return Field(value, None, 0.0)
        best = max(readings, key=self._ranking(place, known.span))
        self._used.add(best.span)
        self._at, self._holder = best.span[1], place[:-1]
        if best.rivals:
            self.ambiguous[place] = _finding(place, self._ambiguity(best, any(map(is_date, shapes))))
        is_respelled = isinstance(value, str) and value != best.value
        return Field(_spelled(best.value, shapes) if is_respelled else value, best.span, known.confidence)

    def _ambiguity(self, reading: Reading, is_date: bool) -> str:
        meanings = sorted(map(str, [reading.value, *reading.rivals]))
        is_signed = len({re.sub(r"[^\d.]", "", meaning).strip(".0") for meaning in meanings}) == 1
        hint = DATE_ORDER if is_date else UNCLEAR_SIGN if is_signed else DECIMAL_MARK
        written = self._source.text[slice(*reading.span)]
        way_out = f'Give the schema "{hint}": {" or ".join(map(json.dumps, HINTS[hint][:2]))}'
        return f"{written} is ambiguous: it may mean {' or '.join(meanings)}. {way_out}"

    def _ranking(self, place: Place, known: Span | None) -> Callable[[Reading], tuple[bool, ...]]:
        """A value may occur often. The place that is meant is probably named, or follows the last value."""
        is_item = any(isinstance(step, int) for step in place)
        goes_on = is_item and isinstance(place[-1], str) and place[:-1] == self._holder

        def rank(reading: Reading) -> tuple[bool, ...]:
            start = reading.span[0]
            is_near = "\n" not in self._source.text[min(start, self._at) : max(start, self._at)][:2000]
            is_new = reading.span not in self._used
            return (
                reading.span == known,
                not reading.rivals,
                goes_on and is_near,
                is_new,
                not IN_A_DATE.search(self._source.text[max(start - 2, 0) : reading.span[1] + 2]),
                self._is_named(place, [reading]),
                start >= self._at,
            )

        return rank

    def _is_named(self, place: Place, readings: list[Reading]) -> bool:
        """Whether a word of the field's name comes just before one of them. A list's items have no names."""
        if not place or any(isinstance(step, int) for step in place):
            return False
        names, text = NAME.findall(str(place[-1]).casefold()), self._source.text
        lines = (text[max(r.span[0] - NEAR, 0) : r.span[0]].rpartition("\n")[2].casefold() for r in readings)
        return any(name in line for line in lines for name in names)

    def _miss(self, place: Place, message: str) -> None:
        self.misses[place] = _finding(place, message)


def _spelled(written: str, shapes: list[Node]) -> str:
    """As the source has it, unless only its normal form fits the field, as an address with a ligature may."""
    bounds = [{name: shape[name] for name in TEXT_BOUNDS if name in shape} for shape in shapes]
    spellings = (one for one in (written, Normal(written).text) if any(fits(bound)(one) for bound in bounds))
    return next(spellings, written)


def _shown(value: Any) -> str:
    return brief(json.dumps(value, ensure_ascii=False), 80)


def _finding(place: Place, message: str) -> Finding:
    return Finding("source", f"{json_path(place)}: {message}", path=json_path(place))
