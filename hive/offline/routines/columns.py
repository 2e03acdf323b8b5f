"""Where a row has its input and its key. `learn`, `run` and an audit all read rows through this."""

from dataclasses import dataclass, replace
from typing import Any

from hive.core.errors import HiveError
from hive.kinds.sameness import NOTHING
from hive.offline.columns import typed
from hive.offline.formats import KEY_FIELDS, LABEL_FIELDS, Entry, split_row
from hive.offline.known_sets import Fields, as_native
from hive.offline.rows import PROMPT_COLUMNS
from hive.offline.tables import field_name

INPUTS = ("text", *PROMPT_COLUMNS, "source")
KEYS = (KEY_FIELDS[0], *LABEL_FIELDS, *KEY_FIELDS[1:])


@dataclass(frozen=True)
class Columns:
    """As the user typed them. A row that has none of those is read by the usual names."""

    input: str | None = None
    keys: tuple[str, ...] = ()

    @property
    def inputs(self) -> tuple[str, ...]:
        named = (field_name(self.input),) if self.input else ()
        return tuple(name for name in (*named, *INPUTS) if name not in map(field_name, self.keys))

    def input_column(self, row: Fields) -> str | None:
        present = [name for name in self.inputs if name in names_in(row)]
        is_read_from = "source" in present and ("schema" in row or isinstance(row.get("expect"), dict))
        if is_read_from and present[0] in PROMPT_COLUMNS:  # there, a prompt is only an instruction
            return "source"
        return next(iter(present), None)

    def text(self, row: Fields) -> str:
        """Or "", if it has none."""
        text = row.get(self.input_column(row) or "")
        if isinstance(text, list | dict):
            raise HiveError(f"its {self.input_column(row)} must be text")
        return "" if is_blank(text) else str(text)

    def key_columns(self, row: Fields) -> list[str]:
        names = names_in(row)
        if any(field_name(key) in names for key in self.keys):
            return list(map(field_name, self.keys))
        if (found := [name for name in KEYS if name in names])[:2] == list(LABEL_FIELDS):
            raise HiveError("either label or category could be the key. Name one with --key")
        return found[:1]

    def key(self, row: Fields) -> Any:
        names = self.key_columns(row)
        if len(names) > 1:
            return {key: row.get(name) for key, name in zip(self.keys, names, strict=True)}
        key = row.get(names[0]) if names else None
        if isinstance(key, str) and key.lstrip().startswith(("{", "[")) and names[0] not in LABEL_FIELDS:
            return typed(key)
        return key if isinstance(key, list | dict) or not is_blank(key) else None

    def entry(self, row: Fields, kind: str | None, shared: Fields) -> Entry:
        """For a task whose answer is generated: the row as `hive run` reads it."""
        if as_native(row, kind) is not row and not (self.input or self.keys):
            return split_row(row, kind, shared)
        rest, column = dict(row), self.input_column(row)
        if column and column != "source" and "schema" not in (row | shared):
            rest["prompt"] = rest.pop(column, None)
        elif self.input and column:
            rest["source"] = rest.pop(column, None)
        for name in self.key_columns(row):
            rest.pop(name, None)
        entry = split_row(rest | {"expect": self.key(row)}, kind, shared)
        return replace(entry, ignored=())


def is_blank(cell: Any) -> bool:
    """pandas writes NaN for an empty cell."""
    return cell in NOTHING or cell != cell or (isinstance(cell, str) and not cell.strip())


def names_in(row: Fields) -> Any:
    """A table's row has all of its header's names, even where its cells are empty."""
    return getattr(row, "header", row).keys()
