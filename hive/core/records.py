"""What passes between the parts: a request, its draft, what was found in it, and the result."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from operator import add
from typing import Any, Literal, TypeVar

from hive.core.image import Image

Status = Literal["pass", "fail", "unknown", "error"]
Verdict = Literal["accepted", "accepted_repaired", "escalated", "abstained", "error"]
Stage = Literal["solve", "sample", "repair", "escalate", "human", "cache"]
PathName = Literal["P0", "P1", "P2", "P3", "P4", "P5", "P6"]
Layer = int | Literal["final"]
Message = dict[str, Any]  # a role and its content, and perhaps `images`, `tool_calls` or `tool_call_id`
Place = tuple[int | str, ...]  # the steps to a part of a JSON value
Record = TypeVar("Record")

TEMPLATE_TOKENS = 100  # allowed for what a chat template adds to the messages
IMAGE_TOKENS = 50_000  # and for an image, of which some endpoints make nearly this many


def changed(record: Record, **changes: Any) -> Record:
    """A quick `dataclasses.replace`. It validates nothing, and keeps what the record has cached."""
    copy = object.__new__(type(record))
    object.__setattr__(copy, "__dict__", vars(record) | changes)
    return copy


def derive_seed(*parts: object) -> int:
    """A seed that depends on `parts` alone. It has 31 bits, since llama.cpp reads 2**32 - 1 as "random"."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4]) >> 1


def json_path(steps: Iterable[int | str]) -> str:
    """Such as `$.items[0].name`. A name that could be misread goes in brackets."""
    path = "$"
    for step in steps:
        is_plain = isinstance(step, str) and "." not in step and "[" not in step
        path += f".{step}" if is_plain else f"[{json.dumps(step, ensure_ascii=False)}]"
    return path


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    cached_tokens: int = 0  # those of the prompt that did not have to be computed
    completion_tokens: int = 0
    seconds: float = 0.0  # its share of the engine's time, so that those of a batch add up to the batch's
    usd: float = 0.0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> "Usage":
        if self is FREE or other is FREE:
            return other if self is FREE else self
        return Usage(*map(add, vars(self).values(), vars(other).values()))

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


FREE = Usage()


@dataclass(frozen=True)
class Splice:
    """What hive wrote into a draft, such as a true value, and what the model had put there."""

    span: tuple[int, int]
    replaced: str


@dataclass(frozen=True)
class Field:
    """One leaf of a structured answer."""

    value: Any
    span: tuple[int, int] | None = None  # in the source, in characters
    confidence: float | None = None
    withheld: bool = False  # it is only a guess, and is not in the value that is served
    rivals: tuple[tuple[Any, float], ...] = ()  # the next best labels, each with its confidence

    def to_dict(self) -> dict[str, Any]:
        plain = {**vars(self), "span": list(self.span) if self.span else None}
        rivals = [{"value": value, "confidence": sure} for value, sure in plain.pop("rivals")]
        return plain | {"rivals": rivals} if rivals else plain


@dataclass(frozen=True)
class Draft:
    text: str
    truncated: bool = False
    usage: Usage = FREE
    tokens: tuple[int, ...] = ()
    started_at: float = 0.0  # Unix time
    # Float32 [rows, layers, width], if the request named layers. The first row is the prompt's last token,
    # and a traced draft has one more for each token that it wrote.
    states: Any = None
    logprobs: tuple[float, ...] = ()  # of each token written, if the tier tells them
    pieces: tuple[str, ...] = ()  # and its text
    token_bytes: tuple[bytes, ...] = ()  # and its bytes, which may be part of a character
    alternatives: tuple[dict[bytes, float], ...] = ()  # the likeliest in its place, if they were asked for
    splices: tuple[Splice, ...] = ()
    ending: float = 0.0  # the log-probability of ending there, where a grammar would let it go on
    calls: tuple[dict[str, Any], ...] = ()  # of tools, as OpenAI's API writes them
    readiness: float | None = None  # the log-probability that the model would have begun one by itself
    chunks: tuple[tuple[float, str], ...] = ()  # each token's time by `perf_counter`, and the text it added
    # What an endpoint sent of its thinking beside the text, under its own names. It may want that back.
    reasoning: dict[str, Any] = field(default_factory=dict)
    mostly_thinking: bool = False  # most of its tokens went on thinking that is not in the text
    by_person: bool = False
    scores: tuple[float, ...] = ()  # the log-probability of each of the request's `choices`
    fields: dict[Place, Field] = field(default_factory=dict)  # known already, as when a kind composed it


