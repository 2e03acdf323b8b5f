"""HumanEval's own solutions through `hive.check`, beside other ways to run them; then back to back."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from common import hardware, humaneval

import hive
from hive.sandbox.pool import pool

GAP = 0.02
PYTHON = [os.path.realpath(sys.executable), "-I", "-S", "-c"]
BUBBLEWRAP = ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev"]
# The least that any pool of processes can do: no confinement, no outcomes, and no looking for cheats.
BARE_POOL = """
import os, sys, typing, math
while True:
    if not os.fork():
        exec(sys.argv[1], {})
        program = os.read(0, 65536) or os._exit(1)
        exec(program, {})
        os.write(1, b"1")
        os._exit(0)
    if os.wait()[1]:
        break
"""


def checked(problem):
    report = hive.check(problem.solution, tests=problem.tests)
    assert report.status == "pass", (problem.id, report)


def side_by_side(problems, bare):
    """The arms take turns at each problem. Only the set's own solutions ever run outside the sandbox."""
    arms = {
        "hive.check, new tests": checked,
        "plain exec, unconfined": lambda one: exec(one.program, {}),
        "a bare warmed worker, unconfined": lambda one: (
            bare.stdin.write(one.program.encode()) and bare.stdout.read(1)
        ),
        "python -I -S -c": lambda one: subprocess.run([*PYTHON, one.program], check=True),
        "hive.check, tests seen before": checked,
    }
    if shutil.which("bwrap"):
        arms["bubblewrap"] = lambda one: subprocess.run([*BUBBLEWRAP, *PYTHON, one.program], check=True)
    else:
        print("bwrap is not installed, so bubblewrap is left out")
    times = {name: [] for name in arms}
    for problem in problems:
        for name, run in arms.items():
            time.sleep(GAP)
            times[name].append(milliseconds(run, problem))
    ours = np.median(times["hive.check, new tests"])
    print(f"n={len(problems)}, all pass, {GAP * 1000:g} ms apart. Median ms, p95 ms, median over the first:")
    for name, one in times.items():
        print(f"{name:34}{np.median(one):8.2f}{np.percentile(one, 95):8.2f}{np.median(one) / ours:8.2f}")


def back_to_back(problems, count):
    times = np.ones(count)
    before = held()
    for number, problem in enumerate(islice(cycle(problems), count)):
        times[number] = milliseconds(checked, problem)
    median, p95, p99 = np.percentile(times, [50, 95, 99])
    rate = count / times.sum() * 1000
    print(
        f"n={count} back to back: {rate:.0f} checks/s; ms: median {median:.2f}, p95 {p95:.2f}, p99 {p99:.2f}"
    )
    for (name, old), new in zip(before.items(), held().values(), strict=True):
        print(f"{name:32}{old:8}{new:8}")
    start = time.perf_counter()
    answers = ({"answer": one.solution, "tests": one.tests} for one in islice(cycle(problems), count))
    assert all(report.status == "pass" for report in hive.check_many(answers))
    print(f"n={count} through check_many: {count / (time.perf_counter() - start):.0f} checks/s")


def held():
    time.sleep(0.5)  # for the pool to refill
    parent = pool().parent.pid
    workers = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    found = {"workers": len(workers)}
    for name, pid in {"host": os.getpid(), "parent": parent}.items():
        found[f"{name}'s descriptors"] = len(list(Path(f"/proc/{pid}/fd").iterdir()))
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        found[f"{name}'s resident KiB"] = pages * os.sysconf("SC_PAGE_SIZE") // 1024
    return found


def milliseconds(run, problem):
    start = time.perf_counter()
    run(problem)
    return (time.perf_counter() - start) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("humaneval", type=Path, help="HumanEval.jsonl.gz")
    parser.add_argument("--count", type=int, default=10_000, help="checks back to back")
    args = parser.parse_args()
    problems = humaneval(args.humaneval)
    first = milliseconds(lambda _: hive.check("x = 1", tests="assert x"), None)
    print(f"{hardware()}. The first check, which starts the pool: {first:.0f} ms")
    command = [*PYTHON, BARE_POOL, problems[0].program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as bare:
        side_by_side(problems, bare)
    if args.count:
        back_to_back(problems, args.count)


if __name__ == "__main__":
    main()
