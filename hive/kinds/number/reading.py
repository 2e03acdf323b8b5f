"""Finds the number that a reply gives as its answer.

The last frame holds it. A reply with no frame must close on a bare number, or show its working.
Anything else is unclear, and has no value.
"""

import re

from hive.checks.arithmetic.equations import NOTE
from hive.kinds.number.numerals import Value, number_in, numerals
from hive.kinds.statements import Statement, statements

MOST_WORDS = 3  # beside a bare number

DIGIT = re.compile(r"[\d¼-¾⅐-⅞]")
EQUALS = re.compile(r"[=≈]|\\approx")
OPENS_WITH_NUMBER = re.compile(rf"(?:[\W_]|\\[a-z]++|negative|minus)*?(?:[A-Za-z] ?=\W*+)?{DIGIT.pattern}")
PLACEHOLDER = re.compile(r"\W*+number\W*+")  # hive's instruction, copied out
WORD = re.compile(r"(?<![\w\\])[A-Za-z]{2,}+")
ASIDE = re.compile(r"(?<=[\w$*%]) \((?!-[\d.]++\))[^()]*+\)(?! ?[-+*/×=])")  # 81 (9 rows of 9)
# "It is 42!" is exclaimed, and "$5!$" is a factorial. A bare, small "5!" may be either.
EXCLAIMED = re.compile(r"(?<=[\d*])!++(?=[\s*]*+(?:\Z|[^\W\d])|\W*+\Z)")
FACTORIAL = re.compile(r"\d!\s*+(?:\$|\\[)\]])|[*/×+^-] ?\d++!")
FACTORIAL_OR_NOT = re.compile(r"[\s*]*+(?:[3-9]|1\d|20)![\s*.]*+")
BOLD = re.compile(r"(?<=\w )\*\*(\W?\d[^*]{0,40})\*\*")
DOZENS = re.compile(r"(?<![\w.,/])(\d[\d.,]*+) dozens?\b")
SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=[A-Z])|\n")


def find_number(reply: str, question: str = "") -> tuple[int | float, bool] | None:
    """The number, and whether it follows "Final answer"."""
    if deciding := _deciding(reply):
        value = _only({_stated(statement, reply, question) for statement in deciding})
    else:
        value = concluding(reply, question)
    return None if value is None else (value, bool(deciding) and deciding[0].is_final)


def concluding(reply: str, question: str) -> Value:
    """The value of a reply that has no frame."""
    if _is_bare(last_line := reply.rpartition("\n")[2]):
        return _only(_values(last_line, question))
    if not EQUALS.search(reply := NOTE.sub("", reply)):
        return None
    sentences = (one for one in reversed(SENTENCE_END.split(reply)) if not one.endswith("?"))
    return _in_sentence(next(filter(DIGIT.search, sentences), ""), reply, question)


def _is_bare(line: str) -> bool:
    """A number and perhaps its unit, as in "18 miles per hour", and not a title such as "404 Not Found"."""
    words = WORD.findall(line)
    is_unit = len(words) <= MOST_WORDS and not any(map(str.istitle, words))
    return is_unit and bool(OPENS_WITH_NUMBER.match(line))


def _deciding(reply: str) -> list[Statement]:
    """The last frame that hive asks for, and any after it, which may be corrections. Or else the last."""
    later: list[Statement] = []
    for statement in statements(reply):
        if PLACEHOLDER.fullmatch(statement.text) or _leads_into_working(statement, reply):
            continue
        if _is_asked_for(statement):
            return [statement, *(remark for remark in later if DIGIT.search(remark.text))]
        later.append(statement)
    return later[:1]


def _is_asked_for(statement: Statement) -> bool:
    """A box, or a "Final answer" that is more than a turn of phrase."""
    if statement.is_final and statement.is_in_passing:
        return bool(OPENS_WITH_NUMBER.match(statement.text))
    return statement.is_final or not statement.marker


def _leads_into_working(statement: Statement, reply: str) -> bool:
    if not statement.marker or OPENS_WITH_NUMBER.match(statement.text):
        return False
    working = EQUALS if statement.is_final else DIGIT
    return bool(working.search(reply, statement.start + len(statement.text)))


def _stated(statement: Statement, reply: str, question: str) -> Value:
    text = statement.text
    if not statement.marker:
        return _only(_values(f"$ {text}$", question))  # a box holds a formula, so 4! is a factorial
    if not OPENS_WITH_NUMBER.match(text):
        return _in_sentence(text, reply[: statement.start] + text, question)
    if FACTORIAL_OR_NOT.fullmatch(text) and not statement.is_in_passing:
        return None
    return _only(_values(text, question))


def _in_sentence(sentence: str, working: str, question: str) -> Value:
    """Its one number, or its bold one; or the working's last result, if the others are the question's."""
    values = _values(sentence, question)
    values = values & set(map(number_in, BOLD.findall(sentence))) or values
    if len(values) < 2 or not EQUALS.search(working):
        return _only(values)
    result = next(numerals(EQUALS.split(working)[-1].strip().partition("\n")[0]), None)
    given = {value for line in question.splitlines() for value in numerals(line)} - {None}
    return result if result in values and values - {result} <= given else None


def _values(text: str, question: str) -> set[Value]:
    """Without what comes before an `=`, or is an aside."""
    text = EQUALS.split(ASIDE.sub("", text))[-1]
    if not FACTORIAL.search(text):
        text = EXCLAIMED.sub(".", text)
    if "dozen" in question and DOZENS.search(text):  # it may ask for dozens, or for things
        return {None}
    return set(numerals(DOZENS.sub(r"\1*12", text)))


def _only(values: set[Value]) -> Value:
    return next(iter(values)) if len(values) == 1 else None