@dataclass(frozen=True, eq=False)
class Request:
    """One piece of work for a tier. Plain text is read as it is; messages get the chat template."""

    prompt: str | list[Message]
    max_tokens: int = 0
    temperature: float = 0.0
    seed: int = 0
    sampling: Mapping[str, Any] = field(default_factory=dict)  # `top_p`, and those of sampling.py
    patient: bool = True  # no tier is above, so an endpoint that fails is worth waiting for
    on_send: Callable[[], None] | None = None  # told once a budget has room. It is then never paid for twice

    # How the draft begins
    opening: str = ""  # with this, which the model reads as the end of the prompt
    resume: Draft | None = None  # or with this draft, whose tokens count towards max_tokens
    earlier: tuple[str, ...] = ()  # drafts for the same task, from which a tier may guess what it will write

    # What it may say
    dictated: str | tuple[int, ...] | None = None  # exactly this text, or these tokens
    schema: dict[str, Any] | None = None  # a JSON Schema that the tier may hold the draft to
    source: str | None = None  # and the text from which it may have the schema's values copied
    choices: tuple[str, ...] = ()  # the only replies that are wanted, which a tier that `scores` will score
    tools: tuple[dict[str, Any], ...] = ()  # in OpenAI's form
    tool_choice: str | dict[str, Any] | None = None  # likewise

    # Where it ends
    stop: tuple[str, ...] = ()  # before the first of these
    until: Callable[[str], bool] | None = None  # asked after each line whether the text so far is enough
    # For a stream, whose `until` is asked after each token: whether its reader has any text yet.
    has_sent: Callable[[], bool] | None = None

    # Which hidden states are read
    layers: tuple[Layer, ...] = ()  # at the prompt's last token
    traced: bool = False  # and at every token written
    every: bool = False  # or else at every token of the prompt, whose text is then the draft's `pieces`

    @property
    def images(self) -> list[Image]:
        messages = [] if isinstance(self.prompt, str) else self.prompt
        return [image for message in messages for image in message.get("images", ())]

    @property
    def reading(self) -> str:
        """Names the states that a request which writes nothing asks for."""
        return repr([self.prompt, self.opening, self.layers, self.every])

    @property
    def most(self) -> Usage:
        """The most that it can take, since no token is shorter than a byte."""
        read = repr([self.prompt, self.opening, self.schema, self.tools, self.choices])
        written = self.max_tokens if self.dictated is None else len(repr(self.dictated).encode())
        return Usage(len(read.encode()) + TEMPLATE_TOKENS + len(self.images) * IMAGE_TOKENS, 0, written)


class Embedding(Request):
    """Asks an encoder for the prompt's vector, which no budget of tokens counts."""

    most = FREE


@dataclass(frozen=True)
class Passage:
    """A piece of one of the user's documents, which the model was shown."""

    file: str
    lines: tuple[int, int]  # the first and the last, from 1
    text: str

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "lines": list(self.lines)}


@dataclass(frozen=True)
class Finding:
    """One fault in an answer. `span` indexes the checked text; `path` points into a JSON value."""

    check: str
    message: str
    span: tuple[int, int] | None = None
    path: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "span": list(self.span) if self.span else None}


@dataclass(frozen=True)
class Outcome:
    """How one test ended. It is `unknown` if it was skipped, was not reached, or asserted nothing."""

    name: str
    status: Status
    message: str = ""


