"""Tells a model what was wrong with an earlier draft."""

from hive.core.messages import reworded
from hive.core.records import Attempt, Finding, Message
from hive.core.thinking import reply_of

MOST_QUOTED = 3


def with_warning(messages: list[Message], findings: list[Finding]) -> list[Message]:
    # That a draft was no calculation means nothing to an answer at length.
    if not (findings := [finding for finding in findings if finding.check != "calculation"]):
        return messages
    warning = f"An earlier answer was rejected. Avoid its faults:\n{_quote(findings)}"
    return reworded(messages, lambda prompt: f"{prompt}\n\n{warning}")


def correction(attempt: Attempt) -> list[Message]:
    request = (
        f"A check found a problem:\n{_quote(attempt.findings)}\nFix it, and give the whole answer again."
    )
    reply = reply_of(attempt.text)
    return [{"role": "assistant", "content": reply}, {"role": "user", "content": request}]


def beginning_with(messages: list[Message], opening: str) -> list[Message]:
    request = f"Begin your answer with exactly this text, and then go on:\n{opening.strip()}"
    return reworded(messages, lambda prompt: f"{prompt}\n\n{request}")


def _quote(findings: list[Finding]) -> str:
    return "\n".join(f"- {finding.message}" for finding in findings[:MOST_QUOTED])
