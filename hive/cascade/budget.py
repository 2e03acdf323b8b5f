"""Holds all of a Hive's work within its budgets. Only the scheduler's thread changes them.

The most that a request could take is set aside before it is sent, so that requests which run together
cannot pass a cap between them. Each retry is a request of its own, since a failed one may be billed.
"""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from hive.core.errors import EndpointFault, OverBudget, TaskError
from hive.core.interfaces import Endpoint, Steps, Tier, elsewhere
from hive.core.records import Draft, Request, Usage
from hive.core.settings import Settings

RETRIES = 3


class Budget:
    def __init__(self, tiers: Sequence[Tier], settings: Settings) -> None:
        self.spent = Usage()
        self._endpoints = {place: tier for place, tier in enumerate(tiers) if isinstance(tier, Endpoint)}
        self._settings = settings
        self._held: list[Usage] = []
        self._waiting: list[Future[None]] = []
        self._began: float | None = None

    def overdue(self) -> OverBudget | None:
        seconds = self._settings.budget_seconds
        if seconds and self._began and time.monotonic() - self._began >= seconds:
            return OverBudget(f"the budget of {seconds:g} seconds is spent")
        return None

    def drafts(self, tier: int, requests: list[Request]) -> Steps[list[Draft]]:
        for _ in range(RETRIES):
            try:
                return (yield from self._once(tier, requests))
            except EndpointFault as fault:
                if not fault.transient:
                    raise
        return (yield from self._once(tier, requests))

    def _once(self, tier: int, requests: list[Request]) -> Steps[list[Draft]]:
        taken = most = sum((request.most for request in requests), Usage())
        if endpoint := self._endpoints.get(tier):
            taken = most = replace(most, usd=endpoint.cost(most))
        yield from self._set_aside(most)
        try:
            drafts = yield tier, requests
            taken = sum((draft.usage for draft in drafts), Usage())
            return drafts
        except TaskError as error:
            taken = Usage() if error.unbilled and len(requests) == 1 else most
            raise
        finally:
            self._held.remove(most)
            self.spent += taken
            while self._waiting:
                if (waiter := self._waiting.pop(0)).set_running_or_notify_cancel():
                    waiter.set_result(None)

    def _set_aside(self, most: Usage) -> Steps[None]:
        self._began = self._began or time.monotonic()
        while True:
            if refusal := self.overdue() or self._refusal(self.spent, most):
                raise refusal
            if not self._refusal(sum(self._held, self.spent), most):
                return self._held.append(most)
            self._waiting.append(released := Future[None]())  # others will give back what they did not use
            yield from elsewhere(partial(asyncio.wrap_future, released))

    def _refusal(self, gone: Usage, most: Usage) -> OverBudget | None:
        usd, tokens = self._settings.budget_usd, self._settings.budget_tokens
        if usd is not None and gone.usd + most.usd > usd:
            return OverBudget(
                f"the budget of ${usd:g} has ${usd - gone.usd:.4g} left, and a draft may cost ${most.usd:.4g}"
            )
        if tokens is not None and gone.tokens + most.tokens > tokens:
            return OverBudget(
                f"the budget of {tokens:,} tokens has {tokens - gone.tokens:,} left, "
                f"and a draft with its prompt may take {most.tokens:,}"
            )
        return None
