"""Finds false equations in an answer, and a final answer that its own derivation contradicts.

It sees no answer key, so it cannot tell whether the equations were the right ones to write.
Where a reading is in doubt, it says nothing.
"""

import re
from collections.abc import Sequence

from hive.checks.arithmetic.equations import Equation, equations_in
from hive.checks.arithmetic.final import differing_answer
from hive.checks.arithmetic.judging import holds
from hive.checks.arithmetic.messages import falsehood, mismatch, shown
from hive.checks.arithmetic.notation import NUMBER
from hive.core.records import Finding

MOST_FINDINGS = 10
PLAIN_RESULT = re.compile(rf"\\?[$€£]? ?(?P<value>-?{NUMBER})")


def check_arithmetic(text: str, final: object = None, supplied: Sequence[int] = ()) -> list[Finding] | None:
    """None if no equation could be checked. `final` is the answer's value: a number, or its LaTeX.

    The values that start at `supplied` are hive's own, so their equations could not have failed.
    """
    if not (judged := _judged(text)):
        return None
    spans: dict[str, tuple[int, int]] = {}  # by message, so that a repeated fault is told once
    for equation, verdict in judged:
        if not verdict and len(spans) < MOST_FINDINGS:
            spans.setdefault(falsehood(equation), (equation.left.start, equation.end))
    last = judged[-1][0]
    if not spans and (answer := differing_answer(last, final)):
        spans[mismatch(answer, last)] = (answer.start, answer.end)
    if not spans and all(any(eq.left.end <= at < eq.end for at in supplied) for eq, _ in judged):
        return None
    return [Finding("arithmetic", message, span) for message, span in spans.items()]


def first_correction(text: str) -> tuple[int, int, str] | None:
    """The start, end and true value of the first false equation's result, if that is a plain number."""
    equation = next((equation for equation, verdict in _judged(text) if not verdict), None)
    if not equation or equation.remainder is not None or not equation.left.operators:
        return None
    number = PLAIN_RESULT.fullmatch(text, equation.right.start, equation.right.end)
    return (*number.span("value"), shown(equation.left.value)) if number else None


def _judged(text: str) -> list[tuple[Equation, bool]]:
    verdicts = ((equation, holds(equation)) for equation in equations_in(text))
    judged = sorted((pair for pair in verdicts if pair[1] is not None), key=lambda pair: pair[0].end)
    # A false equation that the writer later states rightly has been corrected.
    corrected = {_written(equation): equation.left.start for equation, held in judged if held}
    return [(eq, bool(held)) for eq, held in judged if held or corrected.get(_written(eq), 0) < eq.end]


def _written(equation: Equation) -> str:
    return equation.left.text[equation.left.start : equation.left.end]
