"""Checks a solution: against its tests, or else the prompt's examples, or else for syntax alone."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from hive.core.pairs import has_pairs
from hive.core.records import Report
from hive.core.task import Task
from hive.kinds.code.demos import keeps_state, without_demos
from hive.kinds.code.prompt import example_tests, stub, subjects
from hive.kinds.code.solution import find_solution, has_versions, parse
from hive.sandbox.run import Job, Run, run_tests, syntax_finding

# For `mutation`: the statements that replace each function's body, to see whether the tests notice.
GUTTINGS = {value: f"return {value}" for value in ("None", "True", "0", "False", "''", "[]")} | {
    "its first argument": "return [*(value for name, value in locals().items() if name != 'self'), None][0]"
}


def check_code(task: Task, report: Report, timeout: float, memory_mb: int, mutation: bool) -> Report:
    code, prompt = report.value, "" if has_pairs(task.tests) else task.question  # a program has no stub
    if "def " in prompt and has_versions(code) and "```" in report.answer:  # one may be the prompt's, quoted
        code = find_solution(report.answer, prompt) or code
    given = str(task.tests or "").strip()
    tests = task.tests if given and isinstance(task.tests, str) else example_tests(prompt)
    if not tests:
        if isinstance(error := parse(code, strictly=True), SyntaxError):
            finding = syntax_finding(error.lineno or 1, error.msg)
            return replace(report, findings=[finding], checks_run=["syntax"])
        return report
    prelude = task.prelude or ("" if prompt.strip() in code else stub(prompt))
    job, run = _run_or_retry_without_demos(Job(code, tests, prelude, subjects(prompt), timeout, memory_mb))
    broken = any(finding.check == "syntax" for finding in run.findings)
    ran = ["syntax" if broken else "tests" if given else "examples"] if run.passed or run.findings else []
    warnings = list(islice(_weaknesses(job), 1)) if mutation and run.passed else []
    return Report(report.answer, job.code, run.findings, ran, None, run.tests, warnings, bool(given))


def _run_or_retry_without_demos(job: Job) -> tuple[Job, Run]:
    """The code as it was written comes first, since what looks like a demonstration may be its set-up."""
    run = run_tests(job)
    if has_pairs(job.tests) or not _demo_may_be_at_fault(job, run):
        return job, run
    raised = not _tests_started(run) and not _hangs(run)
    for code in without_demos(job.code, f"{job.prelude}\n{job.tests}", keep_claims=raised):
        again = run_tests(trimmed := job._replace(code=code))
        if again.passed or (_tests_started(again) and not _tests_started(run)):
            job, run = trimmed, again
        if _hangs(again) or not _demo_may_be_at_fault(trimmed, again):
            break
    return job, run


def _tests_started(run: Run) -> bool:
    return not run.findings or any(test.status != "unknown" for test in run.tests)


def _hangs(run: Run) -> bool:
    return any("did not finish" in finding.message for finding in run.findings)


def _demo_may_be_at_fault(job: Job, run: Run) -> bool:
    return not _tests_started(run) or (bool(run.findings) and not _hangs(run) and keeps_state(job.code))


def _weaknesses(job: Job) -> Iterator[str]:
    for returned, statement in () if has_pairs(job.tests) else GUTTINGS.items():
        if run_tests(job._replace(code=_gutted(job.code, statement))).passed:
            yield f"the tests also pass when every function of the solution only returns {returned}"


def _gutted(code: str, statement: str) -> str:
    tree = parse(code)
    assert isinstance(tree, ast.Module)  # it has just run
    [returning] = ast.parse(statement).body
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name != "__init__":
            node.body = [returning]
        elif isinstance(node, ast.Lambda) and isinstance(returning, ast.Return) and returning.value:
            node.body = returning.value
    return ast.unparse(tree)
