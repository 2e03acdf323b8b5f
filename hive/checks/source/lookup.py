"""Looks up the values of a JSON answer in their source, and picks the place that is meant."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial, reduce
from typing import Any

from hive.checks.schema import fits
from hive.checks.shapes import FREE, Node, Shapes, could_be, fields_of
from hive.checks.source import Reading, Span
from hive.checks.source.dates import dates_in, order_of, unread_date
from hive.checks.source.normal import Normal
from hive.checks.source.numbers import amount_of, mark_of, numbers_in
from hive.checks.source.signs import SETTLED
from hive.checks.source.spans import strings_in
from hive.core.errors import brief
from hive.core.records import Field, Finding, Place, json_path

DATE_FORMATS = ("date", "date-time", "time")
# Hints by which a user chooses between two readings, on a field or on the whole schema.
DATE_ORDER, DECIMAL_MARK, UNCLEAR_SIGN = "x-date-order", "x-decimal-mark", "x-unclear-sign"
HINTS = {DATE_ORDER: ("DMY", "MDY", "YMD"), DECIMAL_MARK: (".", ","), UNCLEAR_SIGN: tuple(SETTLED)}
QUOTED_NUMBER, MOST_QUOTED = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", 16  # characters, which a float holds exactly

IN_A_DATE = re.compile(r"^\d[-/:]|[-/:]\d$")
TEXT_BOUNDS = ("type", "pattern", "format", "minLength", "maxLength")
NAME = re.compile(r"[^\W\d_]{3,}")
NEAR = 40  # characters before a value in which its field may be named


class Source:
    """Looks up one value, in the way that its field's schema asks for."""

    def __init__(self, text: str, schema: Node) -> None:
        self.text, self._given = text, {name: schema[name] for name in HINTS if schema.get(name)}
        self._dates, self._numbers = cache(partial(dates_in, text)), cache(partial(numbers_in, text))
        self._unread = cache(lambda format, order: unread_date(text, format, self._dates(format, order)))
        self._by_value: dict[int, dict[Any, list[Reading]]] = {}

    @property
    def hints(self) -> Node:
        """From the schema, or else inferred from the text. With them, a part is read as the whole is."""
        shown = {DATE_ORDER: order_of(self.text), DECIMAL_MARK: mark_of(self.text)}
        return {name: hint for name, hint in shown.items() if hint} | self._given

    def _hint(self, name: str, shape: Node) -> Any:
        return shape.get(name) or self._given.get(name)

    def values(self, shape: Node) -> list[Reading]:
        """Its dates, for a field of dates, and otherwise its numbers."""
        if is_date(shape):
            return self._dates(shape["format"], self._order(shape))
        return self._numbers(self._hint(DECIMAL_MARK, shape), self._hint(UNCLEAR_SIGN, shape))

    def unread(self, shape: Node) -> str | None:
        """For a date field, words that look like a date but cannot be read. Null is then in doubt."""
        return self._unread(shape["format"], self._order(shape)) if is_date(shape) else None

    def readings(self, value: Any, shapes: list[Node]) -> list[Reading] | None:
        """Where it gives this value beyond doubt."""
        places = self.places(value, shapes)
        return places and [reading for reading in places if not reading.rivals]

    def places(self, value: Any, shapes: list[Node]) -> list[Reading] | None:
        """Where it may give this value. None if the value is free text, or is chosen and not copied."""
        if value is None or isinstance(value, bool | list | dict):
            return None
        if any(shape.get(FREE) or value in shape.get("enum", ()) for shape in shapes):
            return None
        numeric = next(filter(_is_number, shapes), {})
        if not isinstance(value, str):
            return self._readings_of(value, numeric)
        if numeric and (number := _json_number(value)) is not None:  # as a Decimal is written
            return [reading._replace(value=value) for reading in self._readings_of(number, numeric)]
        dates = [reading for shape in filter(is_date, shapes) for reading in self._readings_of(value, shape)]
        return dates or strings_in(self.text, value, self._sign_hint(shapes))

    def signed(self, value: Any, shapes: list[Node]) -> list[Reading]:
        """Where it gives this value with a minus sign that the value lacks."""
        numeric = next(filter(_is_number, shapes), {})
        number = value if not isinstance(value, str) else _json_number(value) if numeric else None
        if number is None:
            return strings_in(self.text, value, self._sign_hint(shapes), adds_sign=True)
        return [reading for reading in self._readings_of(-number, numeric) if reading.unsigned]

    def as_decimal(self, value: Any, shapes: list[Node]) -> Any:
        """A Decimal's field takes text, but not `RM 1,204.50`. So an amount there is read as its number."""
        types = {shape["type"] for shape in shapes} - {"null"}
        if not isinstance(value, str) or types != {"string", "number"}:
            return value
        amount = amount_of(value, self._hint(DECIMAL_MARK, shapes[0]) or mark_of(self.text))
        return amount.value if amount and not amount.rivals and amount.value != _json_number(value) else value

    def _sign_hint(self, shapes: list[Node]) -> Any:
        return self._hint(UNCLEAR_SIGN, shapes[0] if shapes else {})

    def _order(self, shape: Node) -> Any:
        return self._hint(DATE_ORDER, shape) or order_of(self.text)

    def _readings_of(self, value: Any, shape: Node) -> list[Reading]:
        if id(readings := self.values(shape)) not in self._by_value:
            found = self._by_value[id(readings)] = defaultdict(list)
            for reading in readings:
                found[reading.value].append(reading)
        return self._by_value[id(readings)][value]


