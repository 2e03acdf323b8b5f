"""Reads the rows of a JSON, JSONL or CSV file, gzipped or not.

A table is read as spreadsheets and people write it. A row is never merged or dropped by a guess.
"""

import csv
import gzip
import re
import zlib
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, compress, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from hive.core.errors import HiveError, TaskError, brief
from hive.core.files import MOST_CHARACTERS, JSONError, parse_json
from hive.offline.columns import ROLES, Repeated, Row, field_name, names_of

SEPARATORS = {".csv": ",;\t|", ".tsv": "\t,;|", ".tab": "\t,;|"}  # the first is that of a lone column

MOST_TITLE_LINES = 20
FENCE = re.compile(r"```\s*")  # the last line of a table that was copied from Markdown
BAD_QUOTE = "a quoted cell is not closed properly. Put quotes around the whole cell, and double those in it."


def read_rows(path: Path, needed: Collection[str] = ROLES["prompt"]) -> Iterator[Row]:
    """A table's header names a `needed` column. A row that cannot be read comes with its `fault`."""
    name = path.name.lower()
    opener = gzip.open if name.endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            if separators := SEPARATORS.get(Path(name.removesuffix(".gz")).suffix):
                csv.field_size_limit(MOST_CHARACTERS)
                yield from _table(_lines(path, file), separators, needed)
            else:
                yield from _json(path, file)
    except TableError as error:
        raise HiveError(f"{path}, {error}") from None
    except UnicodeDecodeError:
        raise HiveError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise HiveError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def reading(row: Row) -> Iterator[None]:
    """Whatever is wrong with the row is raised as a `HiveError`, for the caller to note and go on."""
    if row.fault:
        raise HiveError(row.fault)
    try:
        yield
    except TaskError as error:
        raise HiveError(str(error)) from None
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise HiveError(f"a field is missing or of the wrong type ({error})") from None


def as_row(value: Any, place: str = "") -> Row:
    """Of two fields that differ only in case, the second gets a name that shows it to be unused."""
    if not isinstance(value, dict):
        return Row(place, 'a row must be an object, such as {"prompt": "..."}')
    row = Row(place)
    for key, member in value.items():
        row[f"a second {name}" if (name := field_name(key)) in row else name] = member
    return row


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    while line := file.readline(MOST_CHARACTERS):
        if len(line) == MOST_CHARACTERS:
            raise HiveError(
                f"{path} has a line of over {MOST_CHARACTERS:,} characters. Put one task on each line."
            )
        yield line


def _json(path: Path, file: TextIO) -> Iterator[Row]:
    """One value to a line; or, if the first line is no value by itself, one document."""
    is_jsonl = ".jsonl" in path.name.lower() or path.name == "stdin"
    lines = ((number, line) for number, line in enumerate(_lines(path, file), 1) if line.strip())
    for count, (number, line) in enumerate(lines):
        try:
            value = parse_json(line, path, number)
        except JSONError as error:
            if count or (is_jsonl and line.strip() not in ("[", "{")):
                yield Row(error.place, error.why)
                continue
            value = parse_json(_document(path, line + file.read(MOST_CHARACTERS)), path, number)
        row = as_row(value, f"line {number}")
        listed = None if row.keys() & names_of("prompt", "text", "answer") else row.get("tasks", value)
        if isinstance(listed, list):
            yield from (as_row(one, f"task {n}") for n, one in enumerate(listed, 1))
        else:
            yield row


def _document(path: Path, text: str) -> str:
    if len(text) > MOST_CHARACTERS:
        raise HiveError(f"{path} is over {MOST_CHARACTERS:,} characters. Use JSONL: a task a line.")
    if not (text.lstrip().startswith(("[", "{")) or ".json" in path.name.lower()):
        raise HiveError(f"{path} is not JSON or JSONL. A table's name must end in .csv or .tsv.")
    return text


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


def _table(lines: Iterator[str], separators: str, needed: Collection[str]) -> Iterator[Row]:
    top = list(islice(lines, MOST_TITLE_LINES))
    header = _find_header(top, separators, needed)
    rows = _table_rows(chain(top[header.line :], lines), header)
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


def _table_rows(lines: Iterator[str], header: Header) -> Iterator[Row]:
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
