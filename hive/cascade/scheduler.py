"""One thread that owns the tiers and interleaves every caller's tasks on them.

It works only while some caller is waiting, and wakes callers only between steps. So with one
caller, what shares a batch depends on the order of calls and never on the clock. Endpoints and
people are waited for on another thread, and hold up no one else.
"""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

from hive.cascade.awaiting import Awaiter
from hive.cascade.budget import Budget
from hive.core.errors import HiveError, OutOfTime
from hive.core.interfaces import ELSEWHERE, Endpoint, Engine, Steps, T, Tier
from hive.core.records import Draft, Request

TURN = 2048  # steps that a tier may keep the processor from another that has work
TICK = 0.05  # seconds between looks at the clock, while all the work is elsewhere
CLOSED_EARLY = "this Hive was closed before the task was done"


@dataclass(eq=False)
class _Job:
    steps: Steps[Any]
    timeout: float | None
    future: Future[Any] = field(default_factory=Future)
    deadline: float | None = None
    drafts: dict[Request, Draft | None] = field(default_factory=dict)  # it waits on these, once started


@dataclass(eq=False)
class _Lane:
    tier: Engine
    slots: float
    queued: deque[_Job] = field(default_factory=deque)
    running: dict[Request, _Job] = field(default_factory=dict)

    @property
    def busy(self) -> bool:
        return bool(self.queued or self.running)

    @property
    def is_remote(self) -> bool:
        return isinstance(self.tier, Awaiter)

    @property
    def can_admit(self) -> bool:
        return bool(self.queued) and len(self.running) < self.slots

    @property
    def ready(self) -> bool:
        return self.can_admit or (self.tier.any_ended if isinstance(self.tier, Awaiter) else self.busy)

    @property
    def has_deadline(self) -> bool:
        """Whether a task's clock is running, so that it cannot wait out another tier's turn."""
        return any(job.deadline for job in (*self.queued, *self.running.values()))

    def withdraw(self, job: _Job) -> None:
        for request in job.drafts:
            if self.running.pop(request, None):
                self.tier.cancel(request)


def _settle(future: Future[Any], outcome: object) -> None:
    with suppress(InvalidStateError):  # its caller may cancel at any moment
        if isinstance(outcome, BaseException):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)


