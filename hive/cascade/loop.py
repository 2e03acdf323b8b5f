"""The one loop: solve, detect, repair, escalate.

It is a generator that yields (tier, request) and is sent the draft, so it never waits, and a
scheduler can interleave many tasks on shared batches.
"""

import secrets
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from hive.core.errors import TaskError
from hive.core.interfaces import Checker
from hive.core.records import Attempt, Draft, Finding, Message, Request, Result, Stage, derive_seed
from hive.core.settings import Settings
from hive.core.task import Task
from hive.core.thinking import reply_of

T = TypeVar("T")
Steps = Generator[tuple[int, Request], Draft, T]

MOST_QUOTED = 3


class OutOfTime(TaskError):
    """Thrown into a task's steps when its time limit passes."""


@dataclass(frozen=True)
class Cascade:
    models: Sequence[str]
    checker: Checker
    settings: Settings

    def run(self, task: Task) -> Steps[Result]:
        attempts: list[Attempt] = []
        try:
            for tier in range(len(self.models)):
                yield from self._work_at(tier, task, attempts)
                if attempts[-1].report.status != "fail":
                    break
        except TaskError as error:
            return Result(task.id, attempts, str(error))
        return Result(task.id, attempts, attempts[-1].report.error)

    def _work_at(self, tier: int, task: Task, attempts: list[Attempt]) -> Steps[None]:
        """One tier's draft, then its repairs while they are needed and can help."""
        messages = self.checker.messages(task)
        if attempts:
            messages = _with_warning(messages, attempts[-1].findings)
        request = self._request(task, tier, messages)
        attempts.append((yield from self._attempt("escalate" if tier else "solve", tier, task, request)))

        for _ in range(self.settings.repairs):
            last = attempts[-1]
            if last.report.status != "fail" or last.draft.truncated:
                return
            repair = replace(request, prompt=messages + _correction(last), temperature=0.0)
            attempt = yield from _if_it_fits(self._attempt("repair", tier, task, repair))
            if attempt is None:
                return
            attempts.append(attempt)
            if attempt.text == last.text:
                return

    def _attempt(self, stage: Stage, tier: int, task: Task, request: Request) -> Steps[Attempt]:
        """A checked draft. One that ran out of tokens goes on, once, to double the budget."""
        draft, more = (yield tier, request), None
        if draft.truncated:
            longer = replace(
                request, resume=draft, max_tokens=2 * request.max_tokens, seed=derive_seed(request.seed)
            )
            if more := (yield from _if_it_fits(single(tier, longer))):
                draft = replace(more, usage=draft.usage + more.usage, started_at=draft.started_at)
        return Attempt(stage, tier, self.models[tier], draft, self.checker.inspect(task, draft), bool(more))

    def _request(self, task: Task, tier: int, messages: list[Message]) -> Request:
        settings = self.settings
        if task.seed is not None:
            seed = derive_seed(task.seed, tier)
        elif settings.seed is not None:
            seed = derive_seed(settings.seed, tier, task.id, task.messages)
        else:
            seed = secrets.randbits(31)
        temperature = settings.temperature if task.temperature is None else task.temperature
        budget = task.max_tokens or settings.max_tokens
        return Request(messages, budget, temperature, seed, schema=self.checker.schema(task))


def single(tier: int, request: Request) -> Steps[Draft]:
    return (yield tier, request)


def _if_it_fits(steps: Steps[T]) -> Steps[T | None]:
    """A follow-up that the context cannot hold is skipped; the task still has the tiers above."""
    try:
        return (yield from steps)
    except OutOfTime:
        raise
    except TaskError:
        return None


def _quote(findings: list[Finding]) -> str:
    return "\n".join(f"- {finding.message}" for finding in findings[:MOST_QUOTED])


def _correction(attempt: Attempt) -> list[Message]:
    request = (
        f"A check found a problem:\n{_quote(attempt.findings)}\nFix it, and give the whole answer again."
    )
    reply = reply_of(attempt.text)
    return [{"role": "assistant", "content": reply}, {"role": "user", "content": request}]


def _with_warning(messages: list[Message], findings: list[Finding]) -> list[Message]:
    warning = f"An earlier answer was rejected. Avoid its faults:\n{_quote(findings)}"
    return [*messages[:-1], {**messages[-1], "content": f"{messages[-1]['content']}\n\n{warning}"}]
