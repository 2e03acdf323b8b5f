"""Finds the passages of the user's documents that suit a question.

It retrieves by words with SQLite's FTS5, reranks by meaning, and prunes. Nothing is stored on disk.
"""

import hashlib
import os
import re
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from hive.checks.source.normal import Normal
from hive.core.errors import HiveError, brief
from hive.core.files import read_text
from hive.core.interfaces import Progress
from hive.core.records import Passage
from hive.core.settings import DEFAULT_ENCODER
from hive.models.embedder import Embedder

RETRIEVED, KEPT = 20, 3
WORDS_WEIGHT = 0.25  # of a passage's BM25 as a share of the best, beside its cosine
MARGIN = 0.2  # a passage this far below the best is pruned
LEAST_COSINE = 0.15  # below this, a passage has only some small word in common with the question
MOST_TERMS = 64
# Common in questions and rare in documents, so BM25 would give them too much weight.
# Without this, recall on `bench documents` falls.
QUESTION_WORDS = re.compile(r"\b(?:what|which|where|when|who|why|how|do|does|did|i|me|my|we|our)\b")
TABLE = "CREATE VIRTUAL TABLE passages USING fts5(file, text, content='', tokenize='porter unicode61')"
QUERY = "SELECT rowid, rank FROM passages WHERE passages MATCH ? ORDER BY rank, rowid LIMIT ?"

MOST_FILES, MOST_FILE_BYTES, MOST_BYTES = 50_000, 20 * 2**20, 200 * 2**20
PASSAGE = 700  # characters
# What ends a passage, from the best place to the worst: a paragraph, a sentence, a line, a word.
ENDS = [re.compile(end) for end in (r"\n[ \t]*\n", r"[.!?]\s", r"\n", r"\s")]
VISIBLE = re.compile(r"\S")


class Documents:
    """One thread at a time may use it."""

    def __init__(self, root: Path, threads: int | None, progress: Progress) -> None:
        self._passages = read_passages(root)
        rows = [(place, passage.file, passage.text) for place, passage in enumerate(self._passages)]
        self.digest = hashlib.sha256(repr(rows).encode()).hexdigest()
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        self._index.execute(TABLE)
        plain = ((place, file, text if text.isascii() else Normal(text).text) for place, file, text in rows)
        self._index.executemany("INSERT INTO passages (rowid, file, text) VALUES (?, ?, ?)", plain)
        embedder = Embedder(DEFAULT_ENCODER, threads, progress)  # the thresholds above are for this one
        self._embed = lru_cache(maxsize=20_000)(lambda text: embedder.embed([Normal(text).text])[0])

    def passages(self, question: str) -> list[Passage]:
        """The best first."""
        ranked = self.reranked(question, self.retrieved(question))
        return [passage for score, passage in ranked[:KEPT] if score >= ranked[0][0] - MARGIN]

    def retrieved(self, question: str) -> list[tuple[float, Passage]]:
        """Each word is quoted, so that none is read as FTS5's own syntax."""
        question = Normal(question).text.lower()
        words = list(dict.fromkeys(re.findall(r"[^\W_]+", QUESTION_WORDS.sub("", question))))[:MOST_TERMS]
        terms = " OR ".join(f'"{word}"' for word in words)
        found = self._index.execute(QUERY, (terms, RETRIEVED)).fetchall() if words else []
        return [(rank / found[0][1], self._passages[place]) for place, rank in found]

    def reranked(self, question: str, found: list[tuple[float, Passage]]) -> list[tuple[float, Passage]]:
        scored = []
        for words, passage in found:
            meaning = float(np.dot(self._embed(question), self._embed(f"{passage.file}: {passage.text}")))
            if meaning >= LEAST_COSINE:
                scored.append((meaning + WORDS_WEIGHT * words, passage))
        return sorted(scored, key=lambda pair: -pair[0])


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
