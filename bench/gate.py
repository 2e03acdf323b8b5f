"""How often the latency gate is right, on a quiet machine and beside busy processes.

Each run is a fresh pytest. A ratio is recorded under the same load as the runs that it judges.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from common import hardware

PROJECT = """
import json, os, time
import hive

SIZE = int(os.environ["SIZE"])
ROWS = json.dumps([{"n": n, "name": str(n)} for n in range(100)])
WORK = {
    "short": lambda: json.loads(ROWS),
    "long": lambda: sum(n * n for n in range(100_000)),
    "sleeping": lambda: time.sleep(0.001),
    "sandboxed": lambda: hive.check("def f(): return 1", tests="assert f() == 1"),
}[os.environ["WORK"]]

def test_work(latency_gate):
    latency_gate(lambda: [WORK() for _ in range(SIZE)])
"""
SIZES = {"unchanged": 2, "1.5 times as slow": 3}


@contextmanager
def busy(count):
    neighbours = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()


def outcome(folder, work, size, *options):
    plugins = ["-p", "hive.latency", "-p", "pytest_benchmark.plugin"]
    variables = os.environ | {"WORK": work, "SIZE": str(size), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", *plugins, *options]
    run = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if "too noisy to judge" in run.stdout:
        return "too noisy"
    assert run.returncode == 0 or "latency regressed" in run.stdout, run.stdout
    return "failed" if run.returncode else "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="+", choices=["short", "long", "sleeping", "sandboxed"])
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--busy", type=int, nargs="+", default=[0, 2], help="counts of busy processes")
    args = parser.parse_args()
    print(hardware())
    for work in args.work:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "test_work.py").write_text(PROJECT)
            for count in args.busy:
                with busy(count):
                    recorded = outcome(folder, work, SIZES["unchanged"], "--latency-record")
                    print(f"{work}, beside {count}: recording {recorded}", flush=True)
                    for name, size in SIZES.items() if Path(folder, "latency-ratios.json").exists() else ():
                        counts = Counter(outcome(folder, work, size) for _ in range(args.runs))
                        print(f"  {name}: {dict(counts)}", flush=True)


if __name__ == "__main__":
    main()
