"""Which of the files that an objective speaks of it wants written."""

import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from hive.core.errors import HiveError
from hive.jobs.workspace import FOLDERS, job_path

DEFAULT_PATH = "outputs/main.py"
PATH = re.compile(r"(?<![\w./\\~:-])(?:[A-Za-z]:)?[\w./\\~-]{1,300}\.py\b(?![./\\]\w)", re.I)
SAVED_AS_OTHER = re.compile(r"\bsave it to\s+(\S*[./]\w.{0,60})", re.I | re.M)

# Each of these is matched against the text just before a path.
END = r"\s*[`'\"*]*\Z"
IN_SENTENCE = r"(?:(?!\.\s|\n\s*\n).)*"
SAVED = re.compile(rf"\b(?:save|store|put|write)(?: \w+){{0,2}}\s(?:to|in|into|as|at):?{END}", re.I)
NEAR = r"\b[^.,;\n]{0,40}\Z"
USED = re.compile(rf"(?:\b(?:use|uses|using|like)|(?:\bnot|n't) \w+){NEAR}", re.I)
SOURCE = re.compile(rf"\b(?:from|imports?){NEAR}", re.I)  # where an import or a fault comes from
CREATES = re.compile(r"\b(?:write|create|build|implement|save|generate|make (?:an?|new))\b", re.I)
VERB = r"\b(?:save|store|put|write|create|build|implement|add|fix|edit|change|update|extend)\b"
JOINT = r"(?:\b(?:to|in|into|as|called|named|and|files?|modules?|script)|\.py[`'\"*]*,|:)"
WANTED = re.compile(
    rf"(?:^[\s\d.*#-]*(?:in)?|\.\s+in|{VERB}(?:{IN_SENTENCE}{JOINT})?){END}", re.I | re.M | re.S
)


class Mention(NamedTuple):
    path: str
    role: Literal["wanted", "used", "source", "named"]


def mentions(prose: str) -> Iterator[Mention]:
    for found in PATH.finditer(prose):
        before, path = prose[max(0, found.start() - 120) : found.start()], found[0].replace("\\", "/")
        is_saved = SAVED.search(before)
        if USED.search(before) and not is_saved:
            yield Mention(path, "used")
        elif SOURCE.search(before) and not is_saved:
            yield Mention(path, "source")
        else:
            yield Mention(path, "wanted" if WANTED.search(before) else "named")


def wanted_paths(prose: str, headed: list[str], present: Collection[str]) -> list[str]:
    """A file that is only named is wanted if it is missing from src/ or outputs/, or if no other is."""
    named = list(dict.fromkeys([*mentions(prose), *(Mention(path, "wanted") for path in headed)]))
    rooted = [job_path(path) for path, _ in named if path.removeprefix("./").split("/")[0].lower() in FOLDERS]
    known = [*rooted, *present]

    def whole(path: str) -> str:
        return completed(path, rooted if is_in(path, rooted) else present)

    wanted = [whole(path) for path, role in named if role == "wanted"]
    wanted += [path for path in rooted if path not in present]
    # With nothing new to write, "from" and "import" tell where the fault is.
    for fallback in ["named"] if CREATES.search(prose) else ["named", "source"]:
        wanted = wanted or [whole(path) for path, role in named if role == fallback and is_in(path, known)]
    if not (paths := list(dict.fromkeys(wanted))) and (other := SAVED_AS_OTHER.search(prose)):
        raise HiveError(f"cannot save it to {other[1]}: name a .py file, with no spaces in its path")
    return paths or [DEFAULT_PATH]


def completed(path: str, known: Collection[str]) -> str:
    """A path may be short for a known one that ends in it."""
    found = [path] if path in known else sorted({whole for whole in known if is_in(path, [whole])})
    if len(found) > 1:
        raise HiveError(f"{path} could be {' or '.join(found[:3])}. Name it with its folders.")
    return found[0] if found else job_path(path)


def is_in(path: str, known: Collection[str]) -> bool:
    return any(f"/{whole}".endswith(f"/{path.removeprefix('./')}") for whole in known)
