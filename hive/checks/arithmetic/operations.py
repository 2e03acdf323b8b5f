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


def bits(value: Number) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def add(left: Number, right: Number) -> Number:
    if type(right) is not Percent:
        return left + right
    if type(left) is not Percent and left != 1:
        raise ArithmeticError("50 + 10% may be 55 or 50.1")
    return Percent(left + right)


def subtract(left: Number, right: Number) -> Number:
    return add(left, Percent(-right)) if type(right) is Percent else left - right


def divide(left: Number, right: Number) -> Number:
    return Fraction(left, right) if left % right else left // right


def share_of(share: Number, whole: Number) -> Number:
    if type(share) is int:
        raise ArithmeticError("3 of 12 is no product")
    return share * whole


def modulo(left: Number, right: Number) -> Number:
    return _natural(left) % _natural(right)


def power(base: Number, exponent: Number) -> Number:
    if abs(exponent.numerator) * (bits(base) - 1) > MOST_BITS or not (base or exponent):
        raise ArithmeticError("too large, or 0^0")
    if exponent.denominator != 1:
        base = root(base, exponent.denominator)
    raised: Number = base ** abs(exponent.numerator)
    return raised if exponent >= 0 else divide(1, raised)


def root(value: Number, degree: Number) -> Number:
    degree = _natural(degree)
    if not 1 < degree <= MOST_ROOT or bits(value) > MOST_BITS // MOST_ROOT or (value < 0 and degree % 2 == 0):
        raise ArithmeticError("too large, or not real")
    if value <= 0:
        return value and -root(-value, degree)
    scale = value.denominator * 10**ROOT_PLACES
    target = int(value * scale**degree)
    guess = 1 << -(-target.bit_length() // degree)
    while (better := ((degree - 1) * guess + target // guess ** (degree - 1)) // degree) < guess:  # Newton
        guess = better
    return divide(guess, scale)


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
