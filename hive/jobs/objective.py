"""Reads the file names and the contracts in an objective. The rest of it is for the model."""

import ast
import re
import textwrap
from collections.abc import Collection
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from hive.core import validate
from hive.core.errors import HiveError, brief
from hive.core.files import read_text
from hive.core.records import Finding
from hive.jobs.contract import Contract
from hive.jobs.imports import module_of
from hive.jobs.source import defined_in, text_of
from hive.jobs.workspace import FOLDERS, Workspace, job_path
from hive.kinds.code.solution import PYTHON, parse, words

MOST_CHARACTERS = 1_000_000
MOST_FILES = 20
DEFAULT_PATH = "outputs/main.py"
INSIDE = tuple(f"{folder}/" for folder in FOLDERS)

PATH = re.compile(r"(?<![\w./\\~:-])(?:[A-Za-z]:)?[\w./\\~-]{1,300}\.py\b(?![./\\]\w)", re.I)
OTHER_FILE = re.compile(r"(?<![\w./])(?:src|outputs)/[\w./-]*\w")
PARAGRAPH = re.compile(r"\n\s*\n|\n(?=[-*] |\d+\. )")
SENTENCE_END = re.compile(r"[.!?;]\s|\n\s*\n")
HEADER = re.compile(
    r"[\s#*\d.-]*+(acceptance)\b(?:\s+(?:tests?|criteria|contract)\b(?![./\\]))?+(?!\s*=)(.*)", re.I
)
MARKUP = re.compile(r"\s*+(?:(?P<fence>```|~~~)(?P<language>[^`\s]*+)[^`]*+`*+|-{3,}|={3,})\s*+$")
ASSERT = re.compile(r"(?:^[\s*>-]*+|`|ACCEPTANCE.{0,80}?)assert\b.*[(=]")


@dataclass(eq=False)
class Ticket:
    """One file to write, and how the work on it has gone."""

    path: str
    goal: str
    contract: Contract | None
    tier: int = 0  # the lowest tier that may still work on it
    failures: list[Finding] = field(default_factory=list)  # of its rejected drafts
    replies: dict[str, None] = field(default_factory=dict)  # the code of its drafts, in order
    undone: list[str] = field(default_factory=list)
    proposal: str | None = None  # the path of a version that was set aside


class _Block(NamedTuple):
    header_line: int
    path: str  # empty under a bare header
    code: dict[int, str]  # by line number


