"""How sure a model was of each leaf of the JSON that it wrote."""

import math
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from hive.checks.leaves import leaves, written_at
from hive.core.kind import Token
from hive.core.records import Field, Place
from hive.kinds.json.reading import find_json


def weighed(value: Any, tokens: Sequence[Token]) -> dict[Place, Field]:
    text = "".join(token.text for token in tokens)
    written = found[1] if (found := find_json(text.strip())) else ""
    chances = chances_in(written, tokens, text.rfind(written))
    return {place: Field(leaf, None, chances.get(place)) for place, leaf in leaves(value)}


def chances_in(written: str, tokens: Sequence[Token], offset: int) -> dict[Place, float]:
    """For some JSON that starts at `offset` in the tokens' text."""
    ends = list(accumulate(len(token.text) for token in tokens))
    totals = [0.0, *accumulate(token.logprob for token in tokens)]
    chances = {}
    for place, start, end in written_at(written):
        end += written[end - 1].isdigit()  # a number might have gone on
        first, last = bisect(ends, offset + start), min(bisect(ends, offset + end - 1) + 1, len(tokens))
        chances[place] = min(math.exp(totals[last] - totals[first]), 1.0)
    return chances
