"""Says whether a written value is the true one, rounded in a place where people round."""

import re
from fractions import Fraction

from hive.checks.arithmetic.equations import Equation
from hive.checks.arithmetic.expression import Expression, decimal
from hive.checks.arithmetic.operations import Number, magnitude

DIVIDING = {"divide", "per", "slash", "fraction", "short_fraction", "mixed", "latex_mixed", "vulgar"}
ROUNDED_FREELY = DIVIDING | {"root", "cube_root", "percent", "power", "$"}
DRIFT = Fraction(1, 10**9)  # the last digits of a float, or of an irrational root
ROUGHLY = Fraction(1, 100)  # 998 ≈ 1003
ESTIMATE = Fraction(1, 4)  # 19 * 21 ≈ 20 * 20
CUT_SHORT = re.compile(r"\.\d*(?:33|67|66)$|\.\d{2,}[1-46-9]$|^3\.14$")  # 0.67, 1.414, not 0.125 or 0.08


def rounds_to(value: Number, equation: Equation) -> bool:
    """`value` is a reading of the left side."""
    left, right = equation.left, equation.right
    error, size = magnitude(value - right.value), magnitude(value)
    if error.denominator * DRIFT > 1 and error <= (min(size, magnitude(right.value)) or 1) * DRIFT:
        return True
    calculation = len(right.numbers) > 1 or any(name != "percent" for name in right.operators)
    tolerance = _slack(left) + (_slack(right) if calculation else 0)
    if equation.approximate:
        tolerance += ESTIMATE if calculation else ROUGHLY
    if error <= size * tolerance:
        return True
    return _is_scientific(right, error) if calculation else _is_right_to_its_places(value, equation)


def _is_right_to_its_places(value: Number, equation: Equation) -> bool:
    """Up or down, since boxes are rounded up and long decimals are cut off."""
    left, right = equation.left, equation.right
    digits, error = right.numbers[0], magnitude(value - right.value)
    written = decimal(digits)
    scale = Fraction(magnitude(right.value), written) if written else 1  # for 5% and 5e3
    place = _last_place(digits) * scale
    if equation.approximate and "." not in digits:
        bare = re.sub(r"\D", "", digits)
        zeros: int = 10 ** (len(bare) - len(bare.rstrip("0")))
        return error < place or 4 * error <= min(2 * place * zeros, magnitude(value))  # 1,234 ≈ 1,200
    if value % place == 0:
        return False  # there was nothing to round
    if _last_place(digits) < Fraction(1, 1000):
        return error < place * 10  # long decimals drift
    marks = [*left.operators, *right.operators, *left.units, *right.units]
    if ROUNDED_FREELY.isdisjoint(marks):  # a product of decimals is rounded to the nearest, or cut off
        return 2 * error <= place or ("." in digits and 0 < magnitude(value) - magnitude(right.value) < place)
    return error < place


def _is_scientific(right: Expression, error: Number) -> bool:
    """True if `right` is like 1.23 * 10^5, and right to the places that it shows."""
    if right.numbers[1:2] != ["10"] or right.operators not in (["times", "power"], ["times", "superscript"]):
        return False
    return error * decimal(right.numbers[0]) < magnitude(right.value) * _last_place(right.numbers[0])


def _last_place(digits: str) -> Fraction:
    return Fraction(1, 10 ** len(digits.partition(".")[2]))


def _slack(side: Expression) -> Number:
    """The relative error that comes of numbers which look rounded themselves."""
    return sum(_last_place(digits) / decimal(digits) for digits in side.numbers if CUT_SHORT.search(digits))
