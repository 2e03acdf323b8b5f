"""The human gate: a person decides what the ladder could not settle, while other tasks go on."""

import asyncio
import inspect
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from hive.cascade.background import in_thread
from hive.cascade.ladder import Cascade
from hive.cascade.scorers import inspected
from hive.cascade.tier import VOTE_TEMPERATURE
from hive.core import validate
from hive.core.errors import HiveError, TaskError, brief
from hive.core.interfaces import Steps, Tier, elsewhere
from hive.core.records import Attempt, Decision, Draft, Finding, derive_seed
from hive.core.result import Result
from hive.core.task import Task

MOST_ROUNDS = 10
PERSON = "a person"  # in place of a model's name


@dataclass(frozen=True, eq=False)
class Case:
    """What a person is shown, and the actions that they may choose from besides skip."""

    task: Task
    draft: str
    findings: list[Finding]
    choices: tuple[str, ...]
    result: Result | None = None  # so far
    seconds_left: Callable[[], float] = lambda: math.inf
    hold: Callable[[], None] = lambda: None  # the person is at work, so the timeout starts again


Person = Callable[[Case], Decision | Awaitable[Decision | None] | None]


class HumanGate:
    def __init__(self, person: Person, timeout: float, api: Tier | None) -> None:
        self._person, self._timeout, self._api = person, timeout, api
        self._last_heard = 0.0
        self._one_at_a_time = asyncio.Lock()

    def settle(self, cascade: Cascade, task: Task, result: Result, may_keep: bool = True) -> Steps[Result]:
        """Asks until an answer is clean, or the person keeps one, skips or stays silent."""
        attempts, faults = (
            result.attempts,
            [f for f in result.findings if f.check == "confidence" and not f.path],
        )
        if not attempts or attempts[-1].report.error or result.stopped_by in ("time", "budget"):
            return result
        shown = len(attempts) - 1 if result.leader is None else result.leader
        while (attempts[shown].findings or result.abstained) and len(result.decisions) < MOST_ROUNDS:
            choices = ("again", *["keep"] * may_keep, "answer", *["api"] * bool(self._api))
            case = Case(
                task,
                attempts[shown].text,
                attempts[shown].findings + faults,
                choices,
                replace(result, attempts=[*attempts]),
            )
            try:
                decision = yield from self.ask(case)
            except TaskError as error:  # a limit has passed, or the callback is at fault
                decision = Decision("skip" if error.cause == "task" else "timeout", str(error))
                result = replace(result, stopped_by=error.cause, error=None if result.ok else str(error))
            result = replace(result, decisions=[*result.decisions, decision])
            if decision.action == "keep":
                attempts[shown] = with_nothing_withheld(attempts[shown])
                return replace(result, chosen=shown, error=None, stopped_by=None)
            if decision.action not in choices:
                break
            start, faults = len(attempts), [fault for fault in faults if fault.check == "confidence"]
            try:
                yield from self._carry_out(decision, cascade, task, attempts)
            except TaskError as error:
                faults = [Finding(error.cause, str(error))]
            if (served := _served(decision, result, attempts[start:])) is not None:
                shown = start + served
                result = replace(result, chosen=shown, error=None, stopped_by=None)
            elif attempts[start:] and (attempts[-1].findings or result.abstained):
                best = None if decision.action == "answer" else replace(result).leader
                shown = len(attempts) - 1 if best is None else best  # a typed answer is shown with its fault
        return replace(result)  # a copy drops the values that were cached before attempts were added

    def _carry_out(
        self, decision: Decision, cascade: Cascade, task: Task, attempts: list[Attempt]
    ) -> Steps[None]:
        tiers = [*cascade.tiers, *([self._api] if self._api else [])]
        if decision.action == "again":  # at temperature 0, the same draft would come back
            fresh = replace(task, temperature=VOTE_TEMPERATURE, seed=derive_seed(task.seed, len(attempts)))
            attempts += (again := (yield from cascade.run(fresh))).attempts
            if again.error:
                raise TaskError(again.error)
        elif decision.action == "api":
            yield from replace(cascade, tiers=tiers).work_at(len(cascade.tiers), task, attempts)
        else:
            typed = Draft(decision.text, started_at=time.time(), by_person=True)
            report = yield from inspected(cascade.checker, task, typed)
            attempts.append(Attempt("human", len(tiers), PERSON, typed, report))

    def ask(self, case: Case) -> Steps[Decision]:
        return elsewhere(partial(self._decide, case))

    async def _decide(self, case: Case) -> Decision:
        """A case waits for as long as the person is busy with others, and then for the timeout."""

        def seconds_left() -> float:
            return max(asked, self._last_heard) + self._timeout - time.monotonic()

        asked = time.monotonic()
        reply = asyncio.ensure_future(self._call(replace(case, seconds_left=seconds_left, hold=self._hear)))
        try:
            while not reply.done() and (left := seconds_left()) > 0:
                await asyncio.wait([reply], timeout=left)
            if not reply.done():
                return Decision("timeout")
            self._hear()
            return checked(reply.result() or Decision("skip"), case)
        except Exception as error:
            raise TaskError(brief(f"the human callback failed: {error!r}")) from error
        finally:
            reply.cancel()

    def _hear(self) -> None:
        self._last_heard = time.monotonic()

    async def _call(self, case: Case) -> object:
        if any(map(inspect.iscoroutinefunction, [self._person, type(self._person).__call__])):
            return await cast(Awaitable[object], self._person(case))
        async with self._one_at_a_time:
            reply = await asyncio.wrap_future(in_thread(partial(self._person, case)))
        return await reply if inspect.isawaitable(reply) else reply


def with_nothing_withheld(attempt: Attempt) -> Attempt:
    if not (report := attempt.report).doubts:
        return attempt
    leaves = {place: replace(leaf, withheld=False) for place, leaf in report.leaves.items()}
    answer = report.answer if report.is_withheld else attempt.text
    return replace(attempt, report=replace(report, answer=answer, value=report.guess, leaves=leaves))


def _served(decision: Decision, result: Result, fresh: list[Attempt]) -> int | None:
    """A person's own answer needs no confidence."""
    least = 0 if decision.action == "answer" else result.min_confidence
    return Result(None, fresh, min_confidence=least).served


def checked(decision: object, case: Case) -> Decision:
    if not isinstance(decision, Decision):
        raise HiveError(f"a decision must be a hive.Decision or None, not {brief(repr(decision), 80)}")
    known = (*case.choices, "skip")
    validate.require(decision.action in known, "the action", f"one of {', '.join(known)}", decision.action)
    validate.text("the answer", decision.text)
    return decision
