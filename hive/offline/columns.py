"""Says which of a row's columns plays which role. Task files, examples, inboxes and answers all ask here."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from hive.core.errors import HiveError
from hive.kinds.sameness import NOTHING

Fields = dict[str, Any]

# Each role, and the columns that can play it. Where a row fills several, the first counts.
ROLES = {
    "id": ("id", "task_id", "unique_id"),
    "kind": ("kind", "type"),
    "prompt": ("prompt", "question", "problem"),
    "expect": ("expect", "expected"),
    "label": ("label", "category"),
    "difficulty": ("difficulty", "level"),
} | {
    role: (role,)
    for role in (
        *("text", "body", "messages", "source", "image", "system", "answer", "correct", "benchmark", "group"),
        *(
            "checker",
            "tests",
            "hidden_tests",
            "prelude",
            "footer",
            "schema",
            "labels",
            "tools",
            "tool_choice",
        ),
        *("max_tokens", "temperature", "seed", "timeout"),
    )
}
INPUT = ("text", "prompt", "source")  # the roles that a routine reads, if no column is named
KEY = ("expect", "label", "answer")
OPENS_DATA = re.compile(r"""\s*[\[{]\s*[\[{("']""")


class Row(Fields):
    """A row's values, by the plain names of their columns. A table's empty cells are left out."""

    place = ""  # such as "line 7"
    fault = ""  # why it could not be read
    header: tuple[str, ...] = ()  # of a table, as it was typed
    cells: tuple[str, ...] = ()  # one for each of those


class Repeated:
    """The value under a name that two columns share. That is a fault only if the name is read."""


@lru_cache(4096)
def field_name(typed: str) -> str:
    return "_".join(unicodedata.normalize("NFKC", typed).lower().split())


@lru_cache
def names_of(*roles: str) -> tuple[str, ...]:
    return tuple(name for role in roles for name in ROLES[role])


def names_in(row: Fields) -> Collection[str]:
    """A table's row has all of its header's names, even where its cells are empty."""
    return _plain_names(row.header) if isinstance(row, Row) and row.header else row


@lru_cache
def _plain_names(header: tuple[str, ...]) -> dict[str, None]:
    return dict.fromkeys(map(field_name, header))


def require_columns(names: Collection[str], wanted: Iterable[str]) -> None:
    for name in wanted:
        if field_name(name) not in names:
            raise HiveError(f"no column is named {name}. These exist: {', '.join(names)}")


def value_of(row: Fields, name: str) -> Any:
    if isinstance(value := row.get(name), Repeated):
        raise HiveError(f"two columns are named {name}. Rename one.")
    return value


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


@dataclass(frozen=True)
class Columns:
    """A routine's input and key, as the user named them. A row with none of those is read by roles."""

    inputs: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()

    @classmethod
    def named(cls, inputs: Any, keys: Any) -> "Columns":
        """Each is a name, several, or None."""
        return cls(*((names,) if isinstance(names, str) else tuple(names or ()) for names in (inputs, keys)))

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        """Every column that could be an input."""
        names = (*map(field_name, self.inputs), *names_of(*INPUT))
        return tuple(name for name in names if name not in map(field_name, self.keys))

    def require_inputs(self, names: Collection[str]) -> None:
        """A file may have the usual column in place of the named ones, but not only some of those."""
        if any(field_name(name) in names for name in self.inputs):
            require_columns(names, self.inputs)

    def input_columns(self, row: Fields) -> list[str]:
        names = names_in(row)
        if named := [name for name in map(field_name, self.inputs) if name in names]:
            return named
        first = next(([name] for name in self.input_names if name in names), [])
        is_read_from = "source" in names and ("schema" in row or isinstance(row.get("expect"), dict))
        return ["source"] if is_read_from and first != ["text"] else first  # a prompt only instructs there

    def key_columns(self, row: Fields) -> list[str]:
        names = names_in(row)
        if any(field_name(key) in names for key in self.keys):
            return list(map(field_name, self.keys))
        found = [name for name in names_of(*KEY) if name in names and name not in self.input_names]
        if tuple(found[:2]) == ROLES["label"]:
            raise HiveError("either label or category could be the key. Name one with --key")
        return found[:1]

    def text(self, row: Fields) -> str:
        """The inputs, a paragraph each, or "" if they are empty."""
        parts = {name: value_of(row, name) for name in self.input_columns(row)}
        for name, part in parts.items():
            if isinstance(part, list | dict):
                raise HiveError(f"its {name} must be text")
        return "\n\n".join(str(part) for part in parts.values() if not is_blank(part))

    def key(self, row: Fields) -> Any:
        values = [_as_key(name, value_of(row, name)) for name in self.key_columns(row)]
        return dict(zip(self.keys, values, strict=True)) if len(values) > 1 else next(iter(values), None)


def _as_key(name: str, cell: Any) -> Any:
    """A cell that holds a list or an object is read as one, so that it never becomes a label."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        if isinstance(cell := typed(cell), str) and OPENS_DATA.match(cell):
            raise HiveError(f"its {name} begins as a list or an object does, but is not valid JSON")
        return cell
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
