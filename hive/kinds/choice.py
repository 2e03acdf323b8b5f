"""An answer that is one letter, among the prompt's options.

The letter opens the last frame. A reply with no frame must open with it, or set off that letter alone.
Anything else is unclear, and has no value.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

from hive.core.kind import Found, Kind, Reply, Token, probability
from hive.core.records import Finding, Report
from hive.core.task import Task
from hive.kinds.statements import MARKER, statements, with_final_answer
from hive.kinds.text import plain, with_arithmetic

# Before a lower-case word, "A" and "I" are words, but for "A is" and "A because". In "A = lw" or "C^2", a
# letter is a variable. One that "is wrong" is not chosen.
LETTER = (
    r"(?<![A-Za-z\d_À-ÿ'’\\])(?![AI] (?!is\b|as\b|because\b|since\b|or [A-Z]\b|and [A-Z]\b)[a-z])([A-Z])"
    r"(?![A-Za-z\dÀ-ÿ'’^-]|_[\w{]|\.\w|\((?![^\W\d]{3})| ?[=+×<>≈](?!/| ?[A-Z][a-z]{2})"
    r"| ?\\(?:times|cdot|propto|approx))"
    r"(?!\W{0,3} is(?: not\b|n't| wrong| incorrect| false))"
)
LEADING = re.compile(
    r"[\W_]*+(?:(?:(?i:option|choice|letter|(?:la )?opci[oó]n)|(?<=\\)[a-z]++)[\W_]++){0,3}"
    rf"(?:{LETTER}|([a-z])(?:\)|[^\w=]*+$))"
)
# "Answer" in the languages that small models most often slip into.
TRANSLATED = (
    r"(?i:(?:\b(?:ans|respuesta|resposta|r[ée]ponse|antwort|antwoord"
    r"|risposta|odpowied[zź]|ответ|cevap|jawaban)|答案|答え|回答|正解|정답|उत्तर)"
    r"(?: \w++){0,2}?[* ]*+(?:[:：=]|[-–—] |是|为|は|은|(?:es|é|est|ist|is|è|lautet)\b))"
)
FRAME = re.compile(f"{MARKER.pattern}|{TRANSLATED}", re.MULTILINE)
GOES_ON = re.compile(r" ++[A-Za-z]")
# A letter that ends a line, alone or after an arrow or a label in any language.
LABELLED = re.compile(
    r"(?:^|[→⇒]|[-=]>|(?:^|[.!] )[* ]*+(?!(?i:wrong|incorrect|not|eliminat|exclud|rul))"
    r"(?:[^\W\d]{2,}+ ?){1,3}+[* ]*+(?:[:：=,]|[-–—] ))[ *(\[$]*+([A-Z])[)\]$*.!。]*+$",
    re.MULTILINE,
)
SET_OFF = re.compile(
    rf"\b(?i:option|choice|letter)(?: is)?[ :*(\"']{{1,6}}{LETTER}|\({LETTER}\)|\*\*{LETTER}[.)]?\*\*"
    r"|^([A-Z])[.)] |\b([A-Z]) is (?:the )?(?:correct|right|answer)",
    re.MULTILINE,
)
LISTING = re.compile(r"^[A-Z](?=[.)] )|(?<=\bOption )[A-Z]\b", re.MULTILINE)
OPTION = re.compile(r"(?<![^\s(\[*])([A-Za-z])(?:[.):\]]|\*\*| -)\**(?:\s|(?<=\))(?=\w))")
LISTED = re.compile(r"\b(?:[A-Z], ){0,25}[A-Z],? or [A-Z]\b")  # "Answer A, B, C or D"
JOINT = r"(?:,? ?\(?(?i:and/or|or|and)(?: [a-z]++)? )"
TWO = re.compile(
    rf"\b([A-Z])(?:[)*]{{0,3}} ?(?:[,;/&]|{JOINT})|\s(?=[A-Z](?:\s[A-Z]){{0,25}}+\Z)"
    rf"|\) [^\n.;]{{1,60}}?{JOINT}(?=\(?[A-Z]\)))\W{{0,4}}(?i:option |choice )?{LETTER}(?! is\b)"
)
ENDS_ON_TWO = re.compile(rf"{TWO.pattern}(?=\W*+\Z)")


class Choice(Kind):
    name = "choice"
    instruction = "Answer with the letter of the correct choice."
    asked_for = r"\b(the|a|one|single) letter (of|only)\b"
    is_comparable = True

    def find(self, reply: str, task: Task) -> Found | None:
        return with_final_answer(reply, _find_choice(reply))

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        report = report.adding("choice", _check_choice(task.question, reply.text, report.value), reply.start)
        summed = with_arithmetic(report, reply)
        # If no option was chosen, true equations must not make the answer pass.
        return report if report.value is None and summed.findings == report.findings else summed

    def sureness(self, tokens: Sequence[Token], value: Any) -> float | None:
        """The probability of the letter's least likely mention, since later mentions only copy the choice."""
        capital, small = (
            [token for token in tokens if re.sub(r"\W", "", token.text) == letter]
            for letter in (value, str(value).lower())
        )
        mentions = capital or small[-1:]  # an earlier "a" is a word
        doubted = sorted(mentions, key=lambda token: token.logprob)[:1]
        return probability(doubted) if doubted else super().sureness(tokens, value)

    def canonical(self, value: Any) -> str:
        return plain(value)


