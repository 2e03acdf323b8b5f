"""The settings of a `Hive`, each declared once.

The flags, the keys of hive.toml, the server's `hive` fields, cache keys, manifests and the table in
docs/reference.md all come from `Settings`. This loads pydantic, so `import hive` and `check` never import it.
"""

import dataclasses
import ipaddress
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Integral
from os import PathLike
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic.dataclasses import dataclass
from pydantic.fields import FieldInfo

from hive.core import validate
from hive.core.errors import HiveError

CONFIG_FORMAT = 1
DEFAULT_LAMBDA = 0.05  # a first-tier draft's time is worth five points of accuracy
DEFAULT_ENCODER = "hf:sentence-transformers/all-MiniLM-L6-v2"
KEY_VARIABLE = "HIVE_API_KEY"  # of `hive serve`, and of whoever asks it for verdicts


def is_url(spec: object) -> bool:
    return isinstance(spec, str) and spec.lower().startswith(("http://", "https://"))


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


class Effort(NamedTuple):
    samples: int  # the most that the last tier forks to pass a task's tests
    few_samples: int  # where the next tier, or an answer at length, is a better use of the time
    enough: float  # the confidence that settles an answer
    votes: int  # the most whole drafts
    persists: bool = False  # the last tier samples whole drafts until it has enough confidence


EFFORTS = {
    "low": Effort(samples=2, few_samples=2, enough=0.2, votes=3),
    "medium": Effort(samples=12, few_samples=2, enough=0.4, votes=5),
    "high": Effort(samples=32, few_samples=12, enough=0.6, votes=9, persists=True),
}


Group = Literal["solving", "writing", "ladder", "budgets", "human", "sources", "routine"]
Stored = Literal[
    "if changed",  # in cache keys and manifests while off its default, so adding it spoils no stored file
    "key",  # in every cache key, in the order of declaration, and in every manifest
    "decode",  # in every manifest
    "machine",  # in every manifest, but a run may resume with another value
    "nowhere",  # a model or file name (the manifest has its contents), or a limit that may change on resume
]


@dataclasses.dataclass(frozen=True)
class Use:
    """Where a setting appears, besides the arguments of `Hive` and hive.toml."""

    flag: Group | None = None  # commands take their flags by group
    stored: Stored = "if changed"
    metavar: str | None = None
    per_request: bool = False  # a request to the server may set it, under `hive`


def use_of(field: FieldInfo) -> Use:
    return next((item for item in field.metadata if isinstance(item, Use)), Use())


def must_be(wanted: str, **bounds: Any) -> Any:
    """A constraint, whose `title` is what errors say a value must be."""
    return Field(title=wanted, **bounds)


def whole(least: int, most: int = 2**31 - 1) -> Any:
    return must_be(f"a whole number from {least:,} to {most:,}", ge=least, le=most)


def _not_empty(value: object) -> object:
    if value == "":  # pydantic's min_length would refuse a file name that is not UTF-8
        raise ValueError
    return value


NOT_EMPTY = BeforeValidator(_not_empty)
AMOUNT = must_be("a number from 0, up to 1,000,000", ge=0, le=1e6)
SHARE = Field(ge=0, le=1, title="a number from 0 to 1")
SECONDS = must_be("a number above 0, up to 1,000,000", gt=0, le=1e6)
SWITCH = must_be("true or false")
ANY_CASE = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def _url(value: object, info: ValidationInfo) -> object:
    if not (value is None or is_url(value)):
        raise HiveError(f"{info.field_name} must be an http or https URL")  # not quoted: it may hold a key
    return value


Name = str | InstanceOf[PathLike[str]]
Level = Annotated[Literal["low", "medium", "high"], ANY_CASE]
Strategy = Annotated[Literal["auto", "reask", "vote"], ANY_CASE]
Heads = Annotated[Name | Sequence[Name] | None, must_be('a judge\'s name or folder, several, or "off"')]
Spec = Annotated[Name | None, must_be("a model's SPEC")]
Place = Annotated[Name | None, NOT_EMPTY, must_be("a path")]
Url = Annotated[str | None, BeforeValidator(_url), must_be("an http or https URL")]


