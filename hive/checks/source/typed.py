"""Reads the words that a person gave for a number or a date, as a model's copied span would be read."""

from typing import Any

from hive.checks.shapes import Shapes
from hive.checks.source.lookup import Source, is_date, is_number
from hive.checks.subschemas import Node


def with_words_read(value: Any, schema: Node, source: str) -> Any:
    """Words that have no one reading stay as they are, for the checks to refuse."""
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
        readings = dates or [reading for shape in filter(is_number, here) for reading in words.values(shape)]
        longest = max(readings, key=lambda reading: reading.span[1] - reading.span[0], default=None)
        return part if longest is None or longest.rivals else longest.value

    return read(value, shapes.of(schema))
