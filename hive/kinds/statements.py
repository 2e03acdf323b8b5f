"""Where a reply states its answer: after a marker, or in a box."""

import re
from typing import Any

from hive.core.kind import Found

# "To get the final answer, subtract 3" announces nothing: a marker ends in a colon, "is" or its line.
# Each opens with a set of characters, which `re` finds several times faster than anything else.
FINAL = re.compile(
    r"[Ff#](?i:(?<=f)inal answer(?:[*_ ]*+(?:[:=：]|$)|(?: \w+){0,5}? is\b)"
    r"|(?<=^#)###(?= *+[-$]?[\d,.]++ *+$))",
    re.MULTILINE,
)
STATED = re.compile(r'[Aa](?<![\w/].)(?i:nswer(?: is\b|[*"]*+:|>))')
LINE = re.compile(r"[^\n]+")
BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?: *+(?P<brace>\{)(?!\})| ++(?=[^\s${])|(?=[\d\\]))")
BRACE = re.compile(r"\\.|[{}]")
UNBRACED = re.compile(r"(?:[^$\n\\]|\\[^)\]])++")  # to the end of the formula


def with_final_answer(reply: str, found: tuple[Any, bool] | None) -> Found | None:
    """`found` is a value, and whether the reply states it plainly already."""
    return found and Found(found[0], reply if found[1] else f"{reply}\n\nFinal answer: {found[0]}")


def after_last(marker: re.Pattern[str], text: str) -> str:
    """The first line with any content after the last marker, unless it opens a list of steps."""
    ends = [found.end() for found in marker.finditer(text)]
    lines = (line[0] for line in LINE.finditer(text, ends[-1])) if ends else ()
    statement = next((line for line in lines if re.search(r"\w", line)), "")
    return "" if re.match(r"\W*+(1[.)] +\W*[A-Z]|Step 1)", statement) else statement


def last_box(text: str) -> str | None:
    if not (boxes := list(BOX.finditer(text))):
        return None
    start, depth = boxes[-1].end(), 1
    if not boxes[-1]["brace"]:
        content = UNBRACED.match(text, start)
        return content and content[0].strip().rstrip(".")
    for brace in BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return text[start : brace.start()].strip()
    return None
