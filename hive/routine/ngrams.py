"""Scores labels from a text's words, pairs of words and runs of letters, in any language.

Only their hashes are kept. `native/ngrams.c` counts and weighs them.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from hive._native import ffi, lib
from hive.routine.arrays import Array
from hive.routine.framing import columns_in

BITS = 22  # of a hash, so that a float32 holds it and a table finds it
EACH = 5  # n-grams for each character, at most
AT_ONCE = 200_000  # characters


class Counts(NamedTuple):
    """As `struct hive_ngrams`."""

    hashes: Array
    times: Array
    edges: Array


def counted(texts: Sequence[str], n_columns: int) -> Iterator[Counts]:
    """In batches of a bounded size."""
    parts, size = list[str](), 0
    for number, text in enumerate(texts, 1):
        parts += (own := list(map(_plain, columns_in(text, n_columns))))
        if (size := size + sum(map(len, own))) >= AT_ONCE or number == len(texts):
            yield _counts(parts, n_columns)
            parts, size = [], 0


def _plain(part: str) -> str:
    return f" {' '.join(unicodedata.normalize('NFKC', part).casefold().split())} "


def _counts(parts: list[str], n_columns: int) -> Counts:
    codes = ffi.from_buffer("uint32_t[]", "".join(parts).encode("utf-32-le", "surrogatepass"))
    hashes, times = np.empty((2, EACH * len(codes)), np.int32)
    into = _struct("hive_ngrams", hashes, times, edges := np.empty(2 * len(parts) + 1, np.int32))
    if not lib.hive_count_ngrams(codes, list(map(len, parts)), len(parts), n_columns, into):
        raise MemoryError
    return Counts(hashes[: edges[-1]], times[: edges[-1]], edges)


def _struct(name: str, *members: Any) -> Any:
    """It points into the arrays, which the caller must keep."""
    kinds = {"i": "int32_t[]", "f": "float[]"}
    given = [one if isinstance(one, int) else ffi.from_buffer(kinds[one.dtype.kind], one) for one in members]
    return ffi.new(f"struct {name} *", given)


class Seen(NamedTuple):
    features: csr_array  # [texts, 1 + hashes]. The first stands for every n-gram that is not known
    coverage: Array  # the share of each text that is known
    rare: list[list[int]]  # the hashes of its words and pairs that few examples have
    n_words: Array  # and the number of all its words and pairs


@dataclass(frozen=True)
class Vocabulary:
    """TF-IDF. Each block has a length of its own, so a long body does not drown a title."""

    hashes: Array
    holders: Array  # for each, how many examples have it
    n_examples: int
    shares: Array  # of each column

    @cached_property
    def _places(self) -> Array:
        places = np.zeros(2**BITS, np.int32)
        places[self.hashes.astype(int)] = np.arange(1, len(self.hashes) + 1)
        return places

    @cached_property
    def _tables(self) -> list[tuple[Array, Array]]:
        """The holders and the rarity at each place: for a new text, and for an example without itself."""
        each = (np.append(0, self.holders - own).astype(np.float32) for own in (0, 1))
        return [(holders, 1 + np.log((1 + self.n_examples) / (1 + holders))) for holders in each]

    def see(self, texts: Sequence[str], own: bool = False) -> Seen:
        """`own` says that they are the examples, so that each is seen as if the others were all."""
        first, *rest = parts = [self._seen(counts, own) for counts in counted(texts, len(self.shares))]
        if not rest:
            return first
        features, coverage, rare, n_words = zip(*parts, strict=True)
        every = [one for part in rare for one in part]
        return Seen(vstack(features, "csr"), np.concatenate(coverage), every, np.concatenate(n_words))

    def _seen(self, counts: Counts, own: bool) -> Seen:
        starts = counts.edges[:: 2 * len(self.shares)].copy()
        n, size = len(starts) - 1, len(counts.hashes)
        places, rare, values = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.float32)
        cuts, n_words, coverage = np.empty(n + 1, np.int32), np.empty(n, np.int32), np.empty(n, np.float32)
        lib.hive_weigh_ngrams(
            _struct("hive_vocabulary", self._places, *self._tables[own], self.shares, len(self.shares)),
            _struct("hive_ngrams", *counts),
            n,
            _struct("hive_features", places, rare, values, cuts, n_words, coverage),
        )
        every = rare[: cuts[-1]].tolist()
        features = csr_array((values, places, starts), (n, 1 + len(self.hashes)))
        return Seen(features, coverage, [every[a:b] for a, b in pairwise(cuts.tolist())], n_words)


@dataclass(frozen=True)
class Ngrams:
    """A linear SVM for each label, whose margins are at 0 and 1."""

    vocabulary: Vocabulary
    weights: Array  # [1 + hashes, the labels of every field]
    bias: Array
    usual: Array  # sorted: the examples' coverage, each without itself

    def scores(self, seen: Seen) -> Array:
        return np.asarray(seen.features @ self.weights + self.bias)
