"""Scores every one of a list of replies, reading the model only where they part.

A reply's probability is the product of its shares at those forks. The tokens that follow its last fork
cost it nothing, so a long reply is as likely as a short one.
"""

import math
from collections import defaultdict
from collections.abc import Generator, Sequence

import numpy as np
from numpy.typing import NDArray

from hive.engine.slots import common_length

NEGLIGIBLE = math.log(1e-3)  # replies that together have less than this share it evenly

# It yields the tokens to read, and is sent the logits that follow them.
Scoring = Generator[list[int], NDArray[np.float32], tuple[float, ...]]


def scoring(replies: Sequence[list[int]], ends: list[int]) -> Scoring:
    """`ends` are the tokens that end a turn, which tell a reply from a longer one that starts with it."""
    scores, forks = np.zeros(len(replies)), [list(range(len(replies)))]
    while forks:
        group = forks.pop()
        if scores[group[0]] < NEGLIGIBLE or all(replies[n] == replies[group[0]] for n in group):
            scores[group] -= math.log(len(group))
            continue
        first = replies[group[0]]
        shared = first[: min(common_length(first, replies[n]) for n in group)]
        logits, branches = (yield shared), defaultdict(list)
        for n in group:
            branches[tuple(replies[n][len(shared) :][:1] or ends)].append(n)
        odds = np.array([np.logaddexp.reduce(logits[list(tokens)]) for tokens in branches], np.float64)
        for branch, share in zip(branches.values(), odds - np.logaddexp.reduce(odds), strict=True):
            scores[branch] += share
            forks.append(branch)
    return tuple(scores.tolist())
