"""The cases that wait for a person, over a journal: a finished run's, or the live gate's.

A decision is checked, then written to the journal, and only then applied. So one that is refused, by a check
or by the disk, changes nothing, and one that is accepted can still be undone after a restart.
"""

import asyncio
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from hive.cascade.human import PERSON, Case, checked, with_nothing_withheld
from hive.core.errors import HiveError
from hive.core.kind import kind_of
from hive.core.records import Attempt, Decision, Draft
from hive.core.result import Result
from hive.core.task import Task
from hive.kinds.checker import Checks
from hive.runs import cache, escalations
from hive.runs.journal import Journal, Record, decisions_in
from hive.runs.results import is_open

T = TypeVar("T")
Item = dict[str, Any]
SETTLING = ("keep", "answer")
UNCHANGED = ("id", "usage", "path", "passages", "faults", "skipped", "forecasts", "typicality", "drift")


class Gone(HiveError):
    """There is no such case, or no such decision."""


@dataclass(frozen=True)
class Client:
    """A request that waits at the live gate."""

    case: Case
    decided: Future[Decision] = field(default_factory=Future)
    moved_on: Future[None] = field(default_factory=Future)  # its task has ended, or has asked again


class Queue:
    """`ask_person` and `write_files` may run on other threads than the rest."""

    routine: tuple[str, Path] | None = None  # of a run: its name and its report
    figures: dict[str, Any] | None = None  # of an audit, so far

    def __init__(self, journal: Journal) -> None:
        self.journal, self._lock, self._writing = journal, threading.Lock(), threading.Lock()
        self._waiting = OrderedDict[str, Client | None]()
        self._served: set[object] = set()  # the tasks whose clients are still there
        self._answered: dict[object, Client] = {}  # by task, until it moves on
        self._decided: dict[str, str] = {}  # each case's reviewer, the latest last
        self._unwritten: dict[str, Record] = {}  # decided or undone, and not yet in the other files
        self._is_stopping = False
        for name in journal:
            record = journal[name]
            if "before" in record:
                self._decided[name] = record.get("reviewer", "")
            elif is_open(record["item"]) and escalations.is_escalated(record["item"]):
                self._waiting[name] = None
            if record.get("reviewed"):
                self._unwritten[name] = record
        self._earlier = set(self._decided.values())  # the reviewers from before this start
        self._present: set[str] = set()

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def waiting(self) -> list[str]:
        with self._lock:
            return list(self._waiting)

    @property
    def decided(self) -> list[str]:
        return list(self._decided)

    def next_case(self, shown: str) -> str | None:
        """The case that is `shown` stays, for as long as it waits."""
        with self._lock:
            return shown if shown in self._waiting else next(iter(self._waiting), None)

    def client(self, name: str) -> Client | None:
        try:
            return self._waiting[name]
        except KeyError:
            raise Gone("that case has been decided, or has timed out") from None

    def case(self, name: str) -> tuple[Task, Item]:
        """Its task, and its result so far."""
        if (client := self.client(name)) and client.case.result:
            return client.case.task, client.case.result.to_dict()
        record = self._stored(name)
        return Task(**record["task"]), record["item"]

    def choices(self, name: str) -> tuple[str, ...]:
        """What a person may do with it, besides skip."""
        client = self.client(name)
        return (*client.case.choices, "refuse") if client else SETTLING

    def view(self, name: str) -> dict[str, Any]:
        """What the page needs of a case, that its task and its result do not say."""
        return {}

    def settled(self, task: Task, item: Item, decision: Decision) -> Item:
        return settled(task, item, decision)

    def _narrow(self, waits: Mapping[str, bool]) -> None:
        """Leaves only these cases, in this order, to be decided or undone."""
        self._waiting = OrderedDict.fromkeys(filter(waits.get, waits))
        self._decided = {name: by for name, by in self._decided.items() if waits.get(name) is False}

    def hold(self, name: str) -> None:
        """A person is at work on it, so its client's timeout starts again."""
        if client := self._waiting.get(name):
            client.case.hold()

    def put_off(self, name: str) -> None:
        self.hold(name)
        with self._lock:
            self.client(name)
            self._waiting.move_to_end(name)

    def record(self, name: str, item: Item, reviewer: str = "") -> None:
        """Decides a case, with the `item` that `settled` gave. Its client is told by `tell`."""
        is_live = self.client(name) is not None
        record = escalations.record_of(*self.case(name)) if is_live else self._stored(name)
        before = {key: part for key, part in record.items() if key != "task"}
        if "started_at" in record:  # of a run with --trace
            record["started_at"] = [*record["started_at"], time.time()]
            record["chunks"] = [*(record.get("chunks") or [[]] * len(before["item"]["attempts"])), []]
        self._append(record | {"item": item, "before": before, "reviewer": reviewer}, is_live)
        self._decided[str(item["id"])] = reviewer
        with self._lock:
            self._waiting.pop(name, None)

    def latest(self, reviewer: str = "") -> Record | None:
        """The decision that `undo` would take back: the reviewer's own.

        A browser that is new to the journal may be an earlier reviewer's, so it can go on to the decisions of
        those who have not come back.
        """
        self._present.add(reviewer)
        absent = (self._earlier if reviewer not in self._earlier else {""}) - self._present
        own = (name for name, by in reversed(self._decided.items()) if by == reviewer or by in absent)
        return None if (name := next(own, None)) is None else self._stored(name)

    def undo(self, reviewer: str = "") -> Record:
        """Returns the decision, whose case comes first again. A client that has its answer is not told."""
        if (record := self.latest(reviewer)) is None:
            raise Gone("you have no decision to undo")
        self._append(record["before"] | {"task": record["task"]})
        del self._decided[name := str(record["item"]["id"])]
        with self._lock:
            self._waiting[name] = None
            self._waiting.move_to_end(name, last=False)
        return record

    def _stored(self, name: str) -> Record:
        return self.journal[name]

    def _append(self, record: Record, is_logged: bool = False) -> None:
        """`is_logged` if a client's task will write the log's line as it ends."""
        self.journal.append(record := record | {"reviewed": True})
        if not is_logged:
            with self._lock:
                self._unwritten[str(record["item"]["id"])] = record

    @contextmanager
    def serving(self, task_id: object) -> Iterator[None]:
        """A task's case leaves with its client. The task hears of that only after a model's step."""
        self._served.add(task_id)
        try:
            yield
        except BaseException:  # so the task may not have logged its decision
            if task_id in self._answered and task_id in self.journal:
                with self._lock:
                    self._unwritten[str(task_id)] = self.journal[task_id]
            raise
        finally:
            with self._lock:
                self._served.discard(task_id)
                for name, client in list(self._waiting.items()):
                    if client and client.case.task.id == task_id:
                        del self._waiting[name]
            self._moved_on(task_id)

    async def ask_person(self, case: Case) -> Decision | None:
        """The human gate's callback. A task that asks again is a new case, with a new name."""
        name, client = secrets.token_hex(8), Client(case)
        with self._lock:
            if case.task.id not in self._served:
                return None
            self._waiting[name] = client
        self._moved_on(case.task.id)
        try:
            return None if self._is_stopping else await asyncio.wrap_future(client.decided)
        finally:
            with self._lock:
                self._waiting.pop(name, None)

    def tell(self, name: str, client: Client, decision: Decision) -> None:
        with self._lock:
            self._waiting.pop(name, None)
        self._answered[client.case.task.id] = client
        _resolve(client.decided, checked(decision, client.case))

    def _moved_on(self, task_id: object) -> None:
        if client := self._answered.pop(task_id, None):
            _resolve(client.moved_on, None)

    @property
    def clients(self) -> list[Client]:
        with self._lock:
            return list(filter(None, self._waiting.values()))

    def stop(self) -> None:
        """A server that is draining takes no more requests, so no decision can arrive."""
        self._is_stopping = True
        for client in self.clients:
            _resolve(client.decided, Decision("skip", "the server is stopping"))

    @property
    def n_unwritten(self) -> int:
        return len(self._unwritten)

    @property
    def is_due(self) -> bool:
        """Whether the files that are made from the journal should be written now."""
        return bool(self._unwritten)

    def write_files(self) -> str:
        """Brings those files up to date. Returns a message, if a person's edits keep anything out."""
        with self._writing:
            if not (records := self._unwritten.copy()):
                return ""
            message = self._write(records)
            with self._lock:
                self._unwritten = {n: r for n, r in self._unwritten.items() if records.get(n) is not r}
            return message

    def _write(self, records: dict[str, Record]) -> str:
        raise NotImplementedError

    def close(self) -> None:
        self.journal.close()


