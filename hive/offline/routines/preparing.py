"""Reads and splits examples, and settles which sort of routine they make: labels, fields or generation."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from hive.checks.leaves import leaves, members
from hive.checks.schema import as_json_schema
from hive.core import validate
from hive.core.errors import HiveError, brief
from hive.core.kind import taking
from hive.core.task import DEFAULT_KIND, Task
from hive.kinds.label import MOST_CHARACTERS
from hive.offline.columns import ROLES, Columns, Row, require_columns
from hive.offline.formats import split_example
from hive.offline.learner.splitting import Split, split
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.examples import MOST_FAULTY, Example, Given, columns_of, examples_of, rows_of
from hive.offline.routines.keys import fields_of, kind_of_keys, without_free_members
from hive.offline.routines.merging import Merged, disagreeing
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


class Taught(NamedTuple):
    teacher: str
    unusable: int  # rows to which it gave no key
    by_people: int
    unread: list[str]  # members of its answers that are neither labels nor spans


class Prepared(NamedTuple):
    examples: list[Example]
    left_out: Counter[str]
    split: Split
    fields: tuple[FieldSpec, ...]
    tasks: Tasks
    alike_labels: list[tuple[str, str]]
    taught: Taught | None = None


def checked_rows(given: Any, columns: Columns, group: str | None, takes_texts: bool = False) -> list[Given]:
    """They have the columns that the user named."""
    rows = rows_of(given, columns, takes_texts)
    if any(not (is_hard or row.fault) for row, is_hard in rows):
        require_columns(columns_of(rows), filter(None, [*columns.inputs, *columns.keys, group]))
    return rows


def prepared(
    keyed: Merged, columns: Columns, group: str | None, kind: str | None, schema: Any, precision: float | None
) -> Prepared:
    rows, unread = keyed.rows, list[str]()
    if keyed.teacher and kind in (None, *READ):  # its schema need not mean that answers are generated
        read_as = "label" if keyed.has_labels else schema and _kind_for_reader(rows, columns)
        kind, schema = (kind or read_as, None) if read_as else (kind, schema)
    plain = [row for row, is_hard in rows if not (is_hard or row.fault)] or [row for row, _ in rows]
    kind = kind or (taking("source")[0] if schema else _stated_kind(plain[:SAMPLE], columns))
    if is_read := not (schema or _is_generated(kind, plain, columns)):
        examples, left_out = examples_of(rows, columns, group, None, None)
        examples = examples if kind == "label" else with_plain_values(examples)
        if kind in (None, "label"):
            _warn_of_joined_labels(examples)
        kind = "extract" if kind in taking("schema") else kind
        kind = kind or kind_of_keys([example for example in examples if not example.is_hard] or examples)
    shared = None
    if not (is_read := is_read and kind in READ):
        shared = {"schema": schema} if schema else {}
        examples, left_out = examples_of(rows, columns, group, kind, shared)
    elif kind == "label":
        examples = with_usual_labels(
            left_out.sound(examples, [_label_fault(example.key) for example in examples])
        )
    elif keyed.teacher:
        examples, unread = without_free_members(examples)
    left_out.warn()
    if is_read:
        warn_of_body(rows, columns)
    unusable = keyed.unusable_examples(columns, group, kind, shared)
    parts = _split(examples, unusable, precision)
    if is_read:
        fields, tasks = fields_of(examples, parts.train.tolist(), str(kind)), Tasks((str(kind),))
    else:
        fields, tasks = (FieldSpec((), "generated"),), _in_common([e.entry.task for e in examples if e.entry])
    alike, counts = alike_labels(examples, fields), left_out.counts + Counter(keyed.left_out)
    taught = Taught(keyed.teacher, len(unusable), keyed.by_people, unread) if keyed.teacher else None
    return Prepared(examples + disagreeing(unusable, fields), counts, parts, fields, tasks, alike, taught)


def _split(examples: list[Example], unusable: list[Example], precision: float | None) -> Split:
    """The `unusable` ones come last. They are held out as often as the others, and never train."""
    every = examples + unusable
    parts = split([e.text for e in every], [e.group for e in every], [e.is_hard for e in every], precision)
    train, fair, mates = (rows[rows < len(examples)] for rows in (parts.train, parts.fair, parts.mates))
    if (n := len(set(parts.groups[: len(examples)].tolist()))) < FEWEST or len(train) < 2:
        raise HiveError(f"a routine needs {FEWEST} distinct examples or groups at least, and there are {n}")
    return parts._replace(train=train, fair=fair, mates=mates)


def _kind_for_reader(rows: list[Given], columns: Columns) -> str | None:
    """None, if the reader cannot give such keys."""
    lists = (part for row, _ in rows for _, part in members(row.get("expect")) if isinstance(part, list))
    with suppress(HiveError):
        if not any(isinstance(item, list | dict) for items in lists for item in items):
            examples = with_plain_values(examples_of(rows, columns, None, None, None)[0])
            kind = kind_of_keys(without_free_members(examples)[0])
            return kind if kind in READ else None
    return None


def warn_of_body(rows: list[Given], columns: Columns) -> None:
    if not columns.inputs and "body" in columns_of(rows):
        first = next((row for row, is_hard in rows if not (is_hard or row.fault)), rows[0].row)
        both = " ".join(f"--input {name}" for name in (*columns.input_columns(first), "body"))
        warnings.warn(f"The column body is not read. To learn from it too, give {both}", stacklevel=3)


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
        validate.precision(share, f"the recall of {name}")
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
