"""Reads the rows of a JSON, JSONL or CSV file, gzipped or not."""

import csv
import gzip
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from hive.core.errors import HiveError, TaskError
from hive.core.files import MOST_CHARACTERS, JSONError, parse_json
from hive.offline.columns import ROLES, Row, field_name, names_of
from hive.offline.tables import TableError, read_table

SEPARATORS = {".csv": ",;\t|", ".tsv": "\t,;|", ".tab": "\t,;|"}  # the first is that of a lone column


def read_rows(path: Path, needed: Collection[str] = ROLES["prompt"]) -> Iterator[Row]:
    """A table's header names a `needed` column. A row that cannot be read comes with its `fault`."""
    name = path.name.lower()
    opener = gzip.open if name.endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            if separators := SEPARATORS.get(Path(name.removesuffix(".gz")).suffix):
                csv.field_size_limit(MOST_CHARACTERS)
                yield from read_table(_lines(path, file), separators, needed)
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
