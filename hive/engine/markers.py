"""Learns from a chat template how its model marks thinking, and rewrites that as `<think>`.

Drafts are stored and scored later as plain text, without their model, so they need known markers.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from hive.core.records import Message
from hive.core.thinking import MARKERS, reply_start

QUESTION, THOUGHT, REPLY = "probe question", "probe thought", "probe reply"
ASKED = {"role": "user", "content": QUESTION}
ANSWERED = {"role": "assistant", "content": REPLY}
REASONED = ANSWERED | dict.fromkeys(["reasoning_content", "reasoning", "thinking"], THOUGHT)


@dataclass(frozen=True)
class Markers:
    opening: str  # empty where the prompt has opened the thought, or nothing does
    closing: str
    ending: str  # what follows a reply, of which a model may write the first marks
    opened: bool

    def standard(self, written: str) -> str:
        text = written.lstrip()
        thought, closed, reply = text.removeprefix(self.opening).partition(self.closing)
        if not (self.opened or (text.startswith(self.opening) if self.opening else closed)):
            return written
        for mark in reversed(re.findall(r"[^>]*>", self.ending)):
            reply = reply.rstrip().removesuffix(mark.strip())
        return f"<think>{thought}\n</think>{reply}" if closed else f"<think>{thought}"

    def native(self, text: str) -> str:
        """A draft's start as its model wrote it, for the model to go on from."""
        if not text.startswith("<think>"):
            return text
        return self.opening + text.removeprefix("<think>").replace("\n</think>", self.closing, 1)


def markers_of(render: Callable[[list[Message], bool], str]) -> Markers | None:
    """None if the template shows no thinking, or shows it by published markers.

    `render` takes messages, and whether to end with the start of the model's turn.
    """
    try:
        prompt, plain, reasoned = (
            render(messages, len(messages) == 1).rpartition(QUESTION)[2]
            for messages in ([ASKED], [ASKED, ANSWERED], [ASKED, REASONED])
        )
    except Exception:  # a template is a program, and can raise anything
        return None
    if not (found := re.fullmatch(f"(.*){THOUGHT}(.*){REPLY}(.*)", reasoned, re.DOTALL)):
        return None
    before, closing, ending = (part.strip() for part in found.groups())
    if not closing or reply_start(closing):
        return None
    opening = past(prompt, before)
    beyond = past(before, prompt)  # a template that turns thinking off closes the thought here
    can_reply = (past(prompt, plain) or "").startswith(REPLY)
    opened = beyond is not None and closing not in beyond and not can_reply
    return Markers(opening or "", closing, ending, opened)


def opened_in(prompt: str) -> str:
    """The published marker with which a template has begun the model's turn, if any."""
    return next((opening for opening in MARKERS if prompt.rstrip().endswith(opening)), "")


def past(start: str, text: str) -> str | None:
    """The rest of `text`, if it begins with `start`. Templates vary the white space between marks."""
    found = re.match(r"\s*".join(["", *map(re.escape, "".join(start.split())), ""]), text)
    return text[found.end() :] if found else None
