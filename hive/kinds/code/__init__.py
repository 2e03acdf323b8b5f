"""An answer that is Python code, perhaps with tests."""

import ast
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate

from hive.checks.repetition import is_looping
from hive.core.kind import Found, Kind, Reply, Shortcut
from hive.core.pairs import has_pairs, pairs_in
from hive.core.records import Draft, Finding, Report, Request, Splice
from hive.core.task import Task
from hive.kinds.code.fences import ends_in_string
from hive.kinds.code.prompt import completed
from hive.kinds.code.solution import BUILTINS, find_solution, names, parse, programs, words
from hive.kinds.code.testing import check_code
from hive.sandbox.run import prepare

MOST_SHOWN_TESTS = 1000  # characters; longer tests are run, but not put in the prompt
AS_PROGRAM = "Write a Python program that reads standard input, and prints only the answer."

OPENING = "```python\n"
CLOSED = re.compile(r"\n```\s*\Z")
FUNCTION = re.compile(r"^def (\w+)", re.MULTILINE)
BINDING = re.compile(r"\b(?:def|class|import) .*")
BARE = "Reply with short Python code and nothing else."
EXAMPLES = [
    {"role": "system", "content": BARE},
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


class Code(Kind):
    name = "code"
    instruction = "Reply with the complete code in one ```python block."
    bare_instruction = BARE
    asked_for = "```python (code )?block"
    wanted = "Python code"
    takes = ("tests", "prelude")
    is_block = runs_code = True

    def asking(self, task: Task) -> list[str]:
        if has_pairs(task.tests):
            return [*_pairs_to_show(str(task.tests)), AS_PROGRAM, self.instruction]
        return [] if self.is_asked_for(task) else [*_tests_to_show(task), self.instruction]

    def shortcut(self, task: Task) -> Shortcut | None:
        if not task.tests or has_pairs(task.tests):
            return None
        question = "\n\n".join([task.question, *_tests_to_show(task)])
        return TerseCode(question, f"{task.prelude or ''}\n{task.tests}")

    def get_ready(self, task: Task) -> None:
        if task.tests:
            prepare(str(task.tests))

    def read(self, reply: str, task: Task) -> Found | None:
        """A reply that is only a function's body is known by its indentation."""
        whole = None if has_pairs(task.tests) else completed(task.question, reply)
        return Found(whole, reply.strip()) if whole else super().read(reply, task)

    def find(self, reply: str, task: Task) -> Found | None:
        code = next(programs(reply), None) if has_pairs(task.tests) else find_solution(reply, task.question)
        if code is None:
            return None
        return Found(code, reply if "```" in reply else f"```python\n{code}\n```")

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        return report if report.findings else check_code(task, report, reply)


def _pairs_to_show(tests: str) -> list[str]:
    shown = [f"Input:\n{given.rstrip()}\nOutput:\n{output}" for given, output in pairs_in(tests)]
    return [
        pair
        for pair, size in zip(shown, accumulate(map(len, shown)), strict=True)
        if size <= MOST_SHOWN_TESTS
    ]


def _tests_to_show(task: Task) -> list[str]:
    tests = str(task.tests or "").strip()
    shown = len(tests) <= MOST_SHOWN_TESTS and tests not in task.question
    return [f"The code must pass these tests:\n{tests}"] if shown else []


@dataclass(frozen=True)
class TerseCode:
    """Code that has tests, asked for without the docstrings and prose that take most of a reply's tokens."""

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
        missing, defined = _called_by(self.tests) - words(draft.text), FUNCTION.findall(draft.text)
        if len(missing) != 1 or not defined or defined[-1] in words(self.tests):
            return draft
        old, new = defined[-1], missing.pop()
        text, *rest = re.split(rf"(?<![\w.'\"]){old}(?=\()", draft.text)
        splices = []
        for part in rest:
            splices.append(Splice((len(text), len(text) + len(new)), old))
            text += new + part
        return replace(draft, text=text, splices=tuple(splices))


@lru_cache(maxsize=256)
def _called_by(tests: str) -> set[str]:
    """The functions that tests call, and neither define nor import."""
    nodes = ast.walk(tree) if isinstance(tree := parse(tests), ast.Module) else ()
    called = {n.func.id for n in nodes if isinstance(n, ast.Call) and isinstance(n.func, ast.Name)}
    bound = words(" ".join(BINDING.findall(tests)))
    return called - {*bound, *names(tree, ast.Store), *BUILTINS}


def is_closed(text: str) -> bool:
    """Whether the code block has ended, or never will."""
    return (bool(CLOSED.search(text)) and not ends_in_string(text)) or is_looping(text)
