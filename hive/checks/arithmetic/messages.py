"""Words the findings. They are quoted to a model, so they are short."""

from decimal import Context

from hive.checks.arithmetic.equations import Equation
from hive.checks.arithmetic.expression import Expression
from hive.checks.arithmetic.judging import division_of
from hive.checks.arithmetic.operations import Number, Percent, magnitude

MOST_QUOTED = 100  # characters of a side
MOST_EXACT_DIGITS = 30
ROUNDED_DIGITS = 10


def falsehood(equation: Equation) -> str:
    left, right = equation.left, equation.right
    calculation, claim = _quoted(left, left.stop), _quoted(right, equation.end)
    if equation.remainder is not None and (division := division_of(left)):
        truth = f"{shown(division[0] // division[1])} remainder {shown(division[0] % division[1])}"
    elif not left.operators:  # 46 = 12 * 4
        return f"{calculation} = {claim} is false: {claim} is {shown(right.value)}"
    elif type(right.value) is Percent and (magnitude(left.value) <= 1 or "percent" in left.operators):
        truth = shown(left.value * 100) + "%"
    elif right.operators in (["slash"], ["fraction"]) and left.value.denominator < 10**6:
        truth = str(left.value) if magnitude(left.value) < 10**9 else shown(left.value)
    else:
        truth = shown(left.value)
    return f"{calculation} {'≈' if equation.approximate else '='} {claim} is false: {calculation} is {truth}"


def mismatch(answer: Expression, equation: Equation) -> str:
    left, right = equation.left, equation.right
    derivation = f"{_quoted(left, left.stop)} is {_quoted(right, right.end)}"
    return f"the final answer {shown(answer.value)} differs from the result above: {derivation}"


def shown(value: Number) -> str:
    exact = Context(prec=MOST_EXACT_DIGITS).divide(value.numerator, value.denominator)
    if exact == value:
        return f"{exact:f}" if abs(exact.adjusted()) < MOST_EXACT_DIGITS else f"{exact.normalize():g}"
    return f"{Context(prec=ROUNDED_DIGITS).plus(exact):g}"


def _quoted(side: Expression, end: int) -> str:
    words = " ".join(side.text[side.start : end].replace("\\$", "$").split())
    words = words.removeprefix("**").replace("$ ", "$")
    half = MOST_QUOTED // 2
    return words if len(words) <= MOST_QUOTED else f"{words[:half]} … {words[-half:]}"
