"""Writes reference.md from the code. Run it after a change to a command, a setting or a public record."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from prometheus_client.registry import Collector
from pydantic.fields import FieldInfo
from typer.main import get_command

from hive import Result, Task
from hive.cli import app, options
from hive.core.kind import KINDS
from hive.core.records import PathName, Report, Verdict
from hive.core.sampling import RANGES
from hive.core.settings import FIELDS
from hive.jobs.outcome import JobFile, JobResult
from hive.kinds.checker import ARGUMENTS
from hive.offline.columns import ROLES
from hive.offline.router.problems import Source
from hive.offline.router.rewards import Outcome, Reading, Rules
from hive.offline.scoring import COUNTS, of_fields
from hive.proxy.metrics import Metrics as ProxyMetrics
from hive.proxy.passes import Passes
from hive.serve.chat import Chat, Extension
from hive.serve.metrics import Metrics
from hive.serve.tools import SUMMARY, schemas

# typer has its own copy of click in some releases and not in others, so these have no public names.
Command = Any
Parameter = Any

PAGE = Path(__file__).with_name("reference.md")
MEANINGS = tomllib.loads(PAGE.with_suffix(".toml").read_text(encoding="utf-8"))
GROUPS = {
    "model": options.WRITING,
    "solving": options.SOLVING,
    "ladder": options.LADDER,
    "budget": options.BUDGETS,
    "source": options.SOURCES,
    "human": options.HUMAN,
}
MANY = 4  # commands that share a flag of no group, for it to be described only once
OPENING = """\
# Reference

<!-- `python docs/generate.py` writes this page from the code and reference.toml. Do not edit it. -->

