"""One thread that owns the tiers and interleaves every caller's tasks on them.

It works only while some caller is waiting, and wakes callers only between steps. So with one
caller, what shares a batch depends on the order of calls and never on the clock.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from hive.cascade.turn import OutOfTime
from hive.core.errors import HiveError
from hive.core.interfaces import Steps, T, Tier
from hive.core.records import Draft, Request

TURN = 2048  # steps that a tier may keep the processor from another that has work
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
    tier: Tier
    queued: deque[_Job] = field(default_factory=deque)
    running: dict[Request, _Job] = field(default_factory=dict)

    @property
    def busy(self) -> bool:
        return bool(self.queued or self.running)

    @property
    def hurried(self) -> bool:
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
    def __init__(self, tiers: Sequence[Tier], slots: int) -> None:
        self._lanes = [_Lane(tier) for tier in tiers]
        self._lane, self._turn_left, self._slots = self._lanes[0], TURN, slots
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
            raise HiveError(
                "a check cannot call the Hive that is running it: give the check a Hive of its own"
            )
        job = _Job(steps, timeout)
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

    def _serve(self) -> None:
        while self._await_demand():
            self._drop_unwanted()
            lane = self._choose_lane()
            while lane.queued and len(lane.running) < self._slots and not self._closed:
                self._admit(lane, lane.queued.popleft())
            if lane.running:
                self._step(lane)
        self._shut_down()

    def _await_demand(self) -> bool:
        with self._changed:
            while not self._closed:
                for futures, signal in self._waits:
                    if any(future.done() for future in futures):
                        _settle(signal, None)
                self._waits = [wait for wait in self._waits if not wait[1].done()]
                if self._waits:
                    self._lanes[0].queued += self._arrived
                    self._arrived = []
                    return True
                self._changed.wait()
        return False

    def _drop_unwanted(self) -> None:
        now = time.monotonic()
        for lane in self._lanes:
            for job in dict.fromkeys([*lane.running.values(), *lane.queued]):
                if not job.future.cancelled() and (job.deadline is None or now < job.deadline):
                    continue
                if job in lane.queued:
                    lane.queued.remove(job)
                lane.withdraw(job)
                if not job.future.cancelled():
                    self._advance(lane, job, OutOfTime(f"the time limit of {job.timeout:g} s passed"))

    def _choose_lane(self) -> _Lane:
        """Stays with a tier until it runs dry, so that models do not push each other out of memory."""
        self._turn_left -= 1
        hurried = any(lane.hurried for lane in self._lanes if lane is not self._lane)
        if not self._lane.busy or not self._turn_left or hurried:
            after = self._lanes.index(self._lane) + 1
            in_turn = self._lanes[after:] + self._lanes[:after]
            self._lane, self._turn_left = next((lane for lane in in_turn if lane.busy), self._lane), TURN
        return self._lane

    def _admit(self, lane: _Lane, job: _Job) -> None:
        if not job.drafts:  # a task's clock starts with its first draft
            job.deadline = None if job.timeout is None else time.monotonic() + job.timeout
            self._advance(lane, job, None)
            return
        try:
            for request in job.drafts:
                lane.tier.submit(request)
                lane.running[request] = job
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
