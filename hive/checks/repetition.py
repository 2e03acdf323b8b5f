"""Tells when a draft has begun to repeat itself."""

REPEATS, MOST_PERIOD = 3, 8  # a loop is a run of up to eight lines, three times over
LEAST_LOOP = 60  # characters in all, since a few short lines can be alike with good reason


def is_looping(text: str) -> bool:
    """Whether the text ends at the end of a line, and in a loop."""
    if not text.rstrip(" ").endswith("\n"):
        return False
    lines = [line for line in text.splitlines() if line.strip()]
    tails = ((lines[-period:], lines[-period * REPEATS :]) for period in range(1, MOST_PERIOD + 1))
    return any(tail == run * REPEATS and len("".join(tail)) >= LEAST_LOOP for run, tail in tails)
