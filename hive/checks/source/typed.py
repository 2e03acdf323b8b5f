"""Reads the words that a person gave for a number or a date, as a model's copied span would be read."""

from typing import Any

from hive.checks.shapes import Shapes
from hive.checks.source.dates import order_of
from hive.checks.source.lookup import DATE_ORDER, Source, is_date
from hive.checks.subschemas import Node


def with_words_read(value: Any, schema: Node, source: str) -> Any:
    """Words that have no one reading stay as they are, for the checks to refuse."""
    shapes, order = Shapes(schema), {DATE_ORDER: schema.get(DATE_ORDER) or order_of(source)}

    def read(part: Any, here: list[Node]) -> Any:
        if isinstance(part, dict):
            return {name: read(inner, shapes.within(here, name)) for name, inner in part.items()}
        if isinstance(part, list):
            return [read(inner, shapes.within(here, n)) for n, inner in enumerate(part)]
        if not isinstance(part, str) or any(
            shape["type"] == "string" and not is_date(shape) for shape in here
        ):
            return part
        words = Source(part, order)
        dates = [reading for shape in here if is_date(shape) for reading in words.dates(shape)]
        is_numeric = any(shape["type"] in ("number", "integer") for shape in here)
        readings = dates or (words.numbers if is_numeric else [])
        longest = max(readings, key=lambda reading: reading.span[1] - reading.span[0], default=None)
        return part if longest is None or longest.rivals else longest.value

    return read(value, shapes.of(schema))
