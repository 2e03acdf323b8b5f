"""The cells that results.csv adds to a user's table."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from hive.core.errors import HiveError
from hive.core.files import replacing
from hive.routine.slots import name_of

FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
INNER_FORMULA = re.compile(r"(?<=[;\t\r\n])(?==|[+@-][^\s-])")  # for a spreadsheet that splits cells there
NUMBER = re.compile(r"-\d+(?:\.\d+)?")
BY_PERSON = "a person decided it"
ADDED = ("guess", "confidence", "needs_person", "reason")  # after a column for each field


def as_cell(value: Any) -> str:
    """A spreadsheet runs what begins with one of these signs, unless an apostrophe comes first."""
    text = INNER_FORMULA.sub("'", "" if value is None else name_of(value))
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def is_open(item: Mapping[str, Any]) -> bool:
    """Whether it needs a person."""
    return not item["ok"] or any(leaf["withheld"] for leaf in item.get("fields", {}).values())


def answered(item: Mapping[str, Any], paths: Sequence[str]) -> list[Any]:
    """`paths` are those of a routine's fields, or just `$`. What is not served stands only under `guess`."""
    leaves = (item["fields"].get(path, {"withheld": True}) for path in paths)
    values = (
        [item["value"]] if "$" in paths else [None if leaf["withheld"] else leaf["value"] for leaf in leaves]
    )
    confidence = None if item["confidence"] is None else round(item["confidence"], 4)
    if not is_open(item):
        return [*values, None, confidence, "no", BY_PERSON if item["decisions"] else None]
    stopped = [f"it was cut short ({item['stopped_by']})"] if item["stopped_by"] else []
    reason = item["error"] or "; ".join([*stopped, *(finding["message"] for finding in item["findings"])])
    return [*values, item["guess"], confidence, "yes", reason]


def fill_in(path: Path, paths: Sequence[str], items: Sequence[tuple[Mapping[str, Any], ...]]) -> None:
    """Each row has its item as it was, and as it is. A table that someone has edited is left alone."""
    changed = HiveError(
        f"{path} has been edited, so no decision is written to it. Rename it, and repeat `hive run`."
    )
    with path.open("rb") as start:
        encoding = "utf-8-sig" if start.read(len(BOM_UTF8)) == BOM_UTF8 else "utf-8"
    with (
        path.open(encoding=encoding, errors="surrogateescape", newline="") as old,
        replacing(path) as partial,
        partial.open("w", encoding=encoding, errors="surrogateescape", newline="") as new,
    ):
        rows, table = csv.reader(old), csv.writer(new)
        table.writerow(next(rows, []))
        for row, states in zip_longest(rows, items):
            if not (row and states):
                raise changed
            before, now = (list(map(as_cell, answered(item, paths))) for item in states)
            if row[-len(now) :] not in (before, now) and row[-1] != BY_PERSON:
                raise changed
            table.writerow([*row[: -len(now)], *now])
