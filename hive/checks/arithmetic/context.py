"""Says whether the writer claims that an equation is true, from the words around it."""

import re

from hive.checks.arithmetic.equations import Equation
from hive.checks.arithmetic.notation import any_word, either

NEAR = 160  # characters on each side of an equation

UNTRUE = "false|wrong|incorrect|impossible|contradict|absurd|mistake|error|typo|invalid|extraneous|oops"
UNTRUE += r"|wait,|recompute|correction|me correct|fails\b"
TRUE = "true|correct|right|hold|equal|possible|valid|satisf|work|a (?:valid )?solution"
DENIED = re.compile(either(rf"\b(?:{UNTRUE})", f"(?:not|n't) (?:{TRUE})", r"[≠✗❌]|\\neq?\b"))
SUPPOSED = re.compile(
    either(
        r"\b" + any_word("whether suppose assume claims? claimed says wrote"),
        r"\b(?:check|see|test|verify) if\b|\bif\W*$",
        r"\?",
    )
)
NEGATED = re.compile(r"\b(?:not|never)\b|n't")
OTHER_SYSTEM = re.compile(
    either(
        any_word("mod modulo modular equiv binary octal hexadecimal clock xor carry borrow"),
        r"≡|base[- ]?(?:\W{0,2}\d|two|eight)",
    )
)
SENTENCE_END = re.compile(r"\n|[.!] |(?<=\?) ")


def is_asserted(equation: Equation) -> bool:
    """False if the words around it deny it, only suppose it, or count in another system."""
    text, start, end = equation.left.text, equation.left.start, equation.end
    before, after = text[max(start - NEAR, 0) : start].lower(), text[end : end + NEAR].lower()
    lead, trail = SENTENCE_END.split(before)[-1], SENTENCE_END.split(after, 1)[0]
    return not (
        DENIED.search(f"{lead} {after}")
        or SUPPOSED.search(lead)
        or SUPPOSED.search(trail)
        or NEGATED.search(f"{lead.rpartition(': ')[2]} {trail}")  # "Those who did not pass:" is only a label
        or ("modulo" not in equation.left.operators and OTHER_SYSTEM.search(f"{before} {after}"))
    )
