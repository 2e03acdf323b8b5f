"""The code check's verdicts: on a set's own solutions, or against the labels of models' answers to it."""

import argparse
import zlib
from pathlib import Path

from common import humaneval, rate

import hive
from hive.offline.rows import read_rows

TIMEOUT = 60  # HumanEvalPlus's slowest tests take many seconds in plain Python too


def own_solutions(problems):
    answers = [{"answer": one.solution, "tests": one.tests} for one in problems]
    reports = hive.check_many(answers, timeout=TIMEOUT, memory_mb=4096)
    for problem, report in zip(problems, reports, strict=True):
        if report.status != "pass":
            print(f"  {problem.id}: {reason(report)}")
    print(f"own solutions: {sum(report.status == 'pass' for report in reports)} of {len(reports)} pass")


def agreement(path, problems, half):
    by_id = {problem.id: problem for problem in problems}
    rows = [row for _, row in read_rows(path)]
    rows = [row for row in rows if zlib.crc32(row["task_id"].encode()) % 2 == (half == "held-out")]
    asked = [by_id[row["task_id"]] for row in rows]
    reports = hive.check_many(
        {"answer": row["answer"], "prompt": one.prompt, "tests": one.tests}
        for row, one in zip(rows, asked, strict=True)
    )
    agreed = [(report.status == "pass") == row["correct"] for row, report in zip(rows, reports, strict=True)]
    for row, report, same in zip(rows, reports, agreed, strict=True):
        if not same:
            print(f"  {row['id']} ({row['task_id']}) is labelled {row['correct']}: {reason(report)}")
    print(f"{path.name}, {half} half: {rate(agreed)} agree")


def reason(report):
    return report.error or next((finding.message for finding in report.findings), report.status)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("humaneval", type=Path, help="HumanEval, or HumanEvalPlus in the same format")
    parser.add_argument("answers", type=Path, nargs="*", help="JSONL with id, task_id, answer and correct")
    parser.add_argument("--half", choices=["tuning", "held-out"], default="held-out", help="of the questions")
    args = parser.parse_args()
    problems = humaneval(args.humaneval)
    for path in args.answers:
        agreement(path, problems, args.half)
    if not args.answers:
        own_solutions(problems)


if __name__ == "__main__":
    main()
