"""What a job asks of a model: an edit, or a review."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from hive.core.errors import brief
from hive.core.records import Finding, Message
from hive.jobs import parts
from hive.jobs.grading import Standing
from hive.jobs.imports import module_of
from hive.jobs.plan import Ticket
from hive.kinds.code.solution import BUILTINS
from hive.kinds.code.terse import OPENING

FEEDS = {
    "generation": "Generation faults (replies that held no usable code)",
    "runtime": "Runtime faults (what happened when the code ran)",
    "review": "Review faults (code that ran, but is not what was asked for)",
}
MOST_IN_FEED = 3  # findings; the current file's own take all but one of these at most
MOST_TESTS, MOST_OUTLINES = 3000, 2000  # characters in a prompt; every test is run all the same
SYSTEM = "Reply with short Python code in one block and nothing else. Write no tests and no examples."
EXAMPLE = [
    {
        "role": "user",
        "content": "Write diagonal(w, h) of a rectangle, and long_enough(words, n), the words of at least n "
        "letters.\n\nThe code must pass these tests:\nassert diagonal(3, 4) == 5\n"
        "assert long_enough(['to', 'bee'], 3) == ['bee']\n\nWrite outputs/misc.py.",
    },
    {
        "role": "assistant",
        "content": "```python\ndef diagonal(w, h):\n    return (w * w + h * h) ** 0.5\n\n"
        "def long_enough(words, n):\n    return [w for w in words if len(w) >= n]\n```",
    },
]


View = Literal["whole", "working", "none"]  # how much of the file a prompt shows


def edit(
    ticket: Ticket, files: Mapping[str, str], standing: Standing, view: View
) -> tuple[list[Message], str]:
    """The messages, and how the reply may be begun. What changes least comes first, for the KV cache."""
    code, sections = files[ticket.path].strip(), [ticket.goal, _outlines(ticket, files)]
    if ticket.contract:
        tests = ticket.contract.shown
        tests = tests if len(tests) <= MOST_TESTS else tests[:MOST_TESTS].rpartition("\n")[0]
        sections.append(f"The code must pass these tests:\n{tests}")
    wrong, opening = _wrong(code, standing.suspects) if code else [], OPENING
    if view == "none":
        wrong = list(dict.fromkeys(name.partition(".")[0] for name in wrong))
    elif shown := parts.without(code, wrong) if view == "working" and wrong else code:
        sections.append(f"{ticket.path} so far:\n{_fenced(shown)}")
    if wrong and "." in wrong[0]:
        opening += "class {}:\n    def {}".format(*wrong[0].split("."))
    sections += _feeds([*ticket.failures, *(standing.findings[: MOST_IN_FEED - 1][::-1] if code else [])])
    sections.append(f"Write only {' and '.join(wrong)}." if wrong else f"Write {ticket.path}.")
    question = "\n\n".join(filter(None, sections))
    return [{"role": "system", "content": SYSTEM}, *EXAMPLE, {"role": "user", "content": question}], opening


def review(ticket: Ticket, code: str) -> list[Message]:
    question = (
        f"The task:\n{ticket.goal}\n\n{ticket.path}:\n{_fenced(code)}\n\n"
        "Does this file do its part of the task? Reply YES, or NO and one sentence on what is wrong."
    )
    return [{"role": "user", "content": question}]


def objection(reply: str) -> str | None:
    """A review's objection, if it clearly says no. The result is unverified either way."""
    refusal = re.match(
        r"(?is)\W*(?:no\b(?! \w+ (?:found|seen))|fail\w*|reject\w*|[\w ]{0,30}incorrect)\W*(.*)", reply
    )
    return refusal and f"the review objects: {brief(' '.join(refusal[1].split()), 200) or 'no reason given'}"


def _wrong(code: str, suspects: Sequence[str]) -> list[str]:
    """What the failing tests call, whether or not it has been written, with a method as `Class.method`."""
    defined, owners, wrong = parts.definitions(code), parts.owners(code), []
    for suspect in suspects:
        name = suspect.lstrip(".")
        if name != suspect and name in owners:
            wrong.append(f"{owners[name]}.{name}")
        elif name in defined or (name == suspect and name not in BUILTINS):
            wrong.append(name)
    return [name for name in dict.fromkeys(wrong) if not any(other.startswith(f"{name}.") for other in wrong)]


def _outlines(ticket: Ticket, files: Mapping[str, str]) -> str:
    """As many as there is room for, beginning with the files that the ticket speaks of."""
    shown, room = [], MOST_OUTLINES
    for path in sorted(files, key=lambda path: module_of(path) not in ticket.goal):
        if path != ticket.path and room > 0 and (outline := parts.outline(files[path])[:room]):
            shown.append(f"You can import these from {module_of(path)} ({path}):\n{outline}")
            room -= len(shown[-1])
    return "\n\n".join(shown)


def _feeds(failures: Sequence[Finding]) -> list[str]:
    """A section for each kind of fault, since each needs a different fix. The latest come first."""
    sections = []
    for feed, title in FEEDS.items():
        messages = (finding.message for finding in reversed(failures) if finding.check == feed)
        if said := list(dict.fromkeys(messages)):
            sections.append("\n- ".join([f"{title}:", *said[:MOST_IN_FEED]]))
    return sections


def _fenced(code: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}python\n{code.strip()}\n{fence}"
