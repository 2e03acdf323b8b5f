"""Decides whether an equation holds as people mean it: rounded, in other units, or only supposed."""

import re
from fractions import Fraction

from hive.checks.arithmetic.equations import Equation
from hive.checks.arithmetic.expression import Expression, Number, Percent, decimal, magnitude
from hive.checks.arithmetic.notation import any_word, either

DIVISIONS = (["divide"], ["per"], ["slash"], ["fraction"])
SHARES = (["percent"], ["slash"], ["fraction"], ["vulgar"])
RESPELLINGS = [
    (re.compile(r"(?<=\d)(?<!\b0)\.(?=\d{3}\b)"), ""),  # 1.200 + 300 = 1.500
    (re.compile(r"(?<=\d) ?(?=\\[dt]?frac)"), "*"),  # 6 \frac{1}{2} = 3, which is no mixed number
]
RANGE = re.compile(r"\d++[-–]\d++(?![\d.])")

NEAR = 160  # characters on each side of an equation

# A model writes a false equation on purpose to rule a case out, and then says so.
DENIED = re.compile(
    either(
        r"\b(?:false|wrong|incorrect|impossible|contradict|absurd|mistake|invalid|extraneous|fails\b)",
        r"(?:not|n't) (?:true|correct|right|hold|equal|possible|valid|satisf|work|a solution)",
        r"[≠✗❌]|\\neq?\b",
    )
)
# For free text, where hive would otherwise correct "Orwell wrote that 2 + 2 = 5".
REPORTED = re.compile(r"\b" + any_word("whether suppose assume claims? claimed says wrote not never"))
OTHER_SYSTEM = re.compile(either(any_word("mod modulo equiv binary"), r"≡|base[- ]?\W{0,2}\d"))
SENTENCE_END = re.compile(r"\n|[.!] |(?<=\?) ")

DIVIDING = {"divide", "per", "slash", "fraction", "short_fraction", "mixed", "latex_mixed", "vulgar"}
ROUNDED_FREELY = DIVIDING | {"root", "cube_root", "percent", "power", "$"}
FLOAT_ERROR = Fraction(1, 10**9)  # the last digits of a float, or of an irrational root
ROUGHLY = Fraction(1, 100)  # the relative error allowed in 998 ≈ 1003
ESTIMATE = Fraction(1, 4)  # and in 19 * 21 ≈ 20 * 20
ROUNDED = re.compile(r"\.\d*(?:33|67|66)$|\.\d{2,}[1-46-9]$|^3\.14$")  # 0.67, 1.414, not 0.125 or 0.08

UNIT_FACTORS = (7, 12, 16, 24, 60, 144, 3600, 5280, *(10**zeros for zeros in range(2, 13)))
UNIT_WORD = re.compile(r"(?<![\\a-z])[a-z]+|[¢°]")

Unit = frozenset[str]  # its words, in the singular


def holds(equation: Equation) -> bool | None:
    """None if it makes no claim, or is false on one reading and may be true on another."""
    left, right = equation.left, equation.right
    if equation.remainder is not None:
        if not (division := division_of(left)) or right.operators or right.value.denominator != 1:
            return None
        if division[0] == right.value * division[1] + equation.remainder:
            return True
    elif left.value == right.value:
        return True if left.operators or right.operators else None
    elif not _is_claim(left, right):
        return None
    elif any(_rounds_to(value, equation) for value in _readings(left, right)):
        return True
    elif _has_another_meaning(left, right) or _holds_if_respelled(left, right):
        return None
    return False if _is_asserted(equation) else None


def division_of(side: Expression) -> tuple[Number, Number] | None:
    """The two numbers of a side that is only one natural number divided by another."""
    if side.operators not in DIVISIONS or side.value <= 0 or not all(n[-1].isdigit() for n in side.numbers):
        return None
    top, bottom = map(decimal, side.numbers)
    are_whole = top.denominator == bottom.denominator == 1
    return (top, bottom) if are_whole and side.value * bottom == top else None


def _is_claim(left: Expression, right: Expression) -> bool:
    """False for `3 = 4`, and for `20% = 10` or `1/4 = 15 pupils`, which name a share of something."""
    if not left.operators:
        return bool(right.operators) and not left.units and not _is_share(right)
    if _is_share(left):
        return not right.units and (magnitude(right.value) < 1 or type(right.value) is Percent)
    return True


def _is_share(side: Expression) -> bool:
    return side.operators in SHARES and 0 < side.value <= 1


def _readings(left: Expression, right: Expression) -> list[Number]:
    values = [left.value]
    if "percent" in right.operators:
        values.append(Fraction(left.value, 100))  # 0.25 * 100 = 25%
    if type(left.value) is Percent or ("percent" in left.operators and "100" in left.numbers):
        values.append(left.value * 100)  # 1/4 * 100% = 25
    return values


