"""Says which of a row's columns plays which role. Task files, examples, inboxes and answers all ask here."""

import json
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import Any

from hive.core.errors import HiveError
from hive.kinds.sameness import NOTHING
from hive.routine.rows import PROMPT, Inputs, Names, text_in
from hive.routine.rows import Repeated as Repeated
from hive.routine.rows import field_name as field_name
from hive.routine.rows import require_columns as require_columns
from hive.routine.rows import value_of as value_of

Fields = dict[str, Any]

# Each role, and the columns that can play it. Where a row fills several, the first counts.
ROLES = {
    "id": ("id", "task_id", "unique_id"),
    "kind": ("kind", "type"),
    "prompt": PROMPT,
    "label": ("label", "category"),
    "difficulty": ("difficulty", "level"),
}
OWN_NAMES = """
    text body messages source image system labels tools tool_choice checker tests prelude footer schema
    max_tokens temperature seed timeout expect expected answer correct hidden_tests benchmark group
"""  # of the roles that only one column can play
ROLES |= {role: (role,) for role in OWN_NAMES.split()}
# The roles that can be the key, in a task file and in examples. The first that a row has counts.
TASK_KEY, KEY = ("expect", "expected", "answer"), ("expect", "label", "expected", "answer")


class Row(Fields):
    """A row's values, by the plain names of their columns. A table's empty cells are left out."""

    __slots__ = ("cells", "fault", "header", "place")

    def __init__(self, place: str, fault: str = "", header: Names = (), cells: Names = ()) -> None:
        self.place, self.fault = place, fault  # such as "line 7", and why it could not be read
        self.header, self.cells = header, cells  # of a table, as they were typed


@lru_cache
def names_of(*roles: str) -> Names:
    return tuple(name for role in roles for name in ROLES[role])


def names_in(row: Fields) -> Names:
    """A table's row has all of its header's names, even where its cells are empty."""
    return _plain_names(row.header) if isinstance(row, Row) and row.header else tuple(row)


@lru_cache
def _plain_names(header: Names) -> Names:
    return tuple(map(field_name, header))


def take(row: Fields, *roles: str) -> Any:
    """Removes and returns the first value in these roles, so that what is left in the row is unused."""
    for name in names_of(*roles):
        if name in row and value_of(row, name) is not None:
            return row.pop(name)
    return None


def row_id(row: Fields) -> Any:
    with suppress(HiveError):
        return take(dict(row), "id")
    return None


class Columns(Inputs):
    """Also finds a row's key."""

    def input_columns(self, row: Fields) -> Names:
        is_extraction = "schema" in row or isinstance(row.get("expect"), dict)
        return self.among(names_in(row), is_extraction)

    def key_columns(self, row: Fields) -> Names:
        return _key_columns(self, names_in(row))

    def text(self, row: Fields) -> str:
        return text_in(row, self.input_columns(row))

    def key(self, row: Fields) -> Any:
        values = [_as_key(value_of(row, name)) for name in self.key_columns(row)]
        return dict(zip(self.keys, values, strict=True)) if len(values) > 1 else next(iter(values), None)


@lru_cache
def _key_columns(columns: Columns, names: Names) -> Names:
    if any(field_name(key) in names for key in columns.keys):
        return tuple(map(field_name, columns.keys))
    found = tuple(name for name in names_of(*KEY) if name in names and name not in columns.input_names)
    if found[:2] == ROLES["label"]:
        raise HiveError("either label or category could be the key. Name one with --key")
    return found[:1]


def _as_key(cell: Any) -> Any:
    """A cell that holds a list or an object is read as one, so that it never becomes a label."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        return typed(cell)
    return cell if isinstance(cell, list | dict) or not is_blank(cell) else None


def is_blank(cell: Any) -> bool:
    """pandas writes NaN for an empty cell."""
    return cell in NOTHING or cell != cell or (isinstance(cell, str) and not cell.strip())


def typed(value: Any) -> Any:
    """A table's cells are all text; one that stands for a number or an object is JSON."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value  # pandas writes 64.0


def keyword(value: Any) -> str | None:
    return None if value is None else unicodedata.normalize("NFKC", str(value)).strip().lower()
