"""A job's answers and counts, as the running proxy holds them. They reach the store a few times a second."""

import asyncio
import heapq
import logging
import time
import warnings
from collections import OrderedDict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hive.core.errors import HiveError
from hive.proxy.records import Answer, Drawn, Reply
from hive.proxy.screen import Screen
from hive.proxy.store import MOST_ANSWERS, MOST_CHARACTERS, MOST_DRAWN, STATUS, Book
from hive.proxy.values import agreeing_paths, agrees

LOG = logging.getLogger("hive.proxy")
PAUSE = 0.2  # seconds between writes
MOST_POINTS, MOST_EVENTS, MOST_UNSAVED = 200, 50, 1000
FADING = 0.02  # the weight of the newest reply in the mean usage


class Known(NamedTuple):
    """An answer, without its text."""

    value: Any
    is_fair: bool
    number: int
    length: int


class Ledger:
    def __init__(self, book: Book) -> None:
        self._book, self.status, answers = book, book.status(), book.answers()
        # By the hash of its text, the oldest first.
        self._known = OrderedDict(
            (hash(one.text), Known(one.value, one.is_fair, one.number, len(one.text))) for one in answers
        )
        self._characters = sum(len(one.text) for one in answers)
        self.screen = Screen(answers)
        self._writer = ThreadPoolExecutor(1)  # so that no write overtakes another
        self.last = self.last_saved = int(book.part("last") or 0)  # the number of an answer
        self._draws = sorted(-one.draw for one in book.drawn())  # a heap, of the highest that is kept
        self._answers, self._drawn, self._oldest = list[Answer](), list[Drawn](), 0  # still to be saved
        self.has_changed, self.problem = True, ""  # the latter is why the store fails, while it does
        self._is_urgent, self._is_saved = asyncio.Event(), asyncio.Event()

    def __len__(self) -> int:
        return len(self._known)

    def called(self, text: str) -> Known | None:
        """Counts a call, and returns the upstream's earlier answer to its text."""
        status = self.status
        status.counts.calls += 1
        status.last_call, self.has_changed = time.time(), True
        if status.counts.calls % (10 << (status.counts.calls // (10 * MOST_POINTS)).bit_length()) == 0:
            points = [*status.history, (status.last_call, replace(status.counts))]
            status.history = points[1::2] if len(points) >= MOST_POINTS else points
        return self._known.get(hash(text))

    def keep(self, answer: Answer, since: int) -> None:
        """A text keeps its latest value. It also keeps its number, unless that is from before `since`."""
        self.has_changed = True
        if answer.value is not None and len(self._answers) < MOST_UNSAVED:
            for one in self.screen.passed(answer):
                self._keep(one.text, one.value, one.is_fair, since)

    def _keep(self, text: str, value: Any, is_fair: bool, since: int) -> None:
        known = self._known.get(key := hash(text))
        if known and known.number >= since:
            if agrees(known.value, value):
                return
            self._known[key] = known = known._replace(value=value)
        else:
            self._characters += 0 if self._known.pop(key, None) else len(text)
            self.last += 1
            self._known[key] = known = Known(value, is_fair, self.last, len(text))
        self._answers.append(Answer(text, value, known.is_fair, known.number))
        while len(self._known) > MOST_ANSWERS or self._characters > MOST_CHARACTERS:
            self.forget_before(next(iter(self._known.values())).number + 1)

    def forget_before(self, number: int) -> None:
        while self._known and next(iter(self._known.values())).number < number:
            self._characters -= self._known.popitem(last=False)[1].length
        self._oldest = max(self._oldest, number)

    def paid(self, reply: Reply) -> None:
        if not reply.prompt_tokens:  # as in a stream that was not asked for its usage
            return
        share, (prompt, completion) = FADING if any(self.status.usage) else 1, self.status.usage
        self.status.usage = (
            prompt + share * (reply.prompt_tokens - prompt),
            completion + share * (reply.completion_tokens - completion),
        )

    def served(self, drawn: Drawn) -> None:
        self.status.counts.local += 1
        self._draw(drawn)

    def audited(self, drawn: Drawn) -> None:
        counts, by_field = self.status.counts, self.status.agreed_by_field
        counts.audited += 1
        counts.agreed += (is_agreed := agrees(drawn.ours, drawn.theirs))
        if not (is_agreed or self.screen.allows(Answer(drawn.text, drawn.theirs))):
            drawn = drawn._replace(theirs=None)
        for path, is_same in agreeing_paths(drawn.ours, drawn.theirs).items():
            by_field[path] = by_field.get(path, 0) + is_same
        self._draw(drawn)
        if not is_agreed:
            self.hurry()

    def note(self, event: str) -> None:
        LOG.info("Job %s, at call %d: %s", self._book.name, self.status.counts.calls, event)
        self.status.events = [
            *self.status.events[1 - MOST_EVENTS :],
            (time.time(), self.status.counts.calls, event),
        ]
        self.hurry()

    def hurry(self) -> None:
        self.has_changed = True
        self._is_urgent.set()

    async def pause(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(PAUSE):  # `wait_for` may swallow a cancellation
                await self._is_urgent.wait()
        self._is_urgent.clear()

    async def saved(self) -> None:
        await self._is_saved.wait()
        self._is_saved.clear()

    async def save(self, state: str, unused: Iterable[Path]) -> None:
        """`unused` files are deleted once the store no longer names them."""
        answers, drawn, last = self._answers[:], self._drawn[:], self.last
        self.status.examples, self.has_changed = len(self), False
        parts = {"status": STATUS.dump_json(self.status).decode(), "state": state, "last": str(last)}

        def write() -> None:
            self._book.write(parts, answers, drawn, self._oldest)
            for file in unused:
                file.unlink(missing_ok=True)

        try:
            await asyncio.wrap_future(self._writer.submit(write))
        except (HiveError, OSError) as error:
            if not self.problem and self._book.exists:
                warnings.warn(f"Calls go upstream until the store works again: {error}", stacklevel=2)
            self.problem, self.has_changed = str(error), True
            return
        del self._answers[: len(answers)], self._drawn[: len(drawn)]
        self.last_saved, self.problem = last, ""
        self._is_saved.set()

    def _draw(self, drawn: Drawn) -> None:
        """Only a sample of the texts that hive answers ever reaches the disk."""
        self.has_changed = True
        if len(self._draws) < MOST_DRAWN:
            heapq.heappush(self._draws, -drawn.draw)
        elif heapq.heappushpop(self._draws, -drawn.draw) == -drawn.draw:
            return
        self._drawn.append(drawn)
