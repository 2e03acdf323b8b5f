"""An answer that is a formula, in LaTeX."""

import re
from typing import Any

from hive.core.kind import Found
from hive.core.task import Task
from hive.kinds.number import unframed_number
from hive.kinds.statements import last_box, statements
from hive.kinds.worked import Worked

MATHS = re.compile(r"\$(?!\$)([^$]++)\$|\\\(((?:(?!\\[()]).)++)\\\)")
STYLE = re.compile(r"\s|\\(?:left|right)\b|\\[,;!]|(?<=\\)[dt](?=frac)")


class Boxed(Worked):
    name = "boxed"
    instruction = "Solve the problem, showing your work. Put the final answer in \\boxed{}."
    asked_for = r"\\boxed"

    def find(self, reply: str, task: Task) -> Found | None:
        if value := last_box(reply):
            return Found(value, reply)
        statement = next((one.text for one in statements(reply) if one.marker), "")
        maths = MATHS.search(statement)
        value = (maths[1] or maths[2] if maths else re.sub(r"^[\s:*]*", "", statement)).strip(" :*.")
        value = value or (_closing_formula(reply) if "=" in reply else "")
        if not value and (number := unframed_number(reply, task.question)) is not None:
            value = str(number)
        return Found(value, f"{reply}\n\n\\boxed{{{value}}}") if value else None

    def canonical(self, value: Any) -> str:
        return STYLE.sub("", str(value))


def _closing_formula(text: str) -> str:
    """The right side of a formula that ends the text."""
    formulas = list(MATHS.finditer(text.rpartition("\n")[2]))
    if not formulas or re.search(r"\d", formulas[-1].string[formulas[-1].end() :]):
        return ""
    return (formulas[-1][1] or formulas[-1][2]).rpartition("=")[2].strip()
