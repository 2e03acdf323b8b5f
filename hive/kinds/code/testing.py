"""Checks a solution: against its tests, or else the prompt's examples, or else for syntax alone.

Where a reply can be read in several ways, the tests choose.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from hive.core.kind import Reply
from hive.core.pairs import has_pairs
from hive.core.records import Finding, Report
from hive.core.task import Task
from hive.core.thinking import reply_of
from hive.kinds.code.prompt import example_tests, stub, subjects
from hive.kinds.code.solution import (
    BUILTINS,
    DEFINITIONS,
    bound_by,
    defined,
    find_solution,
    free_in,
    line_numbers,
    names,
    parse,
    programs,
    solutions,
    words,
)
from hive.sandbox.run import Job, Run, head_start, run_tests, syntax_finding

MOST_VERSIONS = 8
MOST_HANGS = 2  # each costs the whole time limit
MOST_EARLY = 20_000  # characters, seconds or MiB, in a check that gets a head start

# For `mutation`: the statements that replace each function's body, to see whether the tests notice.
GUTTINGS = {value: f"return {value}" for value in ("None", "True", "0", "False", "''", "[]")} | {
    "its first argument": "return [*(value for name, value in locals().items() if name != 'self'), None][0]"
}

SHOWING = re.compile(r"\b(?:print|pprint|input|assert|stdin|stdout|argv|parse_args|main|testmod)\b")
MAY_SHOW = re.compile(r"^(?!def |async |class |import |from |[\s#@)]|$)", re.MULTILINE)


def check_code(task: Task, report: Report, reply: Reply) -> Report:
    is_program = has_pairs(task.tests)
    prompt = "" if is_program else task.question  # a program has no stub
    given = bool(task.tests) and not str(task.tests).isspace()
    tests = task.tests if given and isinstance(task.tests, str) else example_tests(prompt)
    if not tests:
        if isinstance(error := parse(report.value, strictly=True), SyntaxError):
            finding = syntax_finding(error.lineno or 1, error.msg)
            return replace(report, findings=[finding], checks_run=["syntax"])
        return report

    def jobs() -> Iterator[Job]:
        yield _job(report.value, prompt, tests, task.prelude, reply.timeout, reply.memory_mb)
        text = reply.text.strip()
        for code in islice(programs(text) if is_program else solutions(text, prompt), MOST_VERSIONS):
            if code != report.value:
                yield _job(code, prompt, tests, task.prelude, reply.timeout, reply.memory_mb)

    job, run = _best_run(jobs())
    broken = run.findings and run.findings[0].check == "syntax"
    ran = ["syntax" if broken else "tests" if given else "examples"] if run.findings or run.passed else []
    warnings = list(islice(_mutation_warnings(job), 1)) if reply.mutation and run.passed else []
    return Report(report.answer, job.code, run.findings, ran, None, run.tests, warnings, given)


def passes(code: str, task: Task, timeout: float, memory_mb: int) -> bool:
    """Whether this very code passes. Hidden tests must not choose among a reply's versions."""
    prompt = "" if has_pairs(task.tests) else task.question
    return _best_run([_job(code, prompt, str(task.tests), task.prelude, timeout, memory_mb)])[1].passed


def start_early(answer: Any, prompt: Any, tests: Any, prelude: Any, timeout: Any, memory_mb: Any) -> None:
    """Starts the job that `check_code` will most likely run first. A wrong guess costs only a worker.

    Nothing has been validated yet, since every call before the worker has its job adds to the wait.
    """
    are_texts = isinstance(tests, str) and {type(answer), type(prompt or ""), type(prelude or "")} == {str}
    are_numbers = type(timeout) in (int, float) and type(memory_mb) is int
    if not (are_texts and are_numbers and 0 < timeout <= MOST_EARLY and 0 < memory_mb <= MOST_EARLY):
        return
    if len(answer) <= MOST_EARLY and tests[:1] not in ("", "["):  # pairs begin with a bracket
        code = find_solution(reply_of(answer).strip(), prompt or "") if "```" in answer else answer.strip()
        if code:
            head_start.begin(_job(code, prompt, tests, prelude, timeout, memory_mb))


def _job(code: str, prompt: str, tests: str, prelude: str | None, timeout: float, memory_mb: int) -> Job:
    if not prompt:
        return Job(code, tests, prelude or "", (), timeout, memory_mb)
    prelude = prelude or ("" if prompt.strip() in code else stub(prompt))
    return Job(code, tests, prelude, subjects(prompt), timeout, memory_mb)


