"""Reads the rows of a JSON, JSONL or CSV file, gzipped or not. Field names are put in lower case."""

import csv
import gzip
import json
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from hive.core.errors import HiveError

MOST_CHARACTERS = 64 * 2**20  # in a line, or in a JSON document, which is read whole
MOST_TITLE_LINES = 20
SEPARATORS = ",;\t|"
PROMPT_COLUMNS = ("prompt", "question", "problem")

Row = tuple[str, Any]  # where it is, in words, and its fields


def read_rows(path: Path, needed: tuple[str, ...] = PROMPT_COLUMNS, bad_lines: bool = False) -> Iterator[Row]:
    """A table's header has one of `needed`. With `bad_lines`, a line that is not JSON comes as its error."""
    name = path.name.lower()
    opener = gzip.open if name.endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            tabular = name.removesuffix(".gz").endswith((".csv", ".tsv"))
            for place, row in _table(path, file, needed) if tabular else _json(path, file, bad_lines):
                yield place, lower_keys(row)
    except UnicodeDecodeError:
        raise HiveError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise HiveError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def lower_keys(row: Any) -> Any:
    return {_name(key): value for key, value in row.items()} if isinstance(row, dict) else row


def _name(key: str) -> str:
    return "_".join(key.lower().split())


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    while line := file.readline(MOST_CHARACTERS):
        if len(line) == MOST_CHARACTERS:
            raise HiveError(
                f"{path} has a line of over {MOST_CHARACTERS:,} characters. Put one task on each line."
            )
        yield line


def _json(path: Path, file: TextIO, bad_lines: bool) -> Iterator[Row]:
    """One value to a line; or, if the first line is no value by itself, one document."""
    is_jsonl = ".jsonl" in path.name.lower() or path.name == "stdin"
    lines = ((number, line) for number, line in enumerate(_lines(path, file), 1) if line.strip())
    for count, (number, line) in enumerate(lines):
        try:
            value = _parse(path, line, number)
        except HiveError as error:
            if count or (is_jsonl and line.strip() not in ("[", "{")):
                if not bad_lines:
                    raise
                yield f"line {number}", error
                continue
            if len(line := line + file.read(MOST_CHARACTERS)) > MOST_CHARACTERS:
                raise HiveError(
                    f"{path} is over {MOST_CHARACTERS:,} characters. Use JSONL: a task a line."
                ) from None
            value = _parse(path, line, number)
        rows = lower_keys(value).get("tasks") if isinstance(value, dict) else value
        if isinstance(rows, list):
            yield from ((f"task {n}", row) for n, row in enumerate(rows, 1))
        else:
            yield f"line {number}", value


def _parse(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        raise HiveError(
            f"{path}, line {first_line + error.lineno - 1}, column {error.colno}: not valid JSON "
            f"({error.msg}). A file must be JSON or JSONL, or a table whose name ends in .csv."
        ) from None
    except (RecursionError, ValueError):
        raise HiveError(
            f"{path}, line {first_line}: the JSON is nested too deeply, or has a huge number"
        ) from None


def _table(path: Path, file: TextIO, needed: tuple[str, ...]) -> Iterator[Row]:
    csv.field_size_limit(MOST_CHARACTERS)
    lines = _lines(path, file)
    skipped, separator, columns = _find_header(path, lines, needed)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    place = f"line {skipped + 1}"
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(columns) :]):
                raise HiveError(
                    f"{path}, {place}: {len(cells)} cells under {len(columns)} columns. "
                    f"Put double quotes around a cell that holds {separator!r}."
                )
            fields = {
                name: cell.strip().replace("\r\n", "\n") for name, cell in zip(columns, cells, strict=False)
            }
            if fields := {name: cell for name, cell in fields.items() if cell}:
                yield place, fields
            place = f"line {skipped + reader.line_num + 1}"
    except csv.Error as error:
        raise HiveError(f"{path}, {place}: a quoted cell is not closed properly ({error})") from None


def _find_header(path: Path, lines: Iterator[str], needed: tuple[str, ...]) -> tuple[int, str, list[str]]:
    """The first line with a needed column, which also shows the separator. Titles are passed over."""
    for number, line in enumerate(islice(lines, MOST_TITLE_LINES), 1):
        for separator in SEPARATORS:
            columns = [
                _name(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            ]
            if set(columns) & set(needed):
                if repeated := [name for name in columns if name and columns.count(name) > 1]:
                    raise HiveError(
                        f"{path}, line {number}: two columns are named {repeated[0]}. Rename one."
                    )
                return number, separator, columns
    raise HiveError(f"{path} has no header with a column named {' or '.join(needed)}")
