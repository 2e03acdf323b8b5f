"""A queue of served answers, drawn at random, so that a person's decisions show how many are right."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial
from itertools import islice, takewhile
from pathlib import Path

from hive.core.errors import HiveError
from hive.core.records import Decision, Finding, derive_seed
from hive.core.task import Task
from hive.runs.journal import Record
from hive.runs.manifest import routine_in
from hive.runs.precision import HIVE, Json, Promise, Served, Truth, figures_of
from hive.runs.queue import Item, Queue
from hive.runs.review import Review

WRONG = "wrong"  # a decision that gives no better answer


class Audit(Queue):
    """A queue that holds only the sample. A subclass says what a person has decided, and calls `_begin`."""

    def _begin(self, drawn: Iterator[Served], n: int, promise: Promise | None) -> None:
        """`drawn` is in its random order. Judged cases right after the first `n` stay in the sample."""
        self._sample = [*islice(drawn, n), *takewhile(lambda one: self._truth(one.name) is not None, drawn)]
        self._truths = {one.name: self._truth(one.name) for one in self._sample}
        self._promise, self._n_asked, self._skipped = promise, n, set[str]()
        self._narrow({name: truth is None for name, truth in self._truths.items()})
        self._count()

    def _truth(self, name: str) -> Truth:
        raise NotImplementedError

    def put_off(self, name: str) -> None:
        super().put_off(name)
        self._skipped.add(name)
        self._count()

    def _append(self, record: Record, is_logged: bool = False) -> None:
        super()._append(record, is_logged)
        name = str(record["item"]["id"])
        self._truths[name] = self._truth(name)
        self._count()

    def _count(self) -> None:
        self.figures = figures_of(self._sample, self._truths, self._skipped, self._n_asked, self._promise)


class RunAudit(Audit, Review):
    def __init__(self, folder: Path, n: int) -> None:
        super().__init__(folder)
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._begin(self._drawn(), n, self._promised())
            if not self._sample:
                raise HiveError(f"hive served nothing by itself in {folder}. Leave out --audit to settle it.")
            on_failure.pop_all()

    def _drawn(self) -> Iterator[Served]:
        """The order follows from the tasks and the routine, so repeating a run draws no other sample.

        A new routine gets a new one, since it may have learnt from the answers to the last.
        """
        manifest = self._bundle.manifest
        draw = partial(
            derive_seed, manifest["task_set"]["sha256"], (routine_in(manifest) or {}).get("sha256")
        )
        for name in sorted(self._questions, key=draw):
            record = self._stored(name)
            item = record.get("before", record)["item"]
            if item["ok"] and not item.get("decisions"):
                if "task" not in record:
                    raise HiveError(
                        "an earlier hive made this run, and kept too little for an audit. "
                        "Repeat `hive run` with another --out."
                    )
                withheld = tuple(path for path, leaf in item["fields"].items() if leaf["withheld"])
                yield Served(name, {HIVE: item["guess"]}, withheld)

    def _truth(self, name: str) -> Truth:
        if "before" not in (record := self.journal[name]):
            return None
        if (action := record["item"]["decisions"][-1]["action"]) == WRONG:
            return (object(),)  # which no answer equals
        return ((record["before"] if action == "keep" else record)["item"]["guess"],)

    def choices(self, name: str) -> tuple[str, ...]:
        """A text may fit none of the labels. Fields and items can be emptied instead."""
        has_fields = isinstance(self._stored(name)["item"]["guess"], dict | list)
        return super().choices(name) + (() if has_fields else (WRONG,))

    def settled(self, task: Task, item: Item, decision: Decision) -> Item:
        if decision.action != WRONG:
            return super().settled(task, item, decision)
        return item | {
            **dict.fromkeys(["answer", "value", "served"]),
            "verdict": "abstained",
            "ok": False,
            "fields": {path: leaf | {"withheld": True} for path, leaf in item["fields"].items()},
            "findings": [Finding("person", "a person found it wrong").to_dict()],
            "decisions": [asdict(decision)],
        }

    def _promised(self) -> Promise | None:
        if not (about := routine_in(self._bundle.manifest)) or not about.get("precision"):
            return None
        report: Json = {}
        with suppress(OSError, ValueError):
            report = json.loads(self.routine[1].read_bytes()) if self.routine else {}
        is_by_field = about["paths"] != ["$"] or bool(report.get("test", {}).get("lists"))
        return Promise(about["precision"], bool(report.get("teacher")), is_by_field)
