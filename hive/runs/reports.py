"""What report.json and streams.json say of each task, and of the whole run."""

import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO, get_args

from hive.core.errors import brief
from hive.core.records import FREE, Status, Verdict
from hive.core.task import Task
from hive.routine.drift import Tally
from hive.runs.journal import Record, packed
from hive.runs.manifest import FORMAT

MOST_QUESTION = 2000  # characters, in the report and the console
CONTEXT = 16  # characters on each side of a field's span, likewise
BRIEF_MEMBERS = ("id", "verdict", "ok", "value", "guess", "confidence")

Item = dict[str, Any]


class LongList:
    """The list that ends a JSON file. It waits on disk for the members that come before it."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile("w+", encoding="utf-8", dir=folder)  # noqa: SIM115  (see `close`)
        self._comma = ""

    def add(self, item: str) -> None:
        self._file.write(f"{self._comma}\n    {item}")
        self._comma = ","

    def write(self, file: TextIO, head: dict[str, Any], name: str) -> None:
        file.write(json.dumps({"version": FORMAT, **head, name: []}, indent=2).removesuffix("]\n}"))
        self._file.seek(0)
        shutil.copyfileobj(self._file, file)
        file.write("\n  ]\n}\n")

    def close(self) -> None:
        self._file.close()


class Summary:
    def __init__(self, routine: dict[str, Any] | None) -> None:
        # Few runs can abstain.
        self._verdicts = Counter({name: 0 for name in get_args(Verdict) if name != "abstained"})
        self._statuses = Counter(dict.fromkeys(get_args(Status), 0))
        self._findings, self._paths, self._usage = Counter[str](), Counter[str](), FREE.to_dict()
        self._served = self._cached = 0
        self._drift = Tally(routine) if routine else None
        self._teacher = routine and routine.get("teacher")

    def add(self, item: Item) -> None:
        self._verdicts[item["verdict"]] += 1
        self._statuses[item["status"]] += 1
        for attempt in item["attempts"]:
            for finding in attempt["findings"]:
                self._findings[finding["check"]] += 1
        if path := item.get("path"):
            self._paths[path] += 1
        self._served += item["ok"]
        self._cached += item.get("cached", False)
        for name, amount in item["usage"].items():
            self._usage[name] += amount
        if self._drift:
            self._drift.add(item)

    def to_dict(self) -> dict[str, Any]:
        return {
            "n": self._verdicts.total(),
            "served": self._served,
            "verdicts": self._verdicts,
            "statuses": self._statuses,
            "cached": self._cached,
            "paths": self._paths,
            "findings": self._findings,
            "usage": self._usage,
            **({"drift": self._drift.in_words()} if self._drift else {}),
            **({"teacher": self._teacher} if self._teacher else {}),
        }


def full_item(record: Record) -> str:
    item, source = record["item"], record.get("task", {}).get("source")
    return json.dumps(item | {"question": record["question"]} | excerpts(item, source))


def brief_item(item: Item) -> str:
    return packed({name: item[name] for name in BRIEF_MEMBERS})


def question_of(task: Task) -> str:
    return brief("\n\n".join(filter(None, [task.question, task.source])), MOST_QUESTION)


def excerpts(item: Item, source: str | None) -> dict[str, Any]:
    """For a result whose fields have spans: each one's text, between what stands before and after it."""

    def excerpt(text: str, start: int, end: int) -> list[str]:
        before = "…" * (start > CONTEXT) + text[max(start - CONTEXT, 0) : start]
        after = text[end : end + CONTEXT] + "…" * (end + CONTEXT < len(text))
        return [before, brief(text[start:end]), after]

    fields = item.get("fields", {}).items()
    found = {path: excerpt(source, *leaf["span"]) for path, leaf in fields if source and leaf["span"]}
    return {"excerpts": found} if found else {}


def from_the_first(chunks: Sequence[tuple[float, str]]) -> list[tuple[float, str]]:
    return [(round(at - chunks[0][0], 4), text) for at, text in chunks]


def stream_of(record: Record) -> str:
    attempts = record["item"]["attempts"]
    chunks = record.get("chunks") or [[] for _ in attempts]
    drafts = [
        {"started_at": at, "seconds": attempt["usage"]["seconds"], "chunks": timed}
        | {k: attempt[k] for k in ("stage", "tier", "status", "text")}
        for at, timed, attempt in zip(record["started_at"], chunks, attempts, strict=True)
    ]
    return json.dumps({"id": record["item"]["id"], "drafts": drafts})
