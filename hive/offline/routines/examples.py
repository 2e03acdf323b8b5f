"""Reads examples from files or rows. A few bad rows are named and left out, and many are refused."""

import json
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from hive.checks.leaves import leaves
from hive.checks.leaves import members as members
from hive.core import frames, validate
from hive.core.errors import HiveError, brief
from hive.core.files import JSONError, parse_json, read_text
from hive.core.kind import kind_of
from hive.core.task import Task
from hive.offline import scoring
from hive.offline.columns import Columns, Fields, Row, field_name, is_blank, keyword, names_in, value_of
from hive.offline.formats import Entry, split_example
from hive.offline.harvest import NAMES, persons_example
from hive.offline.routines import teacher_rows
from hive.offline.routines.literals import as_data
from hive.offline.rows import as_row, read_rows, reading
from hive.proxy.folders import book_at
from hive.routine.framing import text_of
from hive.routine.rows import by_name
from hive.runs import escalations

MOST_EXAMPLES, MOST_CHARACTERS = 1_000_000, 100_000  # and of an input
MOST_FAULTY = 0.1  # of the rows. Past that, the rest would be no fair sample of the inputs
MOST_NAMED, MOST_ITEMS = 10, 500  # rows in warnings, and values in a list
FAULT, RULED_OUT = "a fault", "ruled_out_by_a_person"
OPENS_DATA = re.compile(r"""\s*["']?[\[{]\s*[\[{("']""")  # as JSON, or Python's form of it, does


class Given(NamedTuple):
    row: Row
    is_hard: bool = False


@dataclass(frozen=True, slots=True)
class Example:
    place: str
    text: str
    key: Any
    group: str | None = None
    is_hard: bool = False  # a lower tier could not settle it, so it is no fair sample of the inputs
    entry: Entry | None = None  # its whole task, if its answer is generated


@dataclass
class LeftOut:
    counts: Counter[str] = field(default_factory=Counter)  # by what the rows have
    named: list[str] = field(default_factory=list)  # the place and the trouble of those that a user can mend

    def add(self, why: str, message: str = "") -> None:
        self.counts[why] += 1
        self.named += [message] if message else []

    def sound(self, examples: list[Example], faults: list[str]) -> list[Example]:
        """The examples whose fault is "". Refuses them all if too few are left."""
        for example, fault in zip(examples, faults, strict=True):
            if fault:
                self.add(FAULT, f"{example.place}: {fault}")
        sound, n = [e for e, fault in zip(examples, faults, strict=True) if not fault], self.counts[FAULT]
        if not sound or n > max(1, MOST_FAULTY * (len(sound) + n)):
            more = len(self.named) - 1
            raise HiveError(self.named[0] + f" ({more:,} more rows cannot be learnt from)" * bool(more))
        return sound

    def warn(self) -> None:
        for message in self.named[:MOST_NAMED]:
            warnings.warn(f"{message} (left out)", stacklevel=2)


def rows_of(given: Any, columns: Columns, takes_texts: bool = False) -> list[Given]:
    """`given` is a path, a frame, or a list of paths, frames or rows.

    With `takes_texts`, a .txt file's lines are texts, and so are a list's strings unless all name files.
    """
    items = [given] if isinstance(given, str | os.PathLike) or frames.is_frame(given) else given
    wanted = "a file's path, a data frame, or a list of rows such as {'text': ..., 'label': ...}"
    validate.require(
        isinstance(items, Iterable) and not isinstance(items, Mapping), "examples", wanted, given
    )
    if takes_texts and items is given:
        items = _with_texts(list(items))
    rows: list[Given] = []
    for number, item in enumerate(items, 1):
        is_lines = takes_texts and isinstance(item, str | os.PathLike) and Path(item).suffix.lower() == ".txt"
        for row in _of_lines(Path(item)) if is_lines else _rows_in(item, number, columns):
            if row.keys() >= {"version", "task", "resolution"}:
                rows.append(Given(as_row(persons_example(row) or _ruled_out(row), row.place), True))
            else:
                is_hard = row.keys() >= {"verified_by", "origin"} or "is_hard" in teacher_rows.notes_of(row)
                rows.append(Given(row, is_hard))
            if len(rows) > MOST_EXAMPLES:
                raise HiveError(f"there are over {MOST_EXAMPLES:,} examples. Learn from a sample of them.")
    if not any(row or row.fault for row, _ in rows):
        raise HiveError("there are no examples. In a log of escalations, only a person's answers are any.")
    for names in (columns_of(rows), *{names_in(row) for row, _ in rows if row.header}):  # and each table's
        columns.require_inputs(names)
    return rows


