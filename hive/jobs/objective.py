"""Reads an objective: its prose, the files that it asks for, and their contracts."""

import re
import textwrap
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from hive.core import validate
from hive.core.errors import HiveError, brief
from hive.core.files import read_text
from hive.jobs.contract import Contract
from hive.jobs.paths import PATH, completed, wanted_paths
from hive.jobs.workspace import Workspace
from hive.kinds.code.solution import PYTHON

MOST_CHARACTERS = 1_000_000
MOST_FILES = 20

HEADER = re.compile(
    r"[\s#*\d.-]*+(acceptance)\b(?:\s+(?:tests?|criteria|contract)\b(?![./\\]))?+(?!\s*=)(.*)", re.I
)
MARKUP = re.compile(r"\s*+(?:(?P<fence>```|~~~)(?P<language>[^`\s]*+)[^`]*+`*+|-{3,}|={3,})\s*+$")
ASSERT = re.compile(r"(?:^[\s*>-]*+|`|ACCEPTANCE.{0,80}?)assert\b.*[(=]")


@dataclass(frozen=True)
class Objective:
    prose: str
    files: dict[str, Contract | None]  # to be written, in the order in which they are named


class _Block(NamedTuple):
    header_line: int
    path: str  # empty under a bare header
    code: dict[int, str]  # by line number


def read_objective(objective: str | PathLike[str], workspace: Workspace) -> Objective:
    text = read_text(Path(objective)) if isinstance(objective, PathLike) else objective
    validate.text("the objective", text)
    if len(text) > MOST_CHARACTERS:
        raise HiveError(
            f"the objective has {len(text):,} characters, and at most {MOST_CHARACTERS:,} are read"
        )
    prose, blocks = _split(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")))
    if not prose:
        raise HiveError("the objective does not say what to build. Say it above any ACCEPTANCE line.")
    paths = wanted_paths(prose, [block.path for block in blocks if block.path], workspace.files)
    if len(paths) > MOST_FILES:
        raise HiveError(f"the objective names {len(paths)} files, and a job writes at most {MOST_FILES}")
    for block in blocks:
        if not block.path and len(paths) > 1:
            raise HiveError(
                f"line {block.header_line}: this job has several files ({', '.join(paths)}), "
                f"so say which one the contract is for, as in ACCEPTANCE {paths[-1]}"
            )
    owned = {
        path: [block for block in blocks if completed(block.path or path, paths) == path] for path in paths
    }
    return Objective(prose, {path: _contract(own) if own else None for path, own in owned.items()})


def _split(lines: list[str]) -> tuple[str, list[_Block]]:
    fences: list[str | None] = []  # the language of the fence that each line is in
    for line in lines:
        around, mark = fences[-1] if fences else None, MARKUP.match(line)
        if mark and mark["fence"]:  # it opens a fence, or closes the open one
            around = mark["language"] if around is None else None
        fences.append(around)
    headers = {n: found for n, line in enumerate(lines) if (found := HEADER.match(line)) and _heads(found)}
    prose, blocks = list(range(min(headers, default=len(lines)))), []
    for start, end in zip(headers, [*list(headers)[1:], len(lines)], strict=False):
        body = [n for n in range(start + 1, end) if not MARKUP.match(lines[n])]
        if not headers[start][1].isupper() and not any("assert" in lines[n] for n in body):
            prose += range(start, end)  # it is a heading over prose
            continue
        if fenced := [n for n in body if fences[n] is not None and str(fences[n]).lower() in PYTHON]:
            prose += sorted({*body} - {*fenced})
        code = {n + 1: lines[n] for n in fenced or body}
        blocks.append(_Block(start + 1, _path_in(headers[start], start + 1), code))
    if strays := [n + 1 for n in prose if ASSERT.search(lines[n][:1000])]:
        raise HiveError(
            f"line {strays[0]} has an assert that is in no contract, so it would never run. Put it below a "
            "line that says only ACCEPTANCE and a path, and inside that contract's fence if it has one."
        )
    return "\n".join(lines[n] for n in prose).strip(), blocks


def _heads(header: re.Match[str]) -> bool:
    """Whether the line is a header. Unless it is in capitals, "acceptance" may just begin a sentence."""
    return header[1].isupper() or not (rest := _rest(header)) or bool(PATH.fullmatch(rest))


def _rest(header: re.Match[str]) -> str:
    return re.sub(r"(?i)^for\s+", "", header[2].strip(" \t:*#—–")).strip("`'\"[]()")


def _path_in(header: re.Match[str], line: int) -> str:
    if (rest := _rest(header)) and not PATH.fullmatch(rest):
        raise HiveError(
            f"line {line}: ACCEPTANCE takes the path of a .py file or nothing, not {brief(rest, 80)!r}"
        )
    return rest.replace("\\", "/")


def _contract(blocks: list[_Block]) -> Contract:
    placed: dict[int, str] = {}
    for block in blocks:
        placed |= zip(block.code, textwrap.dedent("\n".join(block.code.values())).split("\n"), strict=False)
    source = "\n".join(placed.get(n, "") for n in range(1, max([blocks[0].header_line, *placed]) + 1))
    return Contract.of(source, blocks[0].header_line)
