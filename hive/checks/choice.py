"""Checks a choice: it names one letter, and that letter is among the prompt's options."""

import re
from itertools import takewhile
from string import ascii_uppercase

from hive.checks.frames import LETTER, NO_CHOICE, choice_statements
from hive.core.records import Finding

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


def options_in(prompt: str) -> list[str]:
    """The letters from A on that label something."""
    labels = {letter.upper() for letter in OPTION.findall(prompt)}
    labels |= set(re.findall("[A-Z]", "".join(LISTED.findall(prompt))))
    options = list(takewhile(labels.__contains__, ascii_uppercase))
    return options if len(options) > 1 else []


def check_choice(prompt: str, reply: str, letter: str | None) -> list[Finding] | None:
    statement = next(filter(None, choice_statements(reply)), reply)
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
