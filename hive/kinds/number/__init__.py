"""An answer that is one number."""

import re
from typing import Any

from hive.core.kind import Found, Shortcut
from hive.core.task import Task
from hive.kinds.number.calculation import Calculation
from hive.kinds.number.numerals import number_in
from hive.kinds.number.reading import find_number
from hive.kinds.statements import with_final_answer
from hive.kinds.worked import Worked

ACCOUNTED = re.compile(r"\(\W?[\d.,]+\)|\W?[\d.,]+-")  # (3) and 3- may be how an accountant writes -3


class Number(Worked):
    name = "number"
    instruction = "Solve the problem, showing your work. End your answer with 'Final answer: <number>'."
    asked_for = "final answer"
    ignores_typing = True

    def shortcut(self, task: Task) -> Shortcut | None:
        return None if self.is_asked_for(task) else Calculation.of(task.question)

    def find(self, reply: str, task: Task) -> Found | None:
        return with_final_answer(reply, find_number(reply, task.question))

    def as_value(self, written: Any) -> float | None:
        """Such as `$1,250` or `18 eggs`. `1,5` is ambiguous, and is not guessed at."""
        return None if ACCOUNTED.fullmatch(str(written).strip()) else number_in(str(written))