def is_date(shape: Node) -> bool:
    return shape.get("type") == "string" and shape.get("format") in DATE_FORMATS


def _is_number(shape: Node) -> bool:
    return shape["type"] in ("number", "integer")


def _json_number(text: str) -> Any:
    """The number, if the text is one as JSON writes it."""
    return json.loads(text) if len(text) <= MOST_QUOTED and re.fullmatch(QUOTED_NUMBER, text) else None


class Lookup:
    """One answer's values, as the source spells them, with their spans and what could not be found.

    `is_held` says that a grammar let the model only copy words. A sign that it left out is then added.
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
        """The date fields that are null, although the source has a date that could not be read."""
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
        is_given = any(name in fields_of(shape) or shape.get(FREE) for shape in shapes)
        if is_given or any("enum" in option for option in chosen):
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
            self.ambiguous[place] = _finding(place, self._ambiguity(best, shapes))
        is_respelled = isinstance(value, str) and value != best.value
        return Field(_spelled(best.value, shapes) if is_respelled else value, best.span, known.confidence)

    def _ambiguity(self, reading: Reading, shapes: list[Node]) -> str:
        meanings = sorted(map(str, [reading.value, *reading.rivals]))
        is_signed = len({re.sub(r"[^\d.]", "", meaning).strip(".0") for meaning in meanings}) == 1
        hint = DATE_ORDER if any(map(is_date, shapes)) else UNCLEAR_SIGN if is_signed else DECIMAL_MARK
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


def with_words_read(value: Any, schema: Node, source: str) -> Any:
    """Reads the words that a person gave for a number or a date, as a model's copied span would be read.

    Words that have no one reading stay as they are, for the checks to refuse.
    """
    shapes, whole = Shapes(schema), Source(source, schema)

    def read(part: Any, here: list[Node]) -> Any:
        if isinstance(part, dict):
            return {name: read(inner, shapes.within(here, name)) for name, inner in part.items()}
        if isinstance(part, list):
            return [read(inner, shapes.within(here, n)) for n, inner in enumerate(part)]
        if not isinstance(part, str) or any(one["type"] == "string" and not is_date(one) for one in here):
            return whole.as_decimal(part, here)
        words = Source(part, whole.hints)
        dates = [reading for shape in filter(is_date, here) for reading in words.values(shape)]
        readings = dates or [reading for shape in filter(_is_number, here) for reading in words.values(shape)]
        longest = max(readings, key=lambda reading: reading.span[1] - reading.span[0], default=None)
        return part if longest is None or longest.rivals else longest.value

    return read(value, shapes.of(schema))
