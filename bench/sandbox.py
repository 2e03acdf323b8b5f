"""The sandbox's speed, alone and beside a model that is writing."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Annotated
from unittest.mock import patch

import psutil
from typer import Option

import hive
from bench.common import MEDIUM, Cap, Limit, Model, budget, hardware, percentiles, timed
from bench.tasks import Problem, read_humaneval, read_tasks
from hive.sandbox.pool import pool

GAP = 0.02  # seconds between turns
PYTHON = [os.path.realpath(sys.executable), "-I", "-S", "-c"]
BUBBLEWRAP = ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev"]
# The least that any pool of processes can do: no confinement, no outcomes, and no looking for cheats.
BARE_POOL = """
import os, sys, typing, math
while True:
    if not os.fork():
        exec(sys.argv[1], {})
        tests = compile(os.read(0, 65536) or os._exit(1), "<tests>", "exec")
        exec(os.read(0, 65536), scope := {})
        exec(tests, scope)
        os.write(1, b"1")
        os._exit(0)
    if os.wait()[1]:
        break
"""
PREPARED, BARE = "hive.check, prepared tests", "a bare worker with its tests"
DELAYS = {
    "waits": "import time\ntime.sleep(1)",
    "computes": "import time\nwhile time.process_time() < 1:\n    pass",
}


def check(problem: Problem, prepared: str | None = None) -> None:
    report = hive.check(problem.solution, tests=prepared or problem.tests)
    assert report.status == "pass", (problem.id, report)


def side_by_side(problems: list[Problem], bare: subprocess.Popen[bytes]) -> None:
    """The arms take turns at each problem. Only the set's own solutions ever run outside the sandbox."""
    ready: dict[str, object] = {}
    arms: dict[str, Callable[[Problem], object]] = {
        "plain exec, unconfined": lambda problem: exec(problem.program, {}),
        "hive.check, new tests": check,
        "hive.check, tests seen before": check,
        PREPARED: lambda problem: check(problem, ready[PREPARED]),
        BARE: lambda problem: bare.stdin.write(problem.solution.encode()) and bare.stdout.read(1),
        "python -I -S -c": lambda problem: subprocess.run([*PYTHON, problem.program], check=True),
    }
    beforehand = {PREPARED: hive.prepare, BARE: lambda tests: bare.stdin.write(tests.encode())}
    if shutil.which("bwrap"):
        arms["bubblewrap"] = lambda problem: subprocess.run(
            [*BUBBLEWRAP, *PYTHON, problem.program], check=True
        )
    else:
        print("bwrap is not installed, so bubblewrap is left out")
    times: dict[str, list[float]] = {name: [] for name in arms}
    for problem in problems:
        for name, run in arms.items():
            ready[name] = beforehand.get(name, str)(problem.tests)
            time.sleep(GAP)
            times[name].append(timed(run, problem)[0])
    first = median(times["plain exec, unconfined"])
    print(f"n={len(problems)}, all pass, {GAP * 1000:g} ms apart")
    for name, seconds in times.items():
        print(f"{name:34}{percentiles(seconds)}; {median(seconds) / first:.2f} of the first")


def back_to_back(problems: list[Problem]) -> None:
    import numpy as np

    times = np.ones(count := len(problems))  # filled beforehand, so that it does not look like a leak
    before = held()
    for number, problem in enumerate(problems):
        times[number] = timed(check, problem)[0]
    after = held()
    print(f"n={count} back to back: {count / times.sum():.0f} checks/s; {percentiles(times)}")
    for name in before:
        print(f"{name:32}{before[name]:8}{after[name]:8}")
    answers = ({"answer": problem.solution, "tests": problem.tests} for problem in problems)
    seconds, reports = timed(hive.check_many, answers)
    assert all(report.status == "pass" for report in reports)
    print(f"n={count} through check_many: {count / seconds:.0f} checks/s")


def held() -> dict[str, int]:
    time.sleep(0.5)  # for the pool to refill
    parent = psutil.Process(pool().parent.pid)
    found = {"workers": len(parent.children())}
    for name, process in {"host": psutil.Process(), "parent": parent}.items():
        found[f"{name}'s descriptors"] = process.num_fds()
        found[f"{name}'s resident KiB"] = process.memory_info().rss // 1024
    return found


def sandbox(
    humaneval: Path,
    limit: Limit = None,
    count: Annotated[int, Option(min=0, help="Checks back to back.")] = 10_000,
) -> None:
    """A code check against other ways to run code.

    It runs HumanEval's own solutions, some arms unconfined, and then checks them back to back.
    """
    problems = read_humaneval(humaneval, limit)
    first, _ = timed(hive.check, "x = 1", tests="assert x")
    print(f"{hardware()}. The first check, which starts the pool: {first * 1000:.0f} ms")
    command = [*PYTHON, BARE_POOL, problems[0].program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as bare:
        side_by_side(problems, bare)
    if count:
        back_to_back(list(islice(cycle(problems), count)))


def background(tasks: Path, model: Model = MEDIUM, limit: Limit = 16, cap: Cap = 192) -> None:
    """Slow tests beside generation, or between steps."""
    from hive.cascade.background import PATIENCE

    print(hardware())
    for name, delay in DELAYS.items():
        slowed = [replace(task, tests=f"{delay}\n{task.tests}") for task in read_tasks(tasks, limit)]
        seconds = {}
        for when, patience in {"between": None, "beside": PATIENCE}.items():
            with (
                patch("hive.cascade.background.PATIENCE", patience),
                hive.Hive(model, effort="low", repairs=0, max_tokens=budget(cap)) as h,
            ):
                seconds[when], results = timed(list, h.map(slowed))
            print(
                f"{when}: {sum(len(result.attempts) for result in results)} drafts in {seconds[when]:.1f} s"
            )
        print(f"each test {name} for a second: {seconds['beside'] / seconds['between']:.2f} of the time")
