"""The cases that await a person: those of the human gate, or else those of a finished run."""

import asyncio
import json
import math
import secrets
from collections import deque
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from hive.cascade.human import Case, checked
from hive.checks.schema import as_json_schema
from hive.checks.source.typed import with_words_read
from hive.core.errors import HiveError
from hive.core.records import Decision
from hive.core.task import Task
from hive.runs import escalations
from hive.runs.review import Item, Review, draft_of, settled

MOST_UNDONE = 100  # of the gate's decisions; all of a run's can be
SETTLING = ("keep", "answer")
OF_RUN = "run:"  # begins the name of a run's case


class Gone(HiveError):
    """The case has been decided, or has timed out."""


class Queue:
    """Only `ask_person` runs on another thread than the server's."""

    def __init__(self, log: Path | None, review: Review | None) -> None:
        self._log, self.review = log, review
        self._live: dict[str, tuple[Case, Future[Decision]]] = {}
        self._reopened: dict[str, tuple[Task, Item]] = {}  # by an undo, after their clients were answered
        self._decided: deque[tuple[Task, Item]] = deque(maxlen=MOST_UNDONE)  # of the gate's, as they were
        self._ending: dict[object, Future[Item | None]] = {}  # by task, until it ends or asks again
        self._closed, self._one_at_a_time = False, asyncio.Lock()

    @property
    def waiting_tasks(self) -> set[object]:
        return {case.task.id for case, _ in self._live.copy().values()}

    async def ask_person(self, case: Case) -> Decision | None:
        """The human gate's callback."""
        name, decided = secrets.token_hex(8), Future[Decision]()
        self._live[name] = case, decided
        self.ended(case.task.id, None)
        try:
            return None if self._closed else await asyncio.wrap_future(decided)
        finally:
            self._live.pop(name, None)

    def ended(self, task_id: object, item: Item | None) -> None:
        if ending := self._ending.pop(task_id, None):
            with suppress(InvalidStateError):
                ending.set_result(item)

    def state(self, shown: str) -> dict[str, Any]:
        """The case that is `shown` stays, for as long as it waits. Otherwise the first is given."""
        of_run = self.review.waiting if self.review else []
        names = [*self._live.copy(), *self._reopened, *(OF_RUN + name for name in of_run[:1])]
        case = next(filter(None, map(self._view, [shown, *names])), None)
        n_waiting = len(self._reopened) + len(self._live) + len(of_run)
        can_undo = bool(self._decided or (self.review and self.review.decided))
        return {"case": case, "waiting": n_waiting, "can_undo": can_undo}

    def _view(self, name: str) -> dict[str, Any] | None:
        if live := self._live.get(name):
            case, item = live[0], live[0].result.to_dict() if live[0].result else {}
            left = None if math.isinf(seconds := case.seconds_left()) else round(seconds)
            findings = [finding.to_dict() for finding in case.findings]
            own = {"text": case.draft, "findings": findings, "choices": case.choices, "seconds_left": left}
            return _shown(name, case.task, item) | own
        with suppress(Gone):
            return _shown(name, *self._stored(name))
        return None

    def _stored(self, name: str) -> tuple[Task, Item]:
        if name in self._reopened:
            return self._reopened[name]
        if self.review and name.startswith(OF_RUN) and name.removeprefix(OF_RUN) in self.review.waiting:
            return self.review.case(name.removeprefix(OF_RUN))
        raise Gone("that case has been decided, or has timed out")

    def hold(self, name: str) -> None:
        if live := self._live.get(name):
            live[0].hold()

    async def decide(self, name: str, decision: Decision) -> None:
        """It is on disk once this returns."""
        if decision.action == "answer" and not decision.text.strip():
            raise HiveError("the answer is empty")
        if live := self._live.get(name):
            return await self._decide_live(*live, name, _as_meant(decision, live[0].task))
        async with self._one_at_a_time:
            task, item = self._stored(name)
            if decision.action == "skip":
                return self._put_off(name)
            if decision.action not in SETTLING:
                raise HiveError(f"the action must be skip, {' or '.join(SETTLING)}")
            decided = await asyncio.to_thread(settled, task, item, _as_meant(decision, task))
            if self.review and name.startswith(OF_RUN):
                self.review.record(name.removeprefix(OF_RUN), decided)
            elif self._log:
                escalations.rewrite(self._log, task, decided)
                self._decided.append(self._reopened.pop(name))

    async def _decide_live(
        self, case: Case, decided: Future[Decision], name: str, decision: Decision
    ) -> None:
        checked(decision, case)
        self._ending[case.task.id] = ending = Future[Item | None]()
        try:
            decided.set_result(decision)
        except InvalidStateError:
            self._ending.pop(case.task.id, None)
            raise Gone("that case has been decided, or has timed out") from None
        self._live.pop(name, None)
        item = await asyncio.wrap_future(ending) if decision.action in SETTLING else None
        if item and self._log and case.result:
            self._decided.append((replace(case.task, on_text=None), case.result.to_dict()))

    def _put_off(self, name: str) -> None:
        if name in self._reopened:
            self._reopened[name] = self._reopened.pop(name)
        elif self.review:
            self.review.waiting.remove(name := name.removeprefix(OF_RUN))
            self.review.waiting.append(name)

    async def undo(self) -> str:
        """The name of the case, which waits again. A client that has had its answer is not told."""
        async with self._one_at_a_time:
            if self._decided and self._log:
                latest = self._decided[-1]
                escalations.rewrite(self._log, *latest)
                self._reopened[name := secrets.token_hex(8)] = latest
                self._decided.pop()
                return name
            if not (self.review and self.review.decided):
                raise Gone("there is no decision to undo")
            self.review.undo()
            return OF_RUN + self.review.waiting[0]

    def close(self) -> None:
        """A server that is draining takes no more requests, so no decision can arrive."""
        self._closed = True
        for _, decided in self._live.copy().values():
            with suppress(InvalidStateError):
                decided.set_result(Decision("skip", "the server is stopping"))


def _as_meant(decision: Decision, task: Task) -> Decision:
    """A person may select "a dozen" for a number."""
    if decision.action == "answer" and task.source is not None:
        with suppress(ValueError, RecursionError):
            value = with_words_read(json.loads(decision.text), as_json_schema(task.schema), task.source)
            return Decision("answer", json.dumps(value, ensure_ascii=False))
    return decision


def _shown(name: str, task: Task, item: Item) -> dict[str, Any]:
    schema = None if task.schema is None else as_json_schema(task.schema)
    turns = [{"role": turn["role"], "content": turn["content"]} for turn in task.messages]
    asked = {
        "turns": turns,
        "schema": schema,
        "tests": task.tests,
        "prelude": task.prelude,
        "kind": task.kind,
    }
    guessed = {key: item.get(key) for key in ("guess", "confidence", "fields", "findings", "status")}
    about = {"id": name, "text": item and draft_of(item), "choices": SETTLING, "seconds_left": None}
    return about | asked | escalations.given_to(task) | guessed
