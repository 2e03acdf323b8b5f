"""Says whether the writer claims that an equation is true."""

import re

from hive.checks.arithmetic.equations import Equation
from hive.checks.arithmetic.notation import any_word, either

NEAR = 160  # characters on each side of an equation

# A solver writes a false equation on purpose to rule a case out, and then says so.
DENIED = re.compile(
    either(
        r"\b(?:false|wrong|incorrect|impossible|contradict|absurd|mistake|invalid|extraneous|fails\b)",
        r"(?:not|n't) (?:true|correct|right|hold|equal|possible|valid|satisf|work|a solution)",
        r"[≠✗❌]|\\neq?\b",
    )
)
# Worked answers do without this. In free text, hive would rewrite "Orwell wrote that 2 + 2 = 5".
REPORTED = re.compile(r"\b" + any_word("whether suppose assume claims? claimed says wrote not never"))
OTHER_SYSTEM = re.compile(either(any_word("mod modulo equiv binary"), r"≡|base[- ]?\W{0,2}\d"))
SENTENCE_END = re.compile(r"\n|[.!] |(?<=\?) ")


def is_asserted(equation: Equation) -> bool:
    """False if it is quoted, supposed, asked or denied, or is not in ordinary numbers."""
    text, start, end = equation.left.text, equation.left.start, equation.end
    before, after = text[max(start - NEAR, 0) : start].lower(), text[end : end + NEAR].lower()
    lead, trail = SENTENCE_END.split(before)[-1], SENTENCE_END.split(after, 1)[0]
    return not (
        (lead.endswith('"') and trail.lstrip(".,").startswith('"'))
        or trail.endswith("?")
        or REPORTED.search(lead.rpartition(": ")[2])
        or DENIED.search(f"{lead} {after}")
        or ("modulo" not in equation.left.operators and OTHER_SYSTEM.search(f"{before} {after}"))
    )
