"""Cuts texts into the windows of tokens that an encoder reads."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from tokenizers import Tokenizer

from hive.models.checkpoint import Recipe

CHARACTERS_PER_TOKEN = 32  # more than any text has on average, so that a huge one is not tokenised whole
WORD = re.compile(r"\S+")

Span = tuple[int, int]


def tokenizer_of(spec: dict[str, Any]) -> Any:
    source: Any = Tokenizer.from_str(json.dumps(spec))
    return source.compile() if hasattr(source, "compile") else source  # a step new in tokenizers 1.0


class Tokens:
    """Every window opens with the start token and the recipe's prompt, and closes with the end token.

    Sizes and lengths count those too, as a recipe's own length does.
    """

    def __init__(self, tokenizer: Any, recipe: Recipe, most: int) -> None:
        self._tokenizer, self._recipe, self.most = tokenizer, recipe, most
        *opening, self._end = self._encode(recipe.prompt.rstrip())
        self.opening: list[int] = opening[: most - 2]

    def capacity(self, window: int | None, windows: int) -> int:
        """The length of the longest text that so many windows hold."""
        return len(self.opening) + windows * self._room(window) + 1

    def length(self, text: str, most: int) -> int:
        """`most` + 1 for any text that `most` tokens do not hold."""
        if len(text) > most * CHARACTERS_PER_TOKEN:
            return most + 1
        return min(len(self._encode(self._recipe.prompt + text)), most + 1)

    def windows(self, text: str, window: int | None, windows: int) -> list[list[int]]:
        """At least one, even of an empty text."""
        most, room, first = self.capacity(window, windows), self._room(window), len(self.opening)
        ids = self._encode(self._recipe.prompt + text[: most * CHARACTERS_PER_TOKEN])
        opening, words = ids[:-1][:first], ids[:-1][first : most - 1]
        return [[*opening, *words[at : at + room], ids[-1]] for at in range(0, len(words) or 1, room)]

    def located(self, text: str) -> tuple[list[list[int]], list[Span]]:
        """The windows of the whole text, and where each of its own tokens lies in it."""
        ids, spans, room = list[int](), list[Span](), self._room(None)
        for word in WORD.finditer(text):
            tokens = self._encode(f" {word[0]}", add_special_tokens=False)
            pieces = [self._tokenizer.decode([token]).strip().removeprefix("##") for token in tokens]
            ids += tokens
            spans += ((word.start() + start, word.start() + end) for start, end in _spans(word[0], pieces))
        starts = range(0, len(ids) or 1, room)
        return [[*self.opening, *ids[at : at + room], self._end] for at in starts], spans

    def _room(self, window: int | None) -> int:
        return max(min(window or self.most, self.most) - len(self.opening) - 1, 1)

    def _encode(self, text: str, **options: bool) -> list[int]:
        return list(self._tokenizer.encode(text.lower() if self._recipe.lowers else text, **options).ids)


def _spans(word: str, pieces: list[str]) -> Iterator[Span]:
    """tokenizers 1.0 gives no offsets. Pieces that are not found, such as [UNK], share the gap they leave."""
    plain, at, lost = _plain(word), 0, 0
    for piece in pieces:
        if not piece or (start := plain.find(_plain(piece), at)) < 0:
            lost += 1
            continue
        yield from [(at, start)] * lost
        at, lost = start + len(piece), 0
        yield start, at
    yield from [(at, len(word))] * lost


def _plain(text: str) -> str:
    """Without case or accents, and of the same length."""
    return (
        text.lower() if text.isascii() else "".join(unicodedata.normalize("NFKD", c)[0].lower() for c in text)
    )
