"""What the proxy's parts hand to each other, and what its store keeps."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Stage = Literal["learning", "proving", "serving"]


@dataclass(frozen=True)
class Call:
    """A request whose answer could be learnt."""

    route: Literal["chat", "responses"]
    frame: Json  # the body, without the text and without whatever has no bearing on the answer
    family: str  # a digest of the route and the frame
    text: str  # of the last message, which is the user's
    is_streamed: bool = False
    streams_usage: bool = False


class Reply(NamedTuple):
    """The upstream's, to a call."""

    said: str | None  # its text, or a forced tool call's arguments. None for any other answer, as a refusal
    form: Json  # what else a reply like it needs, such as the model's name. It holds no answer
    prompt_tokens: int = 0
    completion_tokens: int = 0
    id: str = ""


class Template(NamedTuple):
    """The fixed text around the part that varies."""

    before: str = ""
    after: str = ""


class Answer(NamedTuple):
    """The upstream's, for one text."""

    text: str  # the part that varies
    value: Any  # a label, a list or an object
    is_fair: bool = True  # chance alone sent it upstream
    number: int = 0  # among its job's, in the order of their arrival


class Drawn(NamedTuple):
    """A call that hive was ready to answer."""

    draw: float  # from 0 to 1, at random. The audit takes the lowest
    text: str
    ours: Any
    theirs: Any  # the upstream's value, or None if it gave none that may be stored
    is_audited: bool  # or else it has none


@dataclass(frozen=True)
class About:
    """What makes a job."""

    owner: str  # stands for a key, which cannot be found from it
    route: Literal["chat", "responses"]
    frame: Json
    family: str
    template: Template
    instruction: str = ""  # the system prompt
    schema: Json | None = None  # that its answers must fit

    @property
    def title(self) -> str:
        """The start of its fixed text, on one line."""
        most = 80  # characters
        instruction, before, after = (part[: 10 * most] for part in (self.instruction, *self.template))
        fixed = f"{instruction} {before} … {after}"
        line = " ".join("".join(letter if letter.isprintable() else " " for letter in fixed).split())
        return line if len(line) <= most else f"{line[: most - 1]}…"


@dataclass
class Counts:
    calls: int = 0
    local: int = 0
    audited: int = 0  # hive was ready to answer, and the upstream did
    agreed: int = 0


@dataclass
class Status:
    """How a job stands, for a person to see."""

    stage: Stage = "learning"
    why: str = ""  # a sentence on what it waits for, or on what it has proved
    precision: float = 0.95
    counts: Counts = field(default_factory=Counts)
    agreed_by_field: dict[str, int] = field(default_factory=dict)  # of the audited, by JSON path
    examples: int = 0
    usage: tuple[float, float] = (0, 0)  # the mean tokens of an upstream's prompt, and of its answer
    last_call: float = 0  # a Unix time, as are those below
    history: list[tuple[float, Counts]] = field(default_factory=list)  # a few hundred points, each a total
    events: list[tuple[float, int, str]] = field(default_factory=list)  # with the number of the call
