"""results.csv: a user's table with the answers. hive changes a row only while it is as hive wrote it."""

import csv
import json
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count, islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from hive.core.errors import HiveError
from hive.core.files import MOST_CHARACTERS, replacing
from hive.routine.fields import name_of
from hive.routine.rows import field_name

FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
INNER_FORMULA = re.compile(r"(?<=[;\t\r\n])(?==|[+@-][^\s-])")  # for a spreadsheet that splits cells there
NUMBER = re.compile(r"-\d+(?:\.\d+)?")
BY_PERSON = "a person decided it"
ADDED = ("guess", "confidence", "needs_person", "reason")  # after a column for each field

Item = Mapping[str, Any]


def as_cell(value: Any) -> str:
    """A spreadsheet runs what begins with one of these signs, unless an apostrophe comes first."""
    text = INNER_FORMULA.sub("'", "" if value is None else name_of(value))
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def is_open(item: Item) -> bool:
    """Whether it needs a person."""
    return not item["ok"] or any(leaf["withheld"] for leaf in item.get("fields", {}).values())


def added_names(header: Iterable[str], places: Iterable[Sequence[str]]) -> list[str]:
    """Of the columns that hive adds for a routine's fields. A name that is taken gets a prefix."""
    taken, names = list(header), list[str]()
    for name in (*(".".join(place) or "answer" for place in places), *ADDED):
        names.append(unused_name(name, [*taken, *names]))
    return names


def unused_name(name: str, columns: Iterable[str]) -> str:
    taken = set(map(field_name, columns))
    while field_name(name) in taken:
        name = f"hive_{name}"
    return name


def answered(item: Item | None, paths: Sequence[str]) -> list[str]:
    """The cells that hive adds to a row. `paths` are those of a routine's fields, or just `$`."""
    *shown, needs_person, reason = values(item, paths)
    return list(map(as_cell, [*shown, "yes" if needs_person else "no", reason]))


def values(item: Item | None, paths: Sequence[str]) -> list[Any]:
    """The same, with their own types. What is not served stands only under `guess`."""
    if item is None:
        return [*[None] * len(paths), None, None, True, "it has not been run yet"]
    served = [item["value"]] if "$" in paths else [_served(item["fields"], path) for path in paths]
    confidence = None if item["confidence"] is None else round(item["confidence"], 4)
    if not is_open(item):
        return [*served, None, confidence, False, BY_PERSON if item["decisions"] else None]
    stopped = [f"it was cut short ({item['stopped_by']})"] if item["stopped_by"] else []
    reason = item["error"] or "; ".join([*stopped, *(finding["message"] for finding in item["findings"])])
    return [*served, item["guess"], confidence, True, reason]


def _served(leaves: Mapping[str, Item], path: str) -> Any:
    """Of a list, the items that are not withheld."""
    if leaf := leaves.get(path):
        return None if leaf["withheld"] else leaf["value"]
    items = takewhile(bool, (leaves.get(f"{path}[{n}]", {}) for n in count()))
    return [leaf["value"] for leaf in items if not leaf["withheld"]] or None


class Answer(NamedTuple):
    """What one row should show, and how to know the row."""

    cells: list[str]
    earlier: Iterable[list[str]]  # what hive may have written there before
    own: Sequence[str] = ()  # the user's cells, if they are known
    text: str = ""  # or else the task's text

    def is_for(self, row: list[str]) -> bool:
        """The rows may have been sorted. A task's text is made of the lines of whole cells."""
        if self.own:
            return row[: len(self.own)] == self.own
        wanted = _lines(self.text)
        texts = (text for cell in row for text in (cell, _said(cell)))
        return wanted == set().union(*filter(wanted.issuperset, map(_lines, texts)))


def answer_of(record: Item, paths: Sequence[str], replaced: Iterable[Item]) -> Answer:
    """Of a journal's record, which has no item for a task not yet run. The row may show one `replaced`.

    A spreadsheet that was open during a decision saves the undecided row again.
    """
    earlier = (answered(one.get("item"), paths) for one in chain([{}, record.get("before", {})], replaced))
    return Answer(answered(record.get("item"), paths), earlier)


