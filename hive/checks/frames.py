"""Answer frames: how each kind of answer is asked for, found in a reply, and marked when served."""

import json
import math
import re
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

from hive.checks.solution import FENCE, find_solution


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
FINAL = re.compile(
    r"final answer(?:[*_ ]*(?:[:=]|$)|(?: \w+){0,5}? is\b)|^####(?= *[-$]?[\d,.]+ *$)",
    re.IGNORECASE | re.MULTILINE,
)
STATED = re.compile(r"\banswer(?: is\b|\**:)", re.IGNORECASE)
LINE = re.compile(r"[^\n]+")


def numbers_in(text: str) -> list[int | float]:
    for spelling, plain in SPELLINGS.items():
        text = text.replace(spelling, plain)
    values = (
        (int(found["whole"] or 0) + Fraction(found["top"].replace(",", "")) / bottom)
        * SCALES[found["scale"]]
        * (-1 if found["sign"] else 1)
        for found in NUMBER.finditer(LATEX_FRACTION.sub(r" \1\2/\3", text))
        if (bottom := int(found["bottom"] or 1))
    )
    return [int(value) if value.denominator == 1 else float(value) for value in values]


def _after_last(marker: re.Pattern[str], text: str) -> str:
    """The first line with any content after the last marker, unless it opens a list of steps."""
    ends = [found.end() for found in marker.finditer(text)]
    lines = (line[0] for line in LINE.finditer(text, ends[-1])) if ends else ()
    statement = next((line for line in lines if re.search(r"\w", line)), "")
    return "" if re.match(r"\W*(1[.)] +\W*[A-Z]|Step 1)", statement) else statement


def _stated_number(statement: str) -> int | float | None:
    """The number that a statement gives: boxed, bold, after `=` or "is", or else its first."""
    sentence = re.split(r"[.;,]\s|\s\((?=[^()]*=)", statement, maxsplit=1)[0]
    places = [
        last_box(statement) or "",
        sentence.rpartition("=")[2] if "=" in sentence else "",
        *re.findall(r"\*\*(\W?\d[^*]{0,40})\*\*", sentence),
        re.split(r"\b(?:is|are|was|be)\b", sentence)[-1] if re.match(r"\W*[A-Za-z]", sentence) else "",
        statement,
    ]
    return next((numbers[0] for place in places if (numbers := numbers_in(place))), None)


def _find_number(text: str) -> Found | None:
    if (value := _stated_number(_after_last(FINAL, text))) is not None:
        return Found(value, text)
    candidates = (
        _stated_number(last_box(text) or ""),
        _stated_number(_after_last(STATED, text)),
        next(reversed(numbers_in(text)), None),
    )
    value = next((candidate for candidate in candidates if candidate is not None), None)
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
    if not value and (numbers := numbers_in(text)):
        value = str(numbers[-1])
    return Found(value, f"{text}\n\n\\boxed{{{value}}}") if value else None


# "A" and "I" are words too, so before a lower-case word they are letters only in "A is", "A because".
LETTER = (
    r"(?<![\w'’])(?![AI] (?!is\b|because\b|since\b)[a-z])([A-Z])(?![\w'’-]|\.\w)"
    r"(?!\W{0,3} is(?: not\b|n't| wrong| incorrect| false))"
)
LEADING_LETTER = re.compile(rf"\W*(?:(?i:option|choice|letter|text)\W+)?(?:{LETTER}|([a-z])(?:\)|\W*$))")
NAMED_LETTER = re.compile(
    rf"\b(?i:option|choice|letter|is|pick|choose)\b[ :*(\"']{{1,6}}{LETTER}|\({LETTER}\)|^([A-Z])[.)] "
    r"|\b([A-Z]) is (?:the )?(?:right|correct)",
    re.MULTILINE,
)


def _find_choice(text: str) -> Found | None:
    for statement in (_after_last(FINAL, text), last_box(text) or "", _after_last(STATED, text)):
        if found := LEADING_LETTER.match(statement):
            return Found((found[1] or found[2]).upper(), text)
    listed = set(re.findall(r"^([A-Z])[.)] ", text, re.MULTILINE))
    if len(listed) < 2 and (found := LEADING_LETTER.match(text)):  # a reply that lists the options chose none
        return Found((found[1] or found[2]).upper(), text)
    named = {"".join(groups) for groups in NAMED_LETTER.findall(text)}
    return Found(letter := named.pop(), f"{text}\n\nFinal answer: {letter}") if len(named) == 1 else None


def _find_code(text: str) -> Found | None:
    if (code := find_solution(text)) is None:
        return None
    return Found(code, text if "```" in text else f"```python\n{code}\n```")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not JSON")
    return number


JSON = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
MOST_JSON_STARTS = 20
MOST_JSON_DEPTH = 100


def _find_json(text: str) -> Found | None:
    """The longest JSON value in the last fence that has one, or in the text; never part of a broken one."""
    for source in reversed([text, *(fence["body"].strip() for fence in FENCE.finditer(text))]):
        found, at = [], 0
        for _ in range(MOST_JSON_STARTS):
            try:
                value, end = JSON.raw_decode(source, at)
                if (isinstance(value, dict | list) or end - at == len(source)) and _depth(
                    value
                ) <= MOST_JSON_DEPTH:
                    found.append(Found(value, source[at:end]))
            except (ValueError, RecursionError):
                end = _closing(source, at)
            if not (opening := re.compile(r"[{\[]").search(source, end)):
                break
            at = opening.start()
        if found:
            return max(found, key=lambda one: len(one.framed))
    return None


def _closing(text: str, start: int) -> int:
    """Where the bracket at `start` closes; `start` itself if none opens there."""
    if not text.startswith(("{", "["), start):
        return start
    depth = 0
    for bracket in re.compile(r'"(?:[^"\\\n]|\\.)*"?|[{}\[\]]').finditer(text, start):
        depth += {"{": 1, "[": 1, "}": -1, "]": -1}.get(bracket[0], 0)
        if not depth:
            return bracket.end()
    return len(text)


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [one for one in level if isinstance(one, dict | list)]:
        depth, level = (
            depth + 1,
            [x for one in level for x in (one.values() if isinstance(one, dict) else one)],
        )
    return depth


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
