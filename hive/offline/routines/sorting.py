"""Reads examples, and settles which of the three sorts of routine they make: labels, fields or generation."""

from collections import Counter
from typing import Any, NamedTuple

from hive.checks.leaves import leaves
from hive.checks.schema import as_json_schema
from hive.core.errors import HiveError
from hive.core.kind import taking
from hive.offline.formats import LABEL_FIELDS
from hive.offline.routines.columns import Columns
from hive.offline.routines.examples import Example, Row, examples_of, require_columns, rows_of, stated_kind
from hive.offline.routines.keys import kind_of_keys, slots_of
from hive.routine.slots import Slot

SHARED = ("schema", "tools", "tool_choice", "system")


class Sorted(NamedTuple):
    examples: list[Example]
    left_out: Counter[str]
    slots: tuple[Slot, ...]
    kinds: tuple[str, ...]
    shared: dict[str, Any]


def read_examples(given: Any, columns: Columns, group: str | None, kind: str | None, schema: Any) -> Sorted:
    rows = rows_of(given, columns)
    require_columns(rows, [group])
    plain = [row for row in rows if not row.is_hard] or rows
    kind = kind or (taking("source")[0] if schema else _stated(plain, columns))
    if not (schema or _is_generated(kind, plain, columns)):
        examples, left_out = examples_of(rows, columns, group, None, None)
        kind = "extract" if kind in taking("schema") else kind
        kind = kind or kind_of_keys([example for example in examples if not example.is_hard] or examples)
        if kind in ("label", "extract"):
            return Sorted(examples, left_out, slots_of(examples, kind), (kind,), {})
    examples, left_out = examples_of(rows, columns, group, kind, {"schema": schema} if schema else {})
    tasks = [example.entry.task for example in examples if example.entry]
    shared = {name: getattr(tasks[0], name) for name in SHARED}
    shared = {n: v for n, v in shared.items() if v is not None and all(getattr(t, n) == v for t in tasks)}
    shared |= {"schema": as_json_schema(shared["schema"])} if "schema" in shared else {}
    kinds = tuple(sorted({str(task.kind) for task in tasks}))
    return Sorted(examples, left_out, (Slot((), "generated"),), kinds, shared)


def _stated(rows: list[Row], columns: Columns) -> str | None:
    try:
        names = columns.key_columns(rows[0].fields)
    except HiveError as error:
        raise HiveError(f"{rows[0].place}: {error}") from None
    if len(names) > 1:
        return "extract"
    return "label" if set(names) & set(LABEL_FIELDS) else stated_kind(rows, columns)


def _is_generated(kind: str | None, rows: list[Row], columns: Columns) -> bool:
    """JSON is read by a head if it comes from a text, and holds no list."""
    if kind not in taking("schema"):
        return kind not in (None, "label")
    places = (place for row in rows for place, _ in leaves(columns.key(row.fields)))
    has_list = any(isinstance(step, int) for place in places for step in place)
    return "schema" in rows[0].fields and (has_list or kind not in taking("source"))
