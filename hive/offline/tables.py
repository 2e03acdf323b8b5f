"""Reads a table as spreadsheets and people write it. A row is never merged or dropped by a guess."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

MOST_TITLE_LINES = 20
USUAL_COLUMNS = {"id", "prompt", "question", "problem", "kind", "type", "system", "tests", "schema"}
USUAL_COLUMNS |= {"expect", "expected", "answer", "correct"}
NAME = re.compile(r"[^\W\d][\w()-]{0,40}")
FENCE = re.compile(r"```\s*")  # the last line of a table that was copied from Markdown
SUM = re.compile(r"-?[\d.,]+")


class TableError(Exception):
    """Its message begins with the line."""


class Header(NamedTuple):
    line: int
    separator: str
    columns: list[str]

    @property
    def names(self) -> list[str]:
        return [name for name in self.columns if name]

    @property
    def known(self) -> int:
        return len(USUAL_COLUMNS.intersection(self.columns))


def field_name(typed: str) -> str:
    return "_".join(typed.lower().split())


def read_table(
    lines: Iterator[str], needed: tuple[str, ...], separators: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number and filled cells. The header has a column that is one of `needed`."""
    top = list(islice(lines, MOST_TITLE_LINES))
    header = _find_header(top, needed, separators)
    columns = [name or f"column {number}" for number, name in enumerate(header.columns, 1)]
    for number, cells in _records(chain(top[header.line :], lines), header):
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise TableError(
                f"line {number}: {len(cells)} cells under {len(columns)} columns. "
                f"Put double quotes around a cell that holds {header.separator!r}."
            )
        cells = [cell.strip().replace("\r\n", "\n") for cell in cells]
        fields = {name: cell for name, cell in zip(columns, cells, strict=False) if cell}
        if _is_total(list(fields.values())):
            raise TableError(
                f"line {number}: this is a row of totals, which is no task or answer. Delete it."
            )
        if fields:
            yield number, fields


def _is_total(cells: list[str]) -> bool:
    return len(cells) > 1 and cells[0] in ("Total", "TOTAL") and all(map(SUM.fullmatch, cells[1:]))


def _find_header(top: list[str], needed: tuple[str, ...], separators: str) -> Header:
    """A title may name a column too, so the first line that does is not always the header."""
    header = None
    for number, line in enumerate(top, 1):
        readings = (Header(number, separator, _names(line, separator)) for separator in separators)
        fitting = [reading for reading in readings if set(reading.columns) & set(needed)]
        if later := max(fitting, key=lambda reading: reading.known, default=None):
            header = later if header is None or _is_title(header, later, top) else header
        if header and line.count('"') % 2:  # the lines that follow are inside a cell
            break
    if header is None:
        raise TableError(
            f"lines 1 to {MOST_TITLE_LINES}: no header with a column named {' or '.join(needed)}"
        )
    if repeated := [name for name in header.names if header.names.count(name) > 1]:
        raise TableError(f"line {header.line}: two columns are named {repeated[0]}. Rename one.")
    return header


def _names(line: str, separator: str) -> list[str]:
    return list(map(field_name, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))


def _is_title(earlier: Header, later: Header, top: list[str]) -> bool:
    """Whether `later` is the header, rather than a row that happens to hold a column's name."""
    if later.known > 1:
        other_shape = later.separator != earlier.separator or len(later.names) > len(earlier.names)
        return later.known >= earlier.known and other_shape
    if len(earlier.names) > 1 or not all(map(NAME.fullmatch, later.names)):
        return False
    adjacent = not any(re.search(r"\w", line) for line in top[earlier.line : later.line - 1])
    if adjacent and (len(later.names) > 1 or later.names == ["prompt"] != earlier.names):
        return True
    if len(later.names) == 1 and (earlier.names == ["prompt"] or not adjacent):  # a list of words
        return False
    raise TableError(
        f"line {earlier.line} or line {later.line} could be the header. "
        "Delete any title above it, or give the table an id column."
    )


def _records(lines: Iterator[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    """Most writers of tabs quote nothing, so there a quote that opens no proper cell is only text."""
    number, taken, put_back = header.line + 1, list[str](), deque[str]()

    def feed() -> Iterator[str]:
        while line := put_back.popleft() if put_back else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        taken.clear()
        try:
            cells = next(csv.reader(feed(), delimiter=header.separator, skipinitialspace=True, strict=True))
        except StopIteration:
            return
        except csv.Error as error:
            if header.separator != "\t":
                raise TableError(
                    f"line {number}: a quoted cell is not closed properly ({error}). "
                    "Put double quotes around the whole cell, and double those inside it."
                ) from None
            put_back.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells = taken[0].split("\t")
        else:
            if header.separator == "\t" and _may_be_unquoted(taken, cells, len(header.columns)):
                raise TableError(
                    f"line {number}: the double quote may be text, or may open a cell that ends on line "
                    f"{number + len(taken) - 1}. Save the table as CSV or JSONL, where that is clear."
                )
        if not FENCE.fullmatch(taken[0]):
            yield number, cells
        number += len(taken)


def _may_be_unquoted(lines: list[str], cells: list[str], width: int) -> bool:
    """Whether two stray quotes could have made these cells out of several cells or rows."""
    if lines[-1].endswith("\r\n") and not lines[0].endswith("\r\n"):  # a spreadsheet's break within a cell
        return False
    widths = {line.count("\t") + 1 for line in lines if line.strip()}
    if any(re.search(r"\S\t", cell) for cell in cells):
        return max(widths) <= width
    return len(lines) > 1 and widths == {width}