def _find_choice(reply: str) -> tuple[str, bool] | None:
    """The letter, and whether the reply states it where a reader would look."""
    if (at := _stated_at(reply)) is not None:
        return reply[at].upper(), True
    if len(labelled := LABELLED.findall(reply)) == 1 and reply.rstrip(")]$*.!。").endswith(labelled[0]):
        return labelled[0], True
    named = {"".join(groups) for groups in SET_OFF.findall(reply)}
    return (named.pop(), False) if len(named) == 1 else None


def _stated_at(reply: str) -> int | None:
    """The place of the letter that opens the last frame, or else the reply."""
    for statement in statements(reply, FRAME):
        found = LEADING.match(statement.text)
        # A box may hold a formula, such as "P V".
        if found and (statement.marker or not re.match(r" *[A-Za-z]\b", statement.text[found.end() :])):
            return reply.index(statement.text, statement.start) + found.start(found.lastindex or 0)
        if statement.is_final and not statement.is_in_passing:
            break
    # A reply that goes through the options has not chosen the first, nor has one that talks about it.
    found = LEADING.match(reply) if len(set(LISTING.findall(reply))) < 2 else None
    if not found or (found[1] and GOES_ON.match(reply, found.end())) or reply.startswith("I, "):
        return None
    return found.start(found.lastindex or 0)


def _options_in(prompt: str) -> list[str]:
    """The letters from A on that label something."""
    labels = {letter.upper() for letter in OPTION.findall(prompt)}
    labels |= set(re.findall("[A-Z]", "".join(LISTED.findall(prompt))))
    options = list(takewhile(labels.__contains__, ascii_uppercase))
    return options if len(options) > 1 else []


def _check_choice(prompt: str, reply: str, letter: str | None) -> list[Finding] | None:
    at = _stated_at(reply := reply.rstrip())
    two = ENDS_ON_TWO.search(reply) if at is None else TWO.match(reply, at)
    # An option may itself read "Both A and B".
    if two and two[1] != two[2] and not re.search(rf"(?i:both) {two[1]} and {two[2]}\b", prompt):
        return [Finding("choice", f"the answer names both {two[1]} and {two[2]}. Choose one.", two.span())]
    if letter is None or not (options := _options_in(prompt)):
        return None
    if letter in options:
        return []
    span = None if at is None else (at, at + 1)
    return [Finding("choice", f"{letter} is not among the options {', '.join(options)}", span)]
