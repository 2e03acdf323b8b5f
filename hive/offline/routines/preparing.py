"""Reads and splits examples, and settles which sort of routine they make: labels, fields or generation."""

from collections import Counter
from typing import Any, NamedTuple

from hive.checks.leaves import leaves
from hive.checks.schema import as_json_schema
from hive.core.errors import HiveError
from hive.core.kind import taking
from hive.core.task import Task
from hive.offline.formats import LABEL_FIELDS
from hive.offline.routines.columns import Columns
from hive.offline.routines.examples import Example, Row, examples_of, require_columns, rows_of, stated_kind
from hive.offline.routines.keys import kind_of_keys, slots_of
from hive.offline.routines.splitting import Split, split
from hive.routine.framing import OPTIONS, Tasks
from hive.routine.slots import Slot

FEWEST = 4  # distinct examples
READ = ("label", "extract")  # the kinds that a head can answer
SHARED = ("schema", "tools", "tool_choice", "system")  # options that a routine keeps, if all its tasks agree


class Prepared(NamedTuple):
    examples: list[Example]
    left_out: Counter[str]
    split: Split
    slots: tuple[Slot, ...]
    tasks: Tasks


def prepared(
    given: Any, columns: Columns, group: str | None, kind: str | None, schema: Any, precision: float | None
) -> Prepared:
    rows = rows_of(given, columns)
    require_columns(rows, [group])
    plain = [row for row in rows if not row.is_hard] or rows
    kind = kind or (taking("source")[0] if schema else _stated(plain, columns))
    if is_read := not (schema or _is_generated(kind, plain, columns)):
        examples, left_out = examples_of(rows, columns, group, None, None)
        kind = "extract" if kind in taking("schema") else kind
        kind = kind or kind_of_keys([example for example in examples if not example.is_hard] or examples)
    if not (is_read := is_read and kind in READ):
        examples, left_out = examples_of(rows, columns, group, kind, {"schema": schema} if schema else {})
    parts = split(examples, precision)
    if (n := len(set(parts.groups.tolist()))) < FEWEST:
        raise HiveError(f"a routine needs {FEWEST} distinct examples or groups at least, and there are {n}")
    if is_read:
        slots = slots_of(examples, parts.train.tolist(), str(kind))
        return Prepared(examples, left_out, parts, slots, Tasks((str(kind),)))
    tasks = _in_common([example.entry.task for example in examples if example.entry])
    return Prepared(examples, left_out, parts, (Slot((), "generated"),), tasks)


def _in_common(tasks: list[Task]) -> Tasks:
    given = {name: [getattr(task, name) for task in tasks] for name in OPTIONS}
    used = [name for name, values in given.items() if any(value is not None for value in values)]
    shared = {n: given[n][0] for n in used if n in SHARED and given[n].count(given[n][0]) == len(tasks)}
    shared |= {"schema": as_json_schema(shared["schema"])} if "schema" in shared else {}
    kinds, varying = {str(task.kind) for task in tasks}, [name for name in used if name not in shared]
    has_turns = any(not isinstance(task.prompt, str) and len(task.prompt) > 1 for task in tasks)
    return Tasks(tuple(sorted(kinds)), shared, tuple(varying), has_turns)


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
