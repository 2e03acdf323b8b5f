"""How often the checks and the latency gate are right. No model runs."""

import json
import os
import re
import subprocess
import sys
import time
import zlib
from collections import Counter, defaultdict
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

import hive
from bench.common import Count, Limit, hardware, percentiles, rate, timed
from bench.tasks import Row, read_humaneval, rows_of
from hive.core.kind import KINDS as READERS
from hive.core.records import Report
from hive.kinds.code.prompt import completed, example_tests

Tuning = Annotated[bool, Option("--tuning", help="Use the questions that rules are tuned on, not the rest.")]

KINDS = ("number", "boxed", "choice", "code", "json")
PIECES = [
    *"0129+-*/^=()[]{}.,:%$!≈√²½×÷−٣ \n\t\r\0`\\\"'",
    *("**", "<<", ">>", "```", "```python\n", "def f(", ">>> ", "</think>", "Final answer: ", "e999", " = "),
    *("\\frac", "\\sqrt[", "\\binom", "\\boxed{", "\\text{", " of ", " mod ", " remainder ", "0.0", "/0"),
    *("12 * 4 = 48. ", "9^999 = 1\n"),
]
GATED_TEST = """
import json, os

SIZE = int(os.environ["SIZE"])
ROWS = json.dumps([{"n": n, "name": str(n)} for n in range(100)])
WORK = {
    "short": lambda: json.loads(ROWS),
    "long": lambda: sum(n * n for n in range(100_000)),
}[os.environ["WORK"]]

def test_work(latency_gate):
    latency_gate(lambda: [WORK() for _ in range(SIZE)])
"""


def is_for_tuning(question: str) -> bool:
    return zlib.crc32(question.encode()) % 2 == 0


def arithmetic(answers: Path, tuning: Tuning = False, rejects: bool = False, limit: Limit = None) -> None:
    """The arithmetic check on labelled answers.

    ANSWERS is a folder of JSONL files with kind, prompt, answer, expect, correct and, where people labelled
    the steps, steps_clean. --rejects lists the findings in clean answers.
    """

    def is_key(row: Row, value: object) -> bool:
        kind = READERS[row["kind"]]
        key = kind.as_value(row["expect"])
        return value is not None and (value == key or kind.equals(key, value))

    def question(row: Row) -> str:  # the same for all spellings
        return re.sub(r"[\W_]", "", row["prompt"].lower())

    files = {path.stem: rows_of(path, limit) for path in sorted(answers.glob("*.jsonl"))}
    files = {name: rows for name, rows in files.items() if rows[0]["kind"] != "code"}
    tuned = {question(row) for rows in files.values() for row in rows if is_for_tuning(row["prompt"])}
    print(hardware())
    print("| file | clean, rejected | wrong, caught | not `unknown` | right, read as the key | unread |")
    times = []
    for name, rows in files.items():
        rejected, caught, judged, read, unread = [], [], [], [], []
        for row in (row for row in rows if (question(row) in tuned) == tuning):
            seconds, report = timed(hive.check, row["answer"], kind=row["kind"], prompt=row["prompt"])
            times.append(seconds)
            judged.append(report.status != "unknown")
            unread.append(report.value is None)
            if row["correct"] and row["expect"] is not None:
                read.append(is_key(row, report.value))
            if not row["correct"]:
                caught.append(report.status == "fail")
            elif row.get("steps_clean", True):
                rejected.append(report.status == "fail")
                for finding in report.findings if rejects else ():
                    start, end = finding.span or (0, 0)
                    around = row["answer"][max(start - 80, 0) : end + 50]
                    print(f"  {row['id']}: {finding.message}\n    {around!r}")
        print(f"| {name} | {' | '.join(map(rate, (rejected, caught, judged, read, unread)))} |")
    print(f"{len(times):,} checks: {percentiles(times)}")


def verdicts(
    humaneval: Path,
    answers: Annotated[
        list[Path] | None, Argument(help="JSONL with id, task_id, answer and correct.")
    ] = None,
    tuning: Tuning = False,
    limit: Limit = None,
) -> None:
    """The code check on HumanEval or HumanEvalPlus.

    It judges the set's own solutions or, given ANSWERS, is compared with their labels.
    """

    def reason(report: Report) -> str:
        return report.error or next((finding.message for finding in report.findings), report.status)

    problems = {problem.id: problem for problem in read_humaneval(humaneval, limit)}
    for path in answers or ():
        rows = [row for row in rows_of(path) if row["task_id"] in problems]
        rows = [row for row in rows if is_for_tuning(row["task_id"]) == tuning]
        reports = hive.check_many(
            {"answer": row["answer"], "prompt": problem.prompt, "tests": problem.tests}
            for row in rows
            for problem in [problems[row["task_id"]]]
        )
        agreed = []
        for row, report in zip(rows, reports, strict=True):
            agreed.append((report.status == "pass") == row["correct"])
            if not agreed[-1]:
                print(f"  {row['id']} ({row['task_id']}) is labelled {row['correct']}: {reason(report)}")
        print(f"{path.name}: {rate(agreed)} agree")
    if not answers:
        own = [{"answer": problem.solution, "tests": problem.tests} for problem in problems.values()]
        # HumanEvalPlus's slowest tests take many seconds in plain Python too.
        reports = hive.check_many(own, timeout=60, memory_mb=4096)
        for name, report in zip(problems, reports, strict=True):
            if report.status != "pass":
                print(f"  {name}: {reason(report)}")
        print(f"own solutions: {rate([report.status == 'pass' for report in reports])} pass")