class Scheduler:
    def __init__(self, tiers: Sequence[Tier], slots: int, budget: Budget) -> None:
        engines = (Awaiter(self._wake, t) if isinstance(t, Endpoint) else cast(Engine, t) for t in tiers)
        self._lanes = [*(_Lane(engine, slots) for engine in engines), _Lane(Awaiter(self._wake), math.inf)]
        self._local = deque(lane for lane in self._lanes if not lane.is_remote)  # the first has its turn
        self._turn_left, self._budget = TURN, budget
        self._changed = threading.Condition()  # guards the three below, which callers touch
        self._arrived: list[_Job] = []
        self._waits: list[tuple[list[Future[Any]], Future[None]]] = []
        self._closed = False
        self._pid = os.getpid()
        self._thread = threading.Thread(target=self._serve, name="hive", daemon=True)
        self._thread.start()

    def submit(self, steps: Steps[T], timeout: float | None = None) -> Future[T]:
        """Queues work, which advances only during a `wait`. Cancelling the future frees its slot."""
        if os.getpid() != self._pid:
            raise HiveError("a Hive does not survive fork: make one in each process")
        if threading.current_thread() is self._thread:
            raise HiveError("a schema's validator cannot call the Hive that is running it: use a check")
        job = _Job(self._budget.metering(steps), timeout)
        with self._changed:
            if self._closed:
                raise HiveError("this Hive is closed")
            self._arrived.append(job)
        return job.future

    def wait(self, futures: Iterable[Future[Any]]) -> Future[None]:
        """A future that completes once any of `futures` has."""
        signal: Future[None] = Future()
        with self._changed:
            if self._closed:
                raise HiveError("this Hive is closed")
            self._waits.append((list(futures), signal))
            self._changed.notify()
        return signal

    def close(self) -> None:
        if os.getpid() != self._pid:
            return
        with self._changed:
            self._closed = True
            self._changed.notify()
        for lane in self._lanes:
            lane.tier.interrupt()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def _serve(self) -> None:
        while not self._closed:
            self._drop_unwanted()
            if not self._await_work():
                continue
            for lane in [*(lane for lane in self._lanes if lane.is_remote), *self._choose_local()]:
                while lane.can_admit and not self._closed:
                    self._admit(lane, lane.queued.popleft())
                if lane.running:
                    self._step(lane)
        self._shut_down()

    def _await_work(self) -> bool:
        """Whether some caller is waiting and a lane can go on. If not, sleeps until that may have changed."""
        with self._changed:
            for futures, signal in self._waits:
                if any(future.done() for future in futures):
                    _settle(signal, None)
            self._waits = [wait for wait in self._waits if not wait[1].done()]
            if self._waits:
                self._lanes[0].queued += (job for job in self._arrived if not job.future.cancelled())
                self._arrived = []
                if any(lane.ready for lane in self._lanes):
                    return True
            if not self._closed:
                self._changed.wait(TICK if self._waits or any(lane.busy for lane in self._lanes) else None)
        return False

    def _drop_unwanted(self) -> None:
        now, overdue = time.monotonic(), self._budget.overdue()
        for lane in self._lanes:
            for job in dict.fromkeys([*lane.running.values(), *lane.queued]):
                late = job.deadline is not None and now >= job.deadline
                if not (job.future.cancelled() or late or (overdue and job.drafts)):
                    continue
                if job in lane.queued:
                    lane.queued.remove(job)
                lane.withdraw(job)
                if job.future.cancelled():
                    job.steps.close()
                elif late:
                    self._advance(lane, job, OutOfTime(f"the time limit of {job.timeout:g} s passed"))
                else:
                    self._advance(lane, job, self._budget.overdue())

    def _choose_local(self) -> list[_Lane]:
        """Stays with a model until it has no work, so that models do not push each other out of memory."""
        if not any(lane.busy for lane in self._local):
            return []
        current, *others = self._local
        self._turn_left -= 1
        if not current.busy or not self._turn_left or any(lane.has_deadline for lane in others):
            self._local.rotate(-1)
            while not self._local[0].busy:
                self._local.rotate(-1)
            self._turn_left = TURN
        return [self._local[0]]

    def _admit(self, lane: _Lane, job: _Job) -> None:
        if not job.drafts:  # a task's clock starts with its first draft
            job.deadline = None if job.timeout is None else time.monotonic() + job.timeout
            self._advance(lane, job, None)
            return
        try:
            for request in job.drafts:
                lane.tier.submit(request)
                lane.running[request] = job
                if lane is not self._lanes[ELSEWHERE]:
                    self._budget.sent.add(request)
        except Exception as error:
            lane.withdraw(job)
            self._advance(lane, job, error)

    def _step(self, lane: _Lane) -> None:
        try:
            ended = lane.tier.step()
        except Exception as error:
            lane.tier.close()  # its cache can no longer be trusted
            ended = [(request, error) for request in lane.running]
        outcomes: dict[_Job, Exception | None] = {}
        for request, outcome in ended:
            job = lane.running.pop(request)
            if isinstance(outcome, Exception):
                outcomes[job] = outcome
            else:
                job.drafts[request] = outcome
                if all(job.drafts.values()):
                    outcomes[job] = None
        for job, fault in outcomes.items():
            lane.withdraw(job)
            self._advance(lane, job, fault)

    def _advance(self, lane: _Lane, job: _Job, fault: Exception | None) -> None:
        """Runs a job's own logic, checks included, up to its next requests."""
        drafts = [draft for draft in job.drafts.values() if draft]
        try:
            if self._closed:
                raise HiveError(CLOSED_EARLY)
            if fault:
                level, requests = job.steps.throw(fault)
            else:
                level, requests = job.steps.send(drafts) if drafts else next(job.steps)
        except StopIteration as stop:
            _settle(job.future, stop.value)
        except BaseException as error:  # the caller gets it; this thread must outlive any check
            _settle(job.future, error)
        else:
            job.drafts = dict.fromkeys(requests)
            if self._lanes[level] is lane:  # at once, while its draft is still in the KV cache
                self._admit(lane, job)
            elif lane is self._lanes[ELSEWHERE]:  # it has waited once already
                self._lanes[level].queued.appendleft(job)
            else:
                self._lanes[level].queued.append(job)

    def _shut_down(self) -> None:
        jobs = self._arrived + [job for lane in self._lanes for job in (*lane.running.values(), *lane.queued)]
        for job in jobs:
            _settle(job.future, HiveError(CLOSED_EARLY))
        for _, signal in self._waits:
            _settle(signal, None)
        for lane in self._lanes:
            lane.tier.close()
