"""Answer frames: how each kind of answer is asked for, found in a reply, and marked when served."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from hive.checks.json_value import find_json
from hive.checks.solution import find_solution


class Found(NamedTuple):
    value: Any
    framed: str  # the reply, with the frame added if it had none; its content is never changed


class Frame(NamedTuple):
    instruction: str
    stated: str  # a pattern: a prompt that matches it has asked for the frame already
    find: Callable[[str], Found | None]


DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,30}(?!\d)|\d{1,100})(?:\.\d{1,100})?|\.\d{1,100}"
NUMBER = re.compile(
    rf"(?<![\w.])(?P<sign>(?<![)%])-)?[$€£]?(?:(?P<whole>\d{{1,9}}) (?=\d+/\d))?"
    rf"(?P<top>(?:{DIGITS})(?:e[-+]?\d\d?\b)?)(?:/(?P<bottom>\d{{1,100}}))?(?!\d)(?: (?P<scale>[mb]illion))?"
)
SCALES = {None: 1, "million": 10**6, "billion": 10**9}
SPELLINGS = {"{,}": ",", "\\,": ",", "\\$": "$", "−": "-", "–": "-"}
LATEX_FRACTION = re.compile(r"(-?)\\[dt]?frac\{(-?\d+)\}\{(\d+)\}")
# "To get the final answer, subtract 3" announces nothing: a marker ends in a colon, "is" or its line.
# Each opens with a set of characters, which `re` finds several times faster than anything else.
FINAL = re.compile(
    r"[Ff#](?i:(?<=f)inal answer(?:[*_ ]*(?:[:=]|$)|(?: \w+){0,5}? is\b)|(?<=^#)###(?= *[-$]?[\d,.]+ *$))",
    re.MULTILINE,
)
STATED = re.compile(r'[Aa](?<![\w/].)(?i:nswer(?: is\b|[*"]*:|>))')
LINE = re.compile(r"[^\n]+")


def numbers_in(text: str, backwards: bool = False) -> Iterator[int | float]:
    lines = text.split("\n")
    for line in reversed(lines) if backwards else lines:
        for spelling, plain in SPELLINGS.items():
            line = line.replace(spelling, plain)
        found = list(NUMBER.finditer(LATEX_FRACTION.sub(r" \1\2/\3", line)))
        for one in reversed(found) if backwards else found:
            top = one["top"].replace(",", "")
            value = int(top) if top.isdigit() else Fraction(top)
            if bottom := int(one["bottom"] or 1):
                value = int(one["whole"] or 0) + (value if bottom == 1 else Fraction(value, bottom))
                value *= SCALES[one["scale"]] * (-1 if one["sign"] else 1)
                yield int(value) if value.denominator == 1 else float(value)


def _after_last(marker: re.Pattern[str], text: str) -> str:
    """The first line with any content after the last marker, unless it opens a list of steps."""
    ends = [found.end() for found in marker.finditer(text)]
    lines = (line[0] for line in LINE.finditer(text, ends[-1])) if ends else ()
    statement = next((line for line in lines if re.search(r"\w", line)), "")
    return "" if re.match(r"\W*(1[.)] +\W*[A-Z]|Step 1)", statement) else statement


def _stated_number(statement: str) -> int | float | None:
    """The number that a statement gives: boxed, bold, after `=` or "is", or else its first."""
    if not statement:
        return None
    sentence = re.split(r"[.;,]\s|\s\((?=[^()]*=)", statement, maxsplit=1)[0]
    places = [
        last_box(statement) or "",
        sentence.rpartition("=")[2] if "=" in sentence else "",
        *re.findall(r"\*\*(\W?\d[^*]{0,40})\*\*", sentence),
        re.split(r"\b(?:is|are|was|be)\b", sentence)[-1] if re.match(r"\W*[A-Za-z]", sentence) else "",
        statement,
    ]
    return next((number for place in places if place for number in numbers_in(place)), None)


def _find_number(text: str) -> Found | None:
    if (value := _stated_number(_after_last(FINAL, text))) is not None:
        return Found(value, text)
    value = _stated_number(last_box(text) or "")
    if value is None and (value := _stated_number(_after_last(STATED, text))) is None:
        value = next(numbers_in(text, backwards=True), None)
    return None if value is None else Found(value, f"{text}\n\nFinal answer: {value}")


def last_box(text: str) -> str | None:
    if (start := text.rfind("\\boxed{")) < 0:
        return None
    depth, start = 0, start + len("\\boxed")
    for brace in re.compile(r"\\.|[{}]").finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return text[start + 1 : brace.start()].strip()
    return None


def _find_boxed(text: str) -> Found | None:
    if value := last_box(text):
        return Found(value, text)
    statement = _after_last(FINAL, text) or _after_last(STATED, text)
    maths = re.search(r"\$+([^$]+)\$|\\\((.+?)\\\)", statement)
    value = (maths[1] or maths[2] if maths else re.sub(r"^[\s:*]*", "", statement)).strip(" :*.")
    value = value or str(next(numbers_in(text, backwards=True), ""))
    return Found(value, f"{text}\n\n\\boxed{{{value}}}") if value else None


# "A" and "I" are words too, so before a lower-case word they are letters only in "A is", "A because".
LETTER = (
    r"(?<![\w'’])(?![AI] (?!is\b|because\b|since\b)[a-z])([A-Z])(?![\w'’-]|\.\w)"
    r"(?!\W{0,3} is(?: not\b|n't| wrong| incorrect| false))"
)
# "I, for one" and "A, B and C are wrong" open with letters, and choose none.
NO_CHOICE = re.compile(
    r"I, |(?:[A-Z](?:,|,? and) ){1,25}[A-Z] are (?:all |both )?(?:wrong|incorrect|false|not)"
)
LEADING_LETTER = re.compile(rf"\W*(?:(?i:option|choice|letter|text)\W+)?(?:{LETTER}|([a-z])(?:\)|\W*$))")
CONCLUDED = re.compile(r"\b(?i:so|thus|therefore|hence|think),? (?:it is |it's )?[*(]*([A-Z])[)*.!]*\Z")
NAMED_LETTER = re.compile(
    rf"\b(?i:option|choice|letter|is|pick|choose)\b[ :*(\"']{{1,6}}{LETTER}|\({LETTER}\)|^([A-Z])[.)] "
    r"|\b([A-Z]) is (?:the )?(?:right|correct)",
    re.MULTILINE,
)


def choice_statements(text: str) -> list[str]:
    return [_after_last(FINAL, text), last_box(text) or "", _after_last(STATED, text)]


def _find_choice(text: str) -> Found | None:
    for statement in choice_statements(text):
        if found := LEADING_LETTER.match(statement):
            return Found((found[1] or found[2]).upper(), text)
    if found := CONCLUDED.search(text):
        return Found(found[1], text)
    # A reply that goes through the options has not chosen the first.
    listed = set(re.findall(r"^[A-Z](?=[.)] )|(?<=\bOption )[A-Z]\b", text, re.MULTILINE))
    if len(listed) < 2 and not NO_CHOICE.match(text) and (found := LEADING_LETTER.match(text)):
        return Found((found[1] or found[2]).upper(), text)
    named = {"".join(groups) for groups in NAMED_LETTER.findall(text)}
    return Found(letter := named.pop(), f"{text}\n\nFinal answer: {letter}") if len(named) == 1 else None


def _find_code(text: str) -> Found | None:
    if (code := find_solution(text)) is None:
        return None
    return Found(code, text if "```" in text else f"```python\n{code}\n```")


def _find_json(text: str) -> Found | None:
    return Found(*found) if (found := find_json(text)) else None


FRAMES = {
    "number": Frame(
        "Solve the problem, showing your work. End your answer with 'Final answer: <number>'.",
        r"final answer",
        _find_number,
    ),
    "boxed": Frame(
        "Solve the problem, showing your work. Put the final answer in \\boxed{}.", r"\\boxed", _find_boxed
    ),
    "choice": Frame(
        "Answer with the letter of the correct choice.",
        r"\b(the|a|one|single) letter (of|only)\b",
        _find_choice,
    ),
    "code": Frame(
        "Reply with the complete code in one ```python block.", r"```python (code )?block", _find_code
    ),
    "json": Frame("Reply with JSON only.", r"json only", _find_json),
    "text": Frame("Reply with some text.", r"", lambda text: Found(text, text) if text else None),
}
