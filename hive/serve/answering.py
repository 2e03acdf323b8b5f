"""Answers a chat request, and says what a client may be given of each result."""

import asyncio
import json
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from hive.cascade.streaming import sound_part
from hive.core.records import Attempt, Draft, Usage
from hive.core.result import Result
from hive.core.task import Task
from hive.kinds.checker import check
from hive.kinds.tools import calls_in, parameters_of, takes_nothing
from hive.runtime import Runtime
from hive.serve.admission import Refusal
from hive.serve.board import Board
from hive.serve.chat import Chat
from hive.serve.metrics import Metrics
from hive.serve.tools import BadArguments, summary

ERRORS = {"time": (504, "timeout"), "budget": (429, "insufficient_quota"), "endpoint": (502, "bad_gateway")}


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Choice:
    """Only an answer with no finding ends in `stop` or `tool_calls`, for clients that ignore `hive`."""

    result: Result
    usage: Usage
    reason: Literal["stop", "tool_calls", "length", "content_filter"]
    content: str | None = None
    refusal: str | None = None
    calls: list[ToolCall] = field(default_factory=list)

    @property
    def attempt(self) -> Attempt:
        """The one that is served, or else the last."""
        return self.result.attempts[-1 if self.result.served is None else self.result.served]

    def after(self, sent: str) -> str | None:
        """The content that a stream has yet to send."""
        return self.content[len(sent) :] if self.content and self.content.startswith(sent) else None


class Answering:
    """One request. It is refused here if it is bad, before any work."""

    def __init__(self, chat: Chat, runtime: Runtime, board: Board, metrics: Metrics, name: str) -> None:
        self.chat, self.name, self._runtime, self._board, self._metrics = chat, name, runtime, board, metrics
        self.first_model = runtime.cascade.tiers[0].name
        self._tasks = [chat.tasks(name, number) for number in range(chat.n)]
        if chat.chat_template_kwargs.enable_thinking not in (None, runtime.settings.thinking):
            raise BadArguments("enable_thinking: that is set for the whole server, by --thinking")
        if chat.logit_bias and len(runtime.cascade.tiers) > 1:
            raise BadArguments(
                "logit_bias: token ids belong to one model, and this ladder has more", "logit_bias"
            )

    async def choices(self, on_text: Callable[[str], object] | None = None) -> list[Choice]:
        """`on_text` gets the content of a lone choice as it is checked, on another thread."""
        [first, *_], chat = self._tasks, self.chat
        if chat.n == 1 and not (chat.logprobs or chat.offered[0]):
            return [await self._answer([first[0].having(on_text=on_text)])]
        running = [asyncio.ensure_future(self._answer(tasks)) for tasks in self._tasks]
        try:
            return await asyncio.gather(*running)
        finally:
            for future in running:
                future.cancel()

    async def _answer(self, tasks: list[Task]) -> Choice:
        task, *formatted = tasks
        if (function := self.chat.function) and takes_nothing(function.schema_):  # no model is needed
            only = Attempt("solve", 0, self.first_model, Draft("{}"), check("{}", schema=task.schema))
            return self._as_choice(task, Result(task.id, [only]))
        choice = self._as_choice(task, await self._result(task))
        if not formatted or choice.calls or choice.content is None:
            return choice
        if (report := check(choice.content, schema=formatted[0].schema)).status == "pass":
            return replace(choice, content=report.answer)
        again = self._as_choice(formatted[0], await self._result(formatted[0]))
        return replace(again, usage=choice.usage + again.usage)

    async def _result(self, task: Task) -> Result:
        start, runtime = time.monotonic(), self._runtime
        with self._board.showing(task) as card:
            steps = runtime.service.with_settings(**self.chat.settings()).answering(task, card.attempts)
            card.result = result = await runtime.awork(steps, task.timeout)
        self._metrics.ended(result, time.monotonic() - start)
        if result.error:
            code = "context_length_exceeded" if result.is_too_long else "cannot_be_done"
            status, code = ERRORS.get(str(result.stopped_by), (400, code))
            raise Refusal(status, code, result.error, hive=summary(result))
        return result

    def _as_choice(self, task: Task, result: Result) -> Choice:
        is_vouched = result.chosen is not None  # a person has settled any doubt that was only of confidence
        is_clean = all(
            is_vouched and finding.check in ("confidence", "routine") for finding in result.findings
        )
        choice = Choice(result, result.usage, "stop" if is_clean else "content_filter")
        function = self.chat.function
        if any(finding.check == "truncated" for finding in result.findings):
            begun = sound_part(task, result.attempts[-1].text)
            is_call = function or (task.tools and calls_in(begun, parameters_of(task.tools)) != [])
            # These promise something of every word that is served, and half an answer cannot keep that.
            is_guarded = task.source or task.labels or result.min_confidence or self._runtime.routine
            content = None if is_call or is_guarded else _continuation(task, begun)
            return replace(choice, reason="length", content=content)
        if result.answer is None:
            return replace(choice, refusal=f"hive withheld the answer: {result.findings[0].message}")
        wanted = [(function.name, result.answer)] if function else []
        wanted += [
            (call["name"], json.dumps(call["arguments"])) for call in (task.tools and result.value) or ()
        ]
        if not wanted:
            return replace(choice, content=_continuation(task, result.answer))
        calls = [ToolCall(f"call_{secrets.token_hex(12)}", *call) for call in wanted]
        choice = replace(choice, calls=calls if self.chat.parallel_tool_calls else calls[:1])
        return replace(choice, reason="tool_calls") if is_clean else choice


def _continuation(task: Task, answer: str) -> str:
    """A client that began the reply gets only the rest of it."""
    opening = task.opening.lstrip()
    return answer[len(opening) :] if answer.startswith(opening.rstrip()) else answer


def logprobs_of(choice: Choice, chat: Chat) -> list[dict[str, Any]] | None:
    """None unless they were asked for, and one draft's tokens spell the content, unlike a splice or label."""

    def entry(token: bytes, logprob: float) -> dict[str, Any]:
        text = token.decode(errors="backslashreplace")
        return {"token": text, "logprob": max(logprob, -9999), "bytes": list(token)}

    if not (chat.logprobs and choice.content):
        return None
    draft = choice.attempt.draft
    tokens = draft.token_bytes or [piece.encode(errors="replace") for piece in draft.pieces]
    if (start := b"".join(tokens).rfind(content := choice.content.encode(errors="replace"))) < 0:
        return None
    entries, at = [], 0
    for place, (token, logprob) in enumerate(zip(tokens, draft.logprobs, strict=True)):
        others = draft.alternatives[place].items() if place < len(draft.alternatives) else ()
        if at + len(token) > start and at < start + len(content):
            likeliest = sorted(others, key=lambda other: -other[1])[: chat.top_logprobs or 0]
            entries.append(entry(token, logprob) | {"top_logprobs": [entry(*other) for other in likeliest]})
        at += len(token)
    return entries
