"""Reads a folder of text files, and cuts each into passages."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hive.core.errors import HiveError, brief
from hive.core.files import read_text
from hive.core.records import Passage

MOST_FILES, MOST_FILE_BYTES, MOST_BYTES = 50_000, 20 * 2**20, 200 * 2**20
PASSAGE = 700  # characters
# What ends a passage, from the best place to the worst: a paragraph, a sentence, a line, a word.
ENDS = [re.compile(end) for end in (r"\n[ \t]*\n", r"[.!?]\s", r"\n", r"\s")]
VISIBLE = re.compile(r"\S")


def read_passages(root: Path) -> list[Passage]:
    """`root` may also be one file."""
    passages, skipped, size = list[Passage](), [], 0
    for path in _files(root):
        name = os.fsencode(path.relative_to(root) if root.is_dir() else path.name).decode(errors="replace")
        if (text := _text_of(path)) is None:
            skipped.append(name)
        elif (size := size + len(text)) > MOST_BYTES:
            raise HiveError(f"{root} holds over {MOST_BYTES >> 20} MiB of text. Name a smaller folder.")
        else:
            passages += cut(name, text)
    unread = f"these are not UTF-8 text of up to {MOST_FILE_BYTES >> 20} MiB: {brief(', '.join(skipped))}"
    if not passages:
        raise HiveError(f"{root} holds no text{f', and {unread}' if skipped else ''}")
    if skipped:
        warnings.warn(f"{root}: {len(skipped)} of its files are left out, since {unread}", stacklevel=2)
    return passages


def _files(root: Path) -> list[Path]:
    """Hidden files are left out, and so are links that lead out of the folder."""
    if root.is_file():
        return [root]
    if not root.is_dir():
        raise HiveError(f"there is no folder of documents at {root}")
    files: list[Path] = []
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if not name.startswith(".")]
        files += (Path(folder, name) for name in names if not name.startswith("."))
        if len(files) > MOST_FILES:
            raise HiveError(f"{root} holds over {MOST_FILES:,} files. Name a smaller folder.")
    real = root.resolve()
    return sorted(path for path in files if path.is_file() and path.resolve().is_relative_to(real))


def _text_of(path: Path) -> str | None:
    with suppress(HiveError):
        if path.stat().st_size <= MOST_FILE_BYTES and "\0" not in (text := read_text(path)):
            return text
    return None


def cut(file: str, text: str) -> Iterator[Passage]:
    line, end = 1, 0
    while found := VISIBLE.search(text, end):
        line += text.count("\n", end, start := found.start())
        words = text[start : _end(text, start)].rstrip()
        yield Passage(file, (line, line := line + words.count("\n")), words)
        end = start + len(words)


def _end(text: str, start: int) -> int:
    if (most := start + PASSAGE) >= len(text):
        return most
    places = ([found.end() for found in end.finditer(text, start + PASSAGE // 3, most)] for end in ENDS)
    return next(filter(None, places), [most])[-1]
