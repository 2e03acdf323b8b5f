"""The options that every command which generates shares, and the `Hive` they describe."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hive.api import Hive, Parts
from hive.cli.output import say, showing_progress
from hive.core.errors import HiveError, brief
from hive.core.settings import CONFIG_FORMAT, DEFAULT_LAMBDA
from hive.core.task import KINDS
from hive.offline.formats import Entry

MOST_WARNINGS = 10
LADDER = ("escalate_to", "gate", "judge", "shadow", "force_gate", "lambda_")
SPEC = "a GGUF file, a folder of safetensors, hf:org/repo[:file or quant] or ollama:name"

Model = Annotated[str | None, Option("--model", "-m", metavar="SPEC", help=f"The first tier: {SPEC}.")]
EscalateTo = Annotated[list[str] | None, Option(metavar="SPEC", help="A further tier. Repeat it for more.")]
Config = Annotated[Path | None, Option(metavar="FILE", help="A hive.toml of settings. Flags override it.")]
Effort = Annotated[
    str | None,
    Option(metavar="low|medium|high", help="How many drafts a hard task may take. Default: medium."),
]
Timeout = Annotated[
    float | None, Option(help="Seconds for each task. Past them, the best answer so far is served.")
]
Strategy = Annotated[
    str | None,
    Option(metavar="auto|reask|vote", help="How to repair. Default: auto, the best for each kind."),
]
Temperature = Annotated[float | None, Option(help="0, the default, is greedy.")]
Seed = Annotated[int | None, Option(help="Makes sampling repeatable.")]
MaxTokens = Annotated[
    int | None, Option(help="A draft's budget, 512 by default. It is doubled once if it runs out.")
]
Thinking = Annotated[
    bool | None, Option("--thinking/--no-thinking", help="Let a reasoning model think first.")
]
ChatTemplate = Annotated[
    str | None, Option(help="'chatml' or a Jinja template, in place of the model's own.")
]
Gate = Annotated[
    list[str] | None, Option(metavar="NAME|PATH", help="A decision head, or off. Repeat it for more.")
]
Judge = Annotated[str | None, Option(metavar="SPEC", help="A separate model that reads each answer.")]
Shadow = Annotated[bool | None, Option("--shadow/--no-shadow", help="Record a head's scores, and never act.")]
ForceGate = Annotated[bool | None, Option("--force-gate", help="Use a head that did not meet its budget.")]
Lambda = Annotated[
    float | None,
    Option("--lambda", help=f"The accuracy that a first draft's time is worth, {DEFAULT_LAMBDA} by default."),
]
Kind = Annotated[str | None, Option(help=f"The kind of answer: {', '.join(KINDS)}.")]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise HiveError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise HiveError(f"cannot read {path}: {error.strerror}") from error


def open_hive(config: Path | None, ignoring: tuple[str, ...] = (), **flags: Any) -> Hive:
    """`ignoring` names the config's settings that this command has no use for."""
    settings = {k: v for k, v in (_read_config(config) if config else {}).items() if k not in ignoring}
    settings |= {name: value for name, value in flags.items() if value not in (None, [])}
    with showing_progress(of_bytes=True) as progress:
        settings["progress"] = progress
        return Hive(**settings)


def warn_of_rows(path: Path, faulty: list[Entry], ignored_fields: list[str], fate: str) -> None:
    if ignored_fields:
        say(f"{path}: these fields are not used: {brief(', '.join(ignored_fields))}")
    for entry in faulty[:MOST_WARNINGS]:
        say(f"{path}, {entry.fault} ({fate})")


def warn_of_unread(hive: Hive, kinds: Iterable[str | None]) -> None:
    """A head that was named and then reads nothing would look like one that had no doubts."""
    parts = Parts(hive)
    if parts.cascade.settings.gates:
        unread = sorted(str(kind) for kind in set(kinds) if not any(g.knows(kind) for g in parts.gates))
        known = sorted({kind for gate in parts.gates for kind in gate.head.binding.kinds})
        if unread:
            say(f"No head reads tasks of kind {' or '.join(unread)}, only {' and '.join(known)}. See --kind.")


def _read_config(path: Path) -> dict[str, Any]:
    try:
        settings = {
            name.lower().replace("-", "_"): value for name, value in tomllib.loads(read_text(path)).items()
        }
    except tomllib.TOMLDecodeError as error:
        raise HiveError(f"{path} is not valid TOML: {error}") from None
    if (version := settings.pop("version", CONFIG_FORMAT)) != CONFIG_FORMAT:
        raise HiveError(f"{path} has version {version!r}, and this hive reads version {CONFIG_FORMAT}")
    return {"lambda_" if name == "lambda" else name: value for name, value in settings.items()}
