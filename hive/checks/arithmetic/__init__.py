"""Finds false equations in an answer, and a final answer that its own derivation contradicts.

It sees no answer key, so it cannot tell whether the equations were the right ones to write.
Where a reading is in doubt, it says nothing.
"""

from hive.checks.arithmetic.equations import equations_in
from hive.checks.arithmetic.final import differing_answer
from hive.checks.arithmetic.judging import holds
from hive.checks.arithmetic.wording import falsehood, mismatch
from hive.core.records import Finding

MOST_FINDINGS = 10


def check_arithmetic(text: str, final: object = None) -> list[Finding] | None:
    """None if no equation could be checked. `final` is the answer's value: a number, or its LaTeX."""
    judged = [
        (equation, verdict) for equation in equations_in(text) if (verdict := holds(equation)) is not None
    ]
    if not judged:
        return None
    judged.sort(key=lambda pair: pair[0].end)
    spans: dict[str, tuple[int, int]] = {}  # by message, so that a repeated fault is told once
    for equation, verdict in judged:
        if not verdict and len(spans) < MOST_FINDINGS:
            spans.setdefault(falsehood(equation), (equation.left.start, equation.end))
    last = judged[-1][0]
    if not spans and (answer := differing_answer(last, final)):
        spans[mismatch(answer, last)] = (answer.start, answer.end)
    return [Finding("arithmetic", message, span) for message, span in spans.items()]
