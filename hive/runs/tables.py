"""A program's table of inputs for a routine, and the same table again with the answers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from hive.core import frames, validate
from hive.core.records import json_path
from hive.core.result import Result
from hive.routine.fields import FieldSpec
from hive.routine.rows import RowReader, by_name
from hive.runs import results

TEXT = "text"  # the column for texts that came with no name
TYPES = {"confidence": float, "needs_person": bool}


def rows_in(frame: Any, reader: RowReader) -> Iterator[dict[str, Any]]:
    """A column that is missing or repeated would fail every row, so that is raised at once."""
    header = frames.header_of(frame)
    reader.arguments((name, None) for name in header)
    return (dict(zip(header, cells, strict=True)) for cells in frames.cells_of(frame))


def answered(
    given: Any, reader: RowReader, fields: Iterable[FieldSpec], answer: Callable[[Any], Iterable[Result]]
) -> Any:
    """A frame gives a frame, a series a frame, and a list of rows or texts a list of rows."""
    if frames.is_frame(given) or frames.is_series(given):
        frame = given if frames.is_frame(given) else frames.frame_of(given, TEXT)
        return frames.with_columns(frame, _columns(frames.header_of(frame), fields, answer(given)))
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    validate.require(is_list, "a table", "a data frame, a series, or a list of rows or texts", given)
    items = list(given)
    rows = [item if isinstance(item, Mapping) else {TEXT: item} for item in items]
    if items and all(isinstance(item, Mapping) for item in items):
        reader.read_in(tuple(by_name((name, None) for row in rows for name in row)))
    columns = _columns({str(name) for row in rows for name in row}, fields, answer(items))
    return [{**row, **{name: cells[n] for name, (cells, _) in columns.items()}} for n, row in enumerate(rows)]


def _columns(
    header: Iterable[str], fields: Iterable[FieldSpec], answers: Iterable[Result]
) -> dict[str, frames.Column]:
    places = [field.place for field in fields]
    paths, names = list(map(json_path, places)), results.added_names(header, places)
    rows = [results.values(result.to_dict(), paths) for result in answers]
    types = [None] * len(places) + [TYPES.get(name) for name in results.ADDED]
    return {name: ([row[n] for row in rows], types[n]) for n, name in enumerate(names)}
