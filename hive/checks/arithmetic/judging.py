"""Decides whether an equation holds as people mean it, and whether its writer stands by it."""

import re
from fractions import Fraction

from hive.checks.arithmetic.equations import Equation
from hive.checks.arithmetic.expression import Expression, decimal
from hive.checks.arithmetic.operations import Number, Percent
from hive.checks.arithmetic.units import may_convert

DIVIDING = {"divide", "slash", "fraction", "short_fraction", "mixed", "vulgar"}
ROUNDING = DIVIDING | {"root", "cube_root", "percent", "power"}
ROUGHLY = Fraction(1, 100)  # what ≈ allows
DRIFT = Fraction(1, 10**9)  # what a calculator's last digits allow
CUT_SHORT = re.compile(r"\.(?:\d*(?:33|67|66)|\d{2,}[1-46-9]|0\d*[1-46-9]|(?<=3\.)14)$")  # 0.67, 1.414

NEAR = 160  # characters on each side of an equation, in which its writer may disown it
DISOWNED = re.compile(
    r"\b(?:false|wrong|incorrect|impossible|contradict|absurd|mistake|error|typo|invalid|extraneous|oops"
    r"|not (?:true|correct|right|hold|equal|possible|valid|satisf|work|a (?:valid )?solution))"
    r"|n't (?:true|right|correct|hold|work)|≠|\\neq?\b|[✗❌]"
)
SUPPOSED = re.compile(r"\b(?:not|never|whether|suppose|assume|claims?|(?:check|see|test|verify) if)\b|n't|\?|\bif *\W*$")
OTHER_SYSTEM = re.compile(r"mod(?:ulo|ular)?\b|equiv\b|≡|base[- ]?(?:\W{0,2}\d|two|eight)|binary|octal|hexadecimal|clock\b")
SENTENCE_END = re.compile(r"\n|[.!] ")


def is_claim(equation: Equation) -> bool:
    """False for `3 = 3`, and for `20% = 10` or `1/4 = 15 pupils`, which name a share of something."""
    left, right, _ = equation
    if not left.operators:
        return bool(right.operators) and not left.units and not _is_share(right)
    if _is_share(left):
        return not right.units and (abs(right.value) < 1 or type(right.value) is Percent or _is_share(right))
    return True


def holds(equation: Equation) -> bool:
    left, right, _ = equation
    if left.value == right.value:
        return True
    if "modulo" in left.operators:
        return "modulo" in right.operators or right.value < 0
    claimed = [right.value, *(right.steps if _runs_on(right) else ())]
    return any(
        _rounds_to(value, claim, equation) for value in _readings(left, right) for claim in claimed
    ) or may_convert(left, right)


def is_asserted(equation: Equation) -> bool:
    """False if the words around it deny it, only suppose it, or count in another system."""
    text, start, end = equation.left.text, equation.left.start, equation.right.stop
    before, after = text[max(start - NEAR, 0) : start].lower(), text[end : end + NEAR].lower()
    lead, trail = SENTENCE_END.split(before)[-1], SENTENCE_END.split(after, 1)[0]
    return not (
        DISOWNED.search(f"{lead} {after}")
        or SUPPOSED.search(lead)
        or SUPPOSED.search(trail)
        or ("modulo" not in equation.left.operators and OTHER_SYSTEM.search(f"{before} {after}"))
    )


def _is_share(side: Expression) -> bool:
    return len(side.operators) == 1 and side.operators[0] in SHARES and 0 < side.value <= 1


SHARES = {"percent", "slash", "fraction", "vulgar"}


def _runs_on(side: Expression) -> bool:
    """In `3 + 4 = 7 * 2 = 14` the first sign means "and then"."""
    return side.text[side.stop : side.stop + 20].lstrip().startswith(("=", "≈"))


def _readings(left: Expression, right: Expression) -> list[Number]:
    values = [left.value]
    if type(right.value) is Percent or "percent" in right.operators:
        values.append(Fraction(left.value, 100))  # 0.25 * 100 = 25%
    if type(left.value) is Percent or ("percent" in left.operators and "100" in left.numbers):
        values.append(left.value * 100)  # 1/4 * 100% = 25
    if left.text[left.start - 2 : left.start] == "- " and left.steps:
        values += [-left.value, left.value - 2 * left.steps[0]]  # the bullet may be a minus sign
    return values


def _rounds_to(value: Number, claim: Number, equation: Equation) -> bool:
    left, right, approximate = equation
    error, size = abs(value - claim), abs(value)
    if approximate and (error <= size * ROUGHLY or len(right.numbers) > 1 and error <= size / 4):
        return True
    if error <= size * (_slack(left) + (_slack(right) if len(right.numbers) > 1 else 0)):
        return True
    if len(right.numbers) > 1 or set(right.operators) - {"percent"}:
        return not error or (value.denominator > 10**6 and error <= size * DRIFT) or _scientific(right, error)
    digits = right.numbers[0]
    step = _last_place(digits) / (100 if right.operators else 1)
    if value % step == 0 and not approximate:
        return False  # there was nothing to round
    if "." in digits:
        return error < step or (step < Fraction(1, 1000) and error < 10 * step)
    if approximate:
        zeros = len(bare := re.sub(r"\D", "", digits)) - len(bare.rstrip("0"))
        return error < step or error * 2 <= min(step * 10**zeros, size / 2)
    rounding = ROUNDING.intersection(left.operators + right.operators) or "$" in left.units + right.units
    return error < step and bool(rounding)


def _scientific(right: Expression, error: Number) -> bool:
    """True if `right` is like 1.23 * 10^5, and right to the places that it shows."""
    if right.numbers[1:2] != ["10"] or right.operators not in (["times", "power"], ["times", "superscript"]):
        return False
    return error * decimal(right.numbers[0]) < abs(right.value) * _last_place(right.numbers[0])


def _last_place(digits: str) -> Fraction:
    return Fraction(1, 10 ** len(digits.partition(".")[2]))


def _slack(side: Expression) -> Number:
    """The relative error that comes of numbers which look rounded themselves."""
    return sum(_last_place(digits) / decimal(digits) for digits in side.numbers if CUT_SHORT.search(digits))
