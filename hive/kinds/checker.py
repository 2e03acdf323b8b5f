"""Takes an answer through its kind's reading and checks, and then through the user's own.

The loop uses `Checks`. `check`, `check_many` and `prepare` are for answers that came from anywhere.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from hive.checks.own import check_with, name_of
from hive.core import validate
from hive.core.errors import HiveError, TaskError, brief
from hive.core.kind import Reply, kind_of
from hive.core.messages import Prompt
from hive.core.pairs import Tests, as_text
from hive.core.records import Draft, Finding, Report
from hive.core.task import Task
from hive.core.thinking import find_reply, is_unfinished
from hive.kinds.code.testing import start_early
from hive.models.machine import cores
from hive.sandbox import run

MOST_CHARACTERS = 100_000  # in an answer, its thinking aside


@dataclass(frozen=True)
class Checks:
    """With `serving`, as in the loop, a reply also fails if it is too long or holds no answer."""

    serving: bool = True
    timeout: float = 5
    memory_mb: int = 1024
    mutation: bool = False

    def inspect(self, task: Task, draft: Draft) -> Report:
        return self.with_own(task, self._of_kind(task, draft))

    def with_own(self, task: Task, report: Report) -> Report:
        for check in task.checks:
            if report.findings or report.error:  # a user's check may rely on a value that the others passed
                break
            try:
                findings = check_with(check, report.value)
            except TaskError as error:
                return replace(report, error=brief(str(error)))
            report = replace(report.adding(name_of(check), findings), is_users=True)
        return report

    def _of_kind(self, task: Task, draft: Draft) -> Report:
        kind = kind_of(task)
        start, written = find_reply(draft.text)
        report = Report(written.strip())
        try:
            kind.validate(task)
            if fault := _cut_off(draft, written):
                return replace(report, findings=[fault])
            if fault := _too_long(report.answer):
                must_be_read = self.serving or task.tests or task.checks
                return replace(report, findings=[fault]) if must_be_read else report
            if self.serving and (fault := kind.abandoned(written)):
                return replace(report, findings=[fault])
            if found := kind.read(written, task):
                report = Report(found.framed, found.value)
            elif self.serving or task.checks or kind.is_block:
                message = f"no {kind.wanted} was found. {kind.instruction}"
                report = replace(report, findings=[Finding("answer", message)])
            supplied = [splice.span[0] - start for splice in draft.splices]
            reply = Reply(written, start, supplied, self.timeout, self.memory_mb, self.mutation)
            return kind.check(report, reply._replace(draft=draft) if self.serving else reply, task)
        except HiveError:
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, TaskError) else f"a check raised {error!r}"
            return replace(report, error=brief(reason))


def _cut_off(draft: Draft, reply: str) -> Finding | None:
    if is_unfinished(reply) or (draft.truncated and draft.mostly_thinking):
        return Finding("truncated", "the tokens were spent on thinking. Think less, or raise max_tokens.")
    if draft.truncated:
        return Finding("truncated", "the answer was cut off before its end. Be more brief.")
    return None


def _too_long(reply: str) -> Finding | None:
    if len(reply) <= MOST_CHARACTERS:
        return None
    return Finding(
        "size", f"the answer has {len(reply):,} characters, and hive reads at most {MOST_CHARACTERS:,}"
    )


def check(
    answer: str,
    *,
    kind: str | None = None,
    prompt: Prompt | None = None,
    tests: Tests | None = None,
    prelude: str | None = None,
    schema: Any = None,
    source: str | None = None,
    labels: Any = None,
    tools: Any = None,
    tool_choice: Any = None,
    checks: Sequence[Callable[[Any], object]] = (),
    timeout: float = 5,
    memory_mb: int = 1024,
    mutation: bool = False,
) -> Report:
    """Checks one answer. No model is loaded. `mutation` also tries the tests on gutted solutions."""
    arguments = locals()
    try:
        start_early(answer, prompt, tests, prelude, timeout, memory_mb)
        return _checker(**arguments)()
    finally:
        run.head_start.drop()


def prepare(tests: Tests) -> str:
    """Makes tests ready once, for many answers. Give the result as `tests`."""
    validate.text("tests", script := as_text(tests))
    validate.require(bool(script.strip()), "tests", "something to run", tests)
    try:
        return run.prepare(script)
    except TaskError as error:
        raise HiveError(str(error)) from None


ARGUMENTS: dict[str, Any] = {
    name: parameter.default for name, parameter in inspect.signature(check).parameters.items()
} | {"answer": None}


def check_many(
    answers: Iterable[str | Mapping[str, Any]], *, workers: int | None = None, **options: Any
) -> list[Report]:
    """A report for each answer, in order. An answer is text, or a dict of `check`'s arguments.

    `options` apply to all. A dict that `check` would refuse gets an `error`, and the others go on.
    """
    validate.many("answers", answers)
    workers = min(cores(physical=False), 128) if workers is None else workers
    validate.whole("workers", workers, 1, 128)
    _checker_with_defaults({"answer": ""} | options)
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(lambda item: check_item(item, options), answers))
    finally:
        pool.shutdown(cancel_futures=True)


def check_item(item: object, options: dict[str, Any]) -> Report:
    fields = dict(item) if isinstance(item, Mapping) else {"answer": item}
    fields.pop("id", None)
    try:
        run_check = _checker_with_defaults(options | fields)
    except HiveError as error:
        return Report(error=str(error))
    return run_check()


def _checker_with_defaults(arguments: dict[str, Any]) -> Callable[[], Report]:
    if unknown := [name for name in arguments if name not in ARGUMENTS]:
        raise HiveError(f"there is no argument named {unknown[0]}. These exist: {', '.join(ARGUMENTS)}")
    return _checker(**ARGUMENTS | arguments)


def _checker(
    answer: str, prompt: Prompt | None, timeout: float, memory_mb: int, mutation: bool, **options: Any
) -> Callable[[], Report]:
    """Validates before anything runs, so that a bad argument is not confused with a missing sandbox."""
    validate.text("answer", answer)
    validate.amount("timeout", timeout, zero=False)
    validate.whole("memory_mb", memory_mb, 1)
    task = Task(prompt or "", **options)
    return lambda: Checks(False, timeout, memory_mb, mutation).inspect(task, Draft(answer))
