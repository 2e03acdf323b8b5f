"""What a job asks of a model: an edit, or a review."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from keyword import iskeyword
from typing import Any, Literal

from hive.core.errors import brief
from hive.core.records import Finding, Message
from hive.jobs.imports import module_of
from hive.jobs.layout import Source
from hive.jobs.objective import Ticket
from hive.jobs.ratchet import Ratchet
from hive.jobs.source import DEFINITIONS, FUNCTIONS, IMPORTS, defined_by
from hive.kinds.code.solution import BUILTINS, parse
from hive.kinds.code.terse import OPENING

CALLED = re.compile(r"(\.?)(\w+)\(")
FEEDS = {
    "generation": "Generation faults (replies that held no usable code)",
    "runtime": "Runtime faults (what happened when the code ran)",
    "review": "Review faults (code that ran, but is not what was asked for)",
    "loss": "Losses (code that passed more tests, but did not keep what was there)",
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
    {
        "role": "user",
        "content": "Write a class Lift(top), which starts on floor 0. go(n) moves it to floor n and returns "
        "True, or returns False if there is no such floor. visited() is the sorted list of the floors that "
        "it went to.\n\nThe code must pass these tests:\nx = Lift(3)\nassert x.go(2) is True\n"
        "assert x.go(4) is False\nassert x.floor == 2\nassert x.visited() == [2]\n\nWrite outputs/lift.py.",
    },
    {
        "role": "assistant",
        "content": "```python\nclass Lift:\n    def __init__(self, top):\n        self.top = top\n"
        "        self.floor = 0\n        self.seen = set()\n\n    def go(self, n):\n"
        "        if n < 0 or n > self.top:\n            return False\n        self.floor = n\n"
        "        self.seen.add(n)\n        return True\n\n    def visited(self):\n"
        "        return sorted(self.seen)\n```",
    },
]


View = Literal["whole", "working", "none"]  # how much of the file a prompt shows


def edit(ratchet: Ratchet, view: View) -> tuple[list[Message], str]:
    """The messages, and how the reply may be begun. What changes least comes first, for the KV cache."""
    ticket, file, opening = ratchet.ticket, ratchet.file, OPENING
    standing, sections = ratchet.best.standings[ticket.path], [ticket.goal, _outlines(ticket, ratchet.files)]
    if ticket.contract:
        tests = ticket.contract.shown
        tests = tests if len(tests) <= MOST_TESTS else tests[:MOST_TESTS].rpartition("\n")[0]
        sections.append(f"The code must pass these tests:\n{tests}")
    wrong = _wrong(file.tree, standing.failing) if file.tree.body else {}
    if view == "none":
        wrong = dict.fromkeys(name.partition(".")[0] for name in wrong)
    elif shown := (_without(file, wrong.values()) if view == "working" else file.text).strip():
        sections.append(f"{ticket.path} so far:\n{_fenced(shown)}")
    if "." in (first := next(iter(wrong), "")):
        opening += "class {}:\n    def {}".format(*first.split("."))
    if view == "whole":
        own = standing.findings[: MOST_IN_FEED - 1][::-1] if file.text else []
        sections += _feeds([*ticket.failures, *own])
    elif wrong and not standing.possibly_gamed:  # a small model would copy an error's words into its code
        sections.append("\n".join(["Take care that these pass:", *standing.failing[:MOST_IN_FEED]]))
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
    """What a review says after its NO. The result is unverified either way."""
    refusal = re.match(r"(?s)\W*(?:NO\b|[Nn]o\b(?! \w))\W*(.*)", reply)
    return refusal and f"the review objects: {brief(' '.join(refusal[1].split()), 200) or 'no reason given'}"


def _wrong(tree: ast.Module, failing: Sequence[str]) -> dict[str, Any]:
    """What the failing tests call, with a method as `Class.method`, and its definition if it has one."""
    top = {node.name: node for node in tree.body if isinstance(node, DEFINITIONS)}
    classes = (node for node in top.values() if isinstance(node, ast.ClassDef))
    methods = {m.name: (owner.name, m) for owner in classes for m in owner.body if isinstance(m, FUNCTIONS)}
    wrong: dict[str, Any] = {}
    for dot, name in CALLED.findall("\n".join(failing)):
        if dot and name in methods:
            wrong[f"{methods[name][0]}.{name}"] = methods[name][1]
        elif name in top or not (dot or name in BUILTINS or name.startswith("test") or iskeyword(name)):
            wrong[name] = top.get(name)
    return {name: node for name, node in wrong.items() if not any(w.startswith(f"{name}.") for w in wrong)}


def _without(file: Source, nodes: Iterable[Any]) -> str:
    hidden = {n for node in nodes if node for n in range(file.line(node), node.end_lineno)}
    return re.sub(r"\n{3,}", "\n\n", "".join(line for n, line in enumerate(file.lines) if n not in hidden))


def _outlines(ticket: Ticket, files: Mapping[str, str]) -> str:
    """As many as there is room for, beginning with the files that the ticket speaks of."""
    shown, room = [], MOST_OUTLINES
    for path in sorted(files, key=lambda path: module_of(path) not in ticket.goal):
        if (
            path != ticket.path
            and room > 0
            and (outline := "\n".join(_outline(parse(files[path]), ""))[:room])
        ):
            shown.append(f"You can import these from {module_of(path)} ({path}):\n{outline}")
            room -= len(shown[-1])
    return "\n\n".join(shown)


def _outline(scope: Any, indent: str) -> Iterator[str]:
    """Its public signatures, and the names of its constants."""
    for node in getattr(scope, "body", ()):
        name = min(defined_by(node), default="")
        if not name.isidentifier() or isinstance(node, IMPORTS) or (name[0] == "_" and name != "__init__"):
            continue
        if isinstance(node, FUNCTIONS):
            about = (ast.get_docstring(node) or "").partition("\n")[0][:80]
            word = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
            yield f"{indent}{word} {name}({ast.unparse(node.args)}): ...{f'  # {about}' * bool(about)}"
        elif isinstance(node, ast.ClassDef):
            yield from (f"{indent}class {name}:", *_outline(node, f"{indent}    "))
        else:
            yield f"{indent}{name} = ..."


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
