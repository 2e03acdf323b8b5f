"""Scores labels from a text's words, pairs of words and runs of letters, in any language.

Only their hashes are kept. A batch is hashed at once, as one array of code points, and a stored routine
depends on every step of that.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from hive.routine.arrays import Array
from hive.routine.framing import columns_in

BITS = 22  # of a hash, so that a float32 holds it and a table finds it
LONGEST = 4  # letters in a run
BASE = 0x9E3779B97F4A7C15  # of the polynomials that are hashes. All sums and products wrap at 2**64
INVERSE = pow(BASE, -1, 2**64)
WORDS, LETTERS = 0, 1
IN_WORD = np.array([*(chr(code).isalnum() for code in range(128)), True])  # the last is for all but ASCII
AT_ONCE = 200_000  # characters
RARE = 2  # examples that have an n-gram


class Counts(NamedTuple):
    """Each distinct n-gram of each block. Each column of a text has two blocks: its words and letters."""

    blocks: Array
    hashes: Array
    times: Array


def counted(texts: Sequence[str], n_columns: int) -> Iterator[tuple[int, Counts]]:
    """In batches of a bounded size, each with its number of texts."""
    batch, size = list[str](), 0
    for text in texts:
        batch += columns_in(text, n_columns)
        if (size := size + len(text)) >= AT_ONCE:
            yield len(batch) // n_columns, _counts(batch, n_columns)
            batch, size = [], 0
    if batch:
        yield len(batch) // n_columns, _counts(batch, n_columns)


def _counts(parts: list[str], n_columns: int) -> Counts:
    plain = [f" {' '.join(unicodedata.normalize('NFKC', part).casefold().split())} " for part in parts]
    codes = np.frombuffer("".join(plain).encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.uint64)
    part_of = np.repeat(np.arange(len(parts), dtype=np.uint64), list(map(len, plain)))
    keys = []
    for kind, found in ((WORDS, _words(codes, part_of)), (LETTERS, _letters(codes, part_of))):
        owners, hashes = map(np.concatenate, zip(*found, strict=True))
        hashes += (owners % n_columns if n_columns > 1 else 0) * 2 + kind
        for _ in range(2):
            hashes ^= hashes >> 29
            hashes *= BASE
        keys.append((2 * owners + kind) << BITS | hashes >> (64 - BITS))
    distinct, times = np.unique(np.concatenate(keys).view(np.int64), return_counts=True)
    return Counts(distinct >> BITS, distinct & (2**BITS - 1), times)


def _words(codes: Array, part_of: Array) -> Iterator[tuple[Array, Array]]:
    """Of words and then of pairs: the part that each is in, and a polynomial of its characters."""
    edges = np.flatnonzero(np.diff(IN_WORD[np.minimum(codes, 128)])) + 1
    starts, ends, powers = edges[::2], edges[1::2], np.cumprod(np.full(len(codes), BASE, np.uint64))
    sums, owners = np.cumsum(codes * powers), part_of[starts]
    # Divided by the power at its start, so that a word has the same hash wherever it is.
    words = (sums[ends - 1] - sums[starts - 1]) * np.cumprod(np.full(len(codes), INVERSE, np.uint64))[starts]
    yield owners, words * BASE
    is_pair = owners[:-1] == owners[1:]
    yield owners[1:][is_pair], (((words[:-1] ^ words[:-1] >> 29) * BASE + words[1:]) * BASE)[is_pair]


def _letters(codes: Array, part_of: Array) -> Iterator[tuple[Array, Array]]:
    """The same for runs of each length. Every digit is alike here, so that a number's shape is seen."""
    codes, runs = np.where(codes - ord("0") < 10, ord("0"), codes), np.full(len(codes) + 1, BASE, np.uint64)
    for more in range(LONGEST):
        runs = (runs[:-1] + codes[more:]) * BASE
        is_whole = part_of[more:] == part_of[: len(runs)]
        yield part_of[more:][is_whole], runs[is_whole]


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
    def _holders(self) -> Array:
        return np.append(0, self.holders).astype(np.float32)

    def see(self, texts: Sequence[str], own: bool = False) -> Seen:
        """`own` says that they are the examples, so that each is seen as if the others were all."""
        first, *rest = parts = [self._seen(*part, own) for part in counted(texts, len(self.shares))]
        if not rest:
            return first
        features, coverage, rare, n_words = zip(*parts, strict=True)
        every = [one for part in rare for one in part]
        return Seen(vstack(features, "csr"), np.concatenate(coverage), every, np.concatenate(n_words))

    def _seen(self, n: int, counts: Counts, own: bool) -> Seen:
        (blocks, hashes, times), each = counts, 2 * len(self.shares)
        holders = np.maximum(self._holders[places := self._places[hashes]] - own, 0)
        rarity = 1 + np.log((1 + self.n_examples) / (1 + holders))
        squares = (1 + np.log(times, dtype=np.float32)) ** 2 * rarity
        totals = np.bincount(blocks, squares, n * each).reshape(n, each)
        shares = np.repeat(self.shares / 2, 2) * (totals > 0)
        squares *= (shares / np.maximum(totals, 1)).astype(np.float32).ravel()[blocks]
        edges = np.searchsorted(blocks, np.arange(n * each + 1))
        starts, sizes = edges[::each], np.diff(edges).reshape(n, each)
        features = csr_array((np.sqrt(squares), places, starts), (n, len(self._holders)))
        # Every text has n-grams, since it is put between spaces.
        known = np.add.reduceat(squares * (holders > 0), starts[:-1]) / shares.sum(1)
        found = np.flatnonzero((holders <= RARE) & (blocks & 1 == WORDS))
        rare, cuts = hashes[found].tolist(), np.searchsorted(found, starts).tolist()
        own_rare = list(map(rare.__getitem__, map(slice, cuts, cuts[1:])))
        return Seen(features, known, own_rare, sizes[:, WORDS::2].sum(1))


@dataclass(frozen=True)
class Ngrams:
    """A linear SVM for each label, whose margins are at 0 and 1."""

    vocabulary: Vocabulary
    weights: Array  # [1 + hashes, the labels of every field]
    bias: Array
    usual: Array  # sorted: the examples' coverage, each without itself

    def scores(self, seen: Seen) -> Array:
        return np.asarray(seen.features @ self.weights + self.bias)
