"""Finds a final answer that differs from the value which the derivation gave for the same quantity.

The quantity is the same only if nothing but the answer's frame comes between the two.
"""

import re
from fractions import Fraction

from hive.checks.arithmetic.equations import Equation
from hive.checks.arithmetic.expression import Expression, decimal
from hive.checks.arithmetic.notation import NUMBER, either
from hive.checks.arithmetic.operations import Number, magnitude
from hive.checks.arithmetic.units import is_conversion_factor, words_of

MOST_CHARACTERS = 400  # from the last result to the end of the answer

MARKUP = either(r"[\s.,:*#$]", r"\\[()\[\]$]", r"\\boxed\{") + "*+"
MARKER = either(r"(?:the )?(?:final )?answer\b(?: is\b)?", "(?m:^)A:")
FRAME = re.compile(rf"{MARKUP}(?:(?:{MARKER}{MARKUP}){{1,2}}|(?<=#### )|(?<=boxed\{{))", re.IGNORECASE)
NUMBERS = re.compile(NUMBER)


def differing_answer(last: Equation, final: object) -> Expression | None:
    """The place where the text states `final`, if that contradicts its `last` equation."""
    result, text = last.right, last.right.text
    if len(text) - result.stop > MOST_CHARACTERS or last.remainder is not None or not _is_value(result):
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
        and (not words_of(result) or words_of(answer) <= words_of(result))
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
