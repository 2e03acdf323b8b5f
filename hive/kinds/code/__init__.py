"""An answer that is Python code, perhaps with tests."""

from itertools import accumulate

from hive.core.kind import Found, Kind, Reply, Shortcut
from hive.core.pairs import has_pairs, pairs_in
from hive.core.records import Report
from hive.core.task import Task
from hive.kinds.code.program import programs
from hive.kinds.code.prompt import completed
from hive.kinds.code.solution import find_solution
from hive.kinds.code.terse import TerseCode
from hive.kinds.code.testing import check_code
from hive.sandbox.run import prepare

MOST_SHOWN_TESTS = 1000  # characters; longer tests are run, but not put in the prompt
AS_PROGRAM = "Write a Python program that reads standard input, and prints only the answer."


class Code(Kind):
    name = "code"
    instruction = "Reply with the complete code in one ```python block."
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
