"""Tells a reasoning model's thinking from its reply."""

import re

CLOSES = re.compile(r"""</think>(?!(?<=['"`]</think>)['"`])""")  # between quotes it is only mentioned


def reply_start(text: str) -> int:
    return max((tag.end() for tag in CLOSES.finditer(text)), default=0)


def reply_of(text: str) -> str:
    return text[reply_start(text) :]
