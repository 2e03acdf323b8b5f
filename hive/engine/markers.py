"""Learns from a chat template how its model marks thinking and a reply, and rewrites thinking as `<think>`.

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
MARK = re.compile(r"<[^<>]*>|.", re.DOTALL)  # or any one character

Render = Callable[[list[Message], bool], str]  # of messages, and whether to end by beginning the model's turn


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
        reply = _unended(reply, self.ending)
        return f"<think>{thought}\n</think>{reply}" if closed else f"<think>{thought}"

    def native(self, text: str) -> str:
        """A draft's start as its model wrote it, for the model to go on from."""
        if not text.startswith("<think>"):
            return text
        return self.opening + text.removeprefix("<think>").replace("\n</think>", self.closing, 1)


@dataclass(frozen=True)
class Frame:
    """What a template writes in the model's turn, beside its words."""

    lead: str = ""  # between the prompt and a reply, such as the name of a channel
    ending: str = ""
    around_thought: tuple[str, ...] = ()

    def without(self, written: str) -> str:
        is_led = self.lead and written.startswith(self.lead)
        return _unended(written.removeprefix(self.lead), self.ending) if is_led else written


def frame_of(render: Render) -> Frame:
    prompt, plain, reasoned = _probed(render)
    before, shown, ending = plain.partition(REPLY)
    if not shown:
        return Frame()
    lead = beyond(prompt, before)
    # Where the prompt has marks of its own, the lead follows unless they open a thought or end in it.
    is_apt = before.startswith(prompt) or not (opened_in(prompt) or prompt.endswith(lead))
    thought = re.match(f"(.*){THOUGHT}(.*){REPLY}", reasoned, re.DOTALL)
    around = (beyond(prompt, thought[1]).strip(), thought[2].strip()) if thought else ()
    return Frame(lead if is_apt and lead.strip() else "", ending, around)


def markers_of(render: Render) -> Markers | None:
    """None if the template shows no thinking, or shows it by published markers."""
    prompt, plain, reasoned = _probed(render)
    if not (found := re.fullmatch(f"(.*){THOUGHT}(.*){REPLY}(.*)", reasoned, re.DOTALL)):
        return None
    before, closing, ending = (part.strip() for part in found.groups())
    if not closing or reply_start(closing):
        return None
    opening = past(prompt, before)
    more = past(before, prompt)  # a template that turns thinking off closes the thought here
    can_reply = (past(prompt, plain) or "").startswith(REPLY)
    opened = more is not None and closing not in more and not can_reply
    return Markers(opening or "", closing, ending, opened)


def _probed(render: Render) -> list[str]:
    """What follows the question in a prompt, in a plain answer, and in one with a thought."""
    try:
        probes = [ASKED], [ASKED, ANSWERED], [ASKED, REASONED]
        return [render(messages, len(messages) == 1).rpartition(QUESTION)[2] for messages in probes]
    except Exception:  # a template is a program, and can raise anything
        return ["", "", ""]


def _unended(reply: str, ending: str) -> str:
    for mark in reversed(re.findall(r"[^>]*>", ending)):
        reply = reply.rstrip().removesuffix(mark.strip())
    return reply


def is_published(token: str) -> bool:
    """Whether it is the mark with which a published marker opens a thought, or one that closes it."""
    opens = token.endswith((">", "]")) and any(opening.startswith(token) for opening in MARKERS)
    return opens or reply_start(token) == len(token)


def beyond(prompt: str, text: str) -> str:
    """`text` from the first mark in which it differs from `prompt`."""
    differing = (mark for mark in MARK.finditer(text) if not prompt.startswith(mark[0], mark.start()))
    return next((text[mark.start() :] for mark in differing), "")


def opened_in(prompt: str) -> str:
    """The published marker with which a template has begun the model's turn, if any."""
    return next((opening for opening in MARKERS if prompt.rstrip().endswith(opening)), "")


def past(start: str, text: str) -> str | None:
    """The rest of `text`, if it begins with `start`. Templates vary the white space between marks."""
    found = re.match(r"\s*".join(["", *map(re.escape, "".join(start.split())), ""]), text)
    return text[found.end() :] if found else None
