"""Feeds the parsers of model text with spliced and damaged real answers, looking for errors and slow inputs.

No code is run: with no tests, a code check only finds the solution and parses it.
"""

import argparse
import random
import time
from pathlib import Path

from common import hardware

import hive
from hive.kinds.code.prompt import completed, example_tests
from hive.offline.rows import read_rows

KINDS = ("number", "boxed", "choice", "code", "json")
PIECES = [
    *"0129+-*/^=()[]{}.,:%$!≈√²½×÷−٣ \n\t\r\0`\\\"'",
    *("**", "<<", ">>", "```", "```python\n", "def f(", ">>> ", "</think>", "Final answer: ", "e999", " = "),
    *("\\frac", "\\sqrt[", "\\binom", "\\boxed{", "\\text{", " of ", " mod ", " remainder ", "0.0", "/0"),
    *("12 * 4 = 48. ", "9^999 = 1\n"),
]
LENGTH = 20_000


def damaged(texts, chance):
    text = chance.choice(texts)
    for _ in range(chance.randint(1, 8)):
        at, other = chance.randint(0, len(text)), chance.choice(texts)
        start = chance.randint(0, len(other))
        piece = chance.choice([chance.choice(PIECES), other[start : start + chance.randint(1, 30)]])
        text = text[:at] + piece * chance.choice([0, 1, 1, 1, 2, 50]) + text[at + chance.choice([0, 1, 9]) :]
    return text


def seconds(text, prompt):
    """In every parser. It raises if one does."""
    start = time.process_time()
    for kind in KINDS:
        report = hive.check(text, kind=kind, prompt=prompt if kind == "choice" else None)
        spans = [finding.span for finding in report.findings if finding.span]
        assert not report.error and all(0 <= a < b <= len(text) for a, b in spans), (kind, text, report)
    example_tests(prompt), completed(prompt, text)
    return time.process_time() - start


def growth(piece):
    """The time for a repeated piece, and that over the time for a quarter as much. Linear is 4."""
    texts = [(piece * length)[:length] + " 1 + 1 = 2" for length in (LENGTH // 4, LENGTH)]
    short, long = (min(seconds(text, text) for _ in range(2)) for text in texts)
    return long, long / short, piece


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("answers", type=Path, help="a folder of JSONL files with prompt and answer")
    parser.add_argument("--count", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    chance = random.Random(args.seed)
    rows = [row for path in sorted(args.answers.glob("*.jsonl")) for _, row in read_rows(path)]
    answers, prompts = ([row[name] for row in rows] for name in ("answer", "prompt"))
    slowest = max(seconds(damaged(answers, chance), damaged(prompts, chance)) for _ in range(args.count))
    print(f"{hardware()}: no error in {args.count:,} damaged answers; the slowest took {slowest:.3f} s")
    pieces = ["".join(chance.choices(PIECES, k=chance.randint(1, 4))) for _ in range(args.count // 100)]
    print(f"the slowest of {len(PIECES + pieces)} pieces, each repeated to {LENGTH:,} characters:")
    for long, ratio, piece in sorted(map(growth, PIECES + pieces), reverse=True)[:8]:
        print(f"{long:8.3f} s, {ratio:4.1f} times a quarter's: {piece!r}")


if __name__ == "__main__":
    main()