def _ruled_out(line: Row) -> Fields:
    """An answer that a person found wrong, and gave no other for."""
    if [decision["action"] for decision in line["resolution"]["decisions"] or ()][-1:] != ["wrong"]:
        return {}
    return {
        RULED_OUT: (line["task"].get("source") or Task(**line["task"]).question, line["attempts"][-1]["text"])
    }


def is_settled(row: Row) -> bool:
    """Of a hard case: whether a person has given it an answer."""
    return bool(row) and RULED_OUT not in row


def _with_texts(items: list[Any]) -> list[Any]:
    if all(os.path.exists(item) for item in items if isinstance(item, str)):  # noqa: PTH110  (it never raises)
        return items
    return [{"text": item} if isinstance(item, str) else item for item in items]


def _of_lines(path: Path) -> Iterator[Row]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            yield as_row({"text": line.strip()}, f"{path.name}, line {number}")


def _rows_in(item: Any, number: int, columns: Columns) -> Iterable[Row]:
    if isinstance(item, str | os.PathLike):
        return _of_file(item, columns)
    return _of_frame(item) if frames.is_frame(item) else [_of_item(item, f"row {number}")]


def _of_frame(frame: Any) -> Iterator[Row]:
    header = frames.header_of(frame)
    repeated = {name: cell for name, cell in by_name((name, None) for name in header).items() if cell}
    for number, cells in enumerate(frames.cells_of(frame), 1):
        row = _of_item(dict(zip(header, cells, strict=True)), f"row {number}")
        row.update(repeated)
        yield row


def _of_item(given: Any, place: str) -> Row:
    """As a JSON file would hold it. A data frame has NumPy's numbers, and NaN for an empty cell."""
    if not isinstance(given, Mapping):
        return Row(place, f"each example must be a dict, or a file's path, not {brief(repr(given), 80)}")
    try:
        written = json.dumps(dict(given), default=_plain_cell)
        return as_row(json.loads(written, parse_constant=lambda _: None), place)
    except (ValueError, TypeError, RecursionError) as error:
        return Row(place, f"an example must be plain data, as JSON is ({error})")


def _plain_cell(cell: Any) -> Any:
    return str(cell) if (own := frames.plain(cell)) is cell else own


def _of_file(given: str | os.PathLike[str], columns: Columns) -> Iterator[Row]:
    if (path := Path(given)).is_dir():  # of a store, a harvest, a run or a routine
        if book := book_at(path):
            yield from teacher_rows.rows_of_job(book)
            return
        yield from teacher_rows.rows_of_run(path)
        files = path / NAMES[0], path / escalations.LOG, path / teacher_rows.FILE
        path = next((file for file in files if file.exists() or escalations.journals_of(file)), path)
    if path.name == teacher_rows.FILE and path.is_file():
        yield from teacher_rows.kept_rows(path).values()
        return
    needed = [*map(field_name, columns.inputs)] or [*columns.input_names, "messages"]
    try:
        for row in _of_log(path) if escalations.journals_of(path) else read_rows(path, needed):
            row.place = f"{path.name}, {row.place}"
            yield row
    except HiveError as error:
        if "header with" in str(error):
            raise HiveError(f"{str(error).rstrip('.')}. Name the input's column with --input") from None
        raise


def _of_log(path: Path) -> Iterator[Row]:
    """With the decisions that have reached only its journal."""
    for number, line in enumerate(escalations.current_lines(path), 1):
        try:
            if line.strip():
                yield as_row(parse_json(line.decode(errors="replace"), path, number), f"line {number}")
        except JSONError as error:
            yield Row(error.place, error.why)


def columns_of(rows: list[Given]) -> list[str]:
    headers = dict.fromkeys(names_in(row) for row, _ in rows)
    return list(dict.fromkeys(name for header in headers for name in header))


