"""What a job asks of a model: an edit, or a review."""

import ast
import re
from collections.abc import Mapping, Sequence

from hive.checks.solution import BUILTINS
from hive.core.errors import brief
from hive.core.records import Finding, Message
from hive.jobs import edits
from hive.jobs.grading import Standing, module_of
from hive.jobs.plan import Ticket

FEEDS = {
    "generation": "Generation faults (replies that held no usable code)",
    "runtime": "Runtime faults (what happened when the code ran)",
    "review": "Review faults (code that ran, but is not what was asked for)",
}
MOST_IN_FEED = 2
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
        "content": "```python\nimport math\n\ndef diagonal(w, h):\n    return math.sqrt(w * w + h * h)\n\n"
        "def long_enough(words, n):\n    return [w for w in words if len(w) >= n]\n```",
    },
]


def edit(ticket: Ticket, files: Mapping[str, str], standing: Standing, afresh: bool = False) -> list[Message]:
    """What changes least comes first, to stay in the KV cache. `afresh` hides the code that fails."""
    code, sections = files[ticket.path], [ticket.goal, _outlines(ticket, files)]
    if ticket.contract:
        tests = ticket.contract.shown
        tests = tests if len(tests) <= MOST_TESTS else tests[:MOST_TESTS].rpartition("\n")[0]
        sections.append(f"The code must pass these tests:\n{tests}")
    wrong = _wrong(code, standing.suspects) if code.strip() else []
    if code.strip() and not afresh:
        sections.append(f"{ticket.path} so far:\n{_fenced(code)}")
    current = standing.findings[::-1] if code.strip() else []
    sections += _feeds([*ticket.failures, *current])
    sections.append(f"Write only {' and '.join(wrong)}." if wrong else f"Write {ticket.path}.")
    question = "\n\n".join(filter(None, sections))
    return [{"role": "system", "content": SYSTEM}, *EXAMPLE, {"role": "user", "content": question}]


def review(ticket: Ticket, code: str) -> list[Message]:
    question = (
        f"The task:\n{ticket.goal}\n\n{ticket.path}:\n{_fenced(code)}\n\n"
        "Does this file do its part of the task? Reply YES, or NO and one sentence on what is wrong."
    )
    return [{"role": "user", "content": question}]


def objection(reply: str) -> str | None:
    """Only a plain no is one. The result is called unverified whatever a review says."""
    refusal = re.match(r"(?is)\W*(?:no\b(?! \w+ (?:found|seen))|fail\w*|reject\w*)\W*(.*)", reply)
    return refusal and f"the review objects: {brief(' '.join(refusal[1].split()), 200) or 'no reason given'}"


def _wrong(code: str, suspects: Sequence[str]) -> list[str]:
    """The definitions to write: those that failing tests call, with a method standing for its class."""
    homes: dict[str, str] = {}
    for part in edits.parts(code):
        if isinstance(part.node, ast.ClassDef):
            homes |= {getattr(member, "name", ""): part.key for member in part.node.body}
    defined = edits.definitions(code)
    named = (name if name in defined else homes.get(name, name) for name in suspects)
    return [name for name in dict.fromkeys(named) if name in defined or name not in BUILTINS]


def _outlines(ticket: Ticket, files: Mapping[str, str]) -> str:
    """As many as there is room for, beginning with the files that the ticket speaks of."""
    shown, room = [], MOST_OUTLINES
    for path in sorted(files, key=lambda path: module_of(path) not in ticket.goal):
        if path != ticket.path and room > 0 and (outline := edits.outline(files[path])[:room]):
            shown.append(f"You can import these from {module_of(path)} ({path}):\n{outline}")
            room -= len(shown[-1])
    return "\n\n".join(shown)


def _feeds(failures: Sequence[Finding]) -> list[str]:
    """Kept apart, since each kind of fault asks for another kind of fix. The latest come first."""
    sections = []
    for feed, title in FEEDS.items():
        if said := list(dict.fromkeys(one.message for one in reversed(failures) if one.check == feed)):
            sections.append("\n- ".join([f"{title}:", *said[:MOST_IN_FEED]]))
    return sections


def _fenced(code: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}python\n{code.strip()}\n{fence}"
