"""Keeps a run from using a tier that does not repay its drafts.

A model a fifth the size of the next costs about a fifth as much, so it has to settle a fifth of its tasks.
Sizes stand in for seconds, so that a run's answers do not depend on the clock.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from statistics import fmean

from hive.core.fingerprint import Fingerprint
from hive.core.task import Task

FEWEST, REMEMBERED = 12, 48  # tasks of one kind, by which a tier is judged
PROBE_EVERY = 12  # a tier that is skipped still gets one task in so many, in case they have become easier


class Ledger:
    def __init__(self, models: Sequence[Fingerprint]) -> None:
        self._sizes = [model.size for model in models]
        self._settled = defaultdict[tuple[int, str | None], deque[bool]](lambda: deque(maxlen=REMEMBERED))
        self._doubted = Counter[tuple[int, str | None]]()

    def add(self, tier: int, task: Task, is_settled: bool) -> None:
        self._settled[tier, task.kind].append(is_settled)

    def skips(self, tier: int, above: int, task: Task) -> bool:
        """Never to or from an endpoint, whose cost is not time."""
        settled, size, size_above = self._settled[tier, task.kind], self._sizes[tier], self._sizes[above]
        if not 0 < size < size_above or len(settled) < FEWEST or fmean(settled) >= size / size_above:
            return False
        self._doubted[tier, task.kind] += 1
        return self._doubted[tier, task.kind] % PROBE_EVERY > 0
