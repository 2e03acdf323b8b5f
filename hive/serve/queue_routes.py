"""The routes by which a person works through the queue. Each answers with what the page should show."""

import asyncio
import json
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from hive.checks.schema import as_json_schema
from hive.checks.source.lookup import with_words_read
from hive.core.errors import HiveError
from hive.core.records import Decision
from hive.core.task import Task
from hive.runs import escalations
from hive.runs.journal import Record
from hive.runs.queue import GateQueue, Gone, Item, Queue, draft_of
from hive.runs.reports import question_of
from hive.serve.admission import Refusal
from hive.serve.tools import BadArguments

WRITE_SECONDS = 0.1  # that a reply waits for the other files, which is enough for small ones
MOST_NAMED = 60  # characters of a question or an answer, where a decision is named
# What else a person can do while a client waits, and how it is named afterwards.
FOR_CLIENT = {"again": "Solving again:", "api": "Sent to the API:", "refuse": "Refused"}


class CaseRequest(BaseModel):
    id: str = ""  # of a case
    action: str = ""
    text: str = ""
    typing: bool = False
    reviewer: str = Field("", max_length=64)  # made up by each browser


class QueueRoutes:
    def __init__(self, queue: Queue) -> None:
        self._queue, self._one_at_a_time = queue, asyncio.Lock()
        self._writing: asyncio.Future[None] | None = None
        self._problem = ""  # why the other files lag behind the journal
        acts = {"case": self._look, "decide": self._decide, "undo": self._undo}
        self.posts = {f"/cascade/{name}": partial(self._reply, act) for name, act in acts.items()}

    async def _reply(self, act: Callable[[CaseRequest], Awaitable[str]], body: bytes) -> dict[str, Any]:
        """`act` says what it did, and leaves in the request the case that it wants shown."""
        try:
            done = await act(asked := CaseRequest.model_validate_json(body))
        except Gone as error:
            raise Refusal(404, "no_such_case", str(error)) from None
        except OSError as error:
            raise HiveError(f"nothing has changed, since it could not be saved: {error}") from None
        except (ValidationError, HiveError) as error:
            raise BadArguments(error) from None
        queue = self._queue
        if queue.is_due and (done or not self._problem) and (not self._writing or self._writing.done()):
            self._writing = asyncio.ensure_future(self._write_files())
            await asyncio.wait([self._writing], timeout=WRITE_SECONDS)
        latest = queue.latest(asked.reviewer)
        return {
            "case": self._next(asked.id),
            "waiting": len(queue),
            "done": done,
            "can_undo": latest is not None,
            "latest": latest and _named(latest),
            "unwritten": 0 if queue.is_due else queue.n_unwritten,
            "problem": self._problem,
            "audit": queue.figures,
        }

    async def _write_files(self) -> None:
        problem = ""
        try:
            while self._queue.is_due:
                problem = await asyncio.to_thread(self._queue.write_files)
        except (HiveError, OSError, ValueError) as error:
            problem = str(error)
        self._problem = problem and f"Your decisions are saved, but: {problem}"

    async def _look(self, asked: CaseRequest) -> str:
        if asked.typing:
            self._queue.hold(asked.id)
        return ""

    async def _decide(self, asked: CaseRequest) -> str:
        queue, name, action = self._queue, asked.id, asked.action
        queue.hold(name)
        async with self._one_at_a_time:
            client, (task, item) = queue.client(name), queue.case(name)
            if action not in (choices := ("skip", *queue.choices(name))):
                raise HiveError(f"the action must be one of {', '.join(choices)}")
            asked.id = ""
            if action == "skip":
                queue.put_off(name)
                return f"Skipped {_quoted(question_of(task))}, which now comes last."
            if client and action in FOR_CLIENT:
                queue.tell(name, client, Decision("skip" if action == "refuse" else action))
                return f"{FOR_CLIENT[action]} {_quoted(question_of(task))}."
            decision = _typed(asked.text, task) if action == "answer" else Decision(action)
            item = await asyncio.to_thread(queue.settled, task, item, decision)
            queue.record(name, item, asked.reviewer)
            if client:
                queue.tell(name, client, decision)
                await asyncio.wrap_future(client.moved_on)  # so that no undo comes before the log's line
            return f"You chose {_named(queue.journal[item['id']])}."

    async def _undo(self, asked: CaseRequest) -> str:
        async with self._one_at_a_time:
            undone = self._queue.undo(asked.reviewer)
        asked.id = str(undone["item"]["id"])
        return f"Undid {_named(undone)}."

    def _next(self, shown: str) -> dict[str, Any] | None:
        while (name := self._queue.next_case(shown)) is not None:
            with suppress(Gone):  # it has timed out this moment
                view = _view(*self._queue.case(name)) | {"id": name, "choices": self._queue.choices(name)}
                view |= self._queue.view(name)
                if client := self._queue.client(name):
                    case, left = client.case, client.case.seconds_left()
                    view["seconds_left"] = None if math.isinf(left) else round(left)
                    view |= {"text": case.draft, "findings": [found.to_dict() for found in case.findings]}
                return view | {"is_late": isinstance(self._queue, GateQueue) and not client}
        return None


def _typed(text: str, task: Task) -> Decision:
    """A person may select "a dozen" for a number."""
    if not text.strip():
        raise HiveError("the answer is empty")
    if task.source is not None and task.schema is not None:
        with suppress(ValueError, RecursionError):
            value = with_words_read(json.loads(text), as_json_schema(task.schema), task.source)
            text = json.dumps(value, ensure_ascii=False)
    return Decision("answer", text)


def _view(task: Task, item: Item) -> dict[str, Any]:
    turns = [{"role": turn["role"], "content": turn["content"]} for turn in task.messages]
    asked = escalations.record_of(task, item)["task"] | {"prompt": None, "turns": turns}
    guessed = {key: item.get(key) for key in ("guess", "confidence", "fields", "findings", "status")}
    return dict(asked | guessed | {"text": draft_of(item), "seconds_left": None})


def _named(decision: Record) -> str:
    answer, question = decision["item"]["answer"], question_of(Task(**decision["task"]))
    return f"{'no answer' if answer is None else _quoted(answer)} for {_quoted(question)}"


def _quoted(text: str) -> str:
    text = " ".join(text.split())
    return f"“{text[:MOST_NAMED]}{'…' * (len(text) > MOST_NAMED)}”"
