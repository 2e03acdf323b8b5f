"""Finds false equations in an answer, and a final answer that its own derivation contradicts.

It sees no answer key, so it cannot tell whether the equations were the right ones to write.
Where a reading is in doubt, it says nothing.
"""

import re
from collections.abc import Sequence
from decimal import Context
from fractions import Fraction

from hive.checks.arithmetic.equations import Equation, equations_in
from hive.checks.arithmetic.expression import Expression, Number, Percent, decimal, magnitude
from hive.checks.arithmetic.judging import division_of, holds, is_conversion_factor, unit_words
from hive.checks.arithmetic.notation import NUMBER, either
from hive.core.records import Finding

MOST_FINDINGS = 10
PLAIN_RESULT = re.compile(rf"\\?[$€£]? ?(?P<value>-?{NUMBER})")

MOST_TAIL = 400  # characters, from the last result to the end of the answer

MARKUP = either(r"[\s.,:*#$]", r"\\[()\[\]$]", r"\\boxed\{") + "*+"
MARKER = either(r"(?:the )?(?:final )?answer\b(?: is\b)?", "(?m:^)A:")
FRAME = re.compile(rf"{MARKUP}(?:(?:{MARKER}{MARKUP}){{1,2}}|(?<=#### )|(?<=boxed\{{))", re.IGNORECASE)
NUMBERS = re.compile(NUMBER)

MOST_QUOTED = 100  # characters of a side
MOST_EXACT_DIGITS = 30
ROUNDED_DIGITS = 10


def check_arithmetic(text: str, final: object = None, supplied: Sequence[int] = ()) -> list[Finding] | None:
    """None if no equation could be checked. `final` is the answer's value: a number, or its LaTeX.

    The values that start at `supplied` are hive's own, so their equations could not have failed.
    """
    if not (judged := _judged(text)):
        return None
    spans: dict[str, tuple[int, int]] = {}  # by message, so that a repeated fault is told once
    for equation, verdict in judged:
        if not verdict and len(spans) < MOST_FINDINGS:
            spans.setdefault(_falsehood(equation), (equation.left.start, equation.end))
    last = judged[-1][0]
    if not spans and (answer := _differing_answer(last, final)):
        spans[_mismatch(answer, last)] = (answer.start, answer.end)
    if not spans and all(any(eq.left.end <= at < eq.end for at in supplied) for eq, _ in judged):
        return None
    return [Finding("arithmetic", message, span) for message, span in spans.items()]


def first_correction(text: str) -> tuple[int, int, str] | None:
    """The start, end and true value of the first false equation's result, if that is a plain number."""
    equation = next((equation for equation, verdict in _judged(text) if not verdict), None)
    if not equation or equation.remainder is not None or not equation.left.operators:
        return None
    number = PLAIN_RESULT.fullmatch(text, equation.right.start, equation.right.end)
    return (*number.span("value"), shown(equation.left.value)) if number else None


def _judged(text: str) -> list[tuple[Equation, bool]]:
    verdicts = ((equation, holds(equation)) for equation in equations_in(text))
    judged = sorted((pair for pair in verdicts if pair[1] is not None), key=lambda pair: pair[0].end)
    # A false equation that the writer later states rightly has been corrected.
    corrected = {_written(equation): equation.left.start for equation, held in judged if held}
    return [(eq, bool(held)) for eq, held in judged if held or corrected.get(_written(eq), 0) < eq.end]


def _written(equation: Equation) -> str:
    return equation.left.text[equation.left.start : equation.left.end]


def _differing_answer(last: Equation, final: object) -> Expression | None:
    """The place where the text states `final`, if that contradicts its `last` equation.

    The two are the same quantity only if nothing but the answer's frame comes between them.
    """
    result, text = last.right, last.right.text
    if len(text) - result.stop > MOST_TAIL or last.remainder is not None or not _is_value(result):
        return None
    value = _value_of(final)
    if value is None or _may_express(value, result.value):
        return None
    if not (frame := FRAME.match(text, result.stop)):
        return None
    answer = Expression(text, frame.end())
    same_quantity = (
        answer.readable
        and magnitude(answer.value - value) * 10**9 <= magnitude(value)  # `final` may be a float
        and (not unit_words(result) or unit_words(answer) <= unit_words(result))
    )
    if not same_quantity or _is_built_on(answer, result):
        return None
    earlier = set(map(decimal, NUMBERS.findall(text, 0, result.stop)))
    # A value from further up may have been chosen, and what followed it was a check or a comparison.
    return None if magnitude(value) in earlier or _is_one_step_on(value, result.value, earlier) else answer


def _value_of(final: object) -> Number | None:
    if isinstance(final, int):
        return final
    if isinstance(final, float):
        return Fraction(str(final)) if abs(final) < float("inf") else None
    if isinstance(final, str) and (read := Expression(final, 0)).readable and read.stop == len(final):
        return read.value
    return None


def _is_value(side: Expression) -> bool:
    return side.operators in ([], ["percent"], ["slash"], ["fraction"])


def _may_express(final: Number, result: Number) -> bool:
    """True if `final` may be `result` rounded, without its sign, or in another unit."""
    small, large = sorted((magnitude(final), magnitude(result)))
    if small == large:
        return True
    step = next((10**zeros for zeros in (3, 2, 1) if final % 10**zeros == 0), 1)
    rounded = large - small < (step if final.denominator == 1 else Fraction(1, 10))
    return rounded or not small or is_conversion_factor(Fraction(large, small))


def _is_built_on(answer: Expression, result: Expression) -> bool:
    """True for 1/20 after a result of 20, and for 3/4 after 1/4."""
    return not set(answer.numbers).isdisjoint(result.numbers) or answer.value + result.value == 1


def _is_one_step_on(final: Number, result: Number, earlier: set[Number]) -> bool:
    """True if a last step may have gone unwritten: a root, a last digit, or a sum with an earlier number."""
    links = final - result, result - final, final + result, Fraction(final, result), Fraction(result, final)
    return (
        final in (result**2, result % 10, result % 100) or final**2 == result or not earlier.isdisjoint(links)
    )


def _falsehood(equation: Equation) -> str:
    """The message is quoted to a model, so it is short."""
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


def _mismatch(answer: Expression, equation: Equation) -> str:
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
