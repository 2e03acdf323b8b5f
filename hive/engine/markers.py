"""Learns from a chat template how its model marks thinking and a reply, and rewrites thinking as `<think>`.

Drafts are stored and scored later as plain text, without their model, so they need known markers.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile

from hive.core.records import Message
from hive.core.thinking import MARKERS, reply_start

QUESTION, THOUGHT, REPLY = "probe question", "probe thought", "probe reply"
ASKED = {"role": "user", "content": QUESTION}
ANSWERED = {"role": "assistant", "content": REPLY}
REASONED = ANSWERED | dict.fromkeys(["reasoning_content", "reasoning", "thinking"], THOUGHT)
MARK = re.compile(r"<[^<>]*>|\S")  # or any one character

Render = Callable[[list[Message], bool], str]  # of messages, and whether to end by beginning the model's turn


@dataclass(frozen=True)
class Frame:
    """What a template writes in the model's turn, beside its words."""

    lead: str = ""  # between the prompt and a reply, such as the name of a channel
    ending: str = ""  # what follows a reply, of which a model may write the first marks
    opening: str = ""  # of a thought. It is empty where the prompt has opened the thought, or nothing does
    closing: str = ""  # between a thought and the reply
    opened: bool = False  # by the prompt, with a marker of the template's own

    @property
    def has_own_markers(self) -> bool:
        return bool(self.closing) and not reply_start(self.closing)

    def standard(self, written: str) -> str:
        """The model's turn with any thought in published markers, and with no marks around the reply."""
        if self.has_own_markers:
            text = written.lstrip()
            thought, closed, reply = text.removeprefix(self.opening).partition(self.closing)
            if self.opened or (text.startswith(self.opening) if self.opening else closed):
                return f"<think>{thought}\n</think>{self._unended(reply)}" if closed else f"<think>{thought}"
        is_led = self.lead and written.startswith(self.lead)
        return self._unended(written.removeprefix(self.lead)) if is_led else written

    def native(self, text: str) -> str:
        """A draft's start as its model wrote it, for the model to go on from."""
        if not (self.has_own_markers and text.startswith("<think>")):
            return text
        return self.opening + text.removeprefix("<think>").replace("\n</think>", self.closing, 1)

    def _unended(self, reply: str) -> str:
        for mark in reversed(re.findall(r"[^>]*>", self.ending)):
            reply = reply.rstrip().removesuffix(mark.strip())
        return reply


def frame_of(render: Render) -> Frame:
    prompt, plain, reasoned = _probed(render)
    before, shown, ending = plain.partition(REPLY)
    unshared, lead = parted(prompt, before) if shown else ("", "")
    # Where the prompt has marks of its own, the lead follows unless they open a thought or end in it.
    follows_prompt = not unshared or not (opened_in(prompt) or prompt.endswith(lead))
    frame = Frame(lead if follows_prompt and lead.strip() else "", ending)
    if not (found := re.fullmatch(f"(.*){THOUGHT}(.*){REPLY}.*", reasoned, re.DOTALL)):
        return frame
    (more, opening), closing = map(str.strip, parted(prompt, found[1])), found[2].strip()
    can_reply = not (unshared.strip() or lead.strip())
    # A template that turns thinking off closes the thought in the prompt.
    opened = not (opening or closing in more or can_reply or reply_start(closing))
    return replace(frame, opening=opening, closing=closing, opened=opened)


def _probed(render: Render) -> list[str]:
    """What follows the question in a prompt, in a plain answer, and in one with a thought."""
    try:
        probes = [ASKED], [ASKED, ANSWERED], [ASKED, REASONED]
        return [render(messages, len(messages) == 1).rpartition(QUESTION)[2] for messages in probes]
    except Exception:  # a template is a program, and can raise anything
        return ["", "", ""]


def is_published(token: str) -> bool:
    """Whether it is the mark with which a published marker opens a thought, or one that closes it."""
    opens = token.endswith((">", "]")) and any(opening.startswith(token) for opening in MARKERS)
    return opens or reply_start(token) == len(token)


def opened_in(prompt: str) -> str:
    """The published marker with which a template has begun the model's turn, if any."""
    return next((opening for opening in MARKERS if prompt.rstrip().endswith(opening)), "")


def parted(first: str, second: str) -> tuple[str, str]:
    """Each text from where they differ. Templates vary the white space between marks."""
    ends = 0, 0
    for one, other in zip(MARK.finditer(first), MARK.finditer(second), strict=False):
        if one[0] != other[0]:
            break
        ends = one.end(), other.end()
    rests = first[ends[0] :], second[ends[1] :]
    shared = len(
        list(takewhile(lambda pair: pair[0] == pair[1] and pair[0].isspace(), zip(*rests, strict=False)))
    )
    return rests[0][shared:], rests[1][shared:]
