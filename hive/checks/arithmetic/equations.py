"""Finds the equations whose two sides are whole expressions, and not the ends of something longer."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hive.checks.arithmetic.expression import Expression
from hive.checks.arithmetic.notation import CURRENCY, FRAC, OPERATING, SPACE, TEXT, WORDS, any_word

CODE = re.compile(r"```(?!math|latex).*?(?:```|\Z)|```\w++|`[^`\n]*(?:==|//|[+*-]=)[^`\n]*`", re.DOTALL)
NOTE = re.compile(r"<<([^<>\n]{1,200})>>")

OPENS = r"(?=[-−–(\[]{0,30}+ ?(?:\*\*)?(?:[\d$€£¥₹¼-¾⅐-⅞√∛]|\.\d|sqrt|cbrt|\\(?:\$|left[(\[]|[dtc]?frac|sqrt|[dt]?binom|boxed|mathbf)))"
SIGN = r"(?:=(?<![<>!=:+*/-]=)|≈|\\approx)"
RELATION = re.compile(rf"{SIGN}[ &]*+(?:\n *+(?!\d+[.)] |- ))?{SPACE}{OPENS}")
# What may lie between a side and the sign that follows it, which can open the next line.
GAP = r"(?:[\s&]|\*\*|\\\\|\\[\]\[)(, ]|\$\$|\$(?=\s))"
BRIDGE = re.compile(rf"{GAP}*+")
LAST_CLAUSE = re.compile(rf"(?s:.*)(?:[\n=≈;]|[.,:] |\\[(\[])(?!{GAP}*+\Z)")

# "Half of", "add 2 to" and "3 pens at" make what follows a part of a longer sum. "A total of" does not.
LINKING = any_word("of by to from at for per into between")
LEAD_IN = re.compile(
    r"(?:^[ \t]*+(?:[-*•+] |\d{1,2}[.)] )?|[=≈;→⇒]|[.,:](?= |\*\*)|<<|\\[(\[]|\\(?:quad|approx|implies|[Rr]ightarrow)|[-=]>"
    r"|(?<![\w}] )(?<!\S)\(|(?<=[a-z]{2} )\(|[`\"]"
    rf"|\b(?<!\\)(?:(?:total|sum|cost|profit) of|(?:equals?|comes|amounts|simplifies|up) to"
    rf"|(?!(?i:{OPERATING}|{LINKING}))(?:[A-Za-z'’]{{2,20}}+|I))(?= |\*\*))"
    rf"(?:[ \t&]|\*\*|\$\$|\$(?= |[^\d.]))*+{OPENS}",
    re.MULTILINE,
)
LEAD_OUT = re.compile(
    rf"(?:{SPACE}|\*\*)*+(?:\Z|[\n=≈;&\"`✓✔→⇒)]|[.,:](?![\d.])|\$(?!\d)|>>|[-=]>|\\[\\)\]]|(?<= )\((?![\d$])"
    rf"|\\(?:approx|q?quad|implies|[Rr]ightarrow|end)|(?<= )(?:[A-Za-z]{{2}}|a ))"
)
# The side goes on in words: "3 remainder 2", "2 hours and 30 minutes", "7 and a half", "5 less than".
GOES_ON = re.compile(
    rf"[ ,(]*+(?:\\q?quad *+)?(?:{TEXT} ?\(?)?(?:(?:(?:with|and) (?:an? )?)?(?i:{OPERATING})"
    rf"|(?:with|and) (?:\d++/|\d++ (?:min|sec|inch|ounce|cent|month|left|remain)))|\s*+(?:\\\\[\s&]*+[-+]|\n *[+×] ?\d)"
)


class Equation(NamedTuple):
    left: Expression
    right: Expression
    approximate: bool


def equations_in(text: str) -> Iterator[Equation]:
    """Those of the prose, then those of its `<<a+b=c>>` notes."""
    if "`" in text:
        text = CODE.sub(lambda code: ";" * len(code[0]), text)  # the length is kept, and so are spans
    if "<<" not in text:
        yield from _equations(text, 0, len(text))
        return
    yield from _equations(NOTE.sub(lambda note: " " * len(note[0]), text), 0, len(text))
    for note in NOTE.finditer(text):
        yield from _equations(text, *note.span())


def _equations(text: str, start: int, end: int) -> Iterator[Equation]:
    previous = None
    for relation in RELATION.finditer(text, start, end):
        sign = relation.start()
        if previous and BRIDGE.fullmatch(text, previous.stop, sign):
            left = previous
        else:
            left = _side_before(text, start, sign)
        right = Expression(text, relation.end())
        if left and right.readable and _ends(right):
            yield Equation(left, right, text[sign] != "=")
        elif previous and right.readable and _restates(previous, right) and _ends(right):
            yield Equation(previous, right, text[sign] != "=")
        previous, start = right if right.readable else None, sign


def _side_before(text: str, start: int, sign: int) -> Expression | None:
    if clause := LAST_CLAUSE.match(text, start, sign):
        start = clause.end() - 2
    while lead_in := LEAD_IN.search(text, start, sign):
        side = Expression(text, lead_in.end())
        if side.readable and BRIDGE.fullmatch(text, side.stop, sign):
            return side if side.operators else None
        start = max(side.stop, lead_in.end() + 1)
    return None


def _ends(side: Expression) -> bool:
    return bool(LEAD_OUT.match(side.text, side.stop)) and not GOES_ON.match(side.text, side.stop)


def _restates(previous: Expression, right: Expression) -> bool:
    """True for `Total = 3 * 4` with `Total = 12` on the next line."""
    if right.operators or not previous.operators:
        return False
    text = right.text
    between = text[previous.stop : right.start]
    name = between[BRIDGE.match(between).end() :]
    before = text[max(previous.start - len(name) - 20, 0) : previous.start]
    return len(name) > 2 and before.endswith(name) and bool(re.search(r"(?:^|\n|\\[(\[]|:)[ $]*\Z", before[: -len(name)]))
