"""The options of a `Hive`, which are also the keys of hive.toml."""

import ipaddress
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from hive.core import validate
from hive.core.errors import HiveError

CONFIG_FORMAT = 1
DEFAULT_LAMBDA = 0.05  # a first-tier draft's time is worth five points of accuracy
KEY_VARIABLE = "HIVE_API_KEY"  # of `hive serve`, and of whoever asks it for verdicts
STRATEGIES = ("auto", "reask", "vote")


def is_url(spec: object) -> bool:
    return isinstance(spec, str) and spec.lower().startswith(("http://", "https://"))


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


class Effort(NamedTuple):
    samples: int  # the most that a lone tier forks after a short first draft
    samples_on_ladder: int  # fewer, since the next tier is a better use of the time
    enough: float  # an answer with this weight ends the sampling, and goes to no tier above
    least: float  # with less than this, the last tier also answers at length
    votes: int  # whole drafts, where the strategy is to vote


EFFORTS = {
    "low": Effort(samples=2, samples_on_ladder=2, enough=1e-9, least=1e-9, votes=3),
    "medium": Effort(samples=12, samples_on_ladder=2, enough=0.2, least=0.1, votes=5),
    "high": Effort(samples=32, samples_on_ladder=12, enough=0.5, least=0.2, votes=9),
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    effort: str = "medium"
    timeout: float | None = None
    strategy: str = "auto"
    temperature: float = 0.0
    seed: int | None = None
    max_tokens: int = 512
    repairs: int = 1
    thinking: bool = False
    chat_template: str | None = None
    context: int = 8192
    slots: int = 16
    threads: int | None = None
    gpu_layers: int = -1
    repack: bool | None = None
    gate: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None
    judge: str | None = None
    shadow: bool = False
    force_gate: bool = False
    lambda_: float | None = None
    verdict_url: str | None = None
    api: str | None = None
    human_timeout: float = 120
    log: str | os.PathLike[str] | None = None
    cache: str | os.PathLike[str] | None = None
    docs: str | os.PathLike[str] | None = None
    budget_usd: float | None = None
    budget_tokens: int | None = None
    budget_seconds: float | None = None

    @property
    def gates(self) -> list[str] | None:
        """The heads that were named; None leaves the choice to hive."""
        if self.gate is None:
            return None
        named = self.gate if isinstance(self.gate, list | tuple) else [self.gate]
        valid = all(isinstance(one, str | os.PathLike) for one in named)
        validate.require(valid, "gate", 'a head\'s name or folder, a list of them, or "off"', self.gate)
        return [name for name in map(str, named) if name.lower() != "off"]

    def __post_init__(self) -> None:
        for name, known in (("effort", tuple(EFFORTS)), ("strategy", STRATEGIES)):
            word = str(getattr(self, name)).strip().lower()
            validate.require(word in known, name, f"one of {', '.join(known)}", getattr(self, name))
            object.__setattr__(self, name, word)
        for name in ("timeout", "budget_seconds"):
            if getattr(self, name) is not None:
                validate.amount(name, getattr(self, name), zero=False)
        validate.amount("human_timeout", self.human_timeout, zero=False)
        if self.budget_usd is not None:
            validate.amount("budget_usd", self.budget_usd, zero=True)
        if self.budget_tokens is not None:
            validate.whole("budget_tokens", self.budget_tokens, 1, 10**15)
        for name in ("api", "verdict_url"):
            if (url := getattr(self, name)) is not None and not is_url(url):
                raise HiveError(f"{name} must be an http or https URL")
        if self.verdict_url and self.gates is not None:
            raise HiveError("verdict_url takes the place of gate. Give one of them.")
        for name, path in (("log", self.log), ("cache", self.cache), ("docs", self.docs)):
            validate.require(isinstance(path, str | os.PathLike | None) and path != "", name, "a path", path)
        validate.decoding(self.max_tokens, self.temperature, self.seed)
        validate.whole("repairs", self.repairs, 0, 100)
        validate.whole("context", self.context, 16)
        validate.whole("slots", self.slots, 1, 256)
        validate.whole("gpu_layers", self.gpu_layers, -1)
        for name in ("thinking", "shadow", "force_gate"):
            validate.require(isinstance(value := getattr(self, name), bool), name, "true or false", value)
        validate.require(isinstance(self.repack, bool | None), "repack", "true or false", self.repack)
        if self.threads is not None:
            validate.whole("threads", self.threads, 1, 512)
        if self.chat_template is not None:
            validate.text("chat_template", self.chat_template)
        if self.lambda_ is not None:
            validate.amount("lambda", self.lambda_, zero=True)
        validate.require(bool(self.gates) or not self.force_gate, "the gate to force", "named", self.gate)
