"""Guesses how drafts go on, from where their last tokens stood before. A wrong guess is never written.

On a CPU, a batch of 16 tokens costs five or six steps of one. So a long guess pays if it is likely, and in
published answers only a long match makes it so. Kernels that take a tile of tokens at a time cost no more
for a full tile than for two tokens of it, so there any guess pays. One token alone is cheaper.
"""

from itertools import accumulate, cycle, islice
from operator import mul
from typing import NamedTuple

import numpy as np

# The size of a batch, by the longest match among its drafts. llama.cpp has a faster attention from 64 tokens.
SIZES = {10: 8, 16: 16, 32: 64}
LONGEST_MATCH, LARGEST = max(SIZES.items())
FULL_BATCH = 16  # known tokens, beside which a guess costs as much as it could save
CERTAIN = 10**6  # in place of a match, for tokens that are known
DOUBT = 2.5  # a match of n tokens goes on about n times in n + DOUBT


class Guess(NamedTuple):
    matched: int
    tokens: list[int]

    def chances(self) -> list[float]:
        """That each token is right, and all before it."""
        lengths = range(self.matched, self.matched + len(self.tokens))
        return list(accumulate((n / (n + DOUBT) for n in lengths), mul))


def look_up(tokens: list[int], most: int) -> Guess:
    """What followed the longest earlier copy of their end; among equals, the latest."""
    text = np.array(tokens)
    ends, matched = np.arange(len(text) - 1), 0
    while matched < LONGEST_MATCH:
        longer = ends[ends >= matched]
        if not len(longer := longer[text[longer - matched] == text[-1 - matched]]):
            break
        ends, matched = longer, matched + 1
    return Guess(matched, list(islice(cycle(tokens[ends[-1] + 1 :][:most]), most)))


def fill(guesses: list[Guess], n_known: int, tile: int, most: int) -> list[tuple[int, ...]]:
    """The part of each guess to add to a batch of `n_known` tokens. Any that are added make whole tiles."""
    best = max((guess.matched for guess in guesses), default=0)
    size = max([n_known, *(size for match, size in SIZES.items() if best >= match and n_known < FULL_BATCH)])
    size += -size % tile if size > 1 else 0
    if size == n_known:  # as at most steps
        return [() for _ in guesses]
    places = sorted((-chance, n) for n, guess in enumerate(guesses) for chance in guess.chances())
    size = min(size, n_known + len(places), most) // tile * tile
    chosen = [n for _, n in places[: max(size - n_known, 0)]]
    return [tuple(guess.tokens[: chosen.count(n)]) for n, guess in enumerate(guesses)]
