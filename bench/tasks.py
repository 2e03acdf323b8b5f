"""Reads published task files, and sets tasks aside for final figures."""

import hashlib
import json
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from hive import Task
from hive.offline.columns import row_id
from hive.offline.rows import read_rows
from hive.offline.taskset import TaskSet

FINAL, USED_BY_TRIALS = 300, 100
WORD_PROBLEMS = Path(__file__).parents[1] / "examples/word-problems.jsonl"

Row = dict[str, Any]


class Problem(NamedTuple):
    id: str
    prompt: str
    solution: str
    tests: str

    @property
    def program(self) -> str:
        return f"{self.solution}\n{self.tests}"


def rows_of(path: Path, limit: int | None = None) -> list[Row]:
    return list(islice(read_rows(path), limit))


def read_tasks(path: Path, limit: int | None) -> list[Task]:
    return list(TaskSet(path, limit).tasks())


def read_humaneval(path: Path, limit: int | None) -> list[Problem]:
    return [
        Problem(
            row["task_id"],
            row["prompt"],
            row["prompt"] + row["canonical_solution"],
            f"{row['test']}\ncheck({row['entry_point']})\n",
        )
        for row in rows_of(path, limit)
    ]


def split(file: Path, folder: Path) -> None:
    """Set 300 tasks aside for final figures.

    Writes NAME-final.jsonl into FOLDER, and the rest as NAME-open.jsonl, for fitting and tuning. The
    final tasks are those whose ids have the lowest hashes; a row with no id has its index, from 0. A
    file's first 100 tasks are never chosen, since quick trials use them.
    """
    rows = rows_of(file)
    ids = [str(index if row_id(row) is None else row_id(row)) for index, row in enumerate(rows)]
    final = set(sorted(ids[USED_BY_TRIALS:], key=lambda name: hashlib.sha256(name.encode()).digest())[:FINAL])
    folder.mkdir(parents=True, exist_ok=True)
    for part, wanted in (("final", True), ("open", False)):
        lines = [json.dumps(row) for row, name in zip(rows, ids, strict=True) if (name in final) == wanted]
        (path := folder / f"{file.stem}-{part}.jsonl").write_text("\n".join(lines) + "\n")
        print(f"{path}: {len(lines)} tasks")
