"""Guesses how a draft goes on, from where its last tokens stood before.

A batch checks many guesses for little more than one token costs. A wrong guess is never written.
"""

import numpy as np

MOST_GUESSED = 15


def guess(tokens: list[int]) -> list[int]:
    """What followed the longest earlier copy of their end; among equals, the latest.

    It guesses half as many tokens as matched. In published answers, the last is right half the time.
    """
    text = np.array(tokens)
    ends, matched = np.flatnonzero(text[:-1] == text[-1]), 1
    while matched < 2 * MOST_GUESSED and len(ends):
        longer = ends[ends >= matched]
        if not len(longer := longer[text[longer - matched] == text[-1 - matched]]):
            break
        ends, matched = longer, matched + 1
    return tokens[ends[-1] + 1 :][: matched // 2] if len(ends) else []
