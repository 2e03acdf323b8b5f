"""A text as the words at which a span may start or end, each with the hidden states that describe it."""

import re
import zlib
from typing import NamedTuple

import numpy as np

from hive.checks.source.spans import CHUNK
from hive.core.errors import TaskError
from hive.core.records import Draft, Request
from hive.routine.arrays import Array

INNER_MARK = re.compile(r"(?<=\d)[.,](?=\d)")
SHAPES, LINES, STRETCHES = 12, 12, 6
LAYOUT = 4 + SHAPES + LINES + STRETCHES  # the numbers that say how a word is written, and where


class Words(NamedTuple):
    text: str
    spans: Array  # [words, 2]
    states: Array  # [words, layers, 3 x width]: at a word's first token, its last, and the one after it

    def features(self, layers: list[int] | slice = slice(None)) -> Array:
        states = self.states[:, layers]
        flat = states.reshape(len(states), states.shape[1] * states.shape[2])
        return np.hstack([flat, _layout(self.text, self.spans)], dtype=np.float32)

    def within_numerals(self) -> Array:
        """For the start of each word, and then for the end of the text."""
        inside = [at for mark in INNER_MARK.finditer(self.text) for at in mark.span()]
        return np.append(np.isin(self.spans[:, 0], inside), False)


def spans_in(text: str) -> Array:
    found = [word.span() for word in CHUNK.finditer(text) if word[0].strip()]
    return np.array(found, int).reshape(-1, 2)


def request_for(text: str, layers: tuple[int, ...], twice: bool) -> Request:
    """A token sees only what came before it, so in a second copy it has seen the whole text."""
    return Request(f"{text}\n {text}\n" if twice else f"\n{text}\n", layers=layers, every=True)


def words_of(text: str, read: Draft) -> Words:
    whole, spans = "".join(read.pieces), spans_in(text)
    if (start := whole.rfind(text)) < 0:
        raise TaskError("the model's tokenizer changes this text, so no value can be placed in it")
    ends = np.cumsum([len(piece) for piece in read.pieces])
    first, last = (np.searchsorted(ends, start + at, "right") for at in (spans[:, 0], spans[:, 1] - 1))
    states = read.states / np.sqrt((read.states**2).mean(-1, keepdims=True) + 1e-12)
    tokens = first, last, np.minimum(last + 1, len(states) - 1)
    return Words(text, spans, np.concatenate([states.astype(np.float16)[at] for at in tokens], axis=-1))


def _layout(text: str, spans: Array) -> Array:
    layout, n, line = np.zeros((len(spans), LAYOUT), np.float32), len(spans), 0
    edges = [0, *spans.ravel().tolist(), len(text)]
    gaps = ["\n", *(text[a:b] for a, b in zip(edges[2:-2:2], edges[3:-1:2], strict=True)), "\n"]
    for row, (start, end) in enumerate(spans.tolist()):
        before, after = gaps[row], gaps[row + 1]
        line += bool(row and "\n" in before)
        layout[row, :4] = "\n" in before, "\n" in after, bool(before), bool(after)
        places = _shape(text[start:end]), SHAPES + min(line, LINES - 1), SHAPES + LINES + STRETCHES * row // n
        layout[row, 4:][list(places)] = 1
    return layout


def _shape(word: str) -> int:
    tests = word.isdigit(), word.isupper(), word[0].isupper(), word.isalpha()
    return tests.index(True) if any(tests) else len(tests) + zlib.crc32(word.encode()) % (SHAPES - len(tests))
