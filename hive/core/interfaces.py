"""What solvers rely on: a tier writes drafts, a checker finds their faults, and a gate scores them."""

from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, runtime_checkable

from hive.core.errors import TaskError
from hive.core.fingerprint import Fingerprint
from hive.core.records import Draft, Message, Report, Request, Score, Usage
from hive.core.task import Task

T = TypeVar("T")
# Work that needs models: it yields a tier and requests for it, and is sent their drafts.
Steps = Generator[tuple[int, list[Request]], list[Draft], T]
# Told what is being fetched or converted, the bytes done, and the bytes in all.
Progress = Callable[[str, int, int], None]

ELSEWHERE = -1  # in place of a tier, for work that needs none


@dataclass(frozen=True, eq=False, kw_only=True)
class Wait(Request):
    """What `elsewhere` hands to the scheduler."""

    awaited: Callable[[], Awaitable[Draft]]


def single(tier: int, request: Request) -> Steps[Draft]:
    [draft] = yield tier, [request]
    return draft


def if_it_fits(steps: Steps[T]) -> Steps[T | None]:
    """For a follow-up, which is left out if the context cannot hold it."""
    try:
        return (yield from steps)
    except TaskError as error:
        if error.cause != "task":
            raise
        return None


def elsewhere(call: Callable[[], Awaitable[T]]) -> Steps[T]:
    """Waits on a person or a service, while other tasks go on."""
    outcome: list[T] = []

    async def awaited() -> Draft:
        outcome.append(await call())
        return Draft("")

    yield ELSEWHERE, [Wait("", awaited=awaited)]
    return outcome[0]


def relayed(steps: Steps[T], through: Callable[[int, list[Request]], Steps[list[Draft]]]) -> Steps[T]:
    """Runs `steps`, but passes each request for a tier to `through`, which returns the drafts."""
    reply: Any = None  # the drafts, or why there are none
    while True:
        try:
            tier, requests = steps.throw(reply) if isinstance(reply, TaskError) else steps.send(reply)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        try:
            reply = (yield tier, requests) if tier == ELSEWHERE else (yield from through(tier, requests))
        except TaskError as error:
            reply = error


class Tier(Protocol):
    """A model that writes drafts: an `Engine` or an `Endpoint`."""

    name: str
    rewinds: bool  # it can go on from any point of a text that it has read, without reading that again
    scores: bool  # it gives the probability of each of a request's `choices`

    def describe(self) -> dict[str, Any]:
        """What a manifest needs to name this model exactly."""

    def fingerprint(self) -> Fingerprint: ...

    def sees(self) -> bool:
        """Whether it can be shown an image."""


@runtime_checkable
class Endpoint(Tier, Protocol):
    """A tier that runs somewhere else."""

    def cost(self, usage: Usage) -> float: ...

    async def write(self, request: Request) -> Draft: ...

    async def aclose(self) -> None: ...


class Engine(Protocol):
    """Works on many requests at once. One thread drives it; any may `interrupt`.

    It is given as many as the setting `slots` allows, or as its own `capacity`, if it has one.
    """

    def submit(self, request: Request) -> None:
        """Takes a request, or raises `TaskError` if it can never be done."""

    def step(self) -> list[tuple[Request, Draft | Exception]]:
        """Advances the requests a little, and returns those that ended."""

    def cancel(self, request: Request) -> None: ...

    def interrupt(self) -> None:
        """Cuts short the step in progress, ahead of `close`."""

    def close(self) -> None:
        """Drops every request and frees the model. A later `submit` starts afresh."""


class Checker(Protocol):
    def inspect(self, task: Task, draft: Draft) -> Report: ...

    def with_own(self, task: Task, report: Report) -> Report:
        """The report, after the user's own checks have seen its value."""


class Gate(Protocol):
    """Gives the probability that one tier's answer is right, and says what follows from it."""

    @property
    def tier(self) -> int: ...

    @property
    def forecasts(self) -> bool:
        """Whether it reads the question alone, before the tier writes."""

    @property
    def withholds(self) -> bool:
        """Whether it promises a precision, so that its tier serves only what it has read and not flagged."""

    @property
    def picks(self) -> bool:
        """Whether it reads every draft of its tier, samples and repairs too, and so chooses among them."""

    @property
    def is_bare(self) -> bool:
        """Whether it reads the drafts of a kind's shortcut, and not those at length."""

    def covers(self, task: Task) -> bool: ...

    def describe(self) -> dict[str, Any]: ...

    def prepare(self, request: Request) -> Request:
        """The request for a draft, now also asking for the states that `score` will read."""

    def score(self, task: Task, asked: list[Message], draft: Draft | None) -> Steps[Score]: ...
