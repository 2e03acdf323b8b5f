"""Tells a reasoning model's thinking from its reply, by the markers that model makers publish.

A local model whose template has other markers gets them rewritten as `<think>`: see engine/markers.py.
"""

import re

MARKERS = {  # how a thought opens, and a pattern for how it closes
    "<think>": "</think>",  # Qwen, DeepSeek and most others
    "[THINK]": r"\[/THINK\]",  # Mistral
    "<|channel>thought": r"<channel\|>",  # Gemma
    # gpt-oss may pass through other channels, and replies only in the final one.
    "<|channel|>analysis": r"<\|channel\|>final[\w |<>]{0,40}?<\|message\|>",
    "<|channel|>commentary": r"<\|channel\|>final[\w |<>]{0,40}?<\|message\|>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
}
OPENS = re.compile(rf"\s*+(?:<\|start\|>assistant)?({'|'.join(map(re.escape, MARKERS))})")
CLOSES = re.compile("|".join(dict.fromkeys(MARKERS.values())))
# What gpt-oss and Gemma may write after a reply.
ENDING = re.compile(r"(?:<\|(?:return|end)\|>|(?:<\|channel>thought\s*)?<channel\|>)\s*\Z")

# Where a marker is only mentioned.
QUOTED = r"""(?<![^\s(\[{=,:+])[rbf]{0,2}(?P<q>['"`])(?:\\.|(?!(?P=q)).)++(?P=q)(?![\w`])"""
BLOCK = r"(?P<fence>```|\"\"\"|''')(?s:(?!(?P=fence)).)*+(?P=fence)(?!\w)"
COMMENT = r"(?:(?<=[ \t])|^(?=# ))#[ ].*"
IN_PROSE = rf"(?<=\w) (?:{CLOSES.pattern}) (?=[a-z])"
IN_THOUGHT = {opening: re.compile(f"(?P<closes>{closing})|{QUOTED}") for opening, closing in MARKERS.items()}
IN_REPLY = re.compile(f"(?P<closes>{CLOSES.pattern})|{IN_PROSE}|{BLOCK}|{QUOTED}|{COMMENT}", re.MULTILINE)


def reply_start(text: str) -> int:
    """Past the last thought that closes. One may lack its opening, which a template can write."""
    start, end = 0, len(text)
    if not CLOSES.search(text):
        return start
    while opened := OPENS.match(text, start):
        marks = IN_THOUGHT[opened[1]].finditer(text, opened.end())
        if not (closed := next((mark for mark in marks if mark["closes"]), None)):
            return start
        start = closed.end()
    if start and (ending := ENDING.search(text, start)):
        end = ending.start()
    return max((mark.end() for mark in IN_REPLY.finditer(text, start, end) if mark["closes"]), default=start)


def find_reply(text: str) -> tuple[int, str]:
    """Where the reply starts, and the reply without any closing marker."""
    start = reply_start(text)
    return start, ENDING.sub("", text[start:]) if start else text


def reply_of(text: str) -> str:
    return find_reply(text)[1]


def is_unfinished(reply: str) -> bool:
    """Whether what `reply_of` left is a thought that never closed."""
    return bool(OPENS.match(reply))
