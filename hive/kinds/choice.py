"""An answer that is one letter, among the prompt's options."""

import re
from collections.abc import Sequence
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

from hive.core.kind import Found, Kind, Reply, Token, probability
from hive.core.records import Finding, Report
from hive.core.task import Task
from hive.kinds.statements import FINAL, STATED, after_last, last_box, with_final_answer
from hive.kinds.text import plain, with_arithmetic

# "A" and "I" are words too, so before a lower-case word they are letters only in "A is", "A because".
# In "A = lw" or "C^2", a letter is a variable.
LETTER = (
    r"(?<![A-Za-z\d_À-ÿ'’\\])(?![AI] (?!is\b|as\b|because\b|since\b|or [A-Z]\b|and [A-Z]\b)[a-z])([A-Z])"
    r"(?![A-Za-z\dÀ-ÿ'’^-]|_[\w{]|\.\w|\((?![^\W\d]{3})| ?[=+×<>≈](?!/| ?[A-Z][a-z]{2})"
    r"| ?\\(?:times|cdot|propto|approx))"
    r"(?!\W{0,3} is(?: not\b|n't| wrong| incorrect| false))"
)
# "I, for one" and "A, B and C are wrong" open with letters, and choose none.
NO_CHOICE = re.compile(
    r"I, |(?:[A-Z](?:,|,? and) ){1,25}[A-Z] are (?:all |both )?(?:wrong|incorrect|false|not)"
)
LEADING_LETTER = re.compile(
    r"[\W_]*+(?:(?i:option|choice|letter|clearly|definitely|opci[oó]n|op[cç][aã]o|la"
    r"|text|textbf|mathbf|mathrm|boxed)[\W_]++){0,3}"
    rf"(?:{LETTER}|([a-z])(?:\)|[^\w=]*+$))"
)
# "Answer" in the languages that small models most often slip into.
TRANSLATED = re.compile(
    r"(?i:(?:\b(?:ans|respuesta|resposta|r[ée]ponse|antwort|antwoord"
    r"|risposta|odpowied[zź]|ответ|cevap|jawaban)|答案|答え|回答|正解|정답|उत्तर)"
    r"(?: \w++){0,2}?[* ]*+(?:[:：=]|[-–—] |是|为|は|은|(?:es|é|est|ist|is|è|lautet)\b))"
)
CONCLUDED = re.compile(r"\b(?i:so|thus|therefore|hence|think),? (?:it is |it's )?[*(]*([A-Z])[)*.!]*\Z")
# A letter that ends a line, alone or after an arrow or a label in any language.
LABELLED = re.compile(
    r"(?:^|[→⇒]|[-=]>|(?:^|[.!] )[* ]*+(?!(?i:wrong|incorrect|not|eliminat|exclud|rul))"
    r"(?:[^\W\d]++ ?){1,3}+[* ]*+(?:[:：=]|[-–—] ))[ *(\[$]*+([A-Z])[)\]$*.!。]*+$",
    re.MULTILINE,
)
NAMED_LETTER = re.compile(
    rf"\b(?i:option|choice|letter|is|be|it's|pick|choose|select|say|go(?:ing)? with)"
    rf"\b[ :*(\"']{{1,6}}{LETTER}"
    rf"|\({LETTER}\)|\*\*{LETTER}[.)]?\*\*|^([A-Z])[.)] |\b([A-Z]) is (?:the )?(?:right|correct|best|answer)",
    re.MULTILINE,
)
OPTION = re.compile(r"(?<![^\s(\[*])([A-Za-z])(?:[.):\]]|\*\*| -)\**(?:\s|(?<=\))(?=\w))")
LISTED = re.compile(r"\b(?:[A-Z], ){0,25}[A-Z],? or [A-Z]\b")  # "Answer A, B, C or D"
LEAD = (
    r"(?i:(?:i (?:would |'d )?(?:say|think|guess) |the (?:right |correct )?(?:options|answers|choices) are "
    r"|it is |it's |either |both |options? |choices? |text)\W{0,3}){0,3}"
)
JOINT = r"(?:,? ?\(?(?i:and/or|or|and)(?: maybe| possibly| perhaps)? )"
TWO = re.compile(
    rf"\W{{0,9}}{LEAD}([A-Z])(?:[)*]{{0,3}} ?(?:[,;/&]|{JOINT})|\s(?=[A-Z](?:\s[A-Z])*+\Z)"
    rf"|\) [^\n.;]{{1,60}}?{JOINT}(?=\(?[A-Z]\)))"
    rf"\W{{0,4}}(?i:option |choice )?{LETTER}"
    r"(?! (?!and\b|or\b|are (?:both )?(?:right|correct)|because\b|since\b|depending\b)[a-z])"
)


