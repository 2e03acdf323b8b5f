"""Checks a solution: against its tests, or else the prompt's examples, or else for syntax alone."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from hive.checks.prompt import example_tests, stub, subjects
from hive.checks.solution import parse
from hive.core.records import Report
from hive.core.task import Task
from hive.sandbox.run import Job, run_tests, syntax_finding

# What a gutted function returns.
GUTTINGS = {value: f"return {value}" for value in ("None", "True", "0", "False", "''", "[]")} | {
    "its first argument": "return [*(value for name, value in locals().items() if name != 'self'), None][0]"
}


def check_code(task: Task, report: Report, timeout: float, memory_mb: int, mutation: bool) -> Report:
    code, prompt = report.value, task.question
    given = str(task.tests or "").strip()
    tests = str(task.tests) if given else example_tests(prompt)
    if not tests:
        if isinstance(error := parse(code, strictly=True), SyntaxError):
            return replace(
                report, findings=[syntax_finding(error.lineno or 1, error.msg)], checks_run=["syntax"]
            )
        return report
    prelude = task.prelude or ("" if prompt.strip() in code else stub(prompt))
    job = Job(code, tests, prelude, subjects(prompt), timeout, memory_mb)
    run = run_tests(job)
    broken = any(finding.check == "syntax" for finding in run.findings)
    ran = ["syntax" if broken else "tests" if given else "examples"] if run.passed or run.findings else []
    warnings = [next(_weaknesses(job), "")] if mutation and run.passed else []
    return Report(report.answer, code, run.findings, ran, None, run.tests, list(filter(None, warnings)))


def _weaknesses(job: Job) -> Iterator[str]:
    for returned, statement in GUTTINGS.items():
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
