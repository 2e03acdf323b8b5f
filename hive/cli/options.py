"""The options that every command which generates shares, and the `Hive` they describe."""

import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from inspect import Parameter, Signature, signature
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from typer import Argument, Option
from typer.core import TyperCommand

from hive.api import Hive
from hive.cascade.human import Person
from hive.cli.output import say, showing_progress
from hive.cli.terminal import Terminal
from hive.core import validate
from hive.core.errors import HiveError, brief
from hive.core.files import read_text
from hive.core.kind import KINDS
from hive.core.settings import CONFIG_FORMAT, FIELDS, Group, is_url, use_of
from hive.offline import scoring
from hive.offline.formats import Entry
from hive.offline.taskset import TaskSet
from hive.runs.bundle import first_model

MOST_WARNINGS = 10
ESCALATION_LOG = "escalation.jsonl"
SPEC = "a GGUF file, a folder of safetensors, hf:org/repo[:file or quant], ollama:name or URL[#model]"

Flags = dict[str, Any]
Kind = Annotated[str | None, Option(help=f"The kind of answer: {', '.join(KINDS)}.")]
Tasks = Annotated[Path, Argument(help="A task file: JSON, JSONL or CSV, gzipped or not.")]
Limit = Annotated[int | None, Option(min=1, help="Only the first N tasks.")]
Prompt = Annotated[str, Argument(help="The question, or - to read it from standard input.")]
Tests = Annotated[Path | None, Option(metavar="FILE", help="Python tests that the code must pass.")]
Schema = Annotated[Path | None, Option(metavar="FILE", help="A JSON Schema that the answer must fit.")]
Labels = Annotated[
    Path | None, Option(metavar="FILE", help="The labels to choose from: one on each line, or JSON.")
]
Tools = Annotated[Path | None, Option(metavar="FILE", help="Tools that may be called, as OpenAI's JSON.")]
System = Annotated[str | None, Option(help="A system prompt.")]
Json = Annotated[bool, Option("--json", help="Print the whole record.")]
Judge = Annotated[str | None, Option(metavar="SPEC", help=FIELDS["judge"].description)]
Config = Annotated[Path | None, Option(metavar="FILE", help="A hive.toml of settings. Flags override it.")]
Above = Annotated[list[str] | None, Option(metavar="SPEC", help="A further tier. Repeat it for more.")]
Human = Annotated[bool | None, Option(help="Ask a person about what the ladder cannot settle.")]
Model = Annotated[
    str | None,
    Option(
        "--model",
        "-m",
        metavar="SPEC",
        help=f"The first tier: {SPEC}. Default: a stored run's or judge's own, or else SmolLM3-3B.",
    ),
]


