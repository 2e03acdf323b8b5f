"""Reads an objective: its prose, the files that it asks for, and their contracts."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from hive.core import validate
from hive.core.errors import HiveError, brief
from hive.core.files import read_text
from hive.jobs.contract import Contract
from hive.jobs.workspace import FOLDERS, Workspace, job_path

MOST_CHARACTERS = 1_000_000
MOST_FILES = 20
DEFAULT_PATH = "outputs/main.py"

HEADER = re.compile(
    r"[\s#*]*+(acceptance)\b(?:\s+(?:tests?|criteria|contract)\b(?![./\\]))?+(?!\s*=)(.*)", re.I
)
FENCE = re.compile(r"\s*+(?:```|~~~)[^`]*+`*+\s*+$")
PATH = re.compile(r"(?<![\w./\\~:-])(?:[A-Za-z]:)?[\w./\\~-]{1,300}\.py\b(?![./\\]\w)", re.I)
SAVED = re.compile(r"\b(?:save|store|put|write)(?: \w+){0,2} (?:to|in|into|as|at):?\s+[`'\"*]*\Z", re.I)
INTRODUCED = re.compile(
    r"(?:^[\s\d.*#-]*(?:in )?|\b(?:write|create|files?:?|modules?:?) )[`'\"*]*\Z", re.I | re.M
)


@dataclass(frozen=True)
class Objective:
    prose: str
    files: dict[str, Contract | None]  # to be written, in the order in which they are named


class Mention(NamedTuple):
    path: str
    is_saved: bool  # as in "Save it to ..."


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
    paths = _paths(prose, [block.path for block in blocks if block.path], workspace)
    if len(paths) > MOST_FILES:
        raise HiveError(f"the objective names {len(paths)} files, and a job writes at most {MOST_FILES}")
    for block in blocks:
        if not block.path and len(paths) > 1:
            raise HiveError(
                f"line {block.header_line}: this job has several files ({', '.join(paths)}), "
                f"so say which one the contract is for, as in ACCEPTANCE {paths[-1]}"
            )
    owned = {path: [one for one in blocks if _completed(one.path or path, paths) == path] for path in paths}
    return Objective(prose, {path: _contract(own) if own else None for path, own in owned.items()})


def mentions(prose: str) -> Iterator[Mention]:
    """The paths that stand for files of the job, as a name in passing or in an example does not."""
    for found in PATH.finditer(prose):
        before, path = prose[max(0, found.start() - 60) : found.start()], found[0].replace("\\", "/")
        is_saved = bool(SAVED.search(before))
        if is_saved or INTRODUCED.search(before) or path.removeprefix("./").split("/")[0].lower() in FOLDERS:
            yield Mention(path, is_saved)


def _paths(prose: str, headed: list[str], workspace: Workspace) -> list[str]:
    named = list(dict.fromkeys([*mentions(prose), *(Mention(path, True) for path in headed)]))
    known = [job_path(one.path) for one in named if "/" in one.path] + list(workspace.files)
    named = [Mention(_completed(path, known), is_saved) for path, is_saved in named]
    # A file that is there already, and is only spoken of, is there to be used.
    wanted = {path for path, is_saved in named if is_saved or path not in workspace.files}
    return list(dict.fromkeys(path for path, _ in named if path in wanted or not wanted)) or [DEFAULT_PATH]


def _completed(path: str, known: list[str]) -> str:
    """A name without a folder is short for the known path that ends in it."""
    return next((one for one in known if "/" not in path and one.endswith(f"/{path}")), None) or job_path(
        path
    )


def _split(lines: list[str]) -> tuple[str, list[_Block]]:
    fenced, inside = [], False
    for line in lines:
        inside ^= bool(FENCE.match(line))
        fenced.append(inside)
    headers = {n: found for n, line in enumerate(lines) if (found := HEADER.match(line)) and _heads(found)}
    prose, blocks = lines[: min(headers, default=len(lines))], []
    for start, end in zip(headers, [*list(headers)[1:], len(lines)], strict=False):
        body = [n for n in range(start + 1, end) if not FENCE.match(lines[n])]
        asserting = [n for n in body if "assert" in lines[n]]
        if not asserting and not headers[start][1].isupper():  # a heading over prose
            prose += lines[start:end]
            continue
        loose = [n for n in body if not fenced[n]]
        if len(loose) < len(body) and not any(re.match(r"\s*assert\b", lines[n]) for n in loose):
            prose += (lines[n] for n in loose)
            body = [n for n in body if fenced[n]]
        blocks.append(_Block(start + 1, _path_in(headers[start], start + 1), {n + 1: lines[n] for n in body}))
    return "\n".join(prose).strip(), blocks


def _heads(header: re.Match[str]) -> bool:
    """In any but capital letters, the word may also begin a sentence."""
    return header[1].isupper() or not (rest := _rest(header)) or bool(PATH.fullmatch(rest))


def _rest(header: re.Match[str]) -> str:
    return header[2].strip(" \t:*#`'\"[]()").removeprefix("for ").strip("`'\"")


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