@dataclass(frozen=True)
class Report:
    """What the checks made of one text."""

    answer: str = ""  # the text without its thinking, in the frame of its kind
    value: Any = None
    findings: list[Finding] = field(default_factory=list)
    checks_run: list[str] = field(default_factory=list)
    error: str | None = None
    tests: list[Outcome] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # about the tests, never about the answer
    is_users: bool = False  # the user's own tests or checks were among those run
    leaves: dict[Place, Field] = field(default_factory=dict)
    doubts: list[Finding] = field(default_factory=list)  # why some fields are withheld
    guess: Any = None  # the value with those left in
    is_withheld: bool = False  # the value cannot do without them

    @property
    def fields(self) -> dict[str, Field]:
        return {json_path(place): leaf for place, leaf in self.leaves.items()}

    @property
    def verified(self) -> bool:
        return self.is_users and self.status == "pass"

    @property
    def is_tested(self) -> bool:
        return (
            bool(self.tests) and self.status == "pass" and any(test.status == "pass" for test in self.tests)
        )

    @property
    def status(self) -> Status:
        return (
            "error" if self.error else "fail" if self.findings else "pass" if self.checks_run else "unknown"
        )

    def adding(self, check: str, findings: list[Finding] | None, offset: int = 0) -> "Report":
        """None stands for a check that had nothing to look at, and so earns no claim."""
        if findings is None:
            return self
        moved = [replace(f, span=f.span and (f.span[0] + offset, f.span[1] + offset)) for f in findings]
        return replace(self, findings=self.findings + moved, checks_run=[*self.checks_run, check])

    def to_dict(self) -> dict[str, Any]:
        fields = {path: leaf.to_dict() for path, leaf in self.fields.items()}
        return self.outline(self.findings) | ({"fields": fields} if fields else {})

    def outline(self, findings: list[Finding]) -> dict[str, Any]:
        """As `to_dict`, but with these findings and no fields."""
        return {
            "status": self.status,
            "verified": self.verified,
            "findings": [finding.to_dict() for finding in findings],
            "checks_run": self.checks_run,
            "error": self.error,
            "tests": [asdict(test) for test in self.tests],
            **({"warnings": self.warnings} if self.warnings else {}),
        }


@dataclass(frozen=True)
class Score:
    """What a gate made of one tier's draft, or of the question before it."""

    tier: int
    p_correct: float | None  # None if the gate could not be asked
    finding: Finding | None = None
    escalate: bool = False
    usage: Usage = FREE


@dataclass(frozen=True)
class Attempt:
    """A candidate: a solver's draft, and what the scorers have made of it."""

    stage: Stage
    tier: int
    model: str
    draft: Draft = field(repr=False)
    report: Report = field(default_factory=Report, repr=False)
    continued: bool = False  # it ran out of tokens once, and was given as many again
    score: Score | None = None
    weight: float = 1  # a short draft's probability, or 0 if it repeats another
    sureness: float | None = None  # the model's probability of the tokens that the answer rests on
    canonical: Any = field(default=None, repr=False)  # its value, where its kind lets answers vote
    mends: bool = False  # it was written to repair the attempt before it
    is_short: bool = False  # it is one of few possible drafts, so its probability is its weight
    is_composed: bool = False  # its sureness is its weakest field's, which counts any agreement already
    leads: bool = False  # a routine prefers it to every attempt before it
    has_open_field: bool = False  # it is under a certified threshold of its own, which a rung above may meet
    typicality: float | None = None  # the share of a routine's examples that are stranger than its input
    drift: str | None = None  # how a routine's latest inputs differ from its examples, if they do

    def agrees_with(self, other: "Attempt") -> bool:
        if self.canonical is None:
            return bool(self.report.value == other.report.value)
        return bool(self.canonical == other.canonical)

    @property
    def text(self) -> str:
        return self.draft.text

    @property
    def splices(self) -> tuple[Splice, ...]:
        return self.draft.splices

    @property
    def findings(self) -> list[Finding]:
        doubts = [self.score.finding] if self.score and self.score.finding else []
        return self.report.findings + self.report.doubts + doubts

    @property
    def p_correct(self) -> float | None:
        return self.score.p_correct if self.score else None

    @property
    def clean(self) -> bool:
        """Whether it can be served. A judge has no say in that."""
        return not (self.report.error or self.report.findings)

    @property
    def usage(self) -> Usage:
        return self.draft.usage + (self.score.usage if self.score else FREE)

    def to_dict(self) -> dict[str, Any]:
        return {
            "stage": self.stage,
            "tier": self.tier,
            "model": self.model,
            "text": self.text,
            "continued": self.continued,
            "truncated": self.draft.truncated,
            "splices": [{"span": list(splice.span), "replaced": splice.replaced} for splice in self.splices],
            "weight": self.weight,
            **self.report.outline(self.findings),
            "p_correct": self.p_correct,
            "usage": self.usage.to_dict(),
        }


@dataclass(frozen=True)
class Decision:
    """What a person made of a case: again, keep, answer (with its text), api or skip; or else timeout."""

    action: str
    text: str = ""


@dataclass(frozen=True)
class Fault:
    """Why a tier could not do its part of a task, which then went on to any tier above."""

    tier: int
    cause: str  # that of the `TaskError`
    message: str
