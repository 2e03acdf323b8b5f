"""The calls that a trial has yet to see, in memory only.

They are tested in the order of their arrival. Quick answers may agree more often than slow ones, so the
order in which they end would flatter a routine.
"""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from hive.proxy.guessing import Guess

MOST_CASES, MOST_CHARACTERS = 20_000, 16_000_000  # past these the oldest go untested, whatever they hold
LONGEST_WAIT = 300  # seconds that one call may hold up the testing of those after it


@dataclass(slots=True)
class Case:
    text: str
    guess: Guess | None = None  # the store's, for a repeat
    value: Any = None  # the upstream's
    weight: float = 0  # in a trial. It stays 0 unless the upstream answers
    is_over: bool = False
    began: float = field(default_factory=time.monotonic)

    @property
    def is_awaited(self) -> bool:
        return not self.is_over and time.monotonic() - self.began < LONGEST_WAIT


class Backlog:
    """Its cases are numbered from 0."""

    def __init__(self) -> None:
        self._cases, self._first, self._characters = deque[Case](), 0, 0
        self.next = 0  # for the trial to see
        self.kept: int | None = None  # the first that a routine still being fitted will see

    @property
    def end(self) -> int:
        return self._first + len(self._cases)

    def add(self, case: Case) -> None:
        self._cases.append(case)
        self._characters += len(case.text)
        while len(self._cases) > MOST_CASES or self._characters > MOST_CHARACTERS:
            self._drop()

    def due(self) -> Case | None:
        """The next that the upstream answered, once every call before it is over."""
        self.next = max(self.next, self._first)
        while self.next < self.end and not (case := self._cases[self.next - self._first]).is_awaited:
            self.next += 1
            if case.weight:
                return case
        while self._first < (self.next if self.kept is None else min(self.next, self.kept)):
            self._drop()
        return None

    def _drop(self) -> None:
        self._characters -= len(self._cases.popleft().text)
        self._first += 1
