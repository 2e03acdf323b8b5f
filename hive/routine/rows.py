"""Finds a routine's input among a row's columns, for files and Python's rows alike."""

import json
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any, Self

from hive.core.errors import HiveError, TaskError
from hive.core.frames import plain
from hive.core.kind import taking
from hive.core.task import Task
from hive.routine.framing import BETWEEN, Tasks, joined

Names = tuple[str, ...]

PROMPT = ("prompt", "question", "problem")
USUAL = ("text", *PROMPT, "source")  # if no column is named, the first of these that a row has is read


class Repeated:
    """The value under a name that two columns share. That is a fault only if the name is read."""


@lru_cache(4096)
def field_name(typed: str) -> str:
    return "_".join(unicodedata.normalize("NFKC", typed).lower().split())


def by_name(cells: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """Cells, by the plain names of their columns."""
    row: dict[str, Any] = {}
    for typed, cell in cells:
        name = field_name(str(typed))
        row[name] = Repeated() if name in row else cell
    return row


def value_of(row: Mapping[str, Any], name: str) -> Any:
    if isinstance(value := row.get(name), Repeated):
        raise HiveError(f"two columns are named {name}. Rename one.")
    return value


def require_columns(names: Collection[str], wanted: Iterable[str]) -> None:
    for name in wanted:
        if field_name(name) not in names:
            raise HiveError(f"no column is named {name}. These exist: {', '.join(names) or 'none'}")


def text_in(row: Mapping[str, Any], names: Iterable[str]) -> str:
    """Those columns as one text, or "" if they are all empty."""
    return joined([_as_text(name, plain(value_of(row, name))) for name in names])


def _as_text(name: str, cell: Any) -> str:
    if isinstance(cell, list | tuple | set | dict | bytes):
        raise HiveError(f"its {name} must be text")
    if isinstance(cell, float) and cell.is_integer():  # pandas makes 64.0 of 64, if its column has a gap
        cell = int(cell)
    return "" if cell is None else str(cell)


@dataclass(frozen=True)
class Inputs:
    """A routine's input and key, as the user named them. A row with none of those has a usual column."""

    inputs: Names = ()
    keys: Names = ()

    @classmethod
    def named(cls, inputs: Any, keys: Any) -> Self:
        """Each is a name, several, or None. A frame's columns may be named by numbers."""
        return cls(_names(inputs), _names(keys))

    @cached_property
    def input_names(self) -> Names:
        """Every column that could be an input."""
        names = (*map(field_name, self.inputs), *USUAL)
        return tuple(name for name in names if name not in map(field_name, self.keys))

    def require_inputs(self, names: Collection[str]) -> None:
        """A file may have the usual column in place of the named ones, but not only some of those."""
        if any(field_name(name) in names for name in self.inputs):
            require_columns(names, self.inputs)

    def among(self, names: Names, is_extraction: bool) -> Names:
        """The columns that are read, of a row that has these."""
        return _among(self, names, is_extraction)


def _names(given: Any) -> Names:
    names = () if given is None else [given] if isinstance(given, str | Integral) else given
    return tuple(str(name) if isinstance(name, Integral) else name for name in names)


@lru_cache
def _among(columns: Inputs, names: Names, is_extraction: bool) -> Names:
    if any(name in names for name in map(field_name, columns.inputs)):
        return tuple(map(field_name, columns.inputs))
    first = tuple(name for name in columns.input_names if name in names)[:1]
    only_instructs = is_extraction and "source" in names and first != ("text",)  # as a prompt does there
    return ("source",) if only_instructs else first


@dataclass(frozen=True)
class RowReader:
    """Makes a routine's tasks of the rows that a program gives it."""

    columns: Inputs
    tasks: Tasks

    def read_in(self, names: Names) -> Names:
        """The columns that are read, of these. It is an error if one is missing."""
        found = self.columns.among(names, any(kind in taking("schema") for kind in self.tasks.kinds))
        require_columns(names, found or self.columns.inputs or self.columns.input_names[:1])
        return found

    def arguments(self, cells: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
        """For `Task`. A row may also have the options that each example had its own of."""
        row = by_name(cells)
        names, tasks = self.read_in(tuple(row)), self.tasks
        text = text_in(row, names)
        own = {name: plain(value_of(row, name)) for name in tasks.varying if name in row.keys() - names}
        if "source" not in tasks.varying:
            return {"prompt": text, **own}
        instruction = text_in(row, [name for name in PROMPT if name in row.keys() - names][:1])
        return {"prompt": instruction, "schema": tasks.shared.get("schema"), **own, "source": text}

    def with_text(self, task: Task) -> Task:
        """A command or a server is given only text. Where there are several inputs, a JSON object is a row.

        Columns that are joined already have an empty line, so they are never mistaken for one.
        """
        if len(self.columns.inputs) < 2 or BETWEEN in (text := task.question):
            return task
        if not (text.lstrip().startswith("{") and text.rstrip().endswith("}")):
            return task
        try:
            row = by_name(json.loads(text).items())
            text = text_in(row, self.read_in(tuple(row)))
            if isinstance(task.prompt, str):
                return replace(task, prompt=text)
            return replace(task, prompt=[*task.prompt[:-1], {**task.prompt[-1], "content": text}])
        except HiveError as error:
            raise TaskError(str(error)) from None
        except (ValueError, RecursionError) as error:
            raise TaskError(f"a text in braces is read as a row, and this is not JSON ({error})") from None
