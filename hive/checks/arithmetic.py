"""Finds equations between plain numbers, and says which are false.

It reads + - * / ^ and brackets, with exact fractions and never `eval`. It does not read units,
roots or variables, and where a reading is in doubt it says nothing.
"""

import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from hive.core.records import Finding

MOST_CHARACTERS = 400  # in one chain of equations
MOST_DEPTH = 20
MOST_BITS = 4096  # in a power

NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"
CHAIN = re.compile(rf"(?:{NUMBER}|[-+*/^()=% ])+")
TOKEN = re.compile(rf"{NUMBER}|\S")

# Each rewrite keeps the length, so that spans still point into the original text.
REWRITES = [
    (re.compile(pattern, re.DOTALL), replacement)
    for pattern, replacement in [
        (r"```.*?(?:```|\Z)", ";"),  # code is not arithmetic
        (r"(?<![\d)])(?<![\d)] )\*\*|\*\*(?! ?[\d(])", ""),  # bold, as opposed to a power
        (r"\*\*", "^"),
        (r"(?m)^ {0,8}[-*] ", ";"),  # a list's bullet
        (r"\\(?:times|cdot)\b|[×·]|(?<=[\d)] )x(?= \\?\$?[\d(])", "*"),
        (r"\\div\b|÷", "/"),
        (r"[−–]", "-"),
        (r"\\[()\[\]]", ";"),
        (r"\\left|\\right|\\?\$|[€£]", ""),
        (r"\\(?=%)", ""),
        (r"\\[dt]?frac\{([^{}]{1,80})\}\{([^{}]{1,80})\}", r"((\1)/(\2))"),
    ]
]
# What stands before or after a chain, and shows that it is only part of a longer expression.
WORDS = (
    r"of|times|plus|minus|by|than|half|twice|double|over|sqrt|log|ln|sin|cos|tan|choose|x|from|(?<!equal )to"
)
GOES_BEFORE = re.compile(
    rf"(?:(?:\b(?:{WORDS})|\\[a-z]+|[}}\]|!°√π∙⋅±<≤≥≡]|(?<!<)<) *|[\w^_{{]|\d[:,])$", re.I
)
GOES_AFTER = re.compile(
    r"[^\W\d]|[!²³°½¼¾\\{_]|[:,.]\d|\.\.|…| *(?:[\\√π½¼¾±⋅]|(?:[a-z]+ +){1,3}(?:[-+*/] *\d|= )|"
    r"(?:,? *(?:with|and) )?(?:a )?"
    r"(?:r|rem|remainder|of|times|plus|minus|and a half|and \d+/\d+|dozen|hundred|thousand|[mb]illion)\b)",
    re.IGNORECASE,
)
DOUBT = re.compile(
    r"\b(?:false|wrong|incorrect|not|impossible|contradict\w*|mistake|error|if|whether"
    r"|p?mod|modulo|base|binary)\b|n't|[?≠]|\\neq",
    re.IGNORECASE,
)


class Side(NamedTuple):
    text: str
    value: Fraction
    numbers: list[str]


def check_arithmetic(text: str) -> list[Finding] | None:
    """The false equations; None if there was no equation to check."""
    if "=" not in text:
        return None
    plain = text
    for pattern, replacement in REWRITES:
        plain = pattern.sub(lambda found, to=replacement: found.expand(to).rjust(len(found[0])), plain)  # type: ignore[misc]
    equations = [equation for chain in CHAIN.finditer(plain) for equation in _equations(chain)]
    findings = {
        (message := f"{left.text} = {right.text} is false: {left.text} is {_show(left.value)}"): Finding(
            "arithmetic", message, span
        )
        for left, right, span in equations
        if not _agree(left, right)
    }
    return list(findings.values()) if equations else None