@dataclass(frozen=True, kw_only=True, config=ConfigDict(strict=True, use_attribute_docstrings=True))
class Settings:
    """The text under a setting is its flag's help and its row in the docs."""

    effort: Annotated[Level, Use("solving", "key", per_request=True)] = "medium"
    """[How many drafts](confidence.md#effort) a hard task may take."""
    timeout: Annotated[float | None, SECONDS, Use("solving", "decode")] = None
    """Seconds for each task. Past them, the best answer so far is served."""
    strategy: Annotated[Strategy, Use("solving", "key", per_request=True)] = "auto"
    """[How to repair](confidence.md#strategies). auto is the best for each kind."""
    min_confidence: Annotated[float, SHARE, Use("solving", "if changed", per_request=True)] = 0.0
    """Abstain rather than serve an answer with less [confidence](confidence.md), from 0 to 1."""
    temperature: Annotated[float, AMOUNT, Use("writing", "decode")] = 0.0
    """A first draft's temperature. 0 is greedy; above it, top-k is 40, top-p 0.95 and min-p 0.05."""
    seed: Annotated[int | None, whole(0, 2**64 - 1), Use("writing", "decode")] = None
    """Makes sampling repeatable. Each task's seed is derived from it and the task's id and prompt."""
    max_tokens: Annotated[int, whole(1), Use("writing", "key")] = 512
    """A draft's budget, doubled once if it runs out. Raise it with `thinking`."""
    repairs: Annotated[int, whole(0, 100), Use(stored="key")] = 1
    """Re-asks on each tier. 0 also turns splices off, but not the samples of `effort`."""
    thinking: Annotated[bool, SWITCH, Use("writing", "key")] = False
    """Let a reasoning model think first. The chat template gets it as `enable_thinking`."""
    chat_template: Annotated[str | None, must_be("text"), Use("writing", "decode")] = None
    """`chatml` or Jinja text, in place of each model's own template."""
    context: Annotated[int, whole(16), Use(stored="decode")] = 8192
    """The most KV cells for each tier. One task may use all, up to the model's trained length."""
    slots: Annotated[int, whole(1, 256), Use(stored="decode")] = 16
    """Sequences decoded together, up to 256."""
    threads: Annotated[int | None, whole(1, 512), Use("writing", "machine")] = None
    """CPU threads. Left out, the free physical cores within the process's affinity and cgroup quota."""
    gpu_layers: Annotated[int, whole(-1), Use(stored="machine")] = -1
    """Layers on the GPU, if llama.cpp was built with one. -1 is all of them."""
    repack: Annotated[bool | None, SWITCH, Use(stored="machine")] = None
    """Repack the weights for this CPU. Left out, hive chooses as it [loads a model](models.md#loading)."""
    routine: Annotated[Place, Use("routine", "nowhere", "DIR")] = None
    """Answer with [a routine](routines.md) that `hive learn` wrote."""
    encoder: Annotated[Spec, Use("routine", "nowhere", "SPEC")] = None
    """The [encoder](routines.md#encoders) of `embed` or a routine. Left out, its own or all-MiniLM-L6-v2."""
    gate: Annotated[Heads, Use("ladder", "nowhere", "NAME|PATH")] = None
    """One or more [judges](heads.md#using-a-judge), or `off`. Left out, those that ship."""
    judge: Annotated[Spec, Use("ladder", "nowhere", "SPEC")] = None
    """A separate model that reads each answer, for the judge that `gate` names."""
    shadow: Annotated[bool, SWITCH, Use("ladder", "key")] = False
    """Record a judge's chances, and act on none but for your own `min_confidence`."""
    force_gate: Annotated[bool, SWITCH, Use("ladder", "decode")] = False
    """Use a judge that did not meet its budget."""
    lambda_: Annotated[float | None, AMOUNT, Use("ladder", "key")] = None
    """The accuracy that a first draft's time is worth. Left out, 0.05."""
    verdict_url: Annotated[Url, Use("ladder", "nowhere", "URL")] = None
    """[Another `hive serve`](server.md#other-routes), whose judges take the place of `gate`."""
    api: Annotated[Url, Use("human", "nowhere", "URL")] = None
    """An endpoint that gets a task only when [the person](models.md#the-human-gate) says so."""
    human_timeout: Annotated[float, SECONDS, Use("human", "nowhere")] = 120
    """Seconds to wait for the person."""
    log: Annotated[Place, Use("human", "nowhere", "FILE")] = None
    """Add each escalation to this file. With `--human`, escalation.jsonl."""
    cache: Annotated[Place, Use("sources", "nowhere", "FILE")] = None
    """Keep served answers in this file, and [serve repeats from it](library.md#the-cache)."""
    docs: Annotated[Place, Use("sources", "nowhere", "DIR")] = None
    """Show the model the passages that suit a task, from this folder of [documents](library.md#documents)."""
    budget_usd: Annotated[float | None, AMOUNT, Use("budgets", "nowhere")] = None
    """The most that endpoints [may cost](models.md#budgets) in all. Write `URL#MODEL,price=IN/OUT`."""
    budget_tokens: Annotated[int | None, whole(1, 10**15), Use("budgets", "nowhere")] = None
    """The most tokens in all, read and written, on every tier."""
    budget_seconds: Annotated[float | None, SECONDS, Use("budgets", "nowhere")] = None
    """The most seconds in all, from the first draft."""

    @property
    def gates(self) -> list[str] | None:
        """The judges that were named; None leaves the choice to hive."""
        if self.gate is None:
            return None
        named = self.gate if isinstance(self.gate, list | tuple) else [self.gate]
        return [name for name in map(str, named) if name.lower() != "off"]

    @property
    def is_capped(self) -> bool:
        """Whether a request may be refused for what it could take."""
        return self.budget_usd is not None or self.budget_tokens is not None

    def stored(self, *places: Stored) -> dict[str, Any]:
        """The values that are declared to be stored in any of these ways."""
        return {
            name: getattr(self, name)
            for name, field in FIELDS.items()
            if (place := use_of(field).stored) in places
            and (place != "if changed" or getattr(self, name) != field.default)
        }

    @field_validator("*", mode="wrap")
    @classmethod
    def _checked(cls, value: Any, check: Callable[[Any], Any], info: ValidationInfo) -> Any:
        field = FIELDS[name := str(info.field_name)]
        value = field.default if value is None else value
        is_whole = isinstance(value, Integral) and not isinstance(value, bool)  # numpy's too
        try:
            checked = check(int(value) if is_whole else value)
        except ValidationError:
            wanted = field.title or f"one of {', '.join(get_args(field.annotation))}"
            validate.refuse(name.rstrip("_"), wanted, value)
        return int(value) if is_whole else checked  # 0 and 0.0 make different cache keys

    def __post_init__(self) -> None:
        if self.verdict_url and self.gates is not None:
            raise HiveError("verdict_url takes the place of gate. Give one of them.")
        validate.text("chat_template", self.chat_template or "")
        validate.require(bool(self.gates) or not self.force_gate, "the gate to force", "named", self.gate)


FIELDS: dict[str, FieldInfo] = Settings.__pydantic_fields__  # type: ignore[attr-defined]