def _lines(text: str) -> set[str]:
    return set(map(str.strip, text.replace("'", "").split("\n"))) - {""}  # `as_cell` adds apostrophes


def _said(cell: str) -> str:
    """Of a conversation, the last message."""
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return str(json.loads(cell)[-1]["content"])
    return cell


def write_table(
    path: Path, rows: Iterable[Iterable[str]], encoding: str, check: Callable[[], None] = lambda: None
) -> None:
    with (
        replacing(path, check=check) as partial,
        partial.open("w", encoding=encoding, errors="surrogateescape", newline="") as file,
    ):
        csv.writer(file).writerows(rows)


def update_table(path: Path, paths: Sequence[str], answers: Iterator[Answer]) -> int:
    """Writes each answer whose row is still as hive wrote it. Returns how many others are missing."""
    n_missing, is_changed = 0, False

    def require_unsaved() -> None:
        if _version(path) != version:
            raise HiveError(f"{path} was saved while hive was writing it, and is left as it is. Try again.")

    def updated() -> Iterator[list[str]]:
        nonlocal n_missing, is_changed
        rows = _read_table(path, encoding)
        yield (header := next(rows, []))
        place = _answers_in(header, paths)
        for row in rows:
            if any(row) and (answer := next(answers, None)) and not _is_same(row[place], answer.cells):
                is_as_written = any(_is_same(row[place], cells) for cells in answer.earlier)
                if is_as_written and answer.is_for(row[: place.start] + row[place.stop :]):
                    row[place], is_changed = answer.cells, True
                else:
                    n_missing += 1
            yield row

    version, encoding = _version(path), "utf-8-sig" if has_mark(path) else "utf-8"
    rest = updated() if _is_whole(path, encoding) else iter([])
    try:
        for number, row in enumerate(rest):
            if is_changed:  # only then is the file written, from its first row
                unchanged = islice(_read_table(path, encoding), number)
                write_table(path, chain(unchanged, [row], rest), encoding, require_unsaved)
    except csv.Error:  # it was whole a moment ago
        require_unsaved()
        raise
    return n_missing + sum(1 for _ in answers)


def edited_message(path: Path, n_missing: int) -> str:
    return (
        f"{path} has been edited, so {n_missing:,} of its rows stay as they are, and may not show the run's "
        "results. For a fresh table, rename it and repeat `hive run`."
    )


def has_mark(path: Path) -> bool:
    """A spreadsheet that marks its UTF-8 needs the mark to read accents."""
    with path.open("rb") as file:
        return file.read(len(BOM_UTF8)) == BOM_UTF8


def _read_table(path: Path, encoding: str) -> Iterator[list[str]]:
    csv.field_size_limit(MOST_CHARACTERS)
    with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
        yield from csv.reader(file, strict=True)


def _is_whole(path: Path, encoding: str) -> bool:
    """A stray quote means that the rows could not be written back as they are."""
    with suppress(csv.Error):
        deque(_read_table(path, encoding), maxlen=0)
        return True
    return False


def _answers_in(header: list[str], paths: Sequence[str]) -> slice:
    """Where hive's columns are, if they are still together. Their names may have a prefix."""
    wanted = [re.sub(r"\W", "", name) or "answer" for name in (*paths, *ADDED)]
    names = [re.sub(r"\W", "", name) for name in header]
    places = (slice(start, start + len(wanted)) for start in range(len(names) - len(wanted), -1, -1))
    return next((place for place in places if all(map(str.endswith, names[place], wanted))), slice(0))


def _is_same(found: list[str], written: list[str]) -> bool:
    """A spreadsheet saves 1.0 as 1."""
    return found == written or [c.removesuffix(".0") for c in found] == [
        c.removesuffix(".0") for c in written
    ]


def _version(path: Path) -> tuple[int, ...]:
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