def examples_of(
    rows: list[Given], columns: Columns, group: str | None, kind: str | None, shared: Fields | None
) -> tuple[list[Example], LeftOut]:
    """With `shared`, even if empty, each example has its whole task.

    Without it, lists that all hold one value are read as plain values.
    """
    examples, left_out = list[Example](), LeftOut()
    for row, is_hard in rows:
        if is_hard and not is_settled(row):
            left_out.add("no answer from a person")
            continue
        try:
            with reading(row):
                example = _example(row, is_hard, columns, group, kind, shared)
        except HiveError as error:
            left_out.add(FAULT, f"{row.place}: {error}")
            continue
        if not example.text:
            left_out.add("no input")
        elif not (_has_key(example.entry) if example.entry else example.key is not None):
            left_out.add("no key")
        elif (n := len(example.text)) > MOST_CHARACTERS:
            why = f"an input of over {MOST_CHARACTERS:,} characters"
            left_out.add(why, f"{row.place}: its input has {n:,} characters, of {MOST_CHARACTERS:,} at most")
        else:
            examples.append(example)
    if not (examples or left_out.named):
        raise HiveError(_why_none(rows, "no input" in left_out.counts))
    lists = (one.key for one in examples if isinstance(one.key, list))
    if shared is None and all(len(items) == 1 and not is_blank(items[0]) for items in lists):
        examples = [replace(one, key=one.key[0]) if isinstance(one.key, list) else one for one in examples]
    sorts = [_sort_of(example.key) if shared is None else "" for example in examples]
    usual = max(counts := Counter(sorts), key=counts.__getitem__, default="")
    faults = ["" if sort == usual else _unlike(sort, usual) for sort in sorts]
    return left_out.sound(examples, faults), left_out


def _example(
    row: Row, is_hard: bool, columns: Columns, group: str | None, kind: str | None, shared: Fields | None
) -> Example:
    key = columns.key(row) if shared is not None else key_in(row, columns)
    entry = None if shared is None else split_example(row, columns, kind, shared, key)
    text, key = (text_of(entry.task), entry.expect) if entry else (columns.text(row), key)
    validate.text("its text", text + json.dumps(key, ensure_ascii=False))
    if not entry:
        _require_readable(key)
    named = keyword(value_of(row, field_name(group))) if group else None
    return Example(row.place, text, key, named and "".join(named.split()), is_hard, entry)


def key_in(row: Row, columns: Columns) -> Any:
    """For the reader, which also takes a cell in Python's form."""
    key, is_of_columns = columns.key(row), len(columns.key_columns(row)) > 1
    return {name: as_data(cell) for name, cell in key.items()} if is_of_columns else as_data(key)


def _require_readable(key: Any) -> None:
    if any(isinstance(part, str) and OPENS_DATA.match(part) for _, part in leaves(key)):
        raise HiveError("its key begins as a list or an object does, but is not valid JSON")
    for items in (member for _, member in members(key) if isinstance(member, list)):
        if any(isinstance(item, list | dict) for item in items):
            raise HiveError(
                "an item of a list must be text or a number, and not a list or an object. "
                "Give --schema, to have such keys generated"
            )
        if len(items) > MOST_ITEMS:
            raise HiveError(f"its key has a list of {len(items):,} items, of {MOST_ITEMS} at most")


def _has_key(entry: Entry) -> bool:
    """Tests that the loop sees would only certify themselves."""
    return bool(entry.hidden_tests) if kind_of(entry.task).runs_code else scoring.has_key(entry)


def _sort_of(key: Any) -> str:
    return "an object" if isinstance(key, dict) else "a list" if isinstance(key, list) else "a plain value"


def _unlike(sort: str, usual: str) -> str:
    way_out = '. For several labels to a text, write every key as a list, such as ["spam"]'
    return f"its key is {sort}, unlike most" + way_out * ({sort, usual} == {"a list", "a plain value"})


def _why_none(rows: list[Given], has_no_input: bool) -> str:
    what, usual, flag = ("an input", "text", "--input") if has_no_input else ("a key", "expect", "--key")
    known = ", ".join(columns_of(rows))
    return f"no row has {what}. Call its column {usual}, or give `learn` {flag}. These exist: {known}"
