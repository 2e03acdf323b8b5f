"""Reads and splits examples, and settles which sort of routine they make: labels, fields or generation."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from hive.checks.leaves import leaves
from hive.checks.schema import as_json_schema
from hive.core import validate
from hive.core.errors import HiveError, brief
from hive.core.kind import taking
from hive.core.task import DEFAULT_KIND, Task
from hive.kinds.label import MOST_CHARACTERS
from hive.offline.columns import ROLES, Columns, Row, require_columns
from hive.offline.formats import split_example
from hive.offline.learner.certificate import require_precision
from hive.offline.learner.splitting import Split, split
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.examples import MOST_FAULTY, Example, columns_of, examples_of, rows_of
from hive.offline.routines.keys import fields_of, kind_of_keys
from hive.offline.routines.spellings import (
    alike_labels,
    joined_label,
    with_plain_values,
    with_usual_labels,
)
from hive.offline.rows import reading
from hive.routine.fields import FieldSpec, name_of
from hive.routine.framing import OPTIONS, Tasks

SAMPLE = 20  # rows, that tell what all are like
FEWEST = 4  # distinct examples
READ = ("label", "extract")  # the kinds that the reader can answer
SHARED = ("schema", "tools", "tool_choice", "system")  # options that a routine keeps, if all its tasks agree


class Prepared(NamedTuple):
    examples: list[Example]
    left_out: Counter[str]
    split: Split
    fields: tuple[FieldSpec, ...]
    tasks: Tasks
    alike_labels: list[tuple[str, str]]


def prepared(
    given: Any, columns: Columns, group: str | None, kind: str | None, schema: Any, precision: float | None
) -> Prepared:
    rows = rows_of(given, columns)
    if plain := [row for row, is_hard in rows if not (is_hard or row.fault)]:
        require_columns(columns_of(rows), filter(None, [*columns.inputs, *columns.keys, group]))
    plain = plain or [row for row, _ in rows]
    kind = kind or (taking("source")[0] if schema else _stated_kind(plain[:SAMPLE], columns))
    if is_read := not (schema or _is_generated(kind, plain, columns)):
        examples, left_out = examples_of(rows, columns, group, None, None)
        examples = examples if kind == "label" else with_plain_values(examples)
        if kind in (None, "label"):
            _warn_of_joined_labels(examples)
        kind = "extract" if kind in taking("schema") else kind
        kind = kind or kind_of_keys([example for example in examples if not example.is_hard] or examples)
    if not (is_read := is_read and kind in READ):
        examples, left_out = examples_of(rows, columns, group, kind, {"schema": schema} if schema else {})
    elif kind == "label":
        examples = with_usual_labels(
            left_out.sound(examples, [_label_fault(example.key) for example in examples])
        )
    left_out.warn()
    if is_read and not columns.inputs and "body" in columns_of(rows):
        both = " ".join(f"--input {name}" for name in (*columns.input_columns(plain[0]), "body"))
        warnings.warn(f"The column body is not read. To learn from it too, give {both}", stacklevel=2)
    parts = split(
        [e.text for e in examples], [e.group for e in examples], [e.is_hard for e in examples], precision
    )
    if (n := len(set(parts.groups.tolist()))) < FEWEST:
        raise HiveError(f"a routine needs {FEWEST} distinct examples or groups at least, and there are {n}")
    if is_read:
        fields, tasks = fields_of(examples, parts.train.tolist(), str(kind)), Tasks((str(kind),))
    else:
        fields, tasks = (FieldSpec((), "generated"),), _in_common([e.entry.task for e in examples if e.entry])
    return Prepared(examples, left_out.counts, parts, fields, tasks, alike_labels(examples, fields))


def recalls_of(
    given: Mapping[str, float], fields: Sequence[FieldSpec], precision: float | None
) -> dict[int, float]:
    """By the place of each label that the user names."""
    validate.require(isinstance(given, Mapping), "recall", "a share for each label", given)
    if given and (not precision or not fields[0].is_choice or fields[0].place):
        raise HiveError(
            "a recall is certified for a routine of labels, one to a text, that also has a precision"
        )
    places = {label_gist(label): place for place, label in enumerate(fields[0].labels)}
    for name, share in given.items():
        require_precision(share, f"the recall of {name}")
        if label_gist(name) not in places:
            known = brief(", ".join(map(name_of, fields[0].labels)), 300)
            raise HiveError(f"no training example has the label {name}. These exist: {known}")
    return {places[label_gist(name)]: share for name, share in given.items()}


def _label_fault(key: Any) -> str:
    if isinstance(key, dict):
        return "a label must be text or a number, and not an object. For fields, give --kind extract"
    is_long = any(len(str(label)) > MOST_CHARACTERS for _, label in leaves(key))
    return f"its label has over {MOST_CHARACTERS} characters" * is_long


def _warn_of_joined_labels(examples: list[Example]) -> None:
    """A separator may be part of a label, so only the user can say that it parts two."""
    if parts := joined_label(examples):
        warnings.warn(
            f"The key {parts[0]!r} is read as one label, though its parts are labels too. For several labels "
            f"to a text, write every key as a list, such as {name_of(parts[1:])}",
            stacklevel=3,
        )


def _in_common(tasks: list[Task]) -> Tasks:
    given = {name: [getattr(task, name) for task in tasks] for name in OPTIONS}
    used = [name for name, values in given.items() if any(value is not None for value in values)]
    shared = {n: given[n][0] for n in used if n in SHARED and given[n].count(given[n][0]) == len(tasks)}
    shared |= {"schema": as_json_schema(shared["schema"])} if "schema" in shared else {}
    kinds, varying = {str(task.kind) for task in tasks}, [name for name in used if name not in shared]
    has_turns = any(not isinstance(task.prompt, str) and len(task.prompt) > 1 for task in tasks)
    return Tasks(tuple(sorted(kinds)), shared, tuple(varying), has_turns)


def _stated_kind(rows: list[Row], columns: Columns) -> str | None:
    """What the keys' columns say, or else what the rows state or imply, as tests or a published set do."""
    try:
        names = columns.key_columns(rows[0])
    except HiveError as error:
        raise HiveError(f"{rows[0].place}: {error}") from None
    if len(names) > 1:
        return "extract"
    if names and names[0] in ROLES["label"]:
        return "label"
    kinds = []
    for row in rows:
        with suppress(HiveError), reading(row):
            kinds.append(str(split_example(row, columns, None, {}, columns.key(row)).task.kind))
    stated = [kind for kind in kinds if kind != DEFAULT_KIND]
    return min(stated) if len(stated) >= (1 - MOST_FAULTY) * len(rows) else None


def _is_generated(kind: str | None, rows: list[Row], columns: Columns) -> bool:
    """JSON is left to the tagger if it comes from a text, and holds no list."""
    if kind not in taking("schema"):
        return kind not in (None, "label")
    return "schema" in rows[0] and (kind not in taking("source") or any(_has_list(r, columns) for r in rows))


def _has_list(row: Row, columns: Columns) -> bool:
    with suppress(HiveError):
        return any(isinstance(step, int) for place, _ in leaves(columns.key(row)) for step in place)
    return False
