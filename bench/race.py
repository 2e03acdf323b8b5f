"""Races ways of answering the same tasks, and scores their answers.

A shared machine's speed drifts by tens of percent over minutes. So the arms are processes that take
turns while the others are stopped, and each is charged for its own turns. Each round starts
each arm afresh, so none has a prompt cached from an earlier round. Loading is not timed.
"""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench.common import hardware, rate, spread
from hive import Task
from hive.offline.taskset import TaskSet

PROCESSES = multiprocessing.get_context("spawn")


class Setup(NamedTuple):
    """What every arm is given."""

    model: Path
    cap: int
    slots: int


Answers = list[str | None]
Answering = Callable[[list[Task]], Answers]
Arm = Callable[[Setup], AbstractContextManager[Answering]]


def work(arm: Arm, setup: Setup, tasks: list[Task], pipe: Connection) -> None:
    os.setpgrp()  # so that a server stops and starts with its client
    with arm(setup) as answer:
        answer([Task("What is 1 + 1?", kind="number")])
        pipe.send("ready")
        pipe.recv()
        pipe.send(answer(tasks))


def run_round(
    arms: dict[str, Arm], setup: Setup, tasks: list[Task], turn: float
) -> tuple[dict[str, float], dict[str, Answers]]:
    """Each arm's seconds, and its answers."""
    workers, pipes, seconds, answers = {}, {}, dict.fromkeys(arms, 0.0), {}
    try:
        for name, arm in arms.items():
            pipes[name], theirs = PROCESSES.Pipe()
            workers[name] = PROCESSES.Process(target=work, args=(arm, setup, tasks, theirs))
            workers[name].start()
            theirs.close()
            pipes[name].recv()
            os.killpg(workers[name].pid, signal.SIGSTOP)
            pipes[name].send("go")
        while running := [name for name in arms if name not in answers]:
            for name in running:
                start = time.perf_counter()
                os.killpg(workers[name].pid, signal.SIGCONT)
                done = pipes[name].poll(turn)
                seconds[name] += time.perf_counter() - start
                if done:
                    answers[name] = pipes[name].recv()
                    workers[name].join()
                else:
                    os.killpg(workers[name].pid, signal.SIGSTOP)
    finally:
        for worker in workers.values():
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
    return seconds, answers


def race(arms: dict[str, Arm], setup: Setup, tasks: TaskSet, rounds: int, turn: float = 1) -> None:
    from hive.offline.scoring import is_right

    entries = list(tasks.entries())
    print(f"{setup.model.name}, {len(entries)} tasks, cap {setup.cap}, {rounds} rounds, {hardware()}")
    asked = [entry.task for entry in entries]
    times, answers = zip(*(run_round(arms, setup, asked, turn) for _ in range(rounds)), strict=True)
    print("| arm | right in the first round | tasks/s | right/s | characters | time over the first arm's |")
    for name in arms:
        answered = zip(entries, answers[0][name], strict=True)
        hits = [answer is not None and is_right(entry, answer) for entry, answer in answered]
        seconds = median(took[name] for took in times)
        ratios = spread([took[name] / took[next(iter(arms))] for took in times])
        rates = f"{len(hits) / seconds:.3f} | {sum(hits) / seconds:.3f}"
        written = sum(len(answer or "") for answer in answers[0][name])  # which rounding can change
        print(f"| {name} | {rate(hits)} | {rates} | {written:,} | {ratios} |")
