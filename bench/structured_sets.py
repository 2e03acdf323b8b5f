"""The rows of the structured benchmark: their tasks, their fixed split, and what counts as right."""

import csv
import json
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, permutations, zip_longest
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hive import Task

Job = Literal["slots", "receipts", "tools", "labels"]
Part = Literal["open", "final"]
Row = dict[str, Any]


class Item(NamedTuple):
    task: Task
    key: Any
    row: Row


def load(job: Job, file: Path, part: Part, limit: int | None = None, only: Sequence[str] = ()) -> list[Item]:
    """`only` names the strata to keep: parts of the tool calls, or intents. It does not change the split."""
    rows = read_rows(job, file)
    labels = sorted({row["expect"] for row in rows}) if job == "labels" else []
    kept = [row for row in split(job, rows)[part] if not only or row["stratum"] in only]
    return [Item(as_task(job, row, labels), row["expect"], row) for row in kept[:limit]]


def read_rows(job: Job, file: Path) -> list[Row]:
    with Path(file).open(encoding="utf-8", newline="") as lines:
        if job == "labels":
            return [
                {"id": f"row-{n}", "text": row["text"], "expect": row["category"], "stratum": row["category"]}
                for n, row in enumerate(csv.DictReader(lines))
            ]
        return [row | {"stratum": row.get("part") or row.get("intent", "")} for row in map(json.loads, lines)]


def split(job: Job, rows: list[Row]) -> dict[Part, list[Row]]:
    """A third of each stratum is open. Strata and companies take turns, so any first rows are balanced."""
    strata: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        # A company's name is spelt in several ways, which begin alike.
        group = plain(row["expect"]["company"])[:6] if job == "receipts" else row.get("text", row["id"])
        strata[row["stratum"]][group].append(row)
    shuffled = random.Random(0).sample
    parts: dict[Part, list[list[Row]]] = {"open": [], "final": []}
    for groups in shuffled(list(strata.values()), len(strata)):
        third = sum(map(len, groups.values())) / 3
        opened, final = [], []
        for group in shuffled(list(groups.values()), len(groups)):
            has_room = sum(map(len, opened)) + len(group) <= third
            (opened if has_room else final).append(shuffled(group, len(group)))
        parts["open"].append(interleaved(shuffled(opened, len(opened))))
        parts["final"].append(interleaved(shuffled(final, len(final))))
    return {part: interleaved(lists) for part, lists in parts.items()}


def interleaved(lists: list[list[Row]]) -> list[Row]:
    return [row for row in chain(*zip_longest(*lists)) if row]


def as_task(job: Job, row: Row, labels: Sequence[str] = ()) -> Task:
    if job == "tools":
        return Task(row["messages"], tools=row["tools"], id=row["id"])
    if job == "labels":
        return Task(row["text"], labels=labels, id=row["id"])
    prompt = "Fill in the slots of this request." if job == "slots" else "Read this receipt."
    fields = {name: {"type": ["string", "null"] if job == "slots" else "string"} for name in row["expect"]}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return Task(prompt, source=row["text"], schema=schema, id=row["id"])


def plain(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold()).removeprefix("rm")


def same_value(value: str | None, key: str | None) -> bool:
    """Without case, spaces, punctuation or a leading RM. Null is the same only as null."""
    return value is key if value is None or key is None else plain(value) == plain(key)


def same_calls(calls: list[Row] | None, key: list[Row]) -> bool:
    """By the rules of BFCL, in any order. None, which is no answer, is wrong even where no call is wanted."""

    def same(call: Row, wanted: Row) -> bool:
        return call["name"] == wanted["name"] and fits(call["arguments"], wanted["arguments"])

    if calls is None or len(calls) != len(key):
        return False
    return any(all(map(same, order, key)) for order in permutations(calls))


def fits(value: Any, allowed: Any) -> bool:
    """In an allowed object, each member lists its allowed values, and "" lets it be left out."""
    if isinstance(allowed, dict):
        known = isinstance(value, dict) and value.keys() <= allowed.keys()
        return known and all(
            any(fits(value[name], choice) for choice in choices) if name in value else "" in choices
            for name, choices in allowed.items()
        )
    if isinstance(allowed, list):
        return isinstance(value, list) and len(value) == len(allowed) and all(map(fits, value, allowed))
    if isinstance(allowed, str) and isinstance(value, str):
        given, wanted = (re.sub(r"[ ,./_*^-]", "", s).lower().replace("'", '"') for s in (value, allowed))
        return given == wanted
    if allowed == "":
        return value == []
    return value == allowed and isinstance(value, bool) == isinstance(allowed, bool)