def _best_run(jobs: Iterable[Job]) -> tuple[Job, Run]:
    """The first that passes, or else the first of those that get furthest."""
    failed: list[tuple[Job, Run]] = []
    for job, run in _runs(jobs):
        if run.passed:
            return job, run
        failed.append((job, run))
        if sum(hangs(run.findings) for _, run in failed) == MOST_HANGS:
            break
    return max(failed, key=lambda tried: _progress(tried[1]))


def _runs(jobs: Iterable[Job]) -> Iterator[tuple[Job, Run]]:
    """Each runs first as it was written, since what looks like a demonstration may be its set-up."""
    for job in jobs:
        yield job, (run := run_tests(job))
        if not has_pairs(job.tests) and _demo_may_be_at_fault(job, run):
            for code in _without_demos(job.code, f"{job.prelude}\n{job.tests}"):
                yield (trimmed := job._replace(code=code)), (run := run_tests(trimmed))
                if not _demo_may_be_at_fault(trimmed, run):
                    break


def _progress(run: Run) -> tuple[bool, bool, int]:
    """Ranks runs that did not pass. A failure ranks above a run that asserted nothing."""
    return bool(run.findings), _tests_started(run), sum(test.status == "pass" for test in run.tests)


def _tests_started(run: Run) -> bool:
    return not run.findings or any(test.status != "unknown" for test in run.tests)


def hangs(findings: list[Finding]) -> bool:
    """Whether the code timed out. Its variants are then skipped, as each would time out too."""
    return any("did not finish" in finding.message for finding in findings)


def _demo_may_be_at_fault(job: Job, run: Run) -> bool:
    return not _tests_started(run) or (
        bool(run.findings) and not hangs(run.findings) and _keeps_state(job.code)
    )


def _mutation_warnings(job: Job) -> Iterator[str]:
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


def _without_demos(code: str, tests: str) -> Iterator[str]:
    """A demonstration only shows the code at work, as `print(f(input()))` does.

    Yields the code without what prints, reads or asserts, and then also without other top-level calls.
    """
    own, wanted = defined(code), words(tests)
    if not MAY_SHOW.search(code) or not (own & wanted or "def check(" in tests):
        return
    if not isinstance(tree := parse(code), ast.Module):
        return
    lines, previous = re.split(r"\r\n?|\n", code), set[ast.stmt]()
    for uses in (set(), own):
        if (demos := _demos(tree.body, uses, wanted)) != previous:
            yield _without(lines, tree.body, demos)
        previous = demos


def _keeps_state(code: str) -> bool:
    """Whether running a demonstration could change what the code does afterwards."""
    return bool(re.search(r"\b(?:global|class)\b|^[\w.]++(?::[^=\n]*+)? ?=", code, re.MULTILINE))


def _demos(body: list[ast.stmt], uses: set[str], wanted: set[str]) -> set[ast.stmt]:
    definitions = {node for node in body if isinstance(node, DEFINITIONS)}
    needed = wanted.union(*map(free_in, definitions))
    # A name that only a demonstration uses, such as a plotting library, belongs to that demonstration.
    uses = uses.union(
        *(names(node) - needed - BUILTINS for node in set(body) - definitions if names(node) & uses)
    )
    demos: set[ast.stmt] = set()
    feeding: set[str] = set()
    for node in reversed([node for node in body if node not in definitions]):
        bound = bound_by(node) - _shadowed(node)
        shows = bool(names(node) & uses or SHOWING.search(ast.unparse(node)))
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        if not bound & needed and (bound & feeding or (shows and not is_import)):
            demos.add(node)
            feeding |= names(node)
        else:
            needed |= names(node)
    return demos


def _shadowed(statement: ast.stmt) -> set[str]:
    """As `area = area(2)` hides a function behind its result, where `f = cache(f)` only wraps it."""
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Name(called))) if name == called:
            return {name}
    return set()


def _without(lines: list[str], body: list[ast.stmt], demos: set[ast.stmt]) -> str:
    kept = {n for node in body if node not in demos for n in line_numbers(node)}
    gone = {n for node in demos for n in line_numbers(node)} - kept
    return "\n".join(line for n, line in enumerate(lines, 1) if n not in gone).rstrip()
