"""Reads one expression by precedence climbing, and evaluates it on the way. There is no `eval`."""

import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from operator import mul

from hive.checks.arithmetic import operations as do
from hive.checks.arithmetic.notation import CLOSER, OPERAND, OPERATOR
from hive.checks.arithmetic.operations import Number, Percent

MOST_DEPTH = 30
MOST_TOKENS = 200  # numbers, closing brackets and suffixes

MODULO, SUM, PRODUCT, SLASH, SIGN, POWER = range(1, 7)  # how tightly each binds
INFIX: dict[str | None, tuple[int, Callable[[Number, Number], Number]]] = {
    "modulo": (MODULO, do.modulo),
    "plus": (SUM, do.add),
    "minus": (SUM, do.subtract),
    "times": (PRODUCT, mul),
    "beside": (PRODUCT, mul),
    "of": (PRODUCT, do.share_of),
    "divide": (PRODUCT, do.divide),
    "per": (PRODUCT, do.divide),
    "slash": (SLASH, do.divide),  # so that 6 ÷ 1/2 divides by a half
    "power": (POWER, do.power),
}
# Writers disagree on which of these comes first: 6/1/2, 6 / 2(3), 6 / 50% of 8.
AMBIGUOUS = {("slash", "slash"), ("slash", "beside"), ("divide", "beside"), ("divide", "of")}
AMBIGUOUS |= {("divide", "per"), ("per", "per"), ("per", "beside")}
NOT_DIGITS = re.compile(r"\D")


class Expression:
    """The longest expression at `start`. If there is none, `readable` is false and `stop` is past the try."""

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
            value = do.bounded(operation(value, right))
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
            return do.factorial(value)
        return do.power(value, int(unicodedata.normalize("NFKC", token["raised"])))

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
            return value * do.power(10, int(token["exponent"])) if token["exponent"] else value
        self.stop = token.end()
        depth += 1
        if name == "negative":
            return do.negate(self._expression(SIGN, depth))
        if name == "bracket":
            return self._enclosed(depth)
        self.operators.append(name)
        if name in ("floor", "ceiling"):
            return do.whole_part(self._enclosed(depth), up=name == "ceiling")
        if name == "fraction":
            return do.bounded(do.divide(self._operand(depth), self._operand(depth)))
        if name == "binomial":
            return do.choose(self._operand(depth), self._operand(depth))
        if name in ("root", "cube_root"):
            return do.root(self._operand(depth), int(token["degree"] or (2 if name == "root" else 3)))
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
    return do.divide(int(NOT_DIGITS.sub("", digits)), 10 ** len(digits.partition(".")[2]))


def _written_fraction(token: re.Match[str]) -> Number:
    """The value of 2½, 2 1/2, 2\\frac{1}{2} or \\frac12."""
    name = token.lastgroup
    if name == "short_fraction":
        return do.divide(int(token["top"]), int(token["bottom"]))
    if name == "vulgar":
        part: Number = Fraction(unicodedata.numeric(token["glyph"])).limit_denominator(10)
    else:
        part = do.divide(int(token[f"{name}_top"]), int(token[f"{name}_bottom"]))
    if part >= 1:
        raise ArithmeticError("2 3/2 may be a product")
    return int(token[f"{name}_whole"] or 0) + part
