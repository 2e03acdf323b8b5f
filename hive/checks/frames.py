"""Answer frames: how each kind of answer is asked for, found in a reply, and marked when served."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from hive.checks.choice import find_choice
from hive.checks.json_value import find_json
from hive.checks.number import concluding, find_number
from hive.checks.schema import outline
from hive.checks.solution import find_solution
from hive.checks.statements import FINAL, STATED, after_last, last_box
from hive.core.task import Task

MATHS = re.compile(r"\$(?!\$)([^$]++)\$|\\\(((?:(?!\\[()]).)++)\\\)")


class Found(NamedTuple):
    value: Any
    framed: str  # the reply, with the frame added if it had none; its content is never changed


class Frame(NamedTuple):
    instruction: str
    stated: str  # a pattern: a prompt that matches it has asked for the frame already
    find: Callable[[str, Task], Found | None]


def _with_final_answer(text: str, found: tuple[Any, bool] | None) -> Found | None:
    return found and Found(found[0], text if found[1] else f"{text}\n\nFinal answer: {found[0]}")


def _find_number(text: str, task: Task) -> Found | None:
    return _with_final_answer(text, find_number(text, task.question))


def _find_boxed(text: str, task: Task) -> Found | None:
    if value := last_box(text):
        return Found(value, text)
    statement = after_last(FINAL, text) or after_last(STATED, text)
    maths = MATHS.search(statement)
    value = (maths[1] or maths[2] if maths else re.sub(r"^[\s:*]*", "", statement)).strip(" :*.")
    if not value and (last := concluding(text, task.question)):
        value = _closing_formula(text) or ("" if last.value is None else str(last.value))
    return Found(value, f"{text}\n\n\\boxed{{{value}}}") if value else None


def _closing_formula(text: str) -> str:
    """The right side of a formula that ends the text."""
    formulas = list(MATHS.finditer(text.rpartition("\n")[2]))
    if not formulas or re.search(r"\d", formulas[-1].string[formulas[-1].end() :]):
        return ""
    return (formulas[-1][1] or formulas[-1][2]).rpartition("=")[2].strip()


def _find_choice(text: str, task: Task) -> Found | None:
    return _with_final_answer(text, find_choice(text))


def _find_code(text: str, task: Task) -> Found | None:
    if (code := find_solution(text)) is None:
        return None
    return Found(code, text if "```" in text else f"```python\n{code}\n```")


def _find_json(text: str, task: Task) -> Found | None:
    return Found(*found) if (found := find_json(text, outline(task.schema))) else None


def _find_text(text: str, task: Task) -> Found | None:
    return Found(text, text) if text else None


FRAMES = {
    "number": Frame(
        "Solve the problem, showing your work. End your answer with 'Final answer: <number>'.",
        r"final answer",
        _find_number,
    ),
    "boxed": Frame(
        "Solve the problem, showing your work. Put the final answer in \\boxed{}.", r"\\boxed", _find_boxed
    ),
    "choice": Frame(
        "Answer with the letter of the correct choice.",
        r"\b(the|a|one|single) letter (of|only)\b",
        _find_choice,
    ),
    "code": Frame(
        "Reply with the complete code in one ```python block.", r"```python (code )?block", _find_code
    ),
    "json": Frame("Reply with JSON only.", r"json only", _find_json),
    "text": Frame("Reply with some text.", r"", _find_text),
}
