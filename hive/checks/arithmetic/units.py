"""Says when units could explain two sides that differ. It knows no unit, and only compares their words."""

import re
from fractions import Fraction

from hive.checks.arithmetic.expression import Expression
from hive.checks.arithmetic.operations import Number, magnitude

FACTORS = (7, 12, 16, 24, 60, 144, 3600, 5280, *(10**zeros for zeros in range(2, 13)))
NAME = re.compile(r"(?<![\\a-z])[a-z]+|[¢°]")

Unit = frozenset[str]  # its words, in the singular


def units_of(side: Expression) -> list[Unit]:
    """One for each number that has one. A currency sign, and a label in brackets, convert nothing."""
    named = (NAME.findall(unit.lower()) for unit in side.units if "(" not in unit)
    return [frozenset(name.removesuffix("s") or name for name in names) for names in named if names]


def words_of(side: Expression) -> Unit:
    return Unit().union(*units_of(side))


def is_conversion_factor(ratio: Fraction) -> bool:
    return any(magnitude(ratio - factor) * 50 < factor for factor in FACTORS)


def may_convert(left: Expression, right: Expression) -> bool:
    if not left.units and not right.units:
        return False
    small, large = sorted((magnitude(left.value), magnitude(right.value)))
    ratio, error = Fraction(large, small or 1), magnitude(left.value - right.value)
    if is_conversion_factor(ratio):  # 25 * 8 = $2
        return True
    if _is_mixed_sum(left, error) or _is_mixed_sum(right, error):  # 1 hour + 30 minutes = 90
        return True
    units, is_multiple = units_of(left), ratio.denominator == 1 and ratio > 1
    if words_of(right) - words_of(left) and len(set(units)) == 1:  # 2 * 5 km = 6.2 miles
        return True
    is_new = words_of(right) - words_of(left) or "$" in set(right.units) - set(left.units)
    # $5 * 2 = 40 quarters; 3 quarters * 2 = $1.50; 3 pairs * 2 = 12
    return is_multiple and bool((left.units and is_new) or (len(units) == 1 and not right.units))


def _is_mixed_sum(side: Expression, error: Number) -> bool:
    """Whether its terms differ in unit. Converting one moves the sum by at least half of that term."""
    units = units_of(side)
    if not units or {"plus", "minus"}.isdisjoint(side.operators):
        return False
    is_uniform = len(set(units)) == 1 and len(units) == len(side.numbers)
    return not is_uniform and 2 * error >= min(map(magnitude, [*side.steps, side.value - side.steps[-1]]))
