"""Reads and extends pandas' and polars' frames. A library is imported only when given one of its own."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, time
from typing import Any

Column = tuple[list[Any], type | None]  # its cells, and their type if that is known beforehand


def is_frame(given: object) -> bool:
    return hasattr(type(given), "itertuples") or hasattr(type(given), "iter_rows")


def is_series(given: object) -> bool:
    return hasattr(type(given), "to_frame")


def header_of(frame: Any) -> list[str]:
    return list(map(str, frame.columns))


def cells_of(frame: Any) -> Iterator[Sequence[Any]]:
    """Row by row."""
    yield from frame.itertuples(index=False, name=None) if _is_pandas(frame) else frame.iter_rows()


def plain(cell: Any) -> Any:
    """Python's own value for NumPy's, and None for each library's mark of an empty cell."""
    if isinstance(cell, str):
        return cell
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, datetime) and cell.time() == time():  # pandas has no type for a plain date
        return cell.date()
    cell = cell.tolist() if hasattr(cell, "tolist") else cell.to_list() if is_series(cell) else cell
    return None if cell != cell else cell


def frame_of(series: Any, name: str) -> Any:
    """`name` is for a series that has none."""
    return series.to_frame(name if series.name in (None, "") else series.name)


def with_columns(frame: Any, columns: Mapping[str, Column]) -> Any:
    """A new frame. Cells are matched to rows by their order, whatever the index."""
    if _is_pandas(frame):
        return frame.assign(**{name: _for_pandas(*column) for name, column in columns.items()})
    return frame.with_columns(_for_polars(*column).alias(name) for name, column in columns.items())


def _is_pandas(frame: Any) -> bool:
    return hasattr(type(frame), "itertuples")


def _for_pandas(cells: list[Any], kind: type | None) -> Any:
    import pandas

    if {type(cell) for cell in cells} - {type(None)} in ({int}, {bool}) and not kind:
        return pandas.array(cells)  # a series would make floats of whole numbers with gaps
    return pandas.Series(cells, dtype=kind).array


def _for_polars(cells: list[Any], kind: type | None) -> Any:
    """Cells that no one type of polars holds exactly stay Python's objects."""
    import polars

    try:
        if (series := polars.Series(cells, dtype=kind, strict=False)).to_list() == cells:
            return series
    except (TypeError, OverflowError, polars.exceptions.PolarsError):
        pass
    return polars.Series(cells, dtype=polars.Object)
