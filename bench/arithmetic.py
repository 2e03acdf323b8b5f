"""How many right answers the arithmetic check rejects, how many wrong ones it catches, and how fast.

The folder holds JSONL files of model output, with `kind`, `prompt`, `answer`, `correct` and, where
people labelled the steps, `steps_clean`. Rules are tuned on one part of the questions only.
"""

import argparse
import re
import statistics
import time
import zlib
from pathlib import Path

from common import hardware, rate

import hive
from hive.offline.rows import read_rows


def read_answers(folder):
    files = {path.stem: [row for _, row in read_rows(path)] for path in sorted(folder.glob("*.jsonl"))}
    return {name: rows for name, rows in files.items() if rows[0]["kind"] != "code"}


def question(row):
    """The same for all spellings of a question."""
    return re.sub(r"[\W_]", "", row["prompt"].lower())


def split(files, part):
    tuning = {
        question(row)
        for rows in files.values()
        for row in rows
        if zlib.crc32(row["prompt"].encode()) % 2 == 0
    }
    wanted = part == "tuning"
    return {name: [r for r in rows if (question(r) in tuning) == wanted] for name, rows in files.items()}


def is_clean(row):
    return row["correct"] and row.get("steps_clean", True)


def timed(answer, kind):
    start = time.perf_counter()
    report = hive.check(answer, kind=kind)
    return report, (time.perf_counter() - start) * 1000


def print_rates(files):
    print("| file | clean, rejected | wrong, caught | not `unknown` | median ms | 99th percentile |")
    every = []
    for name, rows in files.items():
        reports, ms = zip(*(timed(row["answer"], row["kind"]) for row in rows), strict=True)
        failed = [(row, report.status == "fail") for row, report in zip(rows, reports, strict=True)]
        print(
            f"| {name} | {rate([fail for row, fail in failed if is_clean(row)])} "
            f"| {rate([fail for row, fail in failed if not row['correct']])} "
            f"| {statistics.mean(report.status != 'unknown' for report in reports):.0%} "
            f"| {statistics.median(ms):.3f} | {statistics.quantiles(ms, n=100)[-1]:.2f} |"
        )
        every += ms
    print(f"\nmedian of all {len(every):,} checks: {statistics.median(every):.3f} ms")


def print_rejects(files):
    for name, rows in files.items():
        for row in filter(is_clean, rows):
            for finding in hive.check(row["answer"], kind=row["kind"]).findings:
                start, end = finding.span
                around = row["answer"][max(start - 80, 0) : end + 50]
                print(f"{name} {row['id']}: {finding.message}\n    {around!r}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answers", type=Path)
    parser.add_argument("--part", choices=["tuning", "held-out"], default="tuning")
    parser.add_argument("--rejects", action="store_true", help="also list the findings in clean answers")
    args = parser.parse_args()
    files = split(read_answers(args.answers), args.part)

    print(f"{args.part} questions, {hardware()}; brackets hold 95% Wilson intervals")
    print_rates(files)
    if args.rejects:
        print_rejects(files)


if __name__ == "__main__":
    main()
