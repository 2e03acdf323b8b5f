"""Reads a table as spreadsheets and people write it. A row is never merged or dropped by a guess."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from itertools import chain, compress, islice, takewhile
from typing import NamedTuple

from hive.core.errors import brief
from hive.offline.columns import ROLES, Repeated, Row, field_name, names_of

MOST_TITLE_LINES = 20
FENCE = re.compile(r"```\s*")  # the last line of a table that was copied from Markdown
BAD_QUOTE = "a quoted cell is not closed properly. Put quotes around the whole cell, and double those in it."


class TableError(Exception):
    """The whole table cannot be read. The message begins with the line."""


class Header(NamedTuple):
    line: int  # its last, since a name may hold a line break
    separator: str
    cells: tuple[str, ...]
    n_known: int  # of its names, those that hive reads

    @property
    def width(self) -> int:
        return sum(map(bool, self.cells))


def read_table(lines: Iterator[str], separators: str, needed: Collection[str]) -> Iterator[Row]:
    top = list(islice(lines, MOST_TITLE_LINES))
    header = _find_header(top, separators, needed)
    rows = _rows(chain(top[header.line :], lines), header)
    if (last := next(rows, None)) is None:
        return
    for row in rows:
        yield last
        last = row
    if _is_total(last):
        last.fault = "this looks like a row of totals. Delete it, or else move it up."
    yield last


def _find_header(top: list[str], separators: str, needed: Collection[str]) -> Header:
    """It is the first line that names a needed column, unless a later one shows that line to be a title."""
    header, known = None, {*needed, *names_of(*ROLES)}
    for start, line in enumerate(top):
        readings = []
        for separator in separators:
            reader = csv.reader(top[start:], delimiter=separator, skipinitialspace=True)
            cells = tuple(map(str.strip, next(reader)))
            if not (names := set(map(field_name, cells))).isdisjoint(needed):
                readings.append(Header(start + reader.line_num, separator, cells, len(names & known)))
        if later := max(readings, key=lambda reading: reading.n_known, default=None):
            header = later if header is None or _is_title(header, later, top[start - 1]) else header
        if header and line.count('"') % 2:  # the lines that follow are inside a cell
            break
    if header is None:
        raise TableError(
            f"lines 1 to {MOST_TITLE_LINES}: no header with a column named {' or '.join(needed)}"
        )
    _require_no_table_above(header, top, needed)
    return header


def _require_no_table_above(header: Header, top: list[str], needed: Collection[str]) -> None:
    """A line that is as wide and right above is no title, unless hive knows every name in the header."""
    records = list(csv.reader(top[: header.line], delimiter=header.separator, skipinitialspace=True))
    filled = ([*filter(None, map(str.strip, cells))] for cells in reversed(records[:-1]))
    wide = [cells for cells in takewhile(bool, filled) if len(cells) >= header.width]
    if wide and not set(map(field_name, filter(None, header.cells))) <= {*needed, *names_of(*ROLES)}:
        raise TableError(
            f"line {header.line} may be a row, under a header with no column named {' or '.join(needed)}. "
            f"These exist: {brief(', '.join(wide[-1]))}. If that is a title, put an empty line below it."
        )


def _is_title(first: Header, later: Header, line_above: str) -> bool:
    """Whether `later` is the header, rather than a row that happens to hold a column's name."""
    has_other_shape = later.separator != first.separator or later.width > first.width
    if has_other_shape and later.n_known >= max(2, first.n_known):
        return True
    opens_table = has_other_shape or later.line == first.line + 1 or not re.search(r"\w", line_above)
    if opens_table and (later.n_known > first.n_known or first.width == 1):
        raise TableError(
            f"line {first.line} or line {later.line} could be the header. "
            "Delete any title above it, or give the table an id column."
        )
    return False


def _rows(lines: Iterator[str], header: Header) -> Iterator[Row]:
    typed = tuple(name or f"column {number}" for number, name in enumerate(header.cells, 1))
    names, width = list(map(field_name, typed)), len(typed)
    repeated = {name: Repeated() for name, count in Counter(names).items() if count > 1}
    for number, found, fault in _records(lines, header):
        cells = tuple([cell.strip().replace("\r\n", "\n") for cell in found] + [""] * (width - len(found)))
        if not any(cells) or (cells == header.cells and width > 1):  # joined files repeat their header
            continue
        if any(cells[width:]):
            fault = fault or (
                f"{len(cells)} cells under {width} columns. "
                f"Put double quotes around a cell that holds {header.separator!r}."
            )
            cells = (*cells[: width - 1], header.separator.join(found[width - 1 :]))
        row = Row(f"line {number}", fault, typed, cells[:width])
        row.update(compress(zip(names, cells, strict=False), cells))
        row.update(repeated)
        yield row


def _is_total(row: Row) -> bool:
    label, *figures = filter(None, row.cells)
    return label.lower() == "total" and bool(figures) and not any(map(str.isalpha, "".join(figures)))


def _records(lines: Iterator[str], header: Header) -> Iterator[tuple[int, list[str], str]]:
    """Each record's first line, cells and fault.

    A line whose quotes make no proper cell is split as it stands. Most writers of tabs quote nothing, so
    there that is no fault.
    """
    number, taken, put_back = header.line + 1, list[str](), deque[str]()
    has_tabs, width = header.separator == "\t", len(header.cells)

    def feed() -> Iterator[str]:
        while line := put_back.popleft() if put_back else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=header.separator, skipinitialspace=True, strict=True):
                if has_tabs and '"' in taken[0] and _may_be_unquoted(taken, cells, width):
                    raise TableError(
                        f"line {number}: the double quote may be text, or may open a cell that ends on line "
                        f"{number + len(taken) - 1}. Save the table as CSV or JSONL, where that is clear."
                    )
                if not FENCE.fullmatch(taken[0]):
                    yield number, cells, ""
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            line, *later = taken
        if not has_tabs and line.count('"') % 2:  # the cell may go on, unless a whole row comes next
            later = later or list(islice(feed(), 1))
            if later and (later[0].count('"') % 2 or later[0].count(header.separator) < width - 1):
                raise TableError(f"line {number}: {BAD_QUOTE}")
        yield number, line.rstrip("\r\n").split(header.separator), "" if has_tabs else BAD_QUOTE
        put_back.extendleft(reversed(later))
        number += 1
        taken.clear()


def _may_be_unquoted(lines: list[str], cells: list[str], width: int) -> bool:
    """Whether two stray quotes could have made these cells out of several cells or rows."""
    if lines[-1].endswith("\r\n") and not lines[0].endswith("\r\n"):  # a spreadsheet's break within a cell
        return False
    widths = {line.count("\t") + 1 for line in lines if line.strip()}
    if any(re.search(r"\S\t", cell) for cell in cells):
        return max(widths) <= width
    return len(lines) > 1 and widths == {width}
