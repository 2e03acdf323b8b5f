"""A kind owns all that is particular to one sort of task. Defining a subclass with a `name` registers it."""

import math
import re
from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from hive.core.messages import reworded
from hive.core.records import Attempt, Draft, Finding, Message, Report, Request, Score
from hive.core.thinking import reply_start

if TYPE_CHECKING:
    from hive.core.interfaces import Steps
    from hive.core.task import Task

KINDS: dict[str, "Kind"] = {}


class Found(NamedTuple):
    value: Any
    framed: str  # the reply, with the frame added if it had none; its content is never changed


class Token(NamedTuple):
    text: str
    logprob: float


def probability(tokens: Sequence[Token]) -> float | None:
    return math.exp(sum(token.logprob for token in tokens)) if tokens else None


def overlapping(tokens: Sequence[Token], spans: Iterable[tuple[int, int]]) -> list[Token]:
    """The tokens that wrote any of these parts of their text."""
    ends = list(accumulate(len(token.text) for token in tokens))
    places = {n for start, end in spans for n in range(bisect(ends, start), bisect(ends, end - 1) + 1)}
    return [token for place, token in enumerate(tokens) if place in places]


class Reply(NamedTuple):
    """A draft without its thinking, and the limits on checking it."""

    text: str
    start: int  # in the draft
    supplied: list[int]  # where in the text hive wrote, and not the model
    timeout: float
    memory_mb: int
    mutation: bool
    draft: Draft | None = None  # if the loop may serve it


class Shortcut(Protocol):
    """A way to ask for a task's answer in few tokens, so that many drafts cost what one would."""

    @property
    def always_suffices(self) -> bool:
        """Whether every right answer can be written this way."""

    def request(self, plain: Request) -> Request: ...

    def finish(self, draft: Draft) -> tuple[Draft, list[Finding]]:
        """The draft as an answer to be checked, and any faults that rule it out before that."""


class Writer(Protocol):
    """One tier, as a kind sees it while it composes a draft from several requests."""

    @property
    def scores(self) -> bool:
        """Whether it scores `choices`."""

    @property
    def threshold(self) -> float:
        """A field with less confidence is in doubt."""

    @property
    def earlier(self) -> Attempt | None:
        """The attempt that did not settle the task."""

    def write(self, task: "Task", **changes: Any) -> "Steps[Draft]":
        """A draft for this task, by a `Request` with these changes."""

    def forecast(self) -> "Steps[Score | None]":
        """What a judge makes of the task before anything is written, if one covers it."""

    def is_full(self, draft: Draft) -> bool:
        """Whether it was the context that cut this draft off, and not the budget."""


class Kind:
    """Only `name`, `instruction` and `find` have no default."""

    name: ClassVar[str]
    instruction: ClassVar[str]  # asks for the frame in which `find` looks
    bare_instruction: ClassVar[str | None] = None  # that of a shortcut which writes every served answer
    asked_for: ClassVar[str] = "(?!)"  # a prompt that matches this has asked for the frame itself
    wanted: ClassVar[str] = "answer"  # as in "no answer was found"
    takes: ClassVar[tuple[str, ...]] = ()  # the fields of a task that only this kind reads
    is_block: ClassVar[bool] = False  # a value that spans lines; a reply without one fails even `check`
    is_comparable: ClassVar[bool] = False  # two right answers are the same, so drafts can vote
    is_free: ClassVar[bool] = False  # any wording will do, so there is no frame to ask for
    ignores_typing: ClassVar[bool] = False  # the answer cannot echo a prompt's spacing or capitals
    streams: ClassVar[bool] = False  # each sentence can be checked, and served, before the next is written
    runs_code: ClassVar[bool] = False  # its checks may take seconds
    composes: ClassVar[bool] = False  # its drafts come from `compose`, so they are neither judged nor sampled

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            KINDS[cls.name] = cls()

    # Asking

    def accept(self, task: "Task") -> dict[str, Any]:
        """The fields that it `takes`, in the one form that it reads. Raises `HiveError` on a bad one."""
        return {}

    def asked(self, task: "Task") -> list[Message]:
        """The messages, as the model gets them."""
        return reworded(task.messages, lambda prompt: "\n\n".join([prompt, *self.asking(task)]))

    def asking(self, task: "Task") -> list[str]:
        """The paragraphs that follow the task's own prompt."""
        return [] if self.is_free or self.is_asked_for(task) else [self.instruction]

    def is_asked_for(self, task: "Task") -> bool:
        return bool(re.search(self.asked_for, task.question, re.IGNORECASE))

    def schema(self, task: "Task") -> dict[str, Any] | None:
        """The JSON Schema that a draft should be held to while it is written."""
        return None

    def shortcut(self, task: "Task") -> Shortcut | None:
        return None

    def until(self) -> Callable[[str], bool] | None:
        """A test of a draft's lines so far. Writing stops once it is true."""
        return None

    def compose(self, writer: Writer, task: "Task") -> "Steps[Draft]":
        """One draft, with the confidence of its `fields`."""
        return writer.write(task)

    # Reading and checking

    def get_ready(self, task: "Task") -> None:
        """Work that speeds up a check. It runs on another thread, while a draft is written."""

    def validate(self, task: "Task") -> None:
        """Raises `TaskError` if no answer could be checked."""

    def abandoned(self, reply: str) -> Finding | None:
        """The fault in a draft that `until` stopped before it had an answer."""
        return None

    def find(self, reply: str, task: "Task") -> Found | None:
        raise NotImplementedError

    def read(self, reply: str, task: "Task") -> Found | None:
        """As `find`, but of the reply with the white space around it."""
        return self.find(reply.strip(), task)

    def check(self, report: Report, reply: Reply, task: "Task") -> Report:
        """Adds its checks to the report. That has a finding already, or no value, if nothing was found."""
        return report

    def sureness(self, tokens: Sequence[Token], value: Any) -> float | None:
        """How sure the model was of a reply, from 0 to 1. Much of a long one could be worded otherwise."""
        return math.exp(sum(token.logprob for token in tokens) / len(tokens))

    # Repairing

    def spliced(self, draft: Draft) -> Draft | None:
        """The draft up to its first fault, with that put right, for the model to go on from."""
        return None

    # Comparing

    def canonical(self, value: Any) -> Any:
        """Equal for two values that are the same answer."""
        return value

    def as_value(self, written: Any) -> Any:
        """A value as a person wrote it in a file, or None if it is none of this kind's."""
        return written

    def equals(self, first: Any, second: Any) -> bool:
        """For scoring, where it may take longer than `canonical` to tell."""
        return bool(self.canonical(first) == self.canonical(second))


def reply_tokens(draft: Draft, stops: Iterable[str] = ()) -> list[Token]:
    """Past any thinking, and before any stop, which an endpoint may have ignored."""
    text, tokens = "".join(draft.pieces), list(map(Token, draft.pieces, draft.logprobs))
    end = min((at for stop in stops if (at := text.find(stop)) >= 0), default=len(text))
    return overlapping(tokens, [(reply_start(text), end)])


def kind_of(task: "Task") -> Kind:
    return KINDS[str(task.kind)]


def bare_shortcut(task: "Task") -> Shortcut | None:
    """The one that `bare_instruction` stands for, if it suits this task."""
    return kind.shortcut(task) if (kind := kind_of(task)).bare_instruction else None


def taking(field: str) -> list[str]:
    """The names of the kinds that read this field. The first is the kind that it implies."""
    return [name for name, kind in KINDS.items() if field in kind.takes]
