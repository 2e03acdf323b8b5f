"""Exact operations. Each raises ArithmeticError where the result is too large, or has two meanings."""

import math
from fractions import Fraction

MOST_BITS = 4096  # in any numerator or denominator
MOST_FACTORIAL = 500
MOST_ROOT = 12
ROOT_PLACES = 40  # an irrational root is the one value that is not exact

Number = int | Fraction  # whole numbers stay `int`, which is many times faster


class Percent(Fraction):
    """A value that was written with a percent sign."""


def magnitude(value: Number) -> Number:
    """`abs`, whose own type does not keep a union."""
    return -value if value.numerator < 0 else value


def bits(value: Number) -> int:
    return (abs(value.numerator) | value.denominator).bit_length()


def bounded(value: Number) -> Number:
    if bits(value) > MOST_BITS:
        raise ArithmeticError("too large")
    return value


def add(left: Number, right: Number) -> Number:
    if type(left) is not Percent and type(right) is not Percent:
        return left + right
    if type(left) is not type(right) and left != 1:
        raise ArithmeticError("50 + 10% may be 55 or 50.1")
    return Percent(left + right)


def subtract(left: Number, right: Number) -> Number:
    return add(left, negate(right))


def negate(value: Number) -> Number:
    return Percent(-value) if type(value) is Percent else -value


def divide(left: Number, right: Number) -> Number:
    return Fraction(left, right) if left % right else left // right


def share_of(share: Number, whole: Number) -> Number:
    if type(share) is int:
        raise ArithmeticError("3 of 12 is no product")
    return share * whole


def modulo(left: Number, right: Number) -> Number:
    return _natural(left) % _natural(right)


def power(base: Number, exponent: Number) -> Number:
    if exponent.denominator != 1:
        base = root(base, exponent.denominator)
    times = abs(exponent.numerator)
    if times * max(bits(base) - 1, 1) > MOST_BITS or not (base or times):
        raise ArithmeticError("too large, or 0^0")
    raised = bounded(base**times)
    return raised if exponent >= 0 else divide(1, raised)


def root(value: Number, degree: int) -> Number:
    if not 1 < degree <= MOST_ROOT or bits(value) * degree > MOST_BITS or (value < 0 and degree % 2 == 0):
        raise ArithmeticError("too large, or not real")
    if value <= 0:
        return value and -root(-value, degree)
    scale = value.denominator * 10**ROOT_PLACES
    target = int(value * scale**degree)
    guess = 1 << -(-target.bit_length() // degree)
    while (better := ((degree - 1) * guess + target // guess ** (degree - 1)) // degree) < guess:  # Newton
        guess = better
    return divide(guess, scale)


def whole_part(value: Number, *, up: bool) -> int:
    if 0 < abs(value - round(value)) * 10 ** (ROOT_PLACES // 2) < 1:
        raise ArithmeticError("a root's last places would decide")
    return math.ceil(value) if up else math.floor(value)


def factorial(value: Number) -> int:
    if value > MOST_FACTORIAL:
        raise ArithmeticError("too large")
    return math.factorial(_natural(value))


def choose(total: Number, taken: Number) -> int:
    total, taken = _natural(total), _natural(taken)
    if min(taken, total - taken) * total.bit_length() > MOST_BITS:
        raise ArithmeticError("too large")
    return math.comb(total, taken)


def _natural(value: Number) -> int:
    if value < 0 or value.denominator != 1:
        raise ArithmeticError("not a natural number")
    return value.numerator
