"""Reads one expression by precedence climbing, and evaluates it exactly on the way. There is no `eval`.

An operation raises ArithmeticError where its result is too large, or has two meanings.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from operator import mul

from hive.checks.arithmetic.notation import CLOSER, OPERAND, OPERATOR

MOST_BITS = 4096  # in any numerator or denominator
MOST_FACTORIAL = 500
MOST_ROOT = 12
ROOT_PLACES = 40  # an irrational root is the one value that is not exact

Number = int | Fraction  # whole numbers stay `int`, which is many times faster

MOST_DEPTH = 30
MOST_TOKENS = 200  # numbers, closing brackets and suffixes

MODULO, SUM, PRODUCT, SLASH, SIGN, POWER = range(1, 7)  # how tightly each binds
# Writers disagree on which of these comes first: 6/1/2, 6 / 2(3), 6 / 50% of 8.
AMBIGUOUS = {("slash", "slash"), ("slash", "beside"), ("divide", "beside"), ("divide", "of")}
AMBIGUOUS |= {("divide", "per"), ("per", "per"), ("per", "beside")}
NOT_DIGITS = re.compile(r"\D")


class Percent(Fraction):
    """A value that was written with a percent sign."""


def magnitude(value: Number) -> Number:
    """Like `abs`, but mypy knows that the result is a `Number`."""
    return -value if value.numerator < 0 else value


def _bits(value: Number) -> int:
    return (abs(value.numerator) | value.denominator).bit_length()


def _bounded(value: Number) -> Number:
    if _bits(value) > MOST_BITS:
        raise ArithmeticError("too large")
    return value


def _add(left: Number, right: Number) -> Number:
    if type(left) is not Percent and type(right) is not Percent:
        return left + right
    if type(left) is not type(right) and left != 1:
        raise ArithmeticError("50 + 10% may be 55 or 50.1")
    return Percent(left + right)


def _subtract(left: Number, right: Number) -> Number:
    return _add(left, _negate(right))


def _negate(value: Number) -> Number:
    return Percent(-value) if type(value) is Percent else -value


def _divide(left: Number, right: Number) -> Number:
    return Fraction(left, right) if left % right else left // right


def _share_of(share: Number, whole: Number) -> Number:
    if type(share) is int:
        raise ArithmeticError("3 of 12 is no product")
    return share * whole


def _modulo(left: Number, right: Number) -> Number:
    return _natural(left) % _natural(right)


def _power(base: Number, exponent: Number) -> Number:
    if exponent.denominator != 1:
        base = _root(base, exponent.denominator)
    times = abs(exponent.numerator)
    if times * max(_bits(base) - 1, 1) > MOST_BITS or not (base or times):
        raise ArithmeticError("too large, or 0^0")
    raised = _bounded(base**times)
    return raised if exponent >= 0 else _divide(1, raised)


def _root(value: Number, degree: int) -> Number:
    if not 1 < degree <= MOST_ROOT or _bits(value) * degree > MOST_BITS or (value < 0 and degree % 2 == 0):
        raise ArithmeticError("too large, or not real")
    if value <= 0:
        return value and -_root(-value, degree)
    scale = value.denominator * 10**ROOT_PLACES
    target = int(value * scale**degree)
    guess = 1 << -(-target.bit_length() // degree)
    while (better := ((degree - 1) * guess + target // guess ** (degree - 1)) // degree) < guess:  # Newton
        guess = better
    return _divide(guess, scale)


def _whole_part(value: Number, *, up: bool) -> int:
    if 0 < abs(value - round(value)) * 10 ** (ROOT_PLACES // 2) < 1:
        raise ArithmeticError("a root's last places would decide")
    return math.ceil(value) if up else math.floor(value)


def _factorial(value: Number) -> int:
    if value > MOST_FACTORIAL:
        raise ArithmeticError("too large")
    return math.factorial(_natural(value))


def _choose(total: Number, taken: Number) -> int:
    total, taken = _natural(total), _natural(taken)
    if min(taken, total - taken) * total.bit_length() > MOST_BITS:
        raise ArithmeticError("too large")
    return math.comb(total, taken)


def _natural(value: Number) -> int:
    if value < 0 or value.denominator != 1:
        raise ArithmeticError("not a natural number")
    return value.numerator


INFIX: dict[str | None, tuple[int, Callable[[Number, Number], Number]]] = {
    "modulo": (MODULO, _modulo),
    "plus": (SUM, _add),
    "minus": (SUM, _subtract),
    "times": (PRODUCT, mul),
    "beside": (PRODUCT, mul),
    "of": (PRODUCT, _share_of),
    "divide": (PRODUCT, _divide),
    "per": (PRODUCT, _divide),
    "slash": (SLASH, _divide),  # so that 6 ÷ 1/2 divides by a half
    "power": (POWER, _power),
}


class Expression:
    """The longest expression at `start`. If none is `readable`, `stop` is where reading failed."""

    value: Number = 0
    readable = False

    def __init__(self, text: str, start: int) -> None:
        self.text = text
        self.start = self.end = self.stop = start  # `end` leaves out a last unit, and `stop` does not
        self.numbers: list[str] = []  # as they are written
        self.operators: list[str | None] = []
        self.units: list[str] = []
        self.steps: list[Number] = []  # the values that an operator took on its left
        self._next: re.Match[str] | None = None
        self._tokens_left = MOST_TOKENS
        try:
            self.value = self._expression(0, 0)
        except ArithmeticError:
            return
        self.readable = True

    def _expression(self, floor: int, depth: int) -> Number:
        value, last = self._operand(depth), None
        while token := self._next:
            name = token.lastgroup
            if name not in INFIX:
                if floor >= SLASH and name in ("word", "unit"):
                    break
                value = self._suffix(token, value)
                continue
            binding, operation = INFIX[name]
            if binding <= floor:
                break
            self.stop = token.end()
            if (last, name) in AMBIGUOUS:
                raise ArithmeticError("two readings")
            self.operators.append(last := name)
            self.steps.append(value)
            right = self._expression(SIGN if binding == POWER else binding, depth + 1)  # 2^3^2 is 2^9
            value = _bounded(operation(value, right))
        return value

    def _suffix(self, token: re.Match[str], value: Number) -> Number:
        name, end = token.lastgroup, self.end
        self._consume(token)
        if name in ("word", "unit"):
            self.units.append(token[0])
            self.end = end
            return value
        self.operators.append(name)
        if name == "percent":
            return Percent(value, 100)
        if name == "factorial":
            return _factorial(value)
        return _power(value, int(unicodedata.normalize("NFKC", token["raised"])))

    def _operand(self, depth: int) -> Number:
        token = OPERAND.match(self.text, self.stop)
        if not token or depth > MOST_DEPTH:
            raise ArithmeticError("no operand, or too deep")
        if token["currency"]:
            self.units.append("$")
        name = token.lastgroup
        if name == "integer":
            self._consume(token)
            self.numbers.append(digits := token["plain"])
            return int(digits)
        if name == "number":
            self._consume(token)
            self.numbers.append(digits := token["digits"])
            value = decimal(digits)
            return value * _power(10, int(token["exponent"])) if token["exponent"] else value
        self.stop = token.end()
        depth += 1
        if name == "negative":
            return _negate(self._expression(SIGN, depth))
        if name == "bracket":
            return self._enclosed(depth)
        self.operators.append(name)
        if name in ("floor", "ceiling"):
            return _whole_part(self._enclosed(depth), up=name == "ceiling")
        if name == "fraction":
            return _bounded(_divide(self._operand(depth), self._operand(depth)))
        if name == "binomial":
            return _choose(self._operand(depth), self._operand(depth))
        if name in ("root", "cube_root"):
            return _root(self._operand(depth), int(token["degree"] or (2 if name == "root" else 3)))
        self._consume(token)
        self.numbers.append(token[0])
        return _written_fraction(token)

    def _enclosed(self, depth: int) -> Number:
        value = self._expression(0, depth)
        if not (closer := CLOSER.match(self.text, self.stop)):
            raise ArithmeticError("unclosed")
        self._consume(closer)
        return value

    def _consume(self, token: re.Match[str]) -> None:
        self.end = self.stop = stop = token.end()
        self._next = OPERATOR.match(self.text, stop)
        self._tokens_left -= 1
        if self._tokens_left < 0:
            raise ArithmeticError("too long")


def decimal(digits: str) -> Number:
    if digits.isdigit():
        return int(digits)
    return _divide(int(NOT_DIGITS.sub("", digits)), 10 ** len(digits.partition(".")[2]))


def _written_fraction(token: re.Match[str]) -> Number:
    """The value of 2½, 2 1/2, 2\\frac{1}{2} or \\frac12."""
    name = token.lastgroup
    if name == "short_fraction":
        return _divide(int(token["top"]), int(token["bottom"]))
    if name == "vulgar":
        part: Number = Fraction(unicodedata.numeric(token["glyph"])).limit_denominator(10)
    else:
        part = _divide(int(token[f"{name}_top"]), int(token[f"{name}_bottom"]))
    if part >= 1:
        raise ArithmeticError("2 3/2 may be a product")
    return int(token[f"{name}_whole"] or 0) + part
