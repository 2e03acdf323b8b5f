"""Problems with a real teacher: a task file's `number` tasks, and what a finished hive run served."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

from hive.core.errors import HiveError
from hive.core.kind import kind_of
from hive.core.validate import require
from hive.offline.finished import keyed_results
from hive.offline.router.options import Source
from hive.offline.router.problems import Problem
from hive.offline.scoring import has_numeric_key, is_right


def from_table(source: Source) -> list[Problem]:
    assert source.teacher_run and source.teacher_tasks
    if not (problems := list(_problems_of_run(source.teacher_run, source.teacher_tasks))):
        raise HiveError(f"{source.teacher_run} answered no `number` task that has a key and a plain prompt")
    known = ["mix", *sorted({problem.difficulty for problem in problems if problem.difficulty})]
    require(source.difficulty in known, "difficulty", f"one of {', '.join(known)}", source.difficulty)
    Random(source.seed).shuffle(problems)
    return [problem for problem in problems if source.difficulty in ("mix", problem.difficulty)][
        : source.n_items
    ]


def _problems_of_run(run: Path, path: Path) -> Iterator[Problem]:
    for entry, items in keyed_results(run, path):
        task = entry.task
        if has_numeric_key(entry) and len(task.messages) == 1 and not task.images:
            teacher = sum(is_right(entry, item["answer"] or "") for item in items) / len(items)
            key = kind_of(task).as_value(entry.expect)
            yield Problem(str(task.id), task.question, entry.difficulty, key, teacher)
