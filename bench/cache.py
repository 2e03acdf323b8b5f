"""Times `ask` on a cache hit, in a file that also holds many other answers."""

import argparse
import os
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from common import SMOL, hardware, read_tasks

import hive
from hive.runs.wording import is_prose


def timed(h, task):
    start = time.perf_counter()
    result = h.ask(task)
    return 1000 * (time.perf_counter() - start), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--entries", type=int, default=100_000)
    given = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        hive.Hive(f"{SMOL}-360M-Instruct", cache=f"{folder}/c") as h,
    ):
        misses = [(task, *timed(h, task)) for task in read_tasks(given.tasks, 10)]
        with closing(sqlite3.connect(f"{folder}/c")) as db, db:
            others = ((os.urandom(32), "x" * 300) for _ in range(given.entries))
            db.executemany("INSERT INTO answers VALUES (?, 0, '', ?, '[]', NULL, randomblob(16))", others)
        served = [task for task, _, result in misses if result.ok and not result.findings]
        stored = [task for task in served if is_prose(task.question)]
        retyped = [hive.Task(task.question.replace(" ", "  ").rstrip("?"), kind=task.kind) for task in stored]
        hits = [timed(h, task) for task in retyped * 100]
    assert all(result.attempts[0].stage == "cache" for _, result in hits)
    took, missed = [ms for ms, _ in hits], statistics.median(ms for _, ms, _ in misses)
    print(f"{hardware()}, {given.entries:,} entries, {len(hits)} hits on {len(stored)} tasks")
    slow = statistics.quantiles(took, n=20)[-1]
    print(f"a hit: median {statistics.median(took):.2f} ms, 95th percentile {slow:.2f}")
    print(f"a miss: median {missed:.0f} ms, {missed / statistics.median(took):,.0f} times as long")


if __name__ == "__main__":
    main()
