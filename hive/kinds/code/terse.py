"""Code that has tests, asked for without the docstrings and prose that take most of a reply's tokens."""

import ast
import re
from dataclasses import dataclass, replace
from functools import lru_cache

from hive.checks.repetition import is_looping
from hive.core.records import Draft, Finding, Request, Splice
from hive.kinds.code.fences import ends_in_string
from hive.kinds.code.solution import BUILTINS, names, parse

OPENING = "```python\n"
CLOSED = re.compile(r"\n```\s*\Z")
WORD, FUNCTION = re.compile(r"\w+"), re.compile(r"^def (\w+)", re.MULTILINE)
BINDING = re.compile(r"\b(?:def|class|import) .*")
EXAMPLES = [
    {"role": "system", "content": "Reply with short Python code and nothing else."},
    {
        "role": "user",
        "content": "Write a function to find the length of the diagonal of a rectangle.\n\n"
        "The code must pass this test:\nassert diagonal(3, 4) == 5",
    },
    {
        "role": "assistant",
        "content": f"{OPENING}import math\ndef diagonal(w, h):\n    return math.sqrt(w * w + h * h)\n```",
    },
    {
        "role": "user",
        "content": "Write a function to keep the words that have at least n letters.\n\n"
        "The code must pass this test:\nassert long_enough(['to', 'bee'], 3) == ['bee']",
    },
    {
        "role": "assistant",
        "content": f"{OPENING}def long_enough(words, n):\n    return [w for w in words if len(w) >= n]\n```",
    },
]


@dataclass(frozen=True)
class TerseCode:
    question: str
    tests: str  # with their prelude
    always_suffices = True

    def request(self, plain: Request) -> Request:
        messages = [*EXAMPLES, {"role": "user", "content": self.question}]
        return replace(plain, prompt=messages, opening=OPENING, until=is_closed)

    def finish(self, draft: Draft) -> tuple[Draft, list[Finding]]:
        if is_looping(draft.text):
            return draft, [Finding("loop", "the code repeats itself, and does not come to an end.")]
        return self._renamed(draft), []

    def _renamed(self, draft: Draft) -> Draft:
        """Small models often name a function from its description, and not as the tests call it."""
        written = set(WORD.findall(draft.text))
        missing, defined = _wanted(self.tests) - written, FUNCTION.findall(draft.text)
        if len(missing) != 1 or not defined or defined[-1] in WORD.findall(self.tests):
            return draft
        old, new = defined[-1], missing.pop()
        text, *rest = re.split(rf"(?<![\w.'\"]){old}(?=\()", draft.text)
        splices = []
        for part in rest:
            splices.append(Splice((len(text), len(text) + len(new)), old))
            text += new + part
        return replace(draft, text=text, splices=tuple(splices))


@lru_cache(maxsize=256)
def _wanted(tests: str) -> set[str]:
    """The functions that tests call, and neither define nor import."""
    nodes = ast.walk(tree) if isinstance(tree := parse(tests), ast.Module) else ()
    called = {n.func.id for n in nodes if isinstance(n, ast.Call) and isinstance(n.func, ast.Name)}
    bound = WORD.findall(" ".join(BINDING.findall(tests)))
    return called - {*bound, *names(tree, ast.Store), *BUILTINS}


def is_closed(text: str) -> bool:
    """Whether the code block has ended, or never will."""
    return (bool(CLOSED.search(text)) and not ends_in_string(text)) or is_looping(text)
