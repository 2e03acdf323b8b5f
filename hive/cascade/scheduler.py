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
from typing import Any, Generic, cast

from hive.cascade.awaiting import Awaiter
from hive.cascade.budget import Budget
from hive.core.errors import HiveError, OutOfTime
from hive.core.interfaces import ELSEWHERE, Endpoint, Engine, Steps, T, Tier
from hive.core.records import Draft, Request

TURN = 2048  # steps that a tier may keep the processor from another that has work
TICK = 0.05  # seconds between looks at the clock, while all the work is elsewhere
CLOSED_EARLY = "this Hive was closed before the task was done"


@dataclass(eq=False, slots=True)
class Work(Generic[T]):
    """One job, from when it is submitted. Each field has one writer, so unlike a future it needs no lock."""

    steps: Steps[T]
    timeout: float | None
    deadline: float | None = None
    drafts: dict[Request, Draft | None] = field(default_factory=dict)  # it waits on these, once started
    is_cancelled: bool = False  # by its caller, which frees its slot
    is_done: bool = False
    outcome: T | BaseException | None = None

    def finish(self, outcome: T | BaseException) -> None:
        self.outcome, self.is_done = outcome, True

    def result(self) -> T:
        if isinstance(self.outcome, BaseException):
            raise self.outcome
        return cast(T, self.outcome)


@dataclass(eq=False)
class _Lane:
    tier: Engine
    slots: float
    queued: deque[Work[Any]] = field(default_factory=deque)
    running: dict[Request, Work[Any]] = field(default_factory=dict)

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

    def withdraw(self, job: Work[Any]) -> None:
        for request in job.drafts:
            if self.running.pop(request, None):
                self.tier.cancel(request)


def _signal(signal: Future[None]) -> None:
    with suppress(InvalidStateError):  # its caller may cancel at any moment
        signal.set_result(None)


class Scheduler:
    def __init__(self, tiers: Sequence[Tier], slots: int, budget: Budget) -> None:
        engines = (Awaiter(self._wake, t) if isinstance(t, Endpoint) else cast(Engine, t) for t in tiers)
        lanes = [_Lane(engine, getattr(engine, "capacity", slots)) for engine in engines]
        self.capacity = int(max(lane.slots for lane in lanes))  # of the tier that takes most at once
        self._lanes = [*lanes, _Lane(Awaiter(self._wake), math.inf)]
        self._local = deque(lane for lane in self._lanes if not lane.is_remote)  # the first has its turn
        self._turn_left, self._budget = TURN, budget
        self._changed = threading.Condition()  # guards the three below, which callers touch
        self._arrived: list[Work[Any]] = []
        self._waits: list[tuple[list[Work[Any]], Future[None]]] = []
        self._closed = False
        self._pid = os.getpid()
        self._thread = threading.Thread(target=self._serve, name="hive", daemon=True)
        self._thread.start()

    def submit(self, steps: Steps[T], timeout: float | None = None) -> Work[T]:
        """Queues work, which advances only during a `wait`."""
        if os.getpid() != self._pid:
            raise HiveError("a Hive does not survive fork: make one in each process")
        if threading.current_thread() is self._thread:
            raise HiveError("a schema's validator cannot call the Hive that is running it: use a check")
        job = Work(self._budget.metering(steps), timeout)
        with self._changed:
            if self._closed:
                raise HiveError("this Hive is closed")
            self._arrived.append(job)
        return job

    def wait(self, jobs: Iterable[Work[Any]]) -> Future[None]:
        """A future that completes once any of `jobs` is done."""
        signal: Future[None] = Future()
        with self._changed:
            if self._closed:
                raise HiveError("this Hive is closed")
            self._waits.append((list(jobs), signal))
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
            for jobs, signal in self._waits:
                if any(job.is_done for job in jobs):
                    _signal(signal)
            self._waits = [wait for wait in self._waits if not wait[1].done()]
            if self._waits:
                self._lanes[0].queued += (job for job in self._arrived if not job.is_cancelled)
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
                if not (job.is_cancelled or late or (overdue and job.drafts)):
                    continue
                if job in lane.queued:
                    lane.queued.remove(job)
                lane.withdraw(job)
                if job.is_cancelled:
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

    def _admit(self, lane: _Lane, job: Work[Any]) -> None:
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
        outcomes: dict[Work[Any], Exception | None] = {}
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

    def _advance(self, lane: _Lane, job: Work[Any], fault: Exception | None) -> None:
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
            job.finish(stop.value)
        except BaseException as error:  # the caller gets it; this thread must outlive any check
            job.finish(error)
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
            job.finish(HiveError(CLOSED_EARLY))
        for _, signal in self._waits:
            _signal(signal)
        for lane in self._lanes:
            lane.tier.close()
