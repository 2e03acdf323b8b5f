"""Retrieves by words with SQLite's FTS5, reranks by meaning, and prunes. Nothing is stored on disk."""

import hashlib
import re
import sqlite3
from functools import lru_cache
from pathlib import Path

import numpy as np

from hive.checks.source.normal import Normal
from hive.core.interfaces import Progress
from hive.core.records import Passage
from hive.core.settings import DEFAULT_ENCODER
from hive.models.embedder import Embedder
from hive.retrieval.folder import read_passages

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