def schemas(suite: Path, limit: Limit = None) -> None:
    """The JSON check on the JSON-Schema-Test-Suite.

    SUITE is a JSONL file of part, schema, data and valid.
    """
    agreed = defaultdict(list)
    for test in map(json.loads, suite.read_bytes().splitlines()[:limit]):
        status = hive.check(json.dumps(test["data"]), schema=test["schema"]).status
        agreed[test["part"]].append(status == ("pass" if test["valid"] else "fail"))
    for part, results in agreed.items():
        print(f"{part}: {sum(results)} of {len(results)}")


def damaged(texts: list[str], chance: Random) -> str:
    text = chance.choice(texts)
    for _ in range(chance.randint(1, 8)):
        at, other = chance.randint(0, len(text)), chance.choice(texts)
        start = chance.randint(0, len(other))
        piece = chance.choice([chance.choice(PIECES), other[start : start + chance.randint(1, 30)]])
        text = text[:at] + piece * chance.choice([0, 1, 1, 1, 2, 50]) + text[at + chance.choice([0, 1, 9]) :]
    return text


def parsing_seconds(text: str, prompt: str) -> float:
    """In every parser. It raises if any does."""
    start = time.process_time()
    for kind in KINDS:
        report = hive.check(text, kind=kind, prompt=prompt if kind == "choice" else None)
        spans = [finding.span for finding in report.findings if finding.span]
        assert not report.error and all(0 <= a < b <= len(text) for a, b in spans), (kind, text, report)
    example_tests(prompt), completed(prompt, text)
    return time.process_time() - start


def fuzz(answers: Path, count: Count = 50_000, length: Count = 20_000, seed: int = 0) -> None:
    """Look for errors and slow inputs in the parsers.

    It damages the prompts and answers in the folder ANSWERS, and repeats short pieces to --length
    characters. No code is run: with no tests, a code check only finds the solution and parses it.
    """

    def growth(piece: str) -> tuple[float, float, str]:
        texts = [(piece * size)[:size] + " 1 + 1 = 2" for size in (length // 4, length)]
        short, long = (min(parsing_seconds(text, text) for _ in range(2)) for text in texts)
        return long, long / short, piece

    chance = Random(seed)
    rows = [row for path in sorted(answers.glob("*.jsonl")) for row in rows_of(path)]
    texts, prompts = ([row[name] for row in rows] for name in ("answer", "prompt"))
    slowest = max(parsing_seconds(damaged(texts, chance), damaged(prompts, chance)) for _ in range(count))
    print(f"{hardware()}: no error in {count:,} damaged answers; the slowest took {slowest:.3f} s")
    pieces = PIECES + ["".join(chance.choices(PIECES, k=chance.randint(1, 4))) for _ in range(count // 100)]
    print(f"the slowest of {len(pieces)} pieces, each repeated to {length:,} characters (linear is 4 times):")
    for long, ratio, piece in sorted(map(growth, pieces), reverse=True)[:8]:
        print(f"{long:8.3f} s, {ratio:4.1f} times a quarter's: {piece!r}")


def gate_outcome(folder: str, work: str, size: int, *options: str) -> str:
    plugins = ["-p", "hive.latency", "-p", "pytest_benchmark.plugin"]
    variables = os.environ | {"WORK": work, "SIZE": str(size), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q", *plugins, *options]
    run = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if unjudged := re.search(r"(too noisy|too near its limit) to judge", run.stdout):
        return unjudged[1]
    assert run.returncode == 0 or "latency regressed" in run.stdout, run.stdout
    return "failed" if run.returncode else "passed"


def gate(runs: Count = 20, busy: Annotated[int, Option(min=0, help="Busy processes.")] = 2) -> None:
    """The latency gate on unchanged and slower code.

    It runs on a quiet machine, and then beside busy processes. Each run is a fresh pytest, and a ratio
    is recorded under the same load as the runs that it judges.
    """
    print(hardware())
    for work, neighbours in product(("short", "long"), sorted({0, busy})):
        with TemporaryDirectory() as folder, ExitStack() as stack:
            Path(folder, "test_work.py").write_text(GATED_TEST)
            for _ in range(neighbours):
                spinning = subprocess.Popen([sys.executable, "-c", "while True: pass"])
                stack.callback(stack.enter_context(spinning).kill)
            recorded = gate_outcome(folder, work, 2, "--latency-record")
            print(f"{work}, beside {neighbours}: recording {recorded}", flush=True)
            for name, size in (("unchanged", 2), ("1.5 times as slow", 3)) if recorded == "passed" else ():
                counts = Counter(gate_outcome(folder, work, size) for _ in range(runs))
                print(f"  {name}: {dict(counts)}", flush=True)
