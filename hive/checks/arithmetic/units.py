"""Says when units could explain two sides that differ. Such an equation is then not judged."""

import re
from fractions import Fraction

from hive.checks.arithmetic.expression import Expression
from hive.checks.arithmetic.operations import magnitude

# Each word is one measure, with its spellings. The measures of a line convert into one another.
FAMILIES = [
    "millisecond second/sec/s minute/min hour/hr/h/mph day week month year decade century/centurie",
    "millimeter/mm centimeter/cm meter/metre/m kilometer/km inch/inche foot/feet/ft yard/yd mile/mi/mph acre",
    "milligram/mg gram/g kilogram/kg ounce/oz pound/lb ton/tonne",
    "milliliter/ml liter/litre/l teaspoon/tsp tablespoon/tbsp ounce/oz cup pint quart gallon",
    "cent/¢/penny/pennie/pence nickel dime quarter dollar/$/€/euro/usd pound",
    "byte kilobyte/kb megabyte/mb gigabyte/gb",
    "degree/°/circ radian",
]
MEASURES = [{word: measure for measure in line.split() for word in measure.split("/")} for line in FAMILIES]
MULTIPLES = {"pair", "couple", "dozen", "hundred", "thousand", "million", "billion", "trillion", "lakh"}
MULTIPLES |= {"crore", "grand", "mil", "quadrillion", "halve", "third", "fourth", "fifth", "eighth", "tenth"}
FACTORS = (7, 12, 16, 24, 60, 100, 144, 1000, 3600, 5280, 10**6, 10**9)
NAME = re.compile(r"(?<![\\a-z])(?!per\b|of\b|an?\b|each\b)[a-z]+|circ|[$€¢°]")


def names(side: Expression) -> set[str]:
    return {name.removesuffix("s") or name for name in NAME.findall(" ".join(side.units).lower())}


def _multiples(side: Expression) -> set[str]:
    found = names(side)
    return found & (MULTIPLES | {"m"} if "$" in found else MULTIPLES)  # $2m


def _is_evenly_scaled(side: Expression) -> bool:
    """Whether a word such as "million" can be set aside: it is on every term of a sum, or on one factor."""
    if not (words := _multiples(side)):
        return True
    scaled = sum(any(word in unit.lower() for word in words) for unit in side.units)
    if {"plus", "minus"}.isdisjoint(side.operators):
        return scaled == 1
    return len(words) == 1 and scaled == len(side.numbers) and set(side.operators) <= {"plus", "minus"}


def is_scaled(side: Expression) -> bool:
    return bool(_multiples(side))


def is_conversion_factor(ratio: Fraction) -> bool:
    return any(magnitude(ratio - factor) * 50 < factor for factor in FACTORS)


def may_convert(left: Expression, right: Expression) -> bool:
    before, after = names(left), names(right)
    if not before and not after:
        return False
    small, large = sorted((magnitude(left.value), magnitude(right.value)))
    ratio = Fraction(large, small or 1)
    adds = "plus" in left.operators or "minus" in left.operators
    every_term_has_a_unit = len(left.units) >= len(left.numbers)
    if _multiples(left) != _multiples(right) or not (_is_evenly_scaled(left) and _is_evenly_scaled(right)):
        return True  # 2 dozen + 3 = 27
    for family in MEASURES:
        old, new = ({family[name] for name in side if name in family} for side in (before, after))
        if (old and new - old) or (len(old) > 1 and adds) or len(new) > 1:
            return True  # 1/2 hour = 30 minutes; 1 hour + 30 minutes = 90 minutes
        if (old != new or len(old) > 1) and is_conversion_factor(ratio):
            return True  # 25 * 8 = $2
    if not before or not after - before:
        return False
    if adds and every_term_has_a_unit:
        # 2 cars + 3 bikes = 14 wheels: such weights move a sum by at least its smallest term.
        smallest = min(map(magnitude, [*left.steps, left.value - left.steps[-1]]))
        return magnitude(right.value - left.value) >= smallest
    return len(left.units) == 1 and ratio.denominator == 1  # 2 * 3 boxes = 72 eggs
