"""How sure a model was of each leaf of the JSON that it wrote."""

import math
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from hive.checks.leaves import leaves, written_at
from hive.core.kind import Token, reply_tokens
from hive.core.records import Draft, Field, Place
from hive.kinds.json.reading import find_json


def weighed(value: Any, draft: Draft) -> dict[Place, Field]:
    """A field that the draft left out is as sure as the end of its object."""
    tokens = reply_tokens(draft)
    text = "".join(token.text for token in tokens)
    written = found[1] if (found := find_json(text.strip())) else ""
    chances = chances_in(written, [*tokens, Token(" ", draft.ending)], text.rfind(written))
    return {
        place: Field(leaf, None, chances.get(place, chances.get(place[:-1]))) for place, leaf in leaves(value)
    }


def chances_in(written: str, tokens: Sequence[Token], offset: int) -> dict[Place, float]:
    """Of each scalar, and of each list's or object's end. The JSON is at `offset` in the tokens' text."""
    ends = list(accumulate(len(token.text) for token in tokens))
    totals = [0.0, *accumulate(token.logprob for token in tokens)]
    chances, last = {}, 0
    for place, start, end in written_at(written):
        is_scalar = written[start] not in "[{"
        first = max(bisect(ends, offset + start), 0 if is_scalar else last)
        end += written[end - 1].isdigit() or not is_scalar  # the next token shows that it did not go on
        last = min(bisect(ends, offset + end - 1) + 1, len(tokens))
        chances[place] = min(math.exp(totals[last] - totals[first]), 1.0)
    return chances
