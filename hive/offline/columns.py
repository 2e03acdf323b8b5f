"""Tells a row's kind, and reads its `source`, `labels` and `tools`.

Files also use those names for notes, such as the data set that a row is from. So each counts only where the
row can mean it, and is otherwise left in the row, to be reported as unused. No key has a say in this.
"""

import json
from contextlib import suppress
from typing import Any

from hive.core.kind import KINDS, taking
from hive.core.task import implied_kind
from hive.offline.known_sets import Fields

SEPARATORS = "\n|;,"  # of labels in a cell: the first of these that it has


def row_kind(row: Fields, stated: str | None, default: str | None) -> str | None:
    """`default` is the kind for rows that name none. Tests and a schema overrule it; labels and tools not."""
    kind = stated or checked_kind(row) or default
    has_source = isinstance(row.get("source"), str) and row.get("schema") is not None
    if kind in taking("schema") and (has_source or (not stated and default in taking("source"))):
        return taking("source")[0]
    offered = {"labels": _labels(row.get("labels")), "tools": typed(row.get("tools"))}
    is_meant = {"labels": _are_labels(offered["labels"]), "tools": _are_tools(offered["tools"])}
    return kind or implied_kind({name: value for name, value in offered.items() if is_meant[name]})


def checked_kind(row: Fields) -> str | None:
    return implied_kind({"tests": row.get("tests") or None, "schema": row.get("schema")})


def takes_of(kind: str | None) -> tuple[str, ...]:
    return KINDS[kind].takes if kind in KINDS else ()


def take_columns(row: Fields, kind: str | None) -> Fields:
    """Removes from the row those that this kind reads, and returns them as a `Task` takes them."""
    readers = {"source": lambda text: text, "labels": _labels, "tools": typed, "tool_choice": _choice}
    names = [name for name in readers if name in takes_of(kind) and row.get(name) is not None]
    return {name: readers[name](row.pop(name)) for name in names}


def _labels(cell: Any) -> Any:
    if not isinstance(cell, str) or cell.lstrip().startswith(("[", "{")):
        return typed(cell)
    separator = next((mark for mark in SEPARATORS if mark in cell.strip()), SEPARATORS[0])
    return [name.strip() for name in cell.strip().split(separator)]


def _choice(cell: Any) -> Any:
    return typed(cell) if str(cell).lstrip().startswith("{") else cell


def _are_labels(value: Any) -> bool:
    """One label is a note or a key, and numbers are token ids or flags."""
    if not isinstance(value, list | dict) or len(value) < 2:
        return False
    if isinstance(value, dict):
        return all(isinstance(about, str | None) for about in value.values())
    return all(isinstance(label, str) or (isinstance(label, dict) and "name" in label) for label in value)


def _are_tools(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(tool, dict) for tool in value)


def typed(value: Any) -> Any:
    """A table's cells are all text; one that stands for a number or an object is JSON."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value  # pandas writes 64.0
