"""Reads examples from files or rows, and tells whether their answers are read by a head or generated."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from hive.core import validate
from hive.core.errors import HiveError
from hive.core.kind import KINDS, kind_of
from hive.offline import scoring
from hive.offline.formats import Entry, keyword
from hive.offline.harvest import NAMES, persons_example
from hive.offline.known_sets import Fields
from hive.offline.routines.columns import Columns, names_in
from hive.offline.rows import lower_keys, read_rows
from hive.offline.tables import field_name
from hive.routine.framing import text_of

MOST_EXAMPLES, MOST_CHARACTERS = 1_000_000, 100_000  # and of an input


class Row(NamedTuple):
    place: str
    fields: Fields
    is_hard: bool = False


@dataclass(frozen=True, slots=True)
class Example:
    place: str
    text: str
    key: Any
    group: str | None = None
    is_hard: bool = False  # a lower tier could not settle it, so it is no fair sample of the inputs
    entry: Entry | None = None  # its whole task, if its answer is generated


def rows_of(given: Any, columns: Columns, is_strict: bool = True) -> list[Row]:
    """`given` is a path, or a list of paths or rows. With `is_strict`, the columns named must all exist."""
    items = [given] if isinstance(given, str | os.PathLike) else given
    wanted = "a file's path, or a list of rows such as {'text': ..., 'label': ...}"
    validate.require(
        isinstance(items, Iterable) and not isinstance(items, Mapping), "examples", wanted, given
    )
    rows: list[Row] = []
    for number, item in enumerate(items, 1):
        is_path = isinstance(item, str | os.PathLike)
        validate.require(
            is_path or isinstance(item, Mapping), "each example", "a dict, or a file's path", item
        )
        found = (
            [(f"row {number}", _plain(item))] if isinstance(item, Mapping) else _of_file(Path(item), columns)
        )
        for place, row in found:
            if not isinstance(row, dict):
                raise HiveError(
                    f'{place}: an example must be an object, such as {{"text": ..., "label": ...}}'
                )
            if row.keys() >= {"version", "task", "resolution"}:
                rows.append(Row(place, persons_example(row) or {}, True))
            else:
                rows.append(Row(place, row, row.keys() >= {"verified_by", "origin"}))
            if len(rows) > MOST_EXAMPLES:
                raise HiveError(f"there are over {MOST_EXAMPLES:,} examples. Learn from a sample of them.")
    if not any(row.fields for row in rows):
        raise HiveError("there are no examples. In a log of escalations, only a person's answers are any.")
    require_columns(rows, [columns.input, *columns.keys] if is_strict else [])
    return rows


def _plain(row: Mapping[Any, Any]) -> Any:
    """As a JSON file would hold it. A data frame has NumPy's numbers, and NaN for an empty cell."""
    try:
        written = json.dumps(dict(row), default=_plain_cell)
        return lower_keys(json.loads(written, parse_constant=lambda _: None))
    except (ValueError, TypeError, RecursionError) as error:
        raise HiveError(f"an example must be plain data, as JSON is ({error})") from None


def _plain_cell(cell: Any) -> Any:
    return cell.item() if hasattr(cell, "item") else None if str(cell) in ("<NA>", "NaT") else str(cell)


def _of_file(path: Path, columns: Columns) -> Iterator[tuple[str, Any]]:
    if path.is_dir():  # of a harvest, or of a run
        path = next((path / name for name in (NAMES[0], "escalation.jsonl") if (path / name).exists()), path)
    needed = columns.inputs[:1] if columns.input else columns.inputs
    try:
        for place, row in read_rows(path, needed, others=() if columns.input else ("messages",)):
            yield f"{path.name}, {place}", row
    except HiveError as error:
        hint = ". Name the input's column with --input" if "no header with" in str(error) else ""
        raise HiveError(f"{error}{hint}") from None


def require_columns(rows: list[Row], names: Iterable[str | None]) -> None:
    known = columns_of(rows)
    for name in filter(None, names):
        if field_name(name) not in known and not all(row.is_hard for row in rows):
            raise HiveError(f"no column is named {name}. These exist: {', '.join(known)}")


def columns_of(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in names_in(row.fields)))


def examples_of(
    rows: list[Row], columns: Columns, group: str | None, kind: str | None, shared: Fields | None
) -> tuple[list[Example], Counter[str]]:
    """And how many rows were left out, by why. With `shared`, even if empty, each has its whole task."""
    examples, left_out = [], Counter[str]()
    for place, row, is_hard in rows:
        if is_hard and not row:
            left_out["no answer from a person"] += 1
            continue
        try:
            entry = None if shared is None else columns.entry(row, kind, shared)
            text, key = (
                (text_of(entry.task), entry.expect) if entry else (columns.text(row), columns.key(row))
            )
            validate.text("its text", text + json.dumps(key, ensure_ascii=False))
            if len(text) > MOST_CHARACTERS:
                raise HiveError(
                    f"its input has {len(text):,} characters, and the most is {MOST_CHARACTERS:,}"
                )
        except (HiveError, KeyError, TypeError, AttributeError) as error:
            raise HiveError(f"{place}: {error}") from None
        if not text:
            left_out["no input"] += 1
        elif not (_has_key(entry) if entry else key is not None):
            left_out["no key"] += 1
        else:
            named = keyword(row.get(field_name(group))) if group else None
            examples.append(Example(place, text, key, named and re.sub(r"\s", "", named), is_hard, entry))
    if not examples:
        has_no_input, known = bool(left_out["no input"]), ", ".join(columns_of(rows))
        what, usual, flag = ("an input", "text", "--input") if has_no_input else ("a key", "expect", "--key")
        raise HiveError(
            f"no row has {what}. Call its column {usual}, or give `learn` {flag}. These exist: {known}"
        )
    return examples, left_out


def _has_key(entry: Entry) -> bool:
    """Tests that the loop sees would only certify themselves."""
    return bool(entry.hidden_tests) if kind_of(entry.task).runs_code else scoring.has_key(entry)


def stated_kind(rows: list[Row], columns: Columns) -> str | None:
    """The kind that the rows themselves state or imply, as tests, tools or a published set's fields do."""
    kinds = set()
    for row in rows[:20]:
        kind = None
        with suppress(HiveError, KeyError, TypeError, AttributeError):
            kind = columns.entry(row.fields, None, {}).task.kind
        kinds.add(kind if kind in KINDS and kind != "text" else None)
    return None if None in kinds else min(map(str, kinds))
