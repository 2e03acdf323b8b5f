"""The seams of the loop: a tier writes drafts, and a checker turns a draft into findings."""

from collections.abc import Callable
from typing import Any, Protocol

from hive.core.records import Draft, Message, Report, Request
from hive.core.task import Task

# Told what is being fetched or converted, the bytes done, and the bytes in all.
Progress = Callable[[str, int, int], None]


class Tier(Protocol):
    """A model that works on many requests at once. One thread drives it; any may `interrupt`."""

    name: str

    def describe(self) -> dict[str, Any]:
        """What a manifest needs to name this model exactly."""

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
