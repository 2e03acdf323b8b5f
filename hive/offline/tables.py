"""Reads a table as spreadsheets and people write it. A row is never merged or dropped by a guess."""

import csv
import math
import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

MOST_TITLE_LINES = 20
USUAL_COLUMNS = {"id", "prompt", "question", "problem", "kind", "type", "system", "tests", "schema"}
USUAL_COLUMNS |= {"expect", "expected", "answer", "correct", "text", "label", "category"}
NAME = re.compile(r"[^\W\d][\w()-]{0,40}")
FENCE = re.compile(r"```\s*")  # the last line of a table that was copied from Markdown
SUM = re.compile(r"-?[\d.,]+")
PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d{1,2})?")  # the same in every locale


class Cells(dict[str, str]):
    """A row's filled cells."""

    __slots__ = ("header",)
    header: dict[str, str]  # every column, with its name as it was typed


Row = tuple[int, Cells]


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
    lines: Iterator[str], needed: tuple[str, ...], separators: str, others: tuple[str, ...] = ()
) -> Iterator[Row]:
    """Each row's line number and filled cells. The header has one of `needed` or `others`."""
    top = list(islice(lines, MOST_TITLE_LINES))
    is_other = _opens_with(others, top, needed, separators)
    header = _find_header(top[:1], others, separators) if is_other else _find_header(top, needed, separators)
    typed = _cells(top[header.line - 1], header.separator)
    yield from _without_totals(_rows(chain(top[header.line :], lines), header, typed))


def _rows(lines: Iterator[str], header: Header, typed: list[str]) -> Iterator[Row]:
    columns = [name or f"column {number}" for number, name in enumerate(header.columns, 1)]
    names = {column: name.strip() or column for column, name in zip(columns, typed, strict=True)}
    for number, cells in _records(lines, header):
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise TableError(
                f"line {number}: {len(cells)} cells under {len(columns)} columns. "
                f"Put double quotes around a cell that holds {header.separator!r}."
            )
        cells = [cell.strip().replace("\r\n", "\n") for cell in cells]
        fields = Cells((name, cell) for name, cell in zip(columns, cells, strict=False) if cell)
        fields.header = names
        if fields:
            yield number, fields


def _without_totals(rows: Iterator[Row]) -> Iterator[Row]:
    """`Total` may be a prompt too. Totals come last, under the rows that they add up."""
    sums: dict[str, float] = {}
    held = None
    for number, fields in rows:
        if held:
            yield held
        held = (number, fields) if sums and _is_total(fields, sums) else None
        if not held:
            yield number, fields
        sums |= {name: sums.get(name, 0) + _amount(cell) for name, cell in fields.items()}
    if held:
        raise TableError(f"line {held[0]}: this is a row of totals, which is no task or answer. Delete it.")


def _is_total(fields: dict[str, str], sums: dict[str, float]) -> bool:
    (_, label), *figures = fields.items()
    if label not in ("Total", "TOTAL") or not all(SUM.fullmatch(cell) for _, cell in figures):
        return False
    gaps = (_amount(cell) - sums.get(name, math.nan) for name, cell in figures)
    return any(math.isnan(gap) or abs(gap) < 0.01 for gap in gaps)


def _amount(cell: str) -> float:
    return float(cell) if PLAIN_NUMBER.fullmatch(cell) else math.nan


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


def _opens_with(others: tuple[str, ...], top: list[str], needed: tuple[str, ...], separators: str) -> bool:
    """A title may use those words too, so they give way to a line that looks more like a header."""
    readings = [Header(n, mark, _names(line, mark)) for n, line in enumerate(top, 1) for mark in separators]
    widths = [len(first.names) for first in readings[: len(separators)] if set(first.columns) & set(others)]
    rivals = (reading for reading in readings if set(reading.columns) & set(needed))
    return bool(widths) and not any(r.line == 1 or r.known > 1 or max(widths) == 1 for r in rivals)


def _names(line: str, separator: str) -> list[str]:
    return list(map(field_name, _cells(line, separator)))


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _is_title(earlier: Header, later: Header, top: list[str]) -> bool:
    """Whether `later` is the header, rather than a row that happens to hold a column's name."""
    other_shape = later.separator != earlier.separator or len(later.names) > len(earlier.names)
    if later.known > 1 and other_shape:
        return later.known >= earlier.known
    if not all(map(NAME.fullmatch, later.names)):
        return False
    between = top[earlier.line : later.line - 1]
    adjacent = not any(re.search(r"\w", line) for line in between)
    gains_prompt = "prompt" in later.names and "prompt" not in earlier.names
    if len(earlier.names) > 1:
        has_phrase = any(name.count("_") > 1 for name in earlier.names)
        names_more = later.known > earlier.known
        if has_phrase and names_more and adjacent:
            return True
        if not (names_more or (has_phrase and gains_prompt)) or (
            "prompt" in earlier.names and not has_phrase
        ):
            return False
    elif adjacent and (len(later.names) > 1 or (between and gains_prompt)):
        return True
    elif len(later.names) == 1 and (earlier.names == ["prompt"] or not adjacent):  # a list of words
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
