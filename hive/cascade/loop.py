"""The one loop: solve, detect, repair, escalate.

It is a generator that yields (tier, request) and is sent the draft, so it never waits, and a
scheduler can interleave many tasks on shared batches.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hive.core.errors import TaskError
from hive.core.interfaces import Checker, Gate, Steps, T
from hive.core.records import Attempt, Draft, Finding, Message, Request, Result, Score, Stage, derive_seed
from hive.core.settings import Settings
from hive.core.task import Task
from hive.core.thinking import reply_of

MOST_QUOTED = 3


class OutOfTime(TaskError):
    """Thrown into a task's steps when its time limit passes."""


@dataclass(frozen=True)
class Cascade:
    models: Sequence[str]
    checker: Checker
    settings: Settings
    gates: Sequence[Gate] = ()

    def run(self, task: Task) -> Steps[Result]:
        attempts: list[Attempt] = []
        forecasts: list[Score] = []
        error = yield from _error_of(self._climb(task, attempts, forecasts))
        # A head alone never costs the answer: what it skipped gets its turn, and what it doubted is served.
        for forecast in reversed(forecasts):
            if forecast.escalate and not any(one.clean for one in attempts):
                error = yield from _error_of(self._work_at(forecast.tier, task, attempts))
        served = any(one.clean for one in attempts)
        return Result(task.id, attempts, None if served else error or attempts[-1].report.error, forecasts)

    def _climb(self, task: Task, attempts: list[Attempt], forecasts: list[Score]) -> Steps[None]:
        for tier in range(len(self.models)):
            if gate := self._gate(tier, task, forecasts=True):
                forecasts.append((yield from gate.score(task, self.checker.messages(task), None)))
                if forecasts[-1].escalate:
                    continue
            yield from self._work_at(tier, task, attempts)
            last = attempts[-1]
            if last.report.status != "fail" and not (last.score and last.score.escalate):
                return

    def _work_at(self, tier: int, task: Task, attempts: list[Attempt]) -> Steps[None]:
        """One tier's draft, its repairs while they are needed and can help, and then the gate's score."""
        messages = self.checker.messages(task)
        if attempts and (faults := attempts[-1].report.findings):
            messages = _with_warning(messages, faults)
        gate, request = self._gate(tier, task, forecasts=False), self.request(task, tier, messages)
        first = gate.prepare(request) if gate else request
        attempts.append((yield from self.attempt("escalate" if tier else "solve", tier, task, first)))
        draft = attempts[-1].draft
        attempts[-1] = replace(attempts[-1], draft=replace(draft, states=None))  # too large to keep

        for _ in range(self.settings.repairs):
            last = attempts[-1]
            if last.report.status != "fail" or last.draft.truncated:
                break
            repair = replace(request, prompt=messages + _correction(last), temperature=0.0)
            if (attempt := (yield from _if_it_fits(self.attempt("repair", tier, task, repair)))) is None:
                break
            attempts.append(attempt)
            draft = attempt.draft
            if attempt.text == last.text:
                break

        last = attempts[-1]
        # A repair copies from the draft before it, so the model is sure of it whether or not it is right.
        readable = last.clean and not (first.traced and last.stage == "repair")
        if gate and readable and (score := (yield from _if_it_fits(gate.score(task, messages, draft)))):
            if any(test.status == "pass" for test in last.report.tests):  # a head never overrules tests
                score = replace(score, finding=None, escalate=False)
            attempts[-1] = replace(last, score=score)

    def _gate(self, tier: int, task: Task, *, forecasts: bool) -> Gate | None:
        here = (gate for gate in self.gates if (gate.tier, gate.forecasts) == (tier, forecasts))
        return next((gate for gate in here if gate.covers(task)), None)

    def attempt(self, stage: Stage, tier: int, task: Task, request: Request) -> Steps[Attempt]:
        """A checked draft. One that ran out of tokens goes on, once, to double the budget."""
        draft, more = (yield tier, request), None
        if draft.truncated:
            longer = replace(
                request, resume=draft, max_tokens=2 * request.max_tokens, seed=derive_seed(request.seed)
            )
            if more := (yield from _if_it_fits(single(tier, longer))):
                draft = replace(more, usage=draft.usage + more.usage, started_at=draft.started_at)
        return Attempt(stage, tier, self.models[tier], draft, self.checker.inspect(task, draft), bool(more))

    def request(self, task: Task, tier: int, messages: list[Message]) -> Request:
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


def _error_of(steps: Steps[None]) -> Steps[str | None]:
    try:
        yield from steps
    except TaskError as error:
        return str(error)
    return None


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
