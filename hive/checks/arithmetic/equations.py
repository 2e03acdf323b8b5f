"""Finds the equations whose two sides are whole expressions, and not the ends of something longer."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hive.checks.arithmetic.expression import Expression, Number, decimal
from hive.checks.arithmetic.notation import (
    BINOM,
    BOLD,
    FRAC,
    MINUS,
    NUMBER,
    OPERATING,
    SPACE,
    TEXT,
    VULGAR,
    either,
)

FENCED_CODE = r"```(?!math|latex).*?(?:```|\Z)"
FENCED_MATHS = r"```(?P<maths>.*?)(?:```|\Z)"
INLINE_CODE = r"`(?=[^`\n]{0,200}?(?:==|//|\^|[+*-]=))[^`\n]{0,200}+`"
CODE = re.compile(either(FENCED_CODE, FENCED_MATHS, INLINE_CODE), re.DOTALL)
OTHER_SPACE = re.compile(r"(?<!\d)[^\S\0-\x7f]|[^\S\0-\x7f](?!\d)")  # between digits, one groups them
NOTE = re.compile(r"<<[^<>\n]{1,200}+>>")

FIRST_OPERAND = either(
    rf"[\d$€£¥₹√∛⌊⌈]|\.\d|{VULGAR}|sqrt|cbrt", rf"{FRAC}|{BINOM}|\\(?:\$|left|lfloor|lceil|sqrt|boxed|mathbf)"
)
OPENS = rf"(?=(?:{MINUS}|[(\[] ?){{0,30}}+(?:{BOLD})?{FIRST_OPERAND})"
SIGN = either("=(?<![<>!=:+*/-]=)", "≈", r"\\approx")
NEXT_LINE = r"\n *+(?!\d+[.)] |- )"  # but not the next item of a list
RELATION = re.compile(rf"{SIGN}[ &]*+(?:{NEXT_LINE})?{SPACE}{OPENS}")

# What may lie between a side and the sign that follows it, which can open the next line.
GAP = either(r"[\s&]", BOLD, r"\\[\\\]\[)(, ]", r"\$\$", r"\$(?=\s)") + "{0,100}+"
BRIDGE = re.compile(GAP)
LAST_CLAUSE = re.compile(rf"(?s:.*)(?:[\n=≈;]|[.,:] |\\[(\[])(?!{GAP}\Z)")
LAST_DIGIT = re.compile(r"(?s:.*)\d")

THEREFORE = either("[→⇒]|[-=]>", r"\\(?:q?quad|implies|[Rr]ightarrow)")
PROSE = rf"(?!(?i:{OPERATING}))(?:[A-Za-z'’]{{2,20}}+|I)"
# The sum began earlier: "half of 10 + 2", "add 2 to 3 * 4", "3 pens at $2 + $1".
GOES_BACK = re.compile(rf"(?:\b{OPERATING} of|\d (?:[a-z]++ )?(?!is|so|as)[a-z]{{2}}) \Z", re.IGNORECASE)
LEAD_IN = re.compile(
    either(
        rf"\b(?<!\\){PROSE}(?= |{BOLD})",
        r"(?m:^)[ \t]*+(?:[-*•+] |\d{1,2}[.)] )?",  # a line, after its bullet
        rf"[=≈;`\"]|\\approx|<<|\\[(\[]|{THEREFORE}",
        rf"[.,:?](?= |{BOLD})(?!(?<=\d,) \d{{3}})",  # punctuation, but not that of 14, 400
        r"(?<![\w}] )(?<!\S)\(|(?<=[a-z]{2} )\(",  # a bracket that opens an aside
    )
    + rf"(?:[ \t&]|{BOLD}|\$\$|\$(?![\d.])){{0,100}}+{OPENS}"
)
LEAD_OUT = re.compile(
    rf"(?:{SPACE}{BOLD})?{SPACE}"
    + either(
        r"[\n=≈;&\"`✓✔)]|[.,:](?![\d.])|\Z",
        r"\$(?!\d)|>>|\\[\\)\]]|\\end|\\approx",  # the end of a formula
        THEREFORE,
        r"(?<= )(?:[A-Za-z]{2}|a |\((?=[^\w\\]?(?!sqrt)[A-Za-z]{2}|a |I |\\text|[✓✔]))",  # prose
    )
)
GOES_ON = re.compile(
    either(
        rf"[ ,(]*+(?:\\q?quad *+)?(?:{TEXT} ?\(?)?"
        + either(
            rf"(?:(?:with|and) (?:an? )?)?(?i:{OPERATING})",  # 7 and a half, 5 less than
            r"(?i:[ap]\.?m)\b",  # 11 + 3 = 2 PM
            r"(?:with|and) \d++(?:/| [a-z]{3})",  # 2 hours and 30 minutes
        ),
        r"\s*+\\\\[\s&]*+[-+]| *+\n *+[+×] ?\d",  # on the next line
    )
)
REMAINDER = re.compile(
    rf"[ ,(]*+{SPACE}(?:{TEXT} ?)?(?:(?:with|and) )?(?:a )?(?:remainder(?: of)?|rem\.?|[Rr])"
    rf" ?\}}?{SPACE}(?P<rest>{NUMBER})(?![\w/^]| ?[-+*×=])"
)
NAME_STARTS = re.compile(r"(?:\A|[\n:]|\\[(\[])[ $]*\Z")


class Equation(NamedTuple):
    left: Expression
    right: Expression
    end: int
    approximate: bool = False
    remainder: Number | None = None


def equations_in(text: str) -> Iterator[Equation]:
    """Those of the prose, then those of its `<<a+b=c>>` notes."""
    if not text.isascii():
        text = OTHER_SPACE.sub(" ", text)
    if "`" in text:
        text = CODE.sub(_without_code, text)
    prose = NOTE.sub(lambda note: " " * len(note[0]), text)  # lengths are kept, and so are spans
    yield from _equations(prose, 0, len(prose))
    for note in NOTE.finditer(text):
        yield from _equations(text, *note.span())


def _without_code(code: re.Match[str]) -> str:
    return code[0] if code["maths"] else ";" * len(code[0])


def _equations(text: str, start: int, end: int) -> Iterator[Equation]:
    previous = None
    for relation in RELATION.finditer(text, start, end):
        sign, right = relation.start(), Expression(text, relation.end())
        if right.readable and (left := _left_side(previous, right, start, sign)):
            if rest := REMAINDER.match(text, right.stop):
                yield Equation(left, right, rest.end(), remainder=decimal(rest["rest"]))
            elif LEAD_OUT.match(text, right.stop) and not GOES_ON.match(text, right.stop):
                yield Equation(left, right, right.end, approximate=text[sign] != "=")
        previous, start = right if right.readable else None, sign


def _left_side(previous: Expression | None, right: Expression, start: int, sign: int) -> Expression | None:
    text = right.text
    if previous and (BRIDGE.fullmatch(text, previous.stop, sign) or _restates(previous, right)):
        return previous
    if clause := LAST_CLAUSE.match(text, start, sign):
        start = max(clause.end() - 2, 0)  # the clause's own mark may be the lead-in
    digit = LAST_DIGIT.match(text, start, sign)
    while digit and start < digit.end() and (lead_in := LEAD_IN.search(text, start, sign)):
        side = Expression(text, lead_in.end())
        if side.readable and BRIDGE.fullmatch(text, side.stop, sign):
            is_part = GOES_BACK.search(text, max(side.start - 30, 0), side.start)
            return side if side.operators and not is_part else None
        start = max(side.stop, lead_in.end() + 1)
    return None


def _restates(previous: Expression, right: Expression) -> bool:
    """True for `Total = 3 * 4` with `Total = 12` on the next line."""
    if right.operators or not previous.operators:
        return False
    text, bridge = right.text, BRIDGE.match(right.text, previous.stop)
    name = text[bridge.end() if bridge else previous.stop : right.start]
    at = previous.start - len(name)
    return at >= 0 and text.startswith(name, at) and bool(NAME_STARTS.search(text, max(at - 20, 0), at))
