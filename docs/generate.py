"""Writes reference.md from the code. Run it after a change to a command, a flag or a setting."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from typer.main import get_command

from hive.cli import app, options
from hive.core.settings import FIELDS

# typer has its own copy of click in some releases and not in others, so these have no public names.
Command = Any
Parameter = Any

PAGE = Path(__file__).with_name("reference.md")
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

<!-- `python docs/generate.py` writes this page from the code. Do not edit it. -->

Every command also takes `--help`, and `hive --version` shows the version.
"""
SHARED = "A flag that has no description here is one of the [settings](#settings)."
SETTINGS = """\
Each is a keyword of `hive.Hive` and a key of `hive.toml`, where `lambda_` is `lambda`. The file may also have
`model`, `escalate_to` and `human`. Most are [flags](#shared-flags) too, with `-` for `_`, and a flag that
turns something on has a `--no-` form."""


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


def page() -> str:
    every = dict(commands(get_command(app)))
    of_ask = {parameter.name: parameter for parameter in every["hive ask"].params}  # it takes every group
    groups = {title: [of_ask[name] for name in names] for title, names in GROUPS.items()}
    grouped = {identity(one) for members in groups.values() for one in members}
    flags = [one for command in every.values() for one in command.params if not is_argument(one)]
    counts, by_identity = Counter(map(identity, flags)), {identity(one): one for one in flags}
    common = [by_identity[key] for key, count in counts.items() if count >= MANY and key not in grouped]
    rows = [setting(name, field) for name, field in FIELDS.items()]
    parts = [
        OPENING.strip(),
        "## Commands",
        *(section(name, command, groups, common) for name, command in every.items()),
        "## Shared flags",
        shared_flags(groups, common),
        "## Settings",
        SETTINGS,
        "\n".join(["| setting | default | meaning |", "|---|---|---|", *rows]),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
