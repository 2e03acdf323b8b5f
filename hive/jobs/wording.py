"""What an objective's words ask for. They are a guess, so they count only where no test can tell."""

import re

from hive.jobs.paths import PATH

# From a word such as "not" to the end of its sentence, or to the next order in it.
FORBIDDEN = re.compile(
    r"(?:n[’']t|\b(?:not|never|no|without|except|(?:keep|leav|preserv)\w*))\b"
    r".*?(?=[.;!?](?:\s|$)|$|\s(?:but|just|only)\s|(?:,|\band|\bso)\s(?:fix|add|write|make|update)\b)",
    re.I | re.M,
)
CLAUSES = re.compile(r"[.;:!?](?:\s|$)|[,\n]|\b(?:and|also|then|please|but|just|only)\b", re.I)
KIND = r"(?:function|method|class|constant|field|helper|property|decorator)(?:e?s)?"
# The object of an order, as in "fix the function `A.f` so that" and "the crash in f". Not "the main bug".
OBJECT = re.compile(
    rf"(?:^[\s\d*#-]*(?:\w+\s+(?:up\s+)?)?|\b(?:in|of)\s+)(?:(?:an?|the|new|{KIND}|called|named)\s+)*"
    rf"(?:\w+\.)*(\w+)(?=\(|\s*$|\s+(?:in|to|of|so|from|for|with|by|as|that|which|{KIND})\b)",
    re.I,
)
# "Remove f from g" may only mean that g should stop calling it.
UNWANTED = re.compile(
    rf"\b(?:rename|remove|delete)\s+(?:(?:the|unused|{KIND})\s+)*(?:\w+\.)*(\w+)(?:\(\))?"
    r"(\s+(?:from|in)\s+(?!__file__))?",
    re.I,
)


class Wording:
    def __init__(self, goal: str) -> None:
        prose = PATH.sub("__file__", re.sub(r"[`*]", "", goal))  # `main.py` does not ask for a `main`
        prose = re.sub(r"\bmain (?:block|guard)", "__main__", prose)
        self.affirmed = FORBIDDEN.sub("", prose)
        self.mentioned = words(self.affirmed)
        self.forbidden = words(prose) - self.mentioned
        self.asked = {name for clause in CLAUSES.split(self.affirmed) for name in OBJECT.findall(clause)}
        self.asked |= self.mentioned & {"__main__"}
        self.unwanted = {name for name, _ in UNWANTED.findall(self.affirmed)}
        self.surely_unwanted = {name for name, place in UNWANTED.findall(self.affirmed) if not place}
        self.wants_docstrings = bool(re.search(r"(?i)\bdoc ?strings?\b|\bdocument\b", self.affirmed))


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
