"""The frames in which a reply states its answer: a box, or a marker such as "Final answer:"."""

import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from hive.core.kind import Found

MOST_FRAMES = 20  # only the last ones are read

BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?: *+(?P<brace>\{)(?!\})| ++(?=[^\s${])|(?=[\d\\]))")
# Each spelling opens with one of a set of characters, which `re` finds several times faster.
MARKER = re.compile(
    r"[FfAa#](?i:"
    r"(?<=f)inal answer(?:[*_ ]*+(?:[:=：]|$)|(?: \w++){0,5}? is\b[*_]*+:?)"
    r"|(?<=a)(?<![\w/].)nswer(?:[*_\"]*+:|>| is\b[*_]*+:?)"
    r"|(?:(?<=#)###|(?<=^a):)(?= *+[-$]?[\d,.]++ *+$)"  # GSM8K's "#### 18" and "A: 18"
    r")",
    re.MULTILINE,
)
LINE = re.compile(r"^[^\w\n]*+\w.*", re.MULTILINE)
STEPS = re.compile(r"\W*+(?:1[.)] +\W*[A-Z]|Step 1)")  # a marker may head the working
BRACE = re.compile(r"\\.|[{}]")
UNBRACED = re.compile(r"(?:[^$\n\\]|\\[^)\]])++")  # to the end of the formula


class Statement(NamedTuple):
    marker: str  # empty for a box
    text: str  # what the box holds, or the first line after the marker
    start: int  # of the text, in the reply

    @property
    def is_final(self) -> bool:
        return self.marker.lower().startswith(("final", "#"))

    @property
    def is_in_passing(self) -> bool:
        """Prose also says "the answer is" without giving one."""
        return self.marker.rstrip("*_").lower().endswith(" is")


def statements(reply: str, marker: re.Pattern[str] = MARKER) -> Iterator[Statement]:
    """The last comes first."""
    frames = [frame for pattern in (BOX, marker) for frame in deque(pattern.finditer(reply), MOST_FRAMES)]
    for frame in sorted(frames, key=re.Match.start, reverse=True):
        if frame.re is BOX:
            yield Statement("", _content(frame) or "", frame.end())
        elif (line := LINE.search(reply[frame.end() :])) and not STEPS.match(line[0]):
            yield Statement(frame[0], line[0], frame.end() + line.start())


def last_box(text: str) -> str | None:
    boxes = deque(BOX.finditer(text), 1)
    return _content(boxes[0]) if boxes else None


def with_final_answer(reply: str, found: tuple[Any, bool] | None) -> Found | None:
    """`found` is a value, and whether the reply states it plainly already."""
    return found and Found(found[0], reply if found[1] else f"{reply}\n\nFinal answer: {found[0]}")


def _content(box: re.Match[str]) -> str | None:
    """None if the box never closes."""
    text, start, depth = box.string, box.end(), 1
    if not box["brace"]:
        content = UNBRACED.match(text, start)
        return content and content[0].strip().rstrip(".")
    for brace in BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return text[start : brace.start()].strip()
    return None
