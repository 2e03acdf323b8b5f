"""Guesses how a draft goes on, from where its last tokens stood before. A wrong guess is never written.

On a CPU, a batch of 2 tokens costs two steps, one of 8 under four, and one of 16 about six. So only a long
guess pays, and in published answers only a long match makes one likely to be right.
"""

import numpy as np

SHORT_MATCH, LONG_MATCH = 10, 16  # tokens
MOST_GUESSED = 15


def guess(tokens: list[int]) -> list[int]:
    """What followed the longest earlier copy of their end; among equals, the latest."""
    text = np.array(tokens)
    ends, matched = np.flatnonzero(text[:-1] == text[-1]), 1
    while len(ends) and matched < LONG_MATCH:
        longer = ends[ends >= matched]
        if not len(longer := longer[text[longer - matched] == text[-1 - matched]]):
            break
        ends, matched = longer, matched + 1
    if matched < SHORT_MATCH:
        return []
    return tokens[ends[-1] + 1 :][: MOST_GUESSED if matched == LONG_MATCH else MOST_GUESSED // 2]
