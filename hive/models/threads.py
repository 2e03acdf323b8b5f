"""How many threads llama.cpp gets just now.

Its threads wait for each other after every operation, so one that has to share a core holds up them all.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from hive.models import machine
from hive.models.llama import api, ggml

THREADS = Path("/proc/self/task")
WINDOW = 0.15  # seconds of work between readings; the kernel counts idle time in hundredths
GAP = 0.05  # seconds; after a longer pause between calls, the measuring starts again
OMP_PAUSE_SOFT = 1
SLACK = 0.3  # of a core, which a thread can do without


class Reading(NamedTuple):
    at: float
    idle: float  # seconds, of the cores that this process may use
    waited: dict[str, float]  # seconds for which each of its threads has waited for a core

    def spare_cores(self, before: "Reading") -> float:
        """Below 0 where there were too few."""
        waited = sum(seconds - before.waited.get(thread, 0) for thread, seconds in self.waited.items())
        return (self.idle - before.idle - waited) / (self.at - before.at)


def read() -> Reading:
    waited, allowed = {}, os.sched_getaffinity(0)
    for thread in THREADS.iterdir():
        with suppress(OSError):  # it may have ended, or the kernel may not count
            waited[thread.name] = int((thread / "schedstat").read_bytes().split()[1]) / 1e9
    idle = sum(core.idle for n, core in enumerate(psutil.cpu_times(percpu=True)) if n in allowed)
    return Reading(time.monotonic(), idle, waited)


def end_team() -> None:
    """Ends this thread's OpenMP team. While two teams exist, each sleeps where it would spin, and is slow."""
    if pause := getattr(ggml, "omp_pause_resource_all", None):
        pause(OMP_PAUSE_SOFT)


class Threads:
    """All the cores, or as many as other work leaves free. A number that was `asked` for never changes."""

    def __init__(self, asked: int | None) -> None:
        self.most = self.count = asked or machine.cores()
        self._adapts = not asked and self.most > 1 and THREADS.is_dir()
        self._since, self._ended = Reading(0, 0, {}), float("-inf")

    @contextmanager
    def working(self, context: Any) -> Iterator[None]:
        """Wraps one call into llama.cpp, and adjusts the count by how its threads fared."""
        if self._adapts and time.monotonic() - self._ended > GAP:
            self._since = read()
        api.llama_set_n_threads(context, self.count, self.count)
        yield
        self._ended = time.monotonic()
        if self._adapts and self._ended - self._since.at > WINDOW:
            before, self._since = self._since, read()
            self.count = max(1, min(int(self.count + self._since.spare_cores(before) + SLACK), self.most))