class Command(TyperCommand):
    """Refuses a flag that is given twice, of which the parser would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for flag, count in Counter(given).items():
            is_switch = getattr(flag, "is_flag", False) and not flag.secondary_opts
            if count > 1 and not (flag.multiple or is_switch):
                raise HiveError(
                    f"{' or '.join(flag.opts + flag.secondary_opts)} is given twice. Give it once."
                )
        return super().parse_args(ctx, args)


def _flag(name: str, field: FieldInfo) -> Any:
    """A flag that is left out is None, so that the config or the setting's own default holds."""
    flag, metavar = name.strip("_").replace("_", "-"), use_of(field).metavar
    about = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", field.description or "").replace("`", "")  # it is Markdown
    types = get_args(field.annotation) or (field.annotation,)
    typed: Any = next((plain for plain in (bool, int, float) if plain in types), str)
    if get_origin(field.annotation) is Literal:
        metavar = "|".join(types)
    if any(get_origin(member) is Sequence for member in types):
        typed, about = list[str], f"{about} Repeat it for more."
    if field.default is not None and typed is not bool:
        about += f" Default: {field.default}."
    spelling = f"--{flag}/--no-{flag}" if typed is bool else f"--{flag}"
    return Annotated[typed | None, Option(spelling, help=about, metavar=metavar)]


def _flags(group: Group) -> Flags:
    return {name: _flag(name, field) for name, field in FIELDS.items() if use_of(field).flag == group}


SOLVING, BUDGETS, SOURCES = _flags("solving"), _flags("budgets"), _flags("sources")
WRITING = {"model": Model, "config": Config} | _flags("writing")
LADDER = {"escalate_to": Above} | _flags("ladder")
ROUTINE = _flags("routine")
HUMAN = {"human": Human} | _flags("human")
UNATTENDED = SOLVING | WRITING | LADDER | BUDGETS


def taking(
    shared: Flags, without: Iterable[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these flags. It gets their values, laid over those of the config, as `settings`."""
    shared = {name: flag for name, flag in shared.items() if name not in without}
    # A config may be for other commands too.
    unused = (UNATTENDED | HUMAN | SOURCES | ROUTINE).keys() - shared.keys()

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def with_flags(**given: Any) -> None:
            flags = {name: value for name in shared if (value := given.pop(name)) not in (None, [])}
            stored = _read_config(flags.pop("config")) if "config" in flags else {}
            command({name: value for name, value in stored.items() if name not in unused} | flags, **given)

        _, *own = signature(command).parameters.values()
        own += [Parameter(n, Parameter.KEYWORD_ONLY, default=None, annotation=f) for n, f in shared.items()]
        with_flags.__signature__ = Signature(own)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return with_flags

    return decorate


def open_hive(settings: Flags, person: Callable[[], Person] = Terminal) -> Hive:
    """`person` makes what `--human` asks."""
    validate.require(isinstance(asks := settings.get("human", False), bool), "human", "true or false", asks)
    with showing_progress(of_bytes=True) as progress:
        settings = settings | {"human": person() if asks else None, "progress": progress}
        hive = Hive(**settings)
    for lower, upper in pairwise(hive.runtime.models[: len(hive.runtime.cascade.tiers)]):
        if 0 < upper.size < lower.size and settings.get("escalate_to") and not settings.get("model"):
            say(f"Tasks escalate from {lower.name} to {upper.name}, which is smaller. See -m.")
    return hive


def resuming(settings: Flags, out: Path) -> Flags:
    """A run that is given no model goes on with its own."""
    if settings.get("model") or settings.get("routine") or not (model := first_model(out)):
        return settings
    if is_url(model):  # only the user may say where tasks are sent
        raise HiveError(f"{out} holds a run on an endpoint. To go on with it, add -m {brief(model)}")
    say(f"Going on with {brief(model)}, the model in {out}'s manifest.")
    return settings | {"model": model}


def logged(settings: Flags) -> Flags:
    """What a person decides is kept even by a command that writes no bundle."""
    return {"log": ESCALATION_LOG} | settings if settings.get("human") else settings


def keep_from_documents(settings: Flags, *paths: Path) -> None:
    """A task file among the documents would show the model its keys, and a run's folder changes them."""
    docs = settings.get("docs")
    for path in paths:
        if docs and path.resolve().is_relative_to(Path(str(docs)).resolve()):
            raise HiveError(f"{path} is among the documents, where the model would be shown it. Move it out.")


def warn_of_rows(path: Path, faulty: list[Entry], ignored_fields: list[str], fate: str) -> None:
    if ignored_fields:
        say(f"{path}: these fields are not used: {brief(', '.join(ignored_fields))}")
    for entry in faulty[:MOST_WARNINGS]:
        say(f"{path}, {entry.fault} ({fate})")


def warn_of_keys(task_set: TaskSet) -> None:
    for doubt in scoring.review_keys(task_set)[:MOST_WARNINGS]:
        say(f"{task_set.path}, {doubt}")


def warn_of_unread(hive: Hive, kinds: Iterable[str | None]) -> None:
    """A head that was named and then reads nothing would look like one that had no doubts."""
    runtime = hive.runtime
    if runtime.settings.gates:
        asked = sorted(set(map(str, kinds)))
        unread = [kind for kind in asked if not any(gate.knows(kind) for gate in runtime.gates)]
        known = " and ".join(kind for kind in KINDS if any(gate.knows(kind) for gate in runtime.gates))
        if unread:
            say(f"No judge reads tasks of kind {' or '.join(unread)}, only {known}. See --kind.")


def _read_config(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        stored = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # The line is shown escaped, since its fault may be a character that looks like a space.
        lines = [text.split("\n")[int(number) - 1] for number in re.findall(r"at line (\d+)", str(error))]
        shown = "".join(f": {brief(line, 80)!a}" for line in lines)
        raise HiveError(f"{path} is not valid TOML: {error}{shown}") from None
    names = [name.lower().replace("-", "_").replace("lambda_", "lambda") for name in stored]
    if twice := [name for name in names if names.count(name) > 1]:
        raise HiveError(f"{path} sets {twice[0]} twice. Delete one.")
    settings = dict(zip(names, stored.values(), strict=True))
    if (version := settings.pop("version", CONFIG_FORMAT)) != CONFIG_FORMAT:
        raise HiveError(f"{path} has version {version!r}, and this hive reads `version = {CONFIG_FORMAT}`")
    return {"lambda_" if name == "lambda" else name: value for name, value in settings.items()}
