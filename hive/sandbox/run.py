"""Runs a solution against its tests, and says how each ended.

A failing program is a result. Tests that cannot run and a sandbox that did not start raise
`TaskError`, and a machine that cannot confine raises `HiveError`.
"""

from typing import NamedTuple

from hive.core.errors import TaskError, brief
from hive.core.pairs import has_pairs
from hive.core.records import Finding, Outcome
from hive.sandbox.contest import run_pairs
from hive.sandbox.job import Job, Row, head_start, run_confined, syntax_finding, uses_monty
from hive.sandbox.monty import run_in_monty
from hive.sandbox.suite import Suite, parse
from hive.sandbox.syntax import unrunnable
from hive.sandbox.waiting import Prepared

__all__ = ["Job", "Run", "head_start", "prepare", "run_tests", "syntax_finding", "uses_monty"]

MOST_FINDINGS = 3
MOST_MESSAGE = 400


class Run(NamedTuple):
    findings: list[Finding]
    tests: list[Outcome]

    @property
    def passed(self) -> bool:
        """The tests ran to their end, none failed, and at least one asserted something."""
        return not self.findings and "pass" in [test.status for test in self.tests]


def prepare(tests: str) -> str:
    """Compiles tests, and has a worker wait with them. Raises `TaskError` if they cannot run."""
    if has_pairs(tests):  # they never enter a worker
        return tests
    prepared = tests if isinstance(tests, Prepared) else Prepared(tests)
    if uses_monty():
        return str(tests)
    prepared.keep_a_worker()
    return prepared


def run_tests(job: Job) -> Run:
    if has_pairs(job.tests):
        if uses_monty():
            raise TaskError("Monty, the sandbox in use here, cannot run a program that reads standard input")
        return Run(*run_pairs(job, MOST_FINDINGS))
    if uses_monty():
        parsed = parse(job.tests)
        return _read(parsed, run_in_monty(job, parsed))
    rows, suite = run_confined(job)
    assert suite  # only a program has none
    return _read(suite, rows)


def _read(suite: Suite, rows: list[Row]) -> Run:
    findings: list[Finding] = []
    passes = suite.passes
    tests: dict[str, Outcome] = {}
    for key, status, line, said in rows:
        name = passes[key].name if key in passes else key
        if status == "pass":
            tests[key] = passes.get(key) or Outcome(name, "pass")
        elif status == "error":
            raise unrunnable(said)
        elif status == "syntax":
            findings.append(syntax_finding(line, said))
        elif status == "fail":
            where = f"`{suite.quote(int(line)) if int(line) else name}`" if int(line) or key else "the code"
            finding = Finding("tests", brief(f"{where} {said}", MOST_MESSAGE))
            if finding not in findings:  # a test fails its caller too, with the same message
                findings.append(finding)
            tests[key] = Outcome(name, "fail", finding.message)
        elif key and status != "unrun" and (key not in passes or key in suite.unrun):
            tests[key] = Outcome(name, "unknown", "skipped" if status == "skip" else "it asserted nothing")
    tests.pop("", None)
    if not tests.keys() >= suite.unrun.keys():
        tests = suite.unrun | tests
        tests = {key: tests[key] for key in (*passes, *tests) if key in tests}
    return Run(findings[:MOST_FINDINGS], [*tests.values()])
