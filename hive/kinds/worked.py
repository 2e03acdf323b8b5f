"""The base of kinds that show their working. A draft is stopped at a false equation, and repaired there."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from hive.checks.arithmetic import first_correction
from hive.checks.repetition import is_looping
from hive.core.kind import Kind, Reply, Token, overlapping, probability
from hive.core.records import Draft, Finding, Report
from hive.core.task import Task
from hive.core.thinking import is_unfinished, reply_of
from hive.kinds.text import with_arithmetic, with_true_sum

NUMBER = re.compile(r"-?\d+")
ANSWERED = re.compile(r"(?i:final answer)[*_ ]*(?::|is:?)[*$\s]*-?\d[\d,./]*[*$]*(?: [a-z]+)?[.*]*\s*\Z")


class Worked(Kind):
    is_comparable = True

    def until(self) -> Callable[[str], bool]:
        return is_over

    def abandoned(self, reply: str) -> Finding | None:
        message = "the answer repeats itself, and does not come to an end."
        return Finding("loop", message) if is_looping(reply) else None

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        return with_arithmetic(report, reply)

    def sureness(self, tokens: Sequence[Token], value: Any) -> float | None:
        """Every number in the working has to be right, and so has the answer. The other words do not."""
        text = "".join(token.text for token in tokens)
        spans = [number.span() for number in NUMBER.finditer(text)]
        if isinstance(value, str) and (start := text.rfind(value)) >= 0:
            spans.append((start, start + len(value)))
        return probability(overlapping(tokens, spans)) if spans else super().sureness(tokens, value)

    def spliced(self, draft: Draft) -> Draft | None:
        return with_true_sum(draft)

    def equals(self, first: Any, second: Any) -> bool:
        from math_verify import parse, verify  # of the `score` extra

        def boxed(value: object) -> Any:
            written = f"{value:.12f}".rstrip("0").rstrip(".") if isinstance(value, float) else value
            return parse(f"\\boxed{{{written}}}")

        return bool(verify(boxed(first), boxed(second)))


def is_over(text: str) -> bool:
    """Whether the working has given its answer, or gone wrong, or begun to loop."""
    if is_unfinished(reply := reply_of(text)):
        return False
    last_line = reply.rstrip().rpartition("\n")[2]
    return bool(ANSWERED.search(reply) or is_looping(reply) or ("=" in last_line and first_correction(reply)))
