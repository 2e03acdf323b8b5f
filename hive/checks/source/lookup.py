"""Looks up one value in a source, in the way that its field's schema asks for."""

import json
import re
from collections import defaultdict
from functools import cache, partial
from typing import Any

from hive.checks.shapes import FREE
from hive.checks.source.dates import dates_in, order_of, unread_date
from hive.checks.source.numbers import amount_of, mark_of, numbers_in
from hive.checks.source.reading import Reading
from hive.checks.source.signs import SETTLED
from hive.checks.source.spans import strings_in
from hive.checks.subschemas import Node

DATE_FORMATS = ("date", "date-time", "time")
# With these, on a field or on the whole schema, a user settles what has two readings.
DATE_ORDER, DECIMAL_MARK, UNCLEAR_SIGN = "x-date-order", "x-decimal-mark", "x-unclear-sign"
HINTS = {DATE_ORDER: ("DMY", "MDY", "YMD"), DECIMAL_MARK: (".", ","), UNCLEAR_SIGN: tuple(SETTLED)}
QUOTED_NUMBER, MOST_QUOTED = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", 16  # characters, which a float holds exactly


class Source:
    def __init__(self, text: str, schema: Node) -> None:
        self.text, self._given = text, {name: schema[name] for name in HINTS if schema.get(name)}
        self._dates, self._numbers = cache(partial(dates_in, text)), cache(partial(numbers_in, text))
        self._unread = cache(lambda format, order: unread_date(text, format, self._dates(format, order)))
        self._by_value: dict[int, dict[Any, list[Reading]]] = {}

    @property
    def hints(self) -> Node:
        """The schema's, and else what the text shows. With them a part reads as it does in the whole."""
        shown = {DATE_ORDER: order_of(self.text), DECIMAL_MARK: mark_of(self.text)}
        return {name: hint for name, hint in shown.items() if hint} | self._given

    def hint(self, name: str, shape: Node) -> Any:
        return shape.get(name) or self._given.get(name)

    def values(self, shape: Node) -> list[Reading]:
        """Its dates, for a field of dates, and otherwise its numbers."""
        if is_date(shape):
            return self._dates(shape["format"], self._order(shape))
        return self._numbers(self.hint(DECIMAL_MARK, shape), self.hint(UNCLEAR_SIGN, shape))

    def unread(self, shape: Node) -> str | None:
        """For a field of dates, words that look like one and cannot be read. Null is then no sure answer."""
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
        numeric = next(filter(is_number, shapes), {})
        if not isinstance(value, str):
            return self._giving(value, numeric)
        if numeric and (number := number_in(value)) is not None:  # as a Decimal is written
            return [reading._replace(value=value) for reading in self._giving(number, numeric)]
        dates = [reading for shape in filter(is_date, shapes) for reading in self._giving(value, shape)]
        return dates or strings_in(self.text, value, self._sign_hint(shapes))

    def signed(self, value: Any, shapes: list[Node]) -> list[Reading]:
        """Where it gives this value with a minus sign that the value lacks."""
        numeric = next(filter(is_number, shapes), {})
        number = value if not isinstance(value, str) else number_in(value) if numeric else None
        if number is None:
            return strings_in(self.text, value, self._sign_hint(shapes), adds_sign=True)
        return [reading for reading in self._giving(-number, numeric) if reading.unsigned]

    def as_decimal(self, value: Any, shapes: list[Node]) -> Any:
        """A Decimal's field takes text, but not `RM 1,204.50`. So an amount there is read as its number."""
        types = {shape["type"] for shape in shapes} - {"null"}
        if not isinstance(value, str) or types != {"string", "number"}:
            return value
        amount = amount_of(value, self.hint(DECIMAL_MARK, shapes[0]) or mark_of(self.text))
        return amount.value if amount and not amount.rivals and amount.value != number_in(value) else value

    def _sign_hint(self, shapes: list[Node]) -> Any:
        return self.hint(UNCLEAR_SIGN, shapes[0] if shapes else {})

    def _order(self, shape: Node) -> Any:
        return self.hint(DATE_ORDER, shape) or order_of(self.text)

    def _giving(self, value: Any, shape: Node) -> list[Reading]:
        if id(readings := self.values(shape)) not in self._by_value:
            found = self._by_value[id(readings)] = defaultdict(list)
            for reading in readings:
                found[reading.value].append(reading)
        return self._by_value[id(readings)][value]


def is_date(shape: Node) -> bool:
    return shape.get("type") == "string" and shape.get("format") in DATE_FORMATS


def is_number(shape: Node) -> bool:
    return shape["type"] in ("number", "integer")


def number_in(text: str) -> Any:
    """The number, if the text is one as JSON writes it."""
    return json.loads(text) if len(text) <= MOST_QUOTED and re.fullmatch(QUOTED_NUMBER, text) else None
