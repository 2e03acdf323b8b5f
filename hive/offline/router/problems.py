"""A problem, how an answer to it is marked, and the two kinds that are made from a seed."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from hive.checks.arithmetic.expression import Expression
from hive.core.validate import require
from hive.kinds.number.numerals import number_in
from hive.offline.router.options import Source

LEVELS = ("easy", "medium", "hard")
SIZES = {"easy": (3, 9), "medium": (3, 25), "hard": (4, 50)}  # Countdown's count of numbers, and the largest
MOST_TARGET = 999
# Spaced and spelt so that the expression reader finds no fraction, power or unit in them.
SPACED = str.maketrans({sign: f" {sign} " for sign in "+-−*×÷"} | {"/": " ÷ "})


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
    known = ("mix", *LEVELS)
    require(source.difficulty in known, "difficulty", f"one of {', '.join(known)}", source.difficulty)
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
