"""Reads the rows of a JSON, JSONL or CSV file, gzipped or not. Field names are put in lower case."""

import csv
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from hive.core.errors import HiveError
from hive.core.files import parse_json
from hive.offline.tables import TableError, field_name, read_table

MOST_CHARACTERS = 64 * 2**20  # in a line, or in a JSON document, which is read whole
SEPARATORS = {".csv": ",;\t|", ".tsv": "\t,;|", ".tab": "\t,;|"}  # the first is that of a lone column
PROMPT_COLUMNS = ("prompt", "question", "problem")

Row = tuple[str, Any]  # where it is, in words, and its fields


def read_rows(
    path: Path,
    needed: tuple[str, ...] = PROMPT_COLUMNS,
    bad_lines: bool = False,
    others: tuple[str, ...] = (),
) -> Iterator[Row]:
    """A table's header has one of `needed`, or else is its first line and has one of `others`.

    With `bad_lines`, a line that is not JSON comes as its error.
    """
    name = path.name.lower()
    opener = gzip.open if name.endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            if separators := SEPARATORS.get(Path(name.removesuffix(".gz")).suffix):
                yield from _table(path, file, needed, separators, others)
            else:
                yield from ((place, lower_keys(row)) for place, row in _json(path, file, needed, bad_lines))
    except UnicodeDecodeError:
        raise HiveError(
            f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise HiveError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def lower_keys(row: Any) -> Any:
    """Of two fields that differ only in case, the second gets a name that shows it to be unused."""
    if not isinstance(row, dict):
        return row
    fields: dict[str, Any] = {}
    for key, value in row.items():
        fields[f"a second {name}" if (name := field_name(key)) in fields else name] = value
    return fields


def _table(
    path: Path, file: TextIO, needed: tuple[str, ...], separators: str, others: tuple[str, ...]
) -> Iterator[Row]:
    csv.field_size_limit(MOST_CHARACTERS)
    try:
        rows = read_table(_lines(path, file), needed, separators, others)
        yield from ((f"line {n}", row) for n, row in rows)
    except TableError as error:
        raise HiveError(f"{path}, {error}") from None


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    while line := file.readline(MOST_CHARACTERS):
        if len(line) == MOST_CHARACTERS:
            raise HiveError(
                f"{path} has a line of over {MOST_CHARACTERS:,} characters. Put one task on each line."
            )
        yield line


def _json(path: Path, file: TextIO, needed: tuple[str, ...], bad_lines: bool) -> Iterator[Row]:
    """One value to a line; or, if the first line is no value by itself, one document."""
    is_jsonl = ".jsonl" in path.name.lower() or path.name == "stdin"
    lines = ((number, line) for number, line in enumerate(_lines(path, file), 1) if line.strip())
    for count, (number, line) in enumerate(lines):
        try:
            value = parse_json(line, path, number)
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
            if not (line.lstrip().startswith(("[", "{")) or ".json" in path.name.lower()):
                raise HiveError(
                    f"{path} is not JSON or JSONL. A table's name must end in .csv or .tsv."
                ) from None
            value = parse_json(line, path, number)
        is_wrapper = isinstance(value, dict) and not lower_keys(value).keys() & needed
        rows = lower_keys(value).get("tasks") if is_wrapper else value
        if isinstance(rows, list):
            yield from ((f"task {n}", row) for n, row in enumerate(rows, 1))
        else:
            yield f"line {number}", value
