"""The environment's problems, made from a seed or read from a finished run, and how an answer is marked."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from hive.checks.arithmetic.expression import Expression
from hive.core.errors import HiveError
from hive.core.kind import kind_of
from hive.core.validate import require
from hive.kinds.numerals import number_in
from hive.offline.finished import keyed_results
from hive.offline.scoring import has_numeric_key, is_right

MOST_ITEMS = 100_000
LEVELS = ("easy", "medium", "hard")
SIZES = {"easy": (3, 9), "medium": (3, 25), "hard": (4, 50)}  # Countdown's count of numbers, and the largest
MOST_TARGET = 999
# Spaced and spelt so that the expression reader finds no fraction, power or unit in them.
SPACED = str.maketrans({sign: f" {sign} " for sign in "+-−*×÷"} | {"/": " ÷ "})

Share = Annotated[float, Field(ge=0, le=1)]


class Source(BaseModel):
    """Which problems there are, and how well the teacher answers them."""

    dataset_source: Literal["synthetic", "countdown", "table"] = "synthetic"
    n_items: int = Field(90, ge=1, le=MOST_ITEMS)
    seed: int = 0
    difficulty: str = "mix"
    oracle_acc: Share = 1.0
    teacher_run: Path | None = None
    teacher_tasks: Path | None = None

    @model_validator(mode="after")
    def _has_one_teacher(self) -> Self:
        is_table = self.dataset_source == "table"
        if not is_table == bool(self.teacher_run) == bool(self.teacher_tasks):
            raise ValueError("dataset_source table, teacher_run and teacher_tasks go together")
        if is_table and self.oracle_acc != 1:
            raise ValueError("oracle_acc is for a simulated teacher, and a table has a real one")
        return self

    def require_difficulty(self, levels: Iterable[str]) -> None:
        known = ("mix", *levels)
        require(self.difficulty in known, "difficulty", f"one of {', '.join(known)}", self.difficulty)


@dataclass(frozen=True)
class Problem:
    id: str
    question: str
    difficulty: str | None
    key: float
    teacher: float  # the chance that an escalation gets the right answer
    numbers: tuple[int, ...] = ()  # in Countdown, what the key must be made of

    def is_solved_by(self, answer: str) -> bool:
        if self.numbers:
            return self._is_made_by(answer.partition("=")[0])
        stated = number_in(answer.rpartition("=")[2])
        return stated is not None and math.isclose(stated, self.key, rel_tol=0, abs_tol=1e-6)

    def _is_made_by(self, written: str) -> bool:
        if not re.fullmatch(r"[0-9+\-−*×/÷() ]+", written):
            return False
        read = Expression(text := " ".join(written.translate(SPACED).split()), 0)
        return (
            read.readable
            and read.stop == len(text)
            and set(read.operators) <= {"plus", "minus", "times", "divide"}
            and sorted(read.numbers) == sorted(map(str, self.numbers))
            and read.value == self.key
        )


def generated(source: Source) -> Iterator[Problem]:
    """Each problem has a seed of its own, so a larger set begins with the smaller one."""
    source.require_difficulty(LEVELS)
    make = _countdown if source.dataset_source == "countdown" else _arithmetic
    for n in range(source.n_items):
        level = LEVELS[n % len(LEVELS)] if source.difficulty == "mix" else source.difficulty
        question, key, numbers = make(Random(name := f"{source.seed}/{level}/{n}"), level)
        yield Problem(name, question, level, key, source.oracle_acc, numbers)


def _arithmetic(random: Random, level: str) -> tuple[str, int, tuple[int, ...]]:
    def number(digits: int) -> int:
        return random.randrange(10 ** (digits - 1) + 1, 10**digits)

    if level == "easy":
        start = str(value := number(2))
    else:
        a, b = (number(2), number(1)) if level == "medium" else (number(3), number(2))
        start, value = f"{a} * {b}", a * b
    last = number(3 if level == "hard" else 2)
    sign = random.choice("+-") if last < value else "+"
    return f"What is {start} {sign} {last}?", value + last if sign == "+" else value - last, ()


def _countdown(random: Random, level: str) -> tuple[str, int, tuple[int, ...]]:
    """The target is what the numbers come to when they are joined at random, so there is a solution."""
    count, largest = SIZES[level]
    while True:
        numbers = [random.randint(1, largest) for _ in range(count)]
        values = numbers.copy()
        while len(values) > 1:
            low, high = sorted(values.pop(random.randrange(len(values))) for _ in range(2))
            results = [high + low, high - low, high * low, 0 if high % low else high // low]
            values.append(random.choice([result for result in results if result]))
        if (target := values[0]) <= MOST_TARGET:
            question = (
                f"Make {target} from the numbers {', '.join(map(str, numbers))}. "
                "Use each number exactly once, with + - * / and brackets."
            )
            return question, target, tuple(numbers)


def from_table(source: Source) -> list[Problem]:
    """With a real teacher: a task file's `number` tasks, and what a finished hive run served."""
    assert source.teacher_run and source.teacher_tasks
    if not (problems := list(_problems_of_run(source.teacher_run, source.teacher_tasks))):
        raise HiveError(f"{source.teacher_run} answered no `number` task that has a key and a plain prompt")
    source.require_difficulty(sorted({problem.difficulty for problem in problems if problem.difficulty}))
    Random(source.seed).shuffle(problems)
    wanted = [problem for problem in problems if source.difficulty in ("mix", problem.difficulty)]
    return wanted[: source.n_items]


def _problems_of_run(run: Path, path: Path) -> Iterator[Problem]:
    for entry, items in keyed_results(run, path):
        task = entry.task
        if has_numeric_key(entry) and len(task.messages) == 1 and not task.images:
            teacher = sum(is_right(entry, item["answer"] or "") for item in items) / len(items)
            key = kind_of(task).as_value(entry.expect)
            yield Problem(str(task.id), task.question, entry.difficulty, key, teacher)
