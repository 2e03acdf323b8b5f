"""Scripted drafts that have probabilities."""

import math
import re

from hive.core.records import Draft


def said(text, **chances):
    """A draft whose tokens were certain, but for these."""
    pieces = tuple(re.findall(r"\w+|\W", text))
    logprobs = tuple(math.log(chances.get(piece, chances.get(f"n{piece}", 1))) for piece in pieces)
    return Draft(text, pieces=pieces, logprobs=logprobs)
