"""Makes the rows that the shipped judges are fitted and tested on."""

import json
import random
from collections import defaultdict
from pathlib import Path
from typing import Annotated

from typer import Argument

EACH = {"gsm8k-chat": 2, "gsm8k-openai": 1}  # answers to a question


def judge_rows(
    answers: Annotated[Path, Argument(help="A folder of labelled answers.")],
    questions: Annotated[Path, Argument(help="GSM8K's test set.")],
    out: Path,
) -> None:
    """Writes others.jsonl, a random few answers to each question, and own.jsonl, the other questions."""
    chance, chosen = random.Random(0), defaultdict(list)
    for name, count in EACH.items():
        by_question = defaultdict(list)
        for row in map(json.loads, (answers / f"{name}.jsonl").read_text().splitlines()):
            own = {name: row[name] for name in ("id", "kind", "prompt", "answer", "correct")}
            by_question[_bare(row["prompt"])].append(own | {"id": f"{name}:{row['id']}"})
        for question, rows in by_question.items():
            chosen[question] += chance.sample(rows, count)
    rest = [
        {"id": f"gsm8k-{number}", **row}
        for number, row in enumerate(map(json.loads, questions.read_text().splitlines()))
        if _bare(row["question"]) not in chosen
    ]
    # In a random order, so that the first so many are a fair sample.
    others = [row for rows in chance.sample([*chosen.values()], len(chosen)) for row in rows]
    out.mkdir(parents=True, exist_ok=True)
    for name, rows in {"others": others, "own": chance.sample(rest, len(rest))}.items():
        (out / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def _bare(question: str) -> str:
    return " ".join(question.split())
