"""What `--docs` finds, and what that does for a model's answers.

    python bench/docs.py DIR [-m SPEC] [--split tuning]

DIR holds the sources of Python 3.11.2's library reference, as Debian's python3.11-doc has them in
html/_sources/library. The questions, and the line and words that answer each, are model-labelled.
"""

import argparse
import json
import re
import time
from pathlib import Path

from common import hardware, rate

import hive
from hive.retrieval.documents import KEPT, RETRIEVED, Documents

QUESTIONS = Path(__file__).with_name("docs-questions.jsonl")
MOST_TOKENS = 64  # so that copying out the passages does not count as an answer


def has_line(row, passages):
    return any(one.file == row["file"] and one.lines[0] <= row["line"] <= one.lines[1] for one in passages)


def says(row, text):
    return any(re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.IGNORECASE) for words in row["accept"])


def recall(folder, rows):
    start = time.perf_counter()
    documents = Documents(folder, None, lambda *_: None)
    opened = time.perf_counter()
    shown = [documents.passages(row["prompt"]) for row in rows]
    print(f"{opened - start:.1f} s to open, {(time.perf_counter() - opened) / len(rows):.2f} s a question")
    by_words = [documents.retrieved(row["prompt"]) for row in rows]
    reranked = [documents.reranked(row["prompt"], found) for row, found in zip(rows, by_words, strict=True)]
    stages = {
        f"{name}, first {n}": [[passage for _, passage in found[:n]] for found in ranking]
        for name, ranking, counts in (
            ("words", by_words, (1, KEPT, RETRIEVED)),
            ("reranked", reranked, (1, KEPT)),
        )
        for n in counts
    }
    stages[f"pruned, {sum(map(len, shown)) / len(rows):.1f} on average"] = shown
    for name, found in stages.items():
        print(f"{name}: {rate(list(map(has_line, rows, found)))}")


def accuracy(model, folder, rows):
    tasks = [hive.Task(row["prompt"], max_tokens=MOST_TOKENS, extend=False) for row in rows]
    for name, docs in (("without", None), ("with", folder)):
        with hive.Hive(model, docs=docs) as h:
            start = time.perf_counter()
            results = list(h.map(tasks))
            seconds = (time.perf_counter() - start) / len(rows)
        right = [says(row, result.attempts[-1].text) for row, result in zip(rows, results, strict=True)]
        whole = sum(not result.attempts[-1].draft.truncated for result in results)
        print(
            f"{name} documents: {rate(right)}, {whole} ended in time, {seconds:.1f} s a question", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-m", "--model", help="Measure this model's accuracy, in place of recall.")
    parser.add_argument("--split", choices=["tuning", "test"], default="test")
    arguments = parser.parse_args()
    rows = [
        row for row in map(json.loads, QUESTIONS.read_bytes().splitlines()) if row["split"] == arguments.split
    ]
    print(hardware())
    if arguments.model:
        accuracy(arguments.model, arguments.folder, rows)
    else:
        recall(arguments.folder, rows)


if __name__ == "__main__":
    main()
