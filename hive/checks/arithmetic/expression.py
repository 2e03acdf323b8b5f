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
MOST_NUMBERS = 100

SIGN, POWER, SUFFIX = 5, 6, 7
INFIX: dict[str | None, tuple[int, Callable[[Number, Number], Number]]] = {
    "modulo": (1, do.modulo),
    "plus": (2, do.add),
    "minus": (2, do.subtract),
    "times": (3, mul),
    "beside": (3, mul),
    "of": (3, do.share_of),
    "divide": (3, do.divide),
    "slash": (4, do.divide),  # so that 6 ÷ 1/2 divides by a half
    "power": (POWER, do.power),
}
# Writers disagree on which of these comes first: 6/1/2, 6 / 2(3), 6 / 50% of 8, 8^1/3.
AMBIGUOUS = {("slash", "slash"), ("slash", "beside"), ("divide", "beside"), ("divide", "of")}
NOT_DIGITS = re.compile(r"\D")


class Expression:
    """The longest expression at `start`. If it cannot be read, `readable` is false and `stop` is where."""

    value: Number = 0

    def __init__(self, text: str, start: int) -> None:
        self.text = text
        self.start = self.end = self.stop = start  # `end` leaves out a last unit, and `stop` does not
        self.numbers: list[str] = []  # as they are written
        self.operators: list[str | None] = []
        self.units: list[str] = []
        self.steps: list[Number] = []  # the values that an operator took on its left
        self._next: re.Match[str] | None = None
        try:
            self.value = self._expression(0, 0)
            self.readable = True
        except ArithmeticError:
            self.readable = False

    def _expression(self, floor: int, depth: int) -> Number:
        value, last = self._operand(depth), None
        while token := self._next:
            name = token.lastgroup
            if name not in INFIX:
                if floor >= SUFFIX or (floor >= SIGN and name in ("word", "unit")):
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
            value = operation(value, self._expression(binding - (binding == POWER), depth + 1))
            if do.bits(value) > do.MOST_BITS:
                raise ArithmeticError("too large")
        return value

    def _suffix(self, token: re.Match[str], value: Number) -> Number:
        name, end = token.lastgroup, self.end
        self._pass(token)
        if name in ("word", "unit"):
            self.units.append(token[0])
            self.end = end
            return value
        self.operators.append(name)
        if name == "percent":
            return Percent(value, 100)
        if name == "factorial":
            return do.factorial(value)
        return do.power(value, int(unicodedata.normalize("NFKC", NOT_SUPERSCRIPT.sub("", token[0]))))

    def _operand(self, depth: int) -> Number:
        token = OPERAND.match(self.text, self.stop)
        if not token or depth > MOST_DEPTH or len(self.numbers) >= MOST_NUMBERS:
            raise ArithmeticError("no operand, or too many")
        if token["currency"]:
            self.units.append("$")
        name = token.lastgroup
        if name == "number":
            self._pass(token)
            self.numbers.append(digits := token["digits"])
            value = int(digits) if digits.isdigit() else decimal(digits)
            return value * do.power(10, int(token["exponent"])) if token["exponent"] else value
        self.stop = token.end()
        depth += 1
        if name == "negative":
            return -self._expression(SIGN, depth)
        if name == "bracket":
            value = self._expression(0, depth)
            if not (closer := CLOSER.match(self.text, self.stop)):
                raise ArithmeticError("unclosed")
            self._pass(closer)
            return value
        self.operators.append(name)
        if name == "fraction":
            return do.divide(self._operand(depth), self._operand(depth))
        if name == "binomial":
            return do.choose(self._operand(depth), self._operand(depth))
        if name in ("root", "cube_root"):
            return do.root(self._operand(depth), int(token["degree"] or (2 if name == "root" else 3)))
        self._pass(token)
        self.numbers.append(token[0])
        if name == "vulgar":
            return int(token["units"] or 0) + Fraction(unicodedata.numeric(token["glyph"])).limit_denominator(10)
        part = do.divide(int(token["top"] or token["over"]), int(token["bottom"] or token["under"]))
        if name == "mixed" and part >= 1:
            raise ArithmeticError("2 3/2 may be a product")
        return int(token["whole"] or 0) + part

    def _pass(self, token: re.Match[str]) -> None:
        self.end = self.stop = token.end()
        self._next = OPERATOR.match(self.text, self.stop)


NOT_SUPERSCRIPT = re.compile(r"[^⁰¹²³⁴-⁹]")


def decimal(digits: str) -> Number:
    whole = int(NOT_DIGITS.sub("", digits))
    return do.divide(whole, 10 ** len(digits.partition(".")[2]))
