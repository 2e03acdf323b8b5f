"""Reads a draft's lines as they are written, and tells when the rest is not worth writing."""

import re

from hive.checks.arithmetic import first_correction
from hive.core.thinking import is_unfinished, reply_of

REPEATS, MOST_PERIOD = 3, 8  # a loop is a run of up to eight lines, three times over
LEAST_LOOP = 60  # characters in all, since a few short lines can be alike with good reason
ANSWERED = re.compile(r"(?i:final answer)[*_ ]*(?::|is:?)[*$\s]*-?\d[\d,./]*[*$]*(?: [a-z]+)?[.*]*\s*\Z")


def is_over(text: str) -> bool:
    """For working that leads to a final answer: it has given one, or gone wrong, or begun to loop."""
    if is_unfinished(reply := reply_of(text)):
        return False
    last_line = reply.rstrip().rpartition("\n")[2]
    return bool(ANSWERED.search(reply) or is_looping(reply) or ("=" in last_line and first_correction(reply)))


def is_looping(text: str) -> bool:
    """Whether the text ends at the end of a line, and in a loop."""
    if not text.rstrip(" ").endswith("\n"):
        return False
    lines = [line for line in text.splitlines() if line.strip()]
    tails = ((lines[-period:], lines[-period * REPEATS :]) for period in range(1, MOST_PERIOD + 1))
    return any(tail == run * REPEATS and len("".join(tail)) >= LEAST_LOOP for run, tail in tails)
