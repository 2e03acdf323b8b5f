"""A person's decisions on what a finished run did not serve.

Each goes to the run's journal at once, with the result that it replaces, so it can always be undone.
"""

import json
import threading
import time
import warnings
from pathlib import Path
from typing import Any

from hive.cascade.human import with_nothing_withheld
from hive.core.errors import HiveError
from hive.core.files import read_text, write_whole
from hive.core.kind import kind_of
from hive.core.records import Attempt, Decision, Draft
from hive.core.result import Result
from hive.core.task import Task
from hive.kinds.checker import Checks
from hive.routine.framing import text_of
from hive.runs import escalations, results
from hive.runs.bundle import RESULTS, Bundle
from hive.runs.manifest import routine_in

Item = dict[str, Any]
UNCHANGED = ("id", "usage", "path", "passages", "faults", "skipped", "forecasts", "typicality")


def draft_of(item: Item) -> str:
    """The text of the best guess."""
    place = -1 if item.get("leader") is None else item["leader"]
    return str(item["attempts"][place]["text"]) if item["attempts"] else ""


def settled(task: Task, item: Item, decision: Decision) -> Item:
    """The result, with the person's answer. One that they typed must pass the task's checks."""
    text = decision.text if decision.action == "answer" else draft_of(item)
    if decision.action == "keep" and any(finding["check"] == "truncated" for finding in item["findings"]):
        raise HiveError("the draft was cut off. Edit it, and use that.")
    report = Checks().inspect(task, typed := Draft(text, started_at=time.time(), by_person=True))
    if report.error or (report.findings and (decision.action == "answer" or report.value is None)):
        raise HiveError(
            report.error or report.findings[0].message.removesuffix(kind_of(task).instruction).strip()
        )
    attempt = Attempt("human", max(a["tier"] for a in item["attempts"]) + 1, "a person", typed, report)
    own = Result(item["id"], [with_nothing_withheld(attempt)], decisions=[decision], chosen=0).to_dict()
    attempts, place = item["attempts"] + own["attempts"], len(item["attempts"])
    own |= {
        "attempts": attempts,
        "served": place,
        "leader": place,
        "decisions": item["decisions"] + own["decisions"],
    }
    return own | {name: item[name] for name in UNCHANGED if name in item}


class Review:
    def __init__(self, folder: Path) -> None:
        try:
            manifest = json.loads(read_text(folder / "manifest.json"))
            n_reported = len(json.loads(read_text(folder / "report.json"))["items"])
            lines = map(json.loads, filter(str.strip, read_text(folder / "escalation.jsonl").split("\n")))
            self._lines = {str(line["id"]): line for line in lines}
        except (HiveError, ValueError, KeyError, TypeError):
            raise HiveError(f"{folder} is not the folder of a finished `hive run`") from None
        about = routine_in(manifest)
        self.routine = Path(about["routine"]) if about else None
        self._paths = about["paths"] if about and (folder / RESULTS).exists() else []  # of its fields
        self.folder, self._bundle = folder, Bundle(folder, manifest)
        journal, tasks = self._bundle.journal, manifest["task_set"]
        if len(journal) != n_reported or (self._paths and n_reported != tasks["n"] * tasks["samples"]):
            journal.close()
            raise HiveError(f"the run in {folder} was cut short. Repeat its command to finish it.")
        records = {name: journal[name] for name in self._lines if name in journal}
        self.waiting = [name for name, record in records.items() if results.is_open(record["item"])]
        self.decided = sorted((name for name in records if "before" in records[name]), key=journal.place)
        # A crash may have come between a decision and the reports.
        self._changed = {name: record["item"] for name, record in records.items() if record.get("reviewed")}
        self._written, self._in_table, self._writing = dict[str, Item](), dict[str, Item](), threading.Lock()
        try:
            self._warn_of_edits()
        except BaseException:
            journal.close()
            raise

    def close(self) -> None:
        try:
            self._warn_of_edits()
        finally:
            self._written = self._changed  # the folder is no longer ours to write
            self._bundle.journal.close()

    def case(self, name: str) -> tuple[Task, Item]:
        return Task(**self._lines[name]["task"]), self._bundle.journal[name]["item"]

    def record(self, name: str, item: Item) -> None:
        """`item` is what `settled` gave."""
        before = self._bundle.journal[name]
        traced: dict[str, Any] = {
            key: [*before[key], more]
            for key, more in (("started_at", time.time()), ("chunks", []))
            if key in before
        }
        self._append(name, before | traced | {"item": item, "before": before})
        self.waiting.remove(name)
        self.decided.append(name)

    def undo(self) -> None:
        """The latest decision, whose case comes first again."""
        name = self.decided[-1]
        self._append(name, self._bundle.journal[name]["before"])
        self.waiting.insert(0, self.decided.pop())

    def _append(self, name: str, record: dict[str, Any]) -> None:
        self._bundle.journal.append(record | {"reviewed": True})
        self._changed[name] = record["item"]

    @property
    def is_stale(self) -> bool:
        return self._changed != self._written

    def write_reports(self) -> None:
        """Brings the run's other files up to date with its journal. Any thread may call it.

        It then raises if results.csv has edited rows, for the console to say so.
        """
        if n_missing := self._write():
            raise HiveError(results.edited_message(self.folder / RESULTS, n_missing))

    def _warn_of_edits(self) -> None:
        if n_missing := self._write():
            warnings.warn(results.edited_message(self.folder / RESULTS, n_missing), stacklevel=3)

    def _write(self) -> int:
        """Returns how many rows of results.csv could not be filled in."""
        with self._writing:
            if (items := dict(self._changed)) == self._written:
                return 0
            lines = (
                escalations.with_outcome(line, items[n]) if n in items else line
                for n, line in self._lines.items()
            )
            write_whole(self.folder / "escalation.jsonl", "".join(f"{json.dumps(line)}\n" for line in lines))
            before, n_missing = json.loads(read_text(self.folder / "report.json"))["items"], 0
            if self._paths and (table := self.folder / RESULTS).exists():
                n_missing = results.update_table(table, self._paths, (self._answer(i, items) for i in before))
                self._in_table = items
            self._bundle.write_report(lambda: (item | items.get(str(item["id"]), {}) for item in before))
            self._written = items
            return n_missing

    def _answer(self, reported: Item, items: dict[str, Item]) -> results.Answer:
        name = str(reported["id"])
        shown = results.answered(self._in_table.get(name, reported), self._paths)
        if name not in items:
            return results.Answer(shown, [])
        answer = results.answer_of(self._bundle.journal[name] | {"item": items[name]}, self._paths, shown)
        return answer._replace(text=text_of(self.case(name)[0]))
