"""Holds all of a Hive's work within its budgets. Only the scheduler's thread changes them.

The most that a request could take is set aside before it is sent, so that requests which run together
cannot pass a cap between them. A failure that may have been billed is charged, and retried here as a
request of its own, unless a reader has some of its text. The endpoint's client has already
retried any other.
"""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from hive.core.errors import EndpointFault, OverBudget, TaskError
from hive.core.interfaces import Endpoint, Steps, T, Tier, elsewhere, relayed
from hive.core.records import FREE, Draft, Request, Usage
from hive.core.settings import Settings

RETRIES = 3
USUAL_PROMPT = 500  # bytes
HEADROOM = 3  # a new task must leave room for this many more requests from each task in progress


class Budget:
    def __init__(self, tiers: Sequence[Tier], settings: Settings) -> None:
        self.spent = Usage()
        self.sent: set[Request] = set()  # the scheduler adds what has reached its tier
        self._begun: set[object] = set()
        self._endpoints = {place: tier for place, tier in enumerate(tiers) if isinstance(tier, Endpoint)}
        self._settings, self._is_capped = settings, settings.is_capped
        self._held: list[Usage] = []
        self._waiting: list[Future[None]] = []
        self._began: float | None = None
        self._has_refused = False

    def exhausted(self) -> OverBudget | None:
        """Why the first tier can no longer write an ordinary draft. One outsize request does not count."""
        most = self._most(0, [Request(" " * USUAL_PROMPT, self._settings.max_tokens)])
        is_used = self._has_refused or self.spent.tokens > 0
        return self.overdue() or (self._refusal(self.spent, most) if is_used else None)

    def overdue(self) -> OverBudget | None:
        seconds = self._settings.budget_seconds
        if seconds and self._began and time.monotonic() - self._began >= seconds:
            return OverBudget(f"the budget of {seconds:g} seconds is spent")
        return None

    def metering(self, steps: Steps[T]) -> Steps[T]:
        """The same work, with each request retried and charged."""
        try:
            return (yield from relayed(steps, partial(self._drafts, steps)))
        finally:
            self._begun.discard(steps)
            self._release()

    def _drafts(self, task: object, tier: int, requests: list[Request]) -> Steps[list[Draft]]:
        self._began = self._began or time.monotonic()
        # Under a cap, do not retry if there is a higher tier to spend the rest on.
        retries = RETRIES if requests[0].patient or not self._is_capped else 0
        while True:
            if self._is_capped:
                yield from self._reserve(task, held := self._most(tier, requests))
            elif refusal := self.overdue():
                raise refusal
            taken = None  # the most that it could take, unless it turns out to be less
            try:
                if requests[0].on_send:
                    requests[0].on_send()
                drafts = yield tier, requests
                if tier not in self._endpoints or all(map(_is_counted, drafts)):
                    taken = sum([draft.usage for draft in drafts], FREE)
                return drafts
            except TaskError as error:
                taken = FREE if error.unbilled and len(requests) == 1 else None
                if not (retries and _is_retried(error, requests[0])):
                    raise
                retries -= 1
            finally:
                if requests[0] in self.sent:
                    self.spent += taken or self._most(tier, requests)
                self.sent.difference_update(requests)
                if self._is_capped:
                    self._held.remove(held)
                    self._release()

    def _most(self, tier: int, requests: list[Request]) -> Usage:
        most, endpoint = sum((request.most for request in requests), FREE), self._endpoints.get(tier)
        return replace(most, usd=endpoint.cost(most)) if endpoint else most

    def _reserve(self, task: object, most: Usage) -> Steps[None]:
        """Near a cap, a new task waits for those that have begun, so that what is paid for gets finished."""
        while True:
            if refusal := self.overdue() or self._refusal(self.spent, most):
                self._has_refused = True
                raise refusal
            headroom = 0 if task in self._begun else HEADROOM * len(self._begun)
            if not self._refusal(sum(self._held + [most] * headroom, self.spent), most):
                self._begun.add(task)
                self._held.append(most)
                return
            self._waiting.append(released := Future[None]())  # others will give back what they did not use
            yield from elsewhere(partial(asyncio.wrap_future, released))

    def _release(self) -> None:
        while self._waiting:
            if (waiter := self._waiting.pop(0)).set_running_or_notify_cancel():
                waiter.set_result(None)

    def _refusal(self, used: Usage, most: Usage) -> OverBudget | None:
        usd, tokens = self._settings.budget_usd, self._settings.budget_tokens
        if usd is not None and used.usd + most.usd > usd:
            return OverBudget(
                f"the budget of ${usd:g} has ${usd - used.usd:.4g} left, and a draft may cost ${most.usd:.4g}"
            )
        if tokens is not None and used.tokens + most.tokens > tokens:
            return OverBudget(
                f"the budget of {tokens:,} tokens has {tokens - used.tokens:,} left, "
                f"and a draft with its prompt may take {most.tokens:,}"
            )
        return None


def _is_retried(error: TaskError, request: Request) -> bool:
    is_read = request.has_sent and request.has_sent()
    return isinstance(error, EndpointFault) and not (error.unbilled or is_read or request.on_send)


def _is_counted(draft: Draft) -> bool:
    return bool(draft.usage.prompt_tokens and draft.usage.completion_tokens)
