"""Finds the number that a reply gives as its answer."""

import re
from collections.abc import Iterator

from hive.checks.arithmetic.notation import any_word, either
from hive.kinds.number.numerals import Numeral, numerals
from hive.kinds.statements import FINAL, STATED, after_last, last_box

EQUALS = re.compile(r"[=≈]|\\approx")
CLAUSE_END = re.compile(r"[.;,]\s|\s\((?=[^()=]*+=)")
BOLD = re.compile(r"(?:^|(?<=\w ))\*\*(\W?\d[^*]{0,40})\*\*(?! ?[-+*/×^\d]| \w+illion| thousand)")
IN_WORDS = re.compile(r"\W*+(?!number|answer)(?:[^\W\d]++\W*+){1,3}+")  # "unknown", but not "<number>"
# "It is 42!" is exclaimed, and "$5!$" is a factorial. A bare small "5!" may be either.
FACTORIAL_OR_NOT = re.compile(r"(?i:answer)\**+:[\s*]*+(?:[3-9]|1\d|20)![\s*.]*+\Z")
EXCLAIMED = re.compile(r"(?<=[\d*])!++(?=[\s*]*+(?:\Z|[^\W\d])|\W*+\Z)")
FORMULA = re.compile(r"\d!\s*+(?:\$|\\[)\]])|[*/×+^-] ?\d++!")
DOZENS = re.compile(r"(?<![\w.,/])(\d[\d.,]*+) dozens?\b")
IN_DOZENS = re.compile(r"\b(?:many|in|of) dozen", re.IGNORECASE)
WORD = re.compile(r"[^\W\d_]{4,}+")

FRAMED = re.compile(r"final answer[*_ ]*+:", re.IGNORECASE)
ASIDE = re.compile(r"\W*+(?:after|in|for|with|if|on|at|over|when|out of)\b(?:[^,]|,\d)*+, ", re.IGNORECASE)

# Signs that a reply with no marker does not attempt the question.
EXCUSE = re.compile(
    either(
        r"\bI(?:['’]m| am)? ?(?:can(?:not|['’]t)|could(?: not|n['’]t)|unable|not (?:able|sure))",
        r"\bI do(?: not|n['’]t) (?:know|have|understand)|\A[45]\d\d (?:not found|forbidden|internal)",
        r"\b(?:is|currently|temporarily|service) unavailable",
        r"\b" + any_word("overloaded retry unauthorized gateway"),
        r"\b(?:try|come back|ask) (?:again|later)|\bmy (?:knowledge|training)|\bas an AI",
        r"\b(?:rate.limit|timed out|too many requests)",
        r"\b(?:your (?:\w+ )?(?:limit|quota)|(?:limit|quota) exceeded)",
        r"^\W*+(?:API |HTTP )?error\b(?! =)",
        r"\b(?:server|service|model) (?:is (?:busy|down|loading|at cap)|error)",
        r"\b(?:cannot|can['’]t) be (?:determined|solved|answered|calculated)",
        r"\b(?:not enough|insufficient|need more) (?:inf|credit)",
    ),
    re.IGNORECASE,
)
LABEL = re.compile(r"\b(?:(?:step|version|question|option|as of|http)[ #]+|(?:status|code)\W+)\Z", re.I)
REQUEST = re.compile(r"\W*+(?:please|could you|can you|let me know|wait)\b", re.IGNORECASE)
WORKING = re.compile(r"[=≈]|\b(?:so|thus|therefore|hence|total|altogether|answer|result)\b", re.IGNORECASE)
# Words that say nothing of a text's subject.
COMMON = (
    "many much what that this there they them their then than have with from your will would should must "
    "does been were only about just left remain make give equal come think believe exactly"
)
SENTENCE_END = re.compile(r"(?<=[.!?]) ")


def find_number(reply: str, question: str = "") -> tuple[int | float, bool] | None:
    """The number, and whether it follows "Final answer". A statement that cannot be read leaves none."""
    if "dozen" in reply and not IN_DOZENS.search(question):
        reply = DOZENS.sub(r"\1*12", reply)
    if "!" in reply and FACTORIAL_OR_NOT.search(reply):
        return None
    final = after_last(FINAL, reply)
    if stated := _stated(final) or _stated(after_last(FRAMED, reply) if final else ""):
        return None if stated.value is None else (stated.value, True)
    stated = _boxed(reply)
    if not stated and (IN_WORDS.fullmatch(final) or _is_excuse(final, question)):
        return None
    stated = stated or _stated(after_last(STATED, reply)) or concluding(reply, question)
    return None if not stated or stated.value is None else (stated.value, False)


def _boxed(text: str) -> Numeral | None:
    if not (box := last_box(text)):
        return None
    return next(numerals(EQUALS.split(box)[-1]), Numeral(None, "") if "number" not in box else None)


def _stated(statement: str) -> Numeral | None:
    """The number that a statement gives: boxed, bold, after `=` or "is", or else its first."""
    if boxed := _boxed(statement):
        return boxed
    statement = _unexclaimed(statement)
    if (aside := ASIDE.match(statement)) and re.search(r"\d", statement[aside.end() :]):
        statement = statement[aside.end() :]  # "After 3 days, 21 are left"
    sentence = CLAUSE_END.split(statement, maxsplit=1)[0]
    *sums, result = EQUALS.split(sentence)
    places = [
        result if sums else "",
        *BOLD.findall(sentence),
        re.split(r"\b(?:is|are|was|be)\b", sentence)[-1] if re.match(r"\W*+[A-Za-z]", sentence) else "",
        statement,
    ]
    return next((numeral for place in places if place for numeral in numerals(place)), None)


def _unexclaimed(line: str) -> str:
    return line if "!" not in line or FORMULA.search(line) else EXCLAIMED.sub(".", line)


def concluding(reply: str, question: str) -> Numeral | None:
    """The last number, unless the reply shows that it is no answer to the question."""
    has_sums = "=" in reply
    for sentence in _sentences_backwards(reply):
        is_request = sentence.endswith("?") or REQUEST.match(sentence)
        if not (has_sums and is_request) and (found := list(numerals(_unexclaimed(sentence)))):
            break
    else:
        return None
    before = found[-1].before
    if is_request or LABEL.search(before) or _is_excuse(sentence if has_sums else reply, question):
        return None
    return None if _is_off_topic(reply, question) else found[-1]


def _is_off_topic(reply: str, question: str) -> bool:
    """It does no working, and has a subject of its own that shares no word with the question's."""
    given = set(re.findall(r"\d+", question))
    if WORKING.search(reply) or not (given or _stems(question)):
        return False
    restates = len(given & set(re.findall(r"\d+", reply))) > 1
    return len(own := _stems(reply)) > 1 and own.isdisjoint(_stems(question)) and not restates


def _is_excuse(text: str, question: str) -> bool:
    """A problem may itself be about quotas or retries."""
    return any(excuse[0].lower() not in question.lower() for excuse in EXCUSE.finditer(text))


def _sentences_backwards(text: str) -> Iterator[str]:
    for line in reversed(text.splitlines()):
        yield from reversed(SENTENCE_END.split(line.strip()))


def _stems(text: str) -> set[str]:
    return {word[:4] for word in WORD.findall(text.lower())} - {word[:4] for word in COMMON.split()}
