"""Decides whether an equation holds as people mean it."""

import re
from fractions import Fraction

from hive.checks.arithmetic.context import is_asserted
from hive.checks.arithmetic.equations import Equation
from hive.checks.arithmetic.expression import Expression, decimal
from hive.checks.arithmetic.operations import Number, Percent, magnitude
from hive.checks.arithmetic.rounding import rounds_to
from hive.checks.arithmetic.units import may_convert, words_of

DIVISIONS = (["divide"], ["per"], ["slash"], ["fraction"])
SHARES = (["percent"], ["slash"], ["fraction"], ["vulgar"])
RESPELLINGS = [
    (re.compile(r"(?<=\d)(?<!\b0)\.(?=\d{3}\b)"), ""),  # 1.200 + 300 = 1.500
    (re.compile(r"(?<=\d) ?(?=\\[dt]?frac)"), "*"),  # 6 \frac{1}{2} = 3, which is no mixed number
]
RANGE = re.compile(r"\d++[-–]\d++(?![\d.])")


def holds(equation: Equation) -> bool | None:
    """None if it makes no claim, or is false on one reading and may be true on another."""
    left, right = equation.left, equation.right
    if equation.remainder is not None:
        if not (division := division_of(left)) or right.operators or right.value.denominator != 1:
            return None
        if division[0] == right.value * division[1] + equation.remainder:
            return True
    elif left.value == right.value:
        return True if left.operators or right.operators else None
    elif not _is_claim(left, right):
        return None
    elif any(rounds_to(value, equation) for value in _readings(left, right)):
        return True
    elif _has_another_meaning(left, right) or _holds_if_respelled(left, right):
        return None
    return False if is_asserted(equation) else None


def division_of(side: Expression) -> tuple[Number, Number] | None:
    """The two numbers of a side that is only one natural number divided by another."""
    if side.operators not in DIVISIONS or side.value <= 0 or not all(n[-1].isdigit() for n in side.numbers):
        return None
    top, bottom = map(decimal, side.numbers)
    are_whole = top.denominator == bottom.denominator == 1
    return (top, bottom) if are_whole and side.value * bottom == top else None


def _is_claim(left: Expression, right: Expression) -> bool:
    """False for `3 = 4`, and for `20% = 10` or `1/4 = 15 pupils`, which name a share of something."""
    if not left.operators:
        return bool(right.operators) and not left.units and not _is_share(right)
    if _is_share(left):
        return not right.units and (magnitude(right.value) < 1 or type(right.value) is Percent)
    return True


def _is_share(side: Expression) -> bool:
    return side.operators in SHARES and 0 < side.value <= 1


def _readings(left: Expression, right: Expression) -> list[Number]:
    values = [left.value]
    if "percent" in right.operators:
        values.append(Fraction(left.value, 100))  # 0.25 * 100 = 25%
    if type(left.value) is Percent or ("percent" in left.operators and "100" in left.numbers):
        values.append(left.value * 100)  # 1/4 * 100% = 25
    return values


def _holds_if_respelled(left: Expression, right: Expression) -> bool:
    for spelling, other in RESPELLINGS:
        first, second = (spelling.sub(other, side.text[side.start : side.end]) for side in (left, right))
        if Expression(first, 0).value == Expression(second, 0).value != 0:
            return True
    return False


def _has_another_meaning(left: Expression, right: Expression) -> bool:
    text = left.text
    running_total = any(magnitude(step - left.value) < 1 for step in right.steps)  # 3 + 4 = 7 * 2 = 14
    bullet_is_minus = text.endswith("- ", 0, left.start) and right.value in (
        -left.value,
        *(left.value - 2 * first for first in left.steps[:1]),
    )
    is_range = left.value < 0 < right.value and bool(RANGE.fullmatch(text, left.start, left.end))
    is_unsigned = right.value == -left.value > 0 and bool(words_of(right))  # 500 - 700 = $200 loss
    is_exclaimed = right.operators == ["factorial"] and magnitude(decimal(right.numbers[0]) - left.value) < 1
    is_congruence = "modulo" in left.operators and (
        left.operators[-1] != "modulo" or right.operators or right.value < 0
    )
    meanings = running_total, bullet_is_minus, is_range, is_unsigned, is_exclaimed, is_congruence
    return any(meanings) or may_convert(left, right)
