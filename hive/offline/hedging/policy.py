"""The trace-risk policy: when a draft's own words would have launched a second model."""

import re
from collections.abc import Iterator

from hive.offline.hedging import frozen

WORD = re.compile(r"\S+")
LONGEST_FIRST = sorted(frozen.WEIGHTS, key=len, reverse=True)
PHRASE = re.compile(rf"\b(?:{'|'.join(map(re.escape, LONGEST_FIRST))})\b")


def risk(words: list[str]) -> float:
    phrases = PHRASE.findall(" ".join(words).lower().replace("’", "'"))
    return sum(frozen.WEIGHTS[phrase] for phrase in phrases) * frozen.PER_WORDS / len(words)


def observations(text: str) -> Iterator[tuple[int, float]]:
    """Each look at a growing text: the characters that had come, and the risk in its last words."""
    found = list(WORD.finditer(text))
    for seen in range(frozen.FEWEST_WORDS, len(found) + 1, frozen.STRIDE):
        window = found[max(seen - frozen.WINDOW, 0) : seen]
        yield window[-1].end(), risk([word[0] for word in window])


def launch(text: str) -> int | None:
    """How many characters had come when the policy fired, if it did."""
    running = 0
    for characters, score in observations(text):
        running = running + 1 if score > frozen.THRESHOLD else 0
        if running == frozen.RUNNING:
            return characters
    return None