def _holds_if_respelled(left: Expression, right: Expression) -> bool:
    for spelling, other in RESPELLINGS:
        first, second = (spelling.sub(other, side.text[side.start : side.end]) for side in (left, right))
        if Expression(first, 0).value == Expression(second, 0).value != 0:
            return True
    return False


def _has_another_meaning(left: Expression, right: Expression) -> bool:
    text = left.text
    running_total = any(magnitude(step - left.value) < 1 for step in right.steps)  # 3 + 4 = 7 * 2 = 14
    bullet_is_minus = text.endswith("- ", 0, left.start) and right.value in (
        -left.value,
        *(left.value - 2 * first for first in left.steps[:1]),
    )
    is_range = left.value < 0 < right.value and bool(RANGE.fullmatch(text, left.start, left.end))
    is_unsigned = right.value == -left.value > 0 and bool(unit_words(right))  # 500 - 700 = $200 loss
    is_exclaimed = right.operators == ["factorial"] and magnitude(decimal(right.numbers[0]) - left.value) < 1
    is_congruence = "modulo" in left.operators and (
        left.operators[-1] != "modulo" or right.operators or right.value < 0
    )
    meanings = running_total, bullet_is_minus, is_range, is_unsigned, is_exclaimed, is_congruence
    return any(meanings) or _may_convert(left, right)


def _is_asserted(equation: Equation) -> bool:
    """False if it is quoted, supposed, asked or denied, or is not in ordinary numbers."""
    text, start, end = equation.left.text, equation.left.start, equation.end
    before, after = text[max(start - NEAR, 0) : start].lower(), text[end : end + NEAR].lower()
    lead, trail = SENTENCE_END.split(before)[-1], SENTENCE_END.split(after, 1)[0]
    return not (
        (lead.endswith('"') and trail.lstrip(".,").startswith('"'))
        or trail.endswith("?")
        or REPORTED.search(lead.rpartition(": ")[2])
        or DENIED.search(f"{lead} {after}")
        or ("modulo" not in equation.left.operators and OTHER_SYSTEM.search(f"{before} {after}"))
    )


def _rounds_to(value: Number, equation: Equation) -> bool:
    """Whether the right side is `value`, a reading of the left, rounded in a place where people round."""
    left, right = equation.left, equation.right
    error, size = magnitude(value - right.value), magnitude(value)
    if (
        error.denominator * FLOAT_ERROR > 1
        and error <= (min(size, magnitude(right.value)) or 1) * FLOAT_ERROR
    ):
        return True
    calculation = len(right.numbers) > 1 or any(name != "percent" for name in right.operators)
    tolerance = _input_error(left) + (_input_error(right) if calculation else 0)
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


def _input_error(side: Expression) -> Number:
    """The relative error caused by numbers that were already rounded."""
    return sum(_last_place(digits) / decimal(digits) for digits in side.numbers if ROUNDED.search(digits))


def _units_of(side: Expression) -> list[Unit]:
    """One for each number that has one. A currency sign, and a label in brackets, convert nothing."""
    named = (UNIT_WORD.findall(unit.lower()) for unit in side.units if "(" not in unit)
    return [frozenset(name.removesuffix("s") or name for name in names) for names in named if names]


def unit_words(side: Expression) -> Unit:
    return Unit().union(*_units_of(side))


def is_conversion_factor(ratio: Fraction) -> bool:
    return any(magnitude(ratio - factor) * 50 < factor for factor in UNIT_FACTORS)


def _may_convert(left: Expression, right: Expression) -> bool:
    """Whether units could explain why the sides differ. It knows no unit, and only compares their words."""
    if not left.units and not right.units:
        return False
    small, large = sorted((magnitude(left.value), magnitude(right.value)))
    ratio, error = Fraction(large, small or 1), magnitude(left.value - right.value)
    if is_conversion_factor(ratio):  # 25 * 8 = $2
        return True
    if _is_mixed_sum(left, error) or _is_mixed_sum(right, error):  # 1 hour + 30 minutes = 90
        return True
    units, is_multiple = _units_of(left), ratio.denominator == 1 and ratio > 1
    if unit_words(right) - unit_words(left) and len(set(units)) == 1:  # 2 * 5 km = 6.2 miles
        return True
    is_new = unit_words(right) - unit_words(left) or "$" in set(right.units) - set(left.units)
    # $5 * 2 = 40 quarters; 3 quarters * 2 = $1.50; 3 pairs * 2 = 12
    return is_multiple and bool((left.units and is_new) or (len(units) == 1 and not right.units))


def _is_mixed_sum(side: Expression, error: Number) -> bool:
    """Whether its terms differ in unit. Converting one moves the sum by at least half of that term."""
    units = _units_of(side)
    if not units or {"plus", "minus"}.isdisjoint(side.operators):
        return False
    is_uniform = len(set(units)) == 1 and len(units) == len(side.numbers)
    return not is_uniform and 2 * error >= min(map(magnitude, [*side.steps, side.value - side.steps[-1]]))