class GateQueue(Queue):
    """The live gate's. Its journal stands beside its log, and with no log file it ends with the server."""

    def __init__(self, log: Path | None, cache_file: Path | None = None) -> None:
        self._cache_file = cache_file
        self._log = log if log and (log.is_file() or not log.exists()) else None
        path = self._log and escalations.gates_journal(self._log)
        try:
            if path and log and log.exists():
                path.touch(log.stat().st_mode & 0o777)  # the log may be private
            journal = Journal(path, shared=True)
        except OSError as error:
            raise HiveError(f"cannot keep a journal beside the log {log}: {error.strerror}") from None
        journal.recover()
        super().__init__(journal)
        self.write_files()

    def undo(self, reviewer: str = "") -> Record:
        """Later clients must not get the answer from the cache."""
        if self._cache_file and (record := self.latest(reviewer)):
            cache.forget(self._cache_file, record["item"]["attempts"][-1]["text"])
        return super().undo(reviewer)

    def close(self) -> None:
        """A full disk may have kept a client's line out of the log."""
        super().close()
        if self._log:
            self._write(decisions_in(escalations.gates_journal(self._log)))

    def _write(self, records: dict[str, Record]) -> str:
        if self._log and records:
            escalations.correct(self._log, list(records.values()))
        return ""


def _resolve(future: Future[T], value: T) -> bool:
    with suppress(InvalidStateError):
        future.set_result(value)
        return True
    return False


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
    attempt = Attempt("human", max(a["tier"] for a in item["attempts"]) + 1, PERSON, typed, report)
    own = Result(item["id"], [with_nothing_withheld(attempt)], decisions=[decision], chosen=0).to_dict()
    attempts, place = item["attempts"] + own["attempts"], len(item["attempts"])
    own |= {
        "attempts": attempts,
        "served": place,
        "leader": place,
        "decisions": item["decisions"] + own["decisions"],
    }
    return own | {name: item[name] for name in UNCHANGED if name in item}
