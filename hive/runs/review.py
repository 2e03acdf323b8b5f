"""A person's decisions on what a finished run did not serve.

Each goes to the run's journal at once, with the result that it replaces, so it can always be undone.
"""

import json
import time
from pathlib import Path
from typing import Any

from hive.cascade.human import with_nothing_withheld
from hive.core.errors import HiveError
from hive.core.files import read_text, write_whole
from hive.core.records import Attempt, Decision, Draft
from hive.core.result import Result
from hive.core.task import Task
from hive.kinds.checker import Checks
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
    report = Checks().inspect(task, typed := Draft(text, started_at=time.time(), by_person=True))
    if report.error or (report.findings and (decision.action == "answer" or report.value is None)):
        raise HiveError(report.error or report.findings[0].message)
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
            self._order = [item["id"] for item in json.loads(read_text(folder / "report.json"))["items"]]
            lines = map(json.loads, filter(str.strip, read_text(folder / "escalation.jsonl").split("\n")))
            self._lines = {str(line["id"]): line for line in lines}
        except (HiveError, ValueError, KeyError, TypeError):
            raise HiveError(f"{folder} is not the folder of a finished `hive run`") from None
        about = routine_in(manifest)
        self.routine = Path(about["routine"]) if about else None
        self._paths = (
            about["paths"] if about and (folder / RESULTS).exists() else []
        )  # of that table's fields
        self.folder, self._bundle = folder, Bundle(folder, manifest)
        if len(journal := self._bundle.journal) != len(self._order):
            journal.close()
            raise HiveError(f"the run in {folder} was cut short. Repeat its command to finish it.")
        records = {name: journal[name] for name in self._lines if name in journal}
        self.waiting = [name for name, record in records.items() if results.is_open(record["item"])]
        self.decided = sorted((name for name in records if "before" in records[name]), key=journal.place)
        self._changed = {name for name in records if records[name].get("reviewed")}
        self.is_stale = bool(self._changed)  # a crash may have come between a decision and the reports

    def close(self) -> None:
        try:
            if self.is_stale:
                self.write_reports()
        finally:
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
        self._changed.add(name)
        self.is_stale = True

    def write_reports(self) -> None:
        """Brings the run's other files up to date with its journal."""
        self.is_stale, journal = False, self._bundle.journal
        items = {name: journal[name]["item"] for name in self._changed}
        for name, item in items.items():
            self._lines[name] = escalations.with_outcome(self._lines[name], item)
        write_whole(
            self.folder / "escalation.jsonl",
            "".join(f"{json.dumps(line)}\n" for line in self._lines.values()),
        )
        report = json.loads(read_text(self.folder / "report.json"))["items"]
        self._bundle.write_report(lambda: (item | items.get(str(item["id"]), {}) for item in report))
        if self._paths:
            places = {str(name): number for number, name in enumerate(self._order)}
            rows = {places[name]: results.answered(item, self._paths) for name, item in items.items()}
            results.fill_in(self.folder / RESULTS, rows, len(self._order))