[Commands](#commands), [settings](#settings), [tasks](#tasks), [results](#results), [checks](#checks),
[task files](#task-files), [scores](#scores), [arms](#arms), [code jobs](#code-jobs),
[the server](#the-server) and [the routing environment](#the-routing-environment).
"""
COMMANDS = """\
Every command also takes `--help`, and `hive --version` shows the version. Commands print data to stdout and
progress to stderr. They exit 2 for bad input or a full disk, and 130 on Ctrl-C, though `hive proxy`
finishes its calls and exits 0."""
SHARED = "A flag that has no description here is one of the [settings](#settings)."
SETTINGS = """\
Each is a keyword of `hive.Hive` and a key of `hive.toml`, where `lambda_` is `lambda`. The file may also have
`model`, `escalate_to` and `human`. Most are [flags](#shared-flags) too, with `-` for `_`, and a flag that
turns something on has a `--no-` form. Flags override the file, whose paths are relative to the working
directory."""


def commands(group: Command, name: str = "hive") -> Iterator[tuple[str, Command]]:
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} {word}")
        else:
            yield f"{name} {word}", command


def identity(parameter: Parameter) -> tuple[str, str]:
    """Two commands may give one name different meanings, as with `--timeout`."""
    return parameter.name, parameter.help


def is_argument(parameter: Parameter) -> bool:
    return bool(parameter.param_type_name == "argument")


def spelling(parameter: Parameter) -> str:
    if is_argument(parameter):
        return f"{parameter.name.upper()}{'...' if parameter.nargs < 0 else ''}"
    return f"{'/'.join(parameter.opts)} {parameter.metavar or ''}".strip()


def described(parameter: Parameter) -> str:
    has_default = parameter.default is not None and parameter.default is not False
    default = f" Default: {parameter.default}." if has_default else ""
    return f"- `{spelling(parameter)}`: {parameter.help}{default}"


def listed(parameters: list[Parameter]) -> str:
    return ", ".join(f"`{parameter.opts[0]}`" for parameter in parameters)


def usage(name: str, command: Command) -> str:
    needed = [one for one in command.params if one.required or is_argument(one)]
    return " ".join([name, *(spelling(one) if one.required else f"[{spelling(one)}]" for one in needed)])


def section(name: str, command: Command, groups: dict[str, list[Parameter]], common: list[Parameter]) -> str:
    has = {identity(parameter) for parameter in command.params}
    single, whole = [one for one in common if identity(one) in has], []
    for title, members in groups.items():
        lacking = [one for one in members if identity(one) not in has]
        if len(lacking) * 2 < len(members):
            whole.append(f"{title} (without {listed(lacking)})" if lacking else title)
        else:
            single += [one for one in members if identity(one) in has]
    shared = {identity(one) for members in (*groups.values(), common) for one in members}
    lines = [described(one) for one in command.params if identity(one) not in shared]
    if also := "; ".join(filter(None, [listed(single), ", ".join(whole)])):
        lines.append(f"- [Shared flags](#shared-flags): {also}.")
    about = " ".join(command.help.split())
    return "\n\n".join([f"### {name}", f"`{usage(name, command)}`", about, "\n".join(lines)])


def shared_flags(groups: dict[str, list[Parameter]], common: list[Parameter]) -> str:
    members = [f"- **{title}**: {listed(flags)}" for title, flags in groups.items()]
    others = [one for flags in (*groups.values(), common) for one in flags if one.name not in FIELDS]
    parts = ["Commands take most flags in these groups:", "\n".join(members), SHARED]
    return "\n\n".join([*parts, "\n".join(map(described, others))])


def setting(name: str, field: FieldInfo) -> str:
    default = "none" if field.default is None else f"`{json.dumps(field.default)}`"
    meaning = re.sub(r"\s+", " ", field.description or "")
    if get_origin(field.annotation) is Literal:
        meaning += f" One of {', '.join(f'`{word}`' for word in get_args(field.annotation))}."
    return f"| `{name}` | {default} | {meaning} |"


def flags_and_settings() -> list[str]:
    every = dict(commands(get_command(app)))
    of_ask = {parameter.name: parameter for parameter in every["hive ask"].params}  # it takes every group
    groups = {title: [of_ask[name] for name in names] for title, names in GROUPS.items()}
    grouped = {identity(one) for members in groups.values() for one in members}
    flags = [one for command in every.values() for one in command.params if not is_argument(one)]
    counts, by_identity = Counter(map(identity, flags)), {identity(one): one for one in flags}
    common = [by_identity[key] for key, count in counts.items() if count >= MANY and key not in grouped]
    rows = [setting(name, field) for name, field in FIELDS.items()]
    return [
        "## Commands",
        COMMANDS,
        *(section(name, command, groups, common) for name, command in every.items()),
        "## Shared flags",
        shared_flags(groups, common),
        "## Settings",
        SETTINGS,
        "\n".join(["| setting | default | meaning |", "|---|---|---|", *rows]),
    ]


def quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def table(header: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, *rows)]
    return "\n".join([f"| {lines[0]} |", "|---|---|", *(f"| {line} |" for line in lines[1:])])


def explained(
    topic: str, names: Iterable[str], noun: str, spell: Callable[[str], str] = lambda name: f"`{name}`"
) -> str:
    """A table from reference.toml, which must explain exactly the names that the code has."""
    meanings = MEANINGS[topic]
    if odd := set(names) ^ set(" ".join(meanings).split()):
        raise SystemExit(f"[{topic}] in docs/reference.toml and the code differ in {', '.join(sorted(odd))}")
    rows = [(", ".join(map(spell, key.split())), meaning) for key, meaning in meanings.items()]
    return table((noun, "meaning"), rows)


def members(record: type) -> list[str]:
    derived = (name for name, member in vars(record).items() if isinstance(member, property))
    return [*(field.name for field in fields(record)), *derived]


def tasks_and_results() -> list[str]:
    arguments = explained("task", (field.name for field in fields(Task)), "argument")
    sampling = [name for name in (*RANGES, "logit_bias") if name != "top_logprobs"]  # only the server's
    own_kinds = (name for name, kind in KINDS.items() if kind.__module__.startswith("hive."))
    return [
        "## Tasks",
        "`hive.Task`, `ask` and `aask` take these.",
        arguments.replace("{sampling}", quoted(sampling)),
        "### Kinds",
        "A task's kind sets what the result's `value` is.",
        explained("kinds", own_kinds, "kind"),
        "## Results",
        "A `hive.Result` has these. `to_dict()` returns them all, as `--json` does.",
        explained("result", (*Result(None, []).to_dict(), "typicality", "drift"), "member"),
        "### Verdicts",
        explained("verdicts", get_args(Verdict), "verdict"),
        "### Paths",
        "A task's `path` is the first of these that applies.",
        explained("paths", get_args(PathName), "path"),
        "## Checks",
        "`hive.check` takes these. So does `hive.check_many`, whose answers may also be dicts of them. It "
        "runs `workers` checks at once.",
        explained("check", ARGUMENTS, "argument"),
        f"A report has `value`, `fields`, `warnings`, {quoted(Report().to_dict())} and `to_dict()`.",
    ]


def flag(command: str, name: str) -> Parameter:
    return next(one for one in dict(commands(get_command(app)))[command].params if name in one.opts)


def runs_and_jobs() -> list[str]:
    def column(role: str) -> str:
        first, *others = ROLES[role]
        return f"`{first}` (or {quoted(others)})" if others else f"`{first}`"

    arms = re.findall(r"[\w-]+", flag("hive compare", "--arm").help.partition(":")[2])
    derived = ("unscored", "first_draft_accuracy", "served_accuracy", "task_macro", "confidence")
    return [
        "## Task files",
        "[A task file](runs.md#task-files) may have these columns, in any letter case. In a table, "
        "`messages`, `schema` and `tools` are JSON.",
        explained("columns", ROLES, "column", column),
        "## Scores",
        "`hive run --score` writes these to `scores.json`. Each `rate` has the `low` and `high` of a 95% "
        "Wilson interval, which counts tasks and not `--samples`.",
        explained("scores", (*COUNTS, *derived, "benchmarks"), "key"),
        "Extractions are also scored value by value, under `fields`:",
        explained("field_scores", of_fields([]), "key"),
        "## Arms",
        "[`hive compare`](runs.md#compare) tries these. Tasks with a source, labels or tools have no `vote` "
        "or `gate`.",
        explained("arms", ("greedy", *arms, "oracle"), "arm"),
        "## Code jobs",
        "`Hive.code` returns these, and `hive code --json` prints them.",
        explained("job", set(members(JobResult)) - {"summary"}, "member"),
        "Each of `files` has:",
        explained("job_file", members(JobFile), "member"),
    ]


def server() -> list[str]:
    functions = [tool["function"] for tool in schemas()]
    tools = [
        (f"`{one['name']}`", f"{one['description']} It takes {quoted(one['parameters']['properties'])}.")
        for one in functions
    ]
    return [
        "## The server",
        "A request to [`hive serve`](server.md) may have these fields.",
        explained("request", Chat.model_fields, "field").replace(
            "{extension}", quoted(Extension.model_fields)
        ),
        f"A reply's `hive` object has the [result's](#results) {quoted(SUMMARY)}, and the request's "
        "`ignored` fields. A routine adds `typicality` and any `drift`.",
        "### Tools for agents",
        table(("tool", "what the agent is told"), tools),
        "### Metrics",
        metrics(Metrics([], lambda: 0).registry),
        "`hive proxy` has these. Each but the first has the label `name`, which is the job's.",
        metrics(ProxyMetrics([], Passes())),
    ]


def metrics(collector: Collector) -> str:
    rows = [
        (f"`{one.name}{'_total' * (one.type == 'counter')}`", one.documentation)
        for one in collector.collect()
    ]
    return table(("metric", "meaning"), rows)


def routing_environment() -> list[str]:
    arguments = Source.model_fields | Rules.model_fields

    def with_default(name: str) -> str:
        default = arguments[name].default
        return f"`{name}`" if default is None else f"`{name}` ({json.dumps(default)})"

    return [
        "## The routing environment",
        "[The environment's](training.md#the-routing-environment) arguments are keywords of "
        "`hive_router.load_environment`, and flags of `vf-eval` under `--env.taskset`.",
        explained("router", arguments, "argument (default)", with_default),
        f"Traces also carry unweighted metrics: {quoted(Outcome(Reading(True, 1), 1, Rules()).canaries())}.",
        '`hive_router.report("runs/router", lam=0.9, tau=0.1)` summarises an evaluation at any `lam` and '
        "`tau`, under `all` and `by_difficulty`. Each has the `reward`, `accuracy`, `recall_on_hard`, "
        "`false_escalations`, `regret` with its `regret_margin`, and the stated confidence's `auroc`.",
    ]


def page() -> str:
    parts = (flags_and_settings, tasks_and_results, runs_and_jobs, server, routing_environment)
    return "\n\n".join([OPENING.strip(), *(block for part in parts for block in part())]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
