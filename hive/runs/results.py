"""The cells that results.csv adds to a user's table."""

import csv
import json
import re
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hive.core.errors import HiveError
from hive.core.files import replacing

FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
INNER_FORMULA = re.compile(r"(?<=[;\t\r\n])(?==|[+@-][^\s-])")  # for a spreadsheet that splits cells there
NUMBER = re.compile(r"-\d+(?:\.\d+)?")
ADDED = ("guess", "confidence", "needs_person", "reason")  # after a column for each field


def as_cell(value: Any) -> str:
    """A spreadsheet runs what begins with one of these signs, unless an apostrophe comes first."""
    written = (
        "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )
    text = INNER_FORMULA.sub("'", written)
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
        return [*values, None, confidence, "no", "a person decided it" if item["decisions"] else None]
    stopped = [f"it was cut short ({item['stopped_by']})"] if item["stopped_by"] else []
    reason = item["error"] or "; ".join([*stopped, *(finding["message"] for finding in item["findings"])])
    return [*values, item["guess"], confidence, "yes", reason]


def fill_in(path: Path, rows: Mapping[int, list[Any]], n_rows: int) -> None:
    """Replaces the added cells of the rows with these numbers, from 0."""
    with path.open("rb") as start:
        encoding = "utf-8-sig" if start.read(len(BOM_UTF8)) == BOM_UTF8 else "utf-8"
    with (
        path.open(encoding=encoding, newline="") as old,
        replacing(path) as partial,
        partial.open("w", encoding=encoding, newline="") as new,
    ):
        table, number = csv.writer(new), -1
        for number, row in enumerate(csv.reader(old), -1):
            cells = list(map(as_cell, rows.get(number, ())))
            table.writerow([*row[: len(row) - len(cells)], *cells])
        if number + 1 != n_rows:
            raise HiveError(
                f"{path} does not match its run. Repeat the `hive run` command to write it again."
            )