class Choice(Kind):
    name = "choice"
    instruction = "Answer with the letter of the correct choice."
    asked_for = r"\b(the|a|one|single) letter (of|only)\b"
    is_comparable = True

    def find(self, reply: str, task: Task) -> Found | None:
        return with_final_answer(reply, find_choice(reply))

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        report = report.adding("choice", check_choice(task.question, reply.text, report.value), reply.start)
        summed = with_arithmetic(report, reply)
        # If no option was chosen, true equations must not make the answer pass.
        return report if report.value is None and summed.findings == report.findings else summed

    def sureness(self, tokens: Sequence[Token], value: Any) -> float | None:
        """The least sure mention of the letter, since a later one only copies the choice."""
        capital, small = (
            [token for token in tokens if re.sub(r"\W", "", token.text) == letter]
            for letter in (value, str(value).lower())
        )
        mentions = capital or small[-1:]  # an earlier "a" is a word
        doubted = sorted(mentions, key=lambda token: token.logprob)[:1]
        return probability(doubted) if doubted else super().sureness(tokens, value)

    def canonical(self, value: Any) -> str:
        return plain(value)


def find_choice(reply: str) -> tuple[str, bool] | None:
    """The letter, and whether the reply states it where a reader would look."""
    for statement in _statements(reply):
        if found := LEADING_LETTER.match(statement):
            return (found[1] or found[2]).upper(), True
    if found := CONCLUDED.search(reply):
        return found[1], True
    # A reply that goes through the options has not chosen the first.
    listed = set(re.findall(r"^[A-Z](?=[.)] )|(?<=\bOption )[A-Z]\b", reply, re.MULTILINE))
    if len(listed) < 2 and not NO_CHOICE.match(reply) and (found := LEADING_LETTER.match(reply)):
        return (found[1] or found[2]).upper(), True
    if len(labelled := LABELLED.findall(reply)) == 1 and reply.rstrip(")]$*.!。").endswith(labelled[0]):
        return labelled[0], True
    named = {"".join(groups) for groups in NAMED_LETTER.findall(reply)}
    return (named.pop(), False) if len(named) == 1 else None


def _statements(reply: str) -> list[str]:
    """A box may hold a formula, so it counts only if it opens with a letter, and nothing is stated later."""
    box = last_box(reply) or ""
    stated = [statement for marker in (STATED, TRANSLATED) if (statement := after_last(marker, reply))]
    if (letter := LEADING_LETTER.match(box)) and not re.match(r" *[A-Za-z]\b", box[letter.end() :]):
        is_last = all(reply.rfind(statement) <= reply.rfind("\\boxed") for statement in stated)
        stated.insert(0 if is_last else len(stated), box)
    return [final, *stated] if (final := after_last(FINAL, reply)) else stated


def options_in(prompt: str) -> list[str]:
    """The letters from A on that label something."""
    labels = {letter.upper() for letter in OPTION.findall(prompt)}
    labels |= set(re.findall("[A-Z]", "".join(LISTED.findall(prompt))))
    options = list(takewhile(labels.__contains__, ascii_uppercase))
    return options if len(options) > 1 else []


def check_choice(prompt: str, reply: str, letter: str | None) -> list[Finding] | None:
    statement = next(iter(_statements(reply)), reply)
    two = None if NO_CHOICE.match(statement) else TWO.match(statement)
    # An option may itself read "Both A and B".
    if two and two[1] != two[2] and not re.search(rf"(?i:both) {two[1]} and {two[2]}\b", prompt):
        start = reply.rfind(statement)
        span = (start + two.start(1), start + two.end(2))
        return [Finding("choice", f"the answer names both {two[1]} and {two[2]}. Choose one.", span)]
    if letter is None or not (options := options_in(prompt)):
        return None
    if letter in options:
        return []
    at = re.compile(rf"\b{letter}\b", re.IGNORECASE).search(reply, reply.rfind(statement))
    return [Finding("choice", f"{letter} is not among the options {', '.join(options)}", at and at.span())]
