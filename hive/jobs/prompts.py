"""What a job asks of a model: an edit, or a review."""

import ast
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from keyword import iskeyword
from typing import Any, Literal, NamedTuple

from hive.core.errors import brief
from hive.core.records import Finding, Message
from hive.jobs.imports import module_of
from hive.jobs.layout import ParsedFile
from hive.jobs.objective import Ticket
from hive.jobs.ratchet import Ratchet
from hive.jobs.source import FUNCTIONS, IMPORTS, defined_by
from hive.kinds.code import OPENING
from hive.kinds.code.solution import BUILTINS, DEFINITIONS, parse

CALLED = re.compile(r"(\.?)(\w+)\(")
FEEDS = {
    "generation": "Generation faults (replies that held no usable code)",
    "runtime": "Runtime faults (what happened when the code ran)",
    "review": "Review faults (code that ran, but is not what was asked for)",
    "loss": "Losses (code that passed more tests, but did not keep what was there)",
}
MOST_IN_FEED = 3  # findings; the current file's own take all but one of these at most
MOST_TESTS, MOST_OUTLINES = 3000, 2000  # characters in a prompt; every test is run all the same
MENDING = "each definition that has to change, in full, and keep the rest of its lines"
SYSTEM = "Reply with Python code in one block and nothing else. Write no tests and no examples."
# A small model is right more often if it first restates the task in a docstring, and writes plain loops.
FUNCTION_TASK = """Write diagonal(w, h) of a rectangle, and long_enough(words, n), the words of at least n \
letters.

The code must pass these tests:
assert diagonal(3, 4) == 5
assert long_enough(['to', 'bee'], 3) == ['bee']

Write outputs/misc.py, with diagonal and long_enough."""
FUNCTION_CODE = '''
def diagonal(w, h):
    """Return the length of the diagonal of a w by h rectangle."""
    return (w * w + h * h) ** 0.5

def long_enough(words, n):
    """Return the words that have at least n letters."""
    result = []
    for word in words:
        if len(word) >= n:
            result.append(word)
    return result
'''
CLASS_TASK = """Write a class Lift(top), which starts on floor 0. go(n) moves it to floor n and returns \
True, or returns False if there is no such floor.

The code must pass these tests:
x = Lift(3)
assert x.go(2) is True
assert x.go(4) is False
assert x.floor == 2

Write outputs/lift.py, with Lift."""
CLASS_CODE = '''
class Lift:
    def __init__(self, top):
        self.top = top
        self.floor = 0

    def go(self, n):
        """Move to floor n and return True, or return False if there is no such floor."""
        if n < 0 or n > self.top:
            return False
        self.floor = n
        return True
'''

View = Literal["whole", "working", "none"]  # how much of the file a prompt shows


class Prompt(NamedTuple):
    messages: list[Message]
    opening: str  # how a local model's reply is begun
    stop: tuple[str, ...]  # and where it has gone on to something that was not asked for


def edit(ratchet: Ratchet, view: View) -> Prompt:
    """What changes least comes first, for the KV cache."""
    ticket, file = ratchet.ticket, ratchet.file
    grade, sections = ratchet.best.grades[ticket.path], [ticket.goal, _outlines(ticket, ratchet.files)]
    if ticket.contract:
        tests = ticket.contract.shown
        tests = tests if len(tests) <= MOST_TESTS else tests[:MOST_TESTS].rpartition("\n")[0]
        sections.append(f"The code must pass these tests:\n{tests}")
    defined = {node.name: node for node in file.tree.body if isinstance(node, DEFINITIONS)}
    wrong = _wrong(defined, grade.failing)
    if view == "none":
        wrong = {name: defined.get(name) for name in (name.partition(".")[0] for name in wrong)}
    elif shown := (_working(file, wrong) if view == "working" else file.text).strip():
        sections.append(f"{ticket.path} so far:\n{_fenced(shown)}")
    if view == "whole":
        own = grade.findings[: MOST_IN_FEED - 1] if file.text else []
        sections += _feeds([*ticket.failures, *reversed(own)])
    elif defined and wrong and not grade.possibly_gamed:
        # Only the tests, since a small model would copy an error's words into its code.
        sections.append("\n".join(["Take care that these pass:", *grade.failing[:MOST_IN_FEED]]))
    listed = " and ".join(wrong)
    asked = ticket.path if not wrong else f"only {listed}" if defined else f"{ticket.path}, with {listed}"
    # In the user's code, the fault may well be in a helper or a table that no test names.
    sections.append(f"Write {MENDING if ratchet.original and defined else asked}.")
    is_class = any(name[0].isupper() for name in wrong)  # shown a class, a small model writes one
    task, code = (CLASS_TASK, CLASS_CODE) if is_class else (FUNCTION_TASK, FUNCTION_CODE)
    turns = [("system", SYSTEM), ("user", task), ("assistant", _fenced(code))]
    turns.append(("user", "\n\n".join(filter(None, sections))))
    messages: list[Message] = [{"role": role, "content": content} for role, content in turns]
    if view == "whole":
        return Prompt(messages, OPENING, ())
    right = (f"\ndef {name}(" for name in defined if wrong and name not in wrong)
    return Prompt(messages, OPENING + _opening(wrong), ("\nassert ", "\nprint(", *right))


def _opening(wrong: dict[str, Any]) -> str:
    """The first wrong definition, up to its docstring. An earlier draft's annotations may be wrong too."""
    name, node = next(iter(wrong.items()), ("", None))
    if not isinstance(node, FUNCTIONS):
        return f"class {name}" if node else ""
    owner, is_method, _ = name.partition(".")
    arguments = ", ".join(argument.arg for argument in node.args.args)
    is_plain = isinstance(node, ast.FunctionDef) and not re.search("[=*/]", ast.unparse(node.args))
    head = f'def {node.name}({arguments}):\n    """' if is_plain else ""
    return f"class {owner}:\n{textwrap.indent(head, '    ')}" if is_method and head else head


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


def _wrong(top: dict[str, Any], failing: Sequence[str]) -> dict[str, Any]:
    """What the failing tests call, with a method as `Class.method`, and its definition if it has one."""
    classes = (node for node in top.values() if isinstance(node, ast.ClassDef))
    methods = {m.name: (owner.name, m) for owner in classes for m in owner.body if isinstance(m, FUNCTIONS)}
    wrong: dict[str, Any] = {}
    for dot, name in CALLED.findall("\n".join(failing)):
        if dot and name in methods:
            wrong[f"{methods[name][0]}.{name}"] = methods[name][1]
        elif name in top or not (dot or name in BUILTINS or name.startswith("test") or iskeyword(name)):
            wrong[name] = top.get(name)
    return {name: node for name, node in wrong.items() if not any(w.startswith(f"{name}.") for w in wrong)}


def _working(file: ParsedFile, wrong: dict[str, Any]) -> str:
    """The file without what is wrong. Only methods need to see each other's bodies."""
    hidden = {n for node in wrong.values() if node for n in range(file.line(node), node.end_lineno)}
    code = re.sub(r"\n{3,}", "\n\n", "".join(line for n, line in enumerate(file.lines) if n not in hidden))
    return code if not wrong or "." in "".join(wrong) else "\n".join(_outline(parse(code), ""))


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