def read_objective(objective: str | PathLike[str], workspace: Workspace) -> tuple[list[Ticket], list[str]]:
    """A ticket for each file to write, and the other files that it names."""
    text = read_text(Path(objective)) if isinstance(objective, PathLike) else objective
    validate.text("the objective", text)
    if len(text) > MOST_CHARACTERS:
        raise HiveError(
            f"the objective has {len(text):,} characters, and at most {MOST_CHARACTERS:,} are read"
        )
    prose, blocks = _split(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")))
    if not prose:
        raise HiveError("the objective does not say what to build. Say it above any ACCEPTANCE line.")
    unheaded = [block for block in blocks if not block.path]
    paths = _to_write(prose, blocks, _contract(unheaded) if unheaded else None, workspace)
    if len(paths) > MOST_FILES:
        raise HiveError(f"the objective names {len(paths)} files, and a job writes at most {MOST_FILES}")
    if unheaded and len(paths) > 1:
        raise HiveError(
            f"line {unheaded[0].header_line}: this job has several files ({', '.join(paths)}), "
            f"so say which one the contract is for, as in ACCEPTANCE {paths[-1]}"
        )
    tickets = []
    for path in paths:
        own = [block for block in blocks if _completed(block.path or path, paths) == path]
        tickets.append(Ticket(path, _goal(prose, path, paths), _contract(own) if own else None))

    def order(ticket: Ticket) -> tuple[int, bool]:
        """A file whose goal or contract names other modules of the job may import them."""
        named = words(f"{ticket.goal} {ticket.contract.whole if ticket.contract else ''}")
        others = (module_of(path).rpartition(".")[2] for path in paths if path != ticket.path)
        return len(named.intersection(others)), not ticket.path.startswith("src/")

    others = [path for path in dict.fromkeys(_paths_in(prose)) if not _completed(path, paths)]
    return sorted(tickets, key=order), others


def _to_write(prose: str, blocks: list[_Block], unheaded: Contract | None, workspace: Workspace) -> list[str]:
    """Those with a contract, and new ones that are named with their folder; or else those that fit."""
    headed = [block.path for block in blocks if block.path]
    named = [*dict.fromkeys(_paths_in(prose) + headed)]
    rooted = [job_path(path) for path in named if path.lower().split("/")[0] in FOLDERS]
    whole = {path: _completed(path, rooted) or _completed(path, workspace.files) or path for path in named}
    found = {path: workspace.first_read(path) for path in whole.values()}
    new = [path for path in found if found[path] is None and path in rooted]
    if headed:
        return [*dict.fromkeys(job_path(whole[p]) for p in named if p in headed or whole[p] in new)]
    old = {path: _definitions(data) for path, data in found.items() if data is not None}
    return _fitting(prose, unheaded, old, new or [path for path in found if path not in old])


def _fitting(prose: str, contract: Contract | None, old: dict[str, set[str]], new: list[str]) -> list[str]:
    """The `new` files, or one of the `old`, which come with what they define. Either could be a mention."""
    tested, unwritten = (words(contract.whole), contract.names) if contract else (set(), set())
    shares = {path: len(tested & {module_of(path), *old[path]}) for path in old}
    most, unwritten = max(shares.values(), default=0), unwritten.difference(*old.values())
    # The first sentence about something that has yet to be written may name its file.
    sentence = next((text for text in SENTENCE_END.split(prose) if words(text) & unwritten), "")
    near = {_completed(path, [*old, *new]) for path in _paths_in(sentence)}
    fitting = [p for p in old if shares[p] == most and (p.startswith(INSIDE) or (most and not sentence))]
    if new and not (most and fitting and (not sentence or (near and near.isdisjoint(new)))):
        return [*map(job_path, new)]
    is_apart = sentence and not most and any(old[path] and path not in near for path in fitting)
    if (choices := [*map(job_path, new), *fitting, *[DEFAULT_PATH] * bool(is_apart)])[1:]:
        raise HiveError(
            f"the job could be to write {' or '.join(choices[:3])}. "
            f"Give each file that is to change a contract that names it, as in ACCEPTANCE {fitting[0]}"
        )
    if fitting and not fitting[0].startswith(INSIDE):
        raise HiveError(f"cannot edit {fitting[0]}: a job writes only in src/ and outputs/. Move it there")
    if not fitting and (other := OTHER_FILE.search(prose)):
        raise HiveError(f"cannot write {brief(other[0], 80)}: name a .py file, with no spaces in its path")
    return fitting or [DEFAULT_PATH]


def _definitions(data: bytes) -> set[str]:
    tree = parse(text_of(data))
    return defined_in(tree) if isinstance(tree, ast.Module) else set()


def _paths_in(text: str) -> list[str]:
    return [path.replace("\\", "/").removeprefix("./") for path in PATH.findall(text)]


def _completed(path: str, known: Collection[str]) -> str:
    """The known path that this is, or is short for. Empty if there is none."""
    path = job_path(path) if path.lower().split("/")[0] in FOLDERS else path
    found = [path] if path in known else sorted({whole for whole in known if whole.endswith(f"/{path}")})
    if len(found) > 1:
        raise HiveError(f"{path} could be {' or '.join(found[:3])}. Name it with its folders.")
    return found[0] if found else ""


def _goal(prose: str, path: str, paths: list[str]) -> str:
    """A paragraph is about the first of the job's files that it names, if each file has one such."""
    paragraphs = PARAGRAPH.split(prose)
    owners = [
        next(filter(None, (_completed(p, paths) for p in _paths_in(text))), None) for text in paragraphs
    ]
    own = (text for text, owner in zip(paragraphs, owners, strict=True) if owner in (path, None))
    return "\n\n".join(own) if paths[1:] and set(paths) <= set(owners) else prose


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
    return "".join(_paths_in(rest))


def _contract(blocks: list[_Block]) -> Contract:
    placed: dict[int, str] = {}
    for block in blocks:
        placed |= zip(block.code, textwrap.dedent("\n".join(block.code.values())).split("\n"), strict=False)
    source = "\n".join(placed.get(n, "") for n in range(1, max([blocks[0].header_line, *placed]) + 1))
    return Contract.of(source, blocks[0].header_line)