def _equations(chain: re.Match[str]) -> Iterator[tuple[Side, Side, tuple[int, int]]]:
    body, text = chain[0].strip(), chain.string
    if "=" not in body or "==" in body or len(body) > MOST_CHARACTERS:
        return
    start = chain.start() + chain[0].index(body)
    before, after = text[max(start - 60, 0) : start], text[start + len(body) :][:60]
    before = before.rpartition("\n")[2]
    if DOUBT.search(before.rpartition(". ")[2] + " " + re.split(r"\n|\. ", after)[0]):
        return
    parts = [(part.start() + start, part[0]) for part in re.finditer(r"[^=]+", body)]
    sides = [_side(part) for _, part in parts]
    # A leading minus may be the rest of an expression that began with a word.
    if sides and not body.startswith("=") and (GOES_BEFORE.search(before) or body.startswith("-")):
        sides[0] = None
    if sides and not body.endswith("=") and GOES_AFTER.match(after):
        sides[-1] = None
    for ((at, part), left), ((next_at, next_part), right) in pairwise(zip(parts, sides, strict=True)):
        if left and right and len(left.numbers) > 1:
            yield left, right, (at + len(part) - len(part.lstrip()), next_at + len(next_part.rstrip()))


def _agree(left: Side, right: Side) -> bool:
    """True for an equation that holds, or that people would write so."""
    readings = {left.value, left.value / 100} if "%" in right.text else {left.value}  # 0.25 * 100 = 25%
    if right.value in readings:
        return True
    if len(right.numbers) > 1:
        running_total = _number(right.numbers[0]) == left.value  # 3 + 4 = 7 * 2 = 14
        rounded = "." in right.text and abs(left.value - right.value) <= abs(left.value) / 50
        return running_total or rounded
    places = len(right.numbers[0].partition(".")[2]) + (2 if "%" in right.text else 0)
    step = Fraction(1, 10**places)
    # Rounded up or down to the places shown; past a few places, people and calculators drift.
    return any(
        (value % step and abs(value - right.value) < step)
        or (places > 3 and abs(value - right.value) < 10 * step)
        for value in readings
    )


def _show(value: Fraction) -> str:
    if value.denominator == 1 or abs(value) > 10**15:
        return str(round(value))
    return f"{float(value):.10g}"


def _number(token: str) -> Fraction:
    return Fraction(token.replace(",", ""))


def _side(text: str) -> Side | None:
    if re.search(r"[-+] *[\d.]+ *%", text):  # 50 + 10% has two meanings
        return None
    tokens = TOKEN.findall(text)
    parser = _Parser(tokens)
    try:
        value = parser.sum(0)
    except (ValueError, ZeroDivisionError):
        return None
    if parser.tokens or max(value.numerator.bit_length(), value.denominator.bit_length()) > MOST_BITS:
        return None
    return Side(" ".join(text.split()), value, [token for token in tokens if token[-1].isdigit()])


class _Parser:
    """Recursive descent that evaluates as it goes. It raises ValueError on what it cannot read."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens = tokens[::-1]

    def take(self, *wanted: str) -> str | None:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in wanted else None

    def sum(self, depth: int) -> Fraction:
        value = self.product(depth)
        while sign := self.take("+", "-"):
            value += self.product(depth) * (1 if sign == "+" else -1)
        return value

    def product(self, depth: int) -> Fraction:
        value, divided = self.power(depth), False
        while operator := self.take("*", "/"):
            if operator == "/" and divided:
                raise ValueError("6 / 1/2 may divide by a half")
            divided = operator == "/"
            value = value / self.power(depth) if divided else value * self.power(depth)
        return value

    def power(self, depth: int) -> Fraction:
        if depth > MOST_DEPTH:
            raise ValueError("too deep")
        if self.take("-"):
            return -self.power(depth + 1)
        base = self.atom(depth)
        if not self.take("^"):
            return base
        exponent = self.power(depth + 1)
        bits = max(base.numerator.bit_length(), base.denominator.bit_length())
        if exponent.denominator != 1 or abs(exponent) * bits > MOST_BITS:
            raise ValueError("a root, or too large")
        return base ** int(exponent)

    def atom(self, depth: int) -> Fraction:
        if self.take("("):
            value = self.sum(depth + 1)
            if not self.take(")"):
                raise ValueError("unclosed")
        else:
            value = _number(self.tokens.pop() if self.tokens else "")
        return value / 100 if self.take("%") else value
