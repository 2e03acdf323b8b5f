"""Keeps a job's stray free text off the disk. Each part must be in its text, or have been given twice."""

from collections.abc import Iterable, Iterator

from hive.proxy.records import Answer
from hive.proxy.values import unsourced

MOST_HELD, MOST_CHARACTERS = 1000, 2_000_000


class Screen:
    def __init__(self, stored: Iterable[Answer]) -> None:
        self._given = {mark for one in stored for mark in _marks(one)}
        self._held = dict[int, Answer]()  # by a part that has been given once
        self._characters = 0

    def passed(self, answer: Answer) -> Iterator[Answer]:
        """It, unless it must wait, after any that were waiting for it."""
        for mark in [mark for mark, held in self._held.items() if held.text == answer.text]:
            self._release(mark)  # a text's latest answer is the one that counts
        for mark in _marks(answer) - self._given:
            if mark in self._held:
                self._given.add(mark)
                if self.allows(held := self._release(mark)):
                    yield held
            else:
                self._held[mark] = answer
                self._characters += len(answer.text)
        while len(self._held) > MOST_HELD or self._characters > MOST_CHARACTERS:
            self._release(next(iter(self._held)))
        if self.allows(answer):
            yield answer

    def allows(self, answer: Answer) -> bool:
        return _marks(answer) <= self._given

    def forget_held(self) -> None:
        self._held, self._characters = {}, 0

    def _release(self, mark: int) -> Answer:
        self._characters -= len(self._held[mark].text)
        return self._held.pop(mark)


def _marks(answer: Answer) -> set[int]:
    return set(map(hash, unsourced(answer.text, answer.value)))
