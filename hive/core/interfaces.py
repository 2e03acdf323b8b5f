"""The seams of the loop: a tier writes drafts, a checker finds their faults, and a gate scores them."""

from collections.abc import Callable, Generator
from typing import Any, Protocol, TypeVar

from hive.core.fingerprint import Fingerprint
from hive.core.records import Draft, Message, Report, Request, Score
from hive.core.task import Task

T = TypeVar("T")
# Work that needs models: it yields (tier, request), and is sent each draft.
Steps = Generator[tuple[int, Request], Draft, T]
# Told what is being fetched or converted, the bytes done, and the bytes in all.
Progress = Callable[[str, int, int], None]


class Tier(Protocol):
    """A model that works on many requests at once. One thread drives it; any may `interrupt`."""

    name: str

    def describe(self) -> dict[str, Any]:
        """What a manifest needs to name this model exactly."""

    def fingerprint(self) -> Fingerprint: ...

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
    def messages(self, task: Task) -> list[Message]:
        """The task's messages, asking for an answer in the form that `inspect` reads."""

    def schema(self, task: Task) -> dict[str, Any] | None:
        """The JSON Schema that a draft should be held to while it is written."""

    def inspect(self, task: Task, draft: Draft) -> Report: ...


class Gate(Protocol):
    """Gives the probability that one tier's answer is right, and says what follows from it."""

    @property
    def tier(self) -> int: ...

    @property
    def forecasts(self) -> bool:
        """Whether it reads the question alone, before the tier writes."""

    def covers(self, task: Task) -> bool: ...

    def prepare(self, request: Request) -> Request:
        """The request for a draft, now also asking for the states that `score` will read."""

    def score(self, task: Task, asked: list[Message], draft: Draft | None) -> Steps[Score]: ...
