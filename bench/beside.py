"""Code tasks with slow tests, checked beside generation and, as the baseline, between its steps.

python bench/beside.py mbpp.jsonl
"""

import argparse
import time
from dataclasses import replace

from common import SMOL, hardware, read_tasks

import hive
from hive.cascade import beside

DELAYS = {
    "waits": "import time\ntime.sleep(1)",
    "computes": "import time\nwhile time.process_time() < 1:\n    pass",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks")
    parser.add_argument("--limit", type=int, default=16)
    arguments = parser.parse_args()
    tasks, patience = read_tasks(arguments.tasks, arguments.limit), beside.PATIENCE
    print(hardware())
    for name, delay in DELAYS.items():
        seconds = []
        for beside.PATIENCE in (None, patience):
            with hive.Hive(f"{SMOL}-360M-Instruct", effort="low", repairs=0, max_tokens=96) as h:
                start = time.perf_counter()
                results = list(h.map(replace(task, tests=f"{delay}\n{task.tests}") for task in tasks))
                seconds.append(time.perf_counter() - start)
            print(f"{sum(len(one.attempts) for one in results)} drafts in {seconds[-1]:.1f} s")
        print(
            f"each test {name} for a second: {seconds[1] / seconds[0]:.2f} of the baseline's time", flush=True
        )


if __name__ == "__main__":
    main()
