"""Times one function against another on a machine that may be busy, and says how sure the ratio is."""

import math
import os
import resource
from collections.abc import Callable, Iterator
from statistics import median
from time import perf_counter, process_time, thread_time
from typing import NamedTuple

import psutil

LEAST_TIMING = 0.001  # seconds; shorter functions are called many times in one timing
ROUND = 0.05  # seconds of timings that give one ratio, unless a single pair takes longer
FEWEST_ROUNDS, MOST_ROUNDS = 12, 60
SECONDS = 10  # for which quick functions may go on past MOST_ROUNDS
SURE = 3.0  # standard errors, since the interval is looked at after every round

Function = Callable[[], object]


class Ratio(NamedTuple):
    low: float
    middle: float
    high: float


class Timing(NamedTuple):
    seconds: float  # of one call
    is_alone: bool  # it never slept and used no other thread, so its time is exact even on a busy machine


def ratios(fn: Function, reference: Function) -> Iterator[Ratio]:
    """Ever narrower estimates of `fn`'s time over `reference`'s. Stop at one that is good enough."""
    is_busy = _is_busy()
    paces = pace(fn), pace(reference)
    length = max(LEAST_TIMING, *paces)
    loops, reference_loops = (round(length / seconds) for seconds in paces)
    rounds: list[float] = []
    every: list[tuple[Timing, Timing]] = []
    end = perf_counter() + SECONDS
    while len(rounds) < MOST_ROUNDS or perf_counter() < end:
        # Timings are of equal length and alternate, so that drift and other programs affect both alike.
        count = math.ceil(ROUND / length / 2)
        pairs = [(_timing(fn, loops), _timing(reference, reference_loops)) for _ in range(count)]
        rounds.append(median(ours.seconds / theirs.seconds for ours, theirs in pairs))
        every += pairs
        if len(rounds) >= FEWEST_ROUNDS:
            ratio = _interval(sorted(rounds))
            yield _widened(ratio, every) if is_busy else ratio


def pace(fn: Function) -> float:
    """Roughly the seconds of one call, once it is warm."""
    loops = 1
    while _timing(fn, loops).seconds * loops < LEAST_TIMING:
        loops *= 4
    return min(_timing(fn, loops).seconds for _ in range(2))


def _interval(ordered: list[float]) -> Ratio:
    """The sign test's interval for a median, which assumes nothing about the noise's shape."""
    outside = max(int((len(ordered) - SURE * math.sqrt(len(ordered))) / 2), 0)
    return Ratio(ordered[outside], median(ordered), ordered[-1 - outside])


def _widened(ratio: Ratio, pairs: list[tuple[Timing, Timing]]) -> Ratio:
    """Another program can delay the function's other threads or processes, which cannot be seen from here.

    The median is then steady and wrong, so the interval is widened to hold the ratio of the quickest timings.
    """
    if 2 * sum(ours.is_alone and theirs.is_alone for ours, theirs in pairs) > len(pairs):
        return ratio
    ours, theirs = (sorted(side)[len(side) // 20].seconds for side in zip(*pairs, strict=True))
    return Ratio(min(ratio.low, ours / theirs), ratio.middle, max(ratio.high, ours / theirs))


def _is_busy() -> bool:
    """Whether other programs are using half a core or more."""
    return bool(sum(psutil.cpu_percent(0.1, percpu=True)) >= 50)


def _timing(fn: Function, loops: int) -> Timing:
    """Its time leaves out what other programs took from this thread. Its own waits count."""
    queued, waits, all_threads = _queued(), _waits(), process_time()
    start, worked = perf_counter(), thread_time()
    for _ in range(loops):
        fn()
    worked, passed = thread_time() - worked, perf_counter() - start
    if waits is not None and _waits() == waits and worked:
        return Timing(worked / loops, process_time() - all_threads < 1.2 * worked)
    return Timing(max(passed - (_queued() - queued), worked, 1e-9) / loops, False)


def _waits() -> int | None:
    """How often this thread has slept, where the system tells."""
    who = getattr(resource, "RUSAGE_THREAD", None)
    return None if who is None else resource.getrusage(who).ru_nvcsw or None


def _queued() -> float:
    """The seconds for which this thread has been ready to run, with no core free."""
    try:
        stats = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
    except OSError:
        return 0
    try:
        return int(os.read(stats, 100).split()[1]) / 1e9
    finally:
        os.close(stats)
