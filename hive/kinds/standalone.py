"""`check`, `check_many` and `prepare`: the checks alone, for answers that came from anywhere."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hive.core import validate
from hive.core.errors import HiveError, TaskError
from hive.core.messages import Prompt
from hive.core.pairs import Tests, as_text
from hive.core.records import Draft, Report
from hive.core.task import Task
from hive.kinds.checker import Checks
from hive.kinds.code.testing import start_early
from hive.models.machine import cores
from hive.sandbox import run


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
        return _bound(**arguments)()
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
    _bind({"answer": ""} | options)
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(lambda item: check_item(item, options), answers))
    finally:
        pool.shutdown(cancel_futures=True)


def check_item(item: object, options: dict[str, Any]) -> Report:
    fields = dict(item) if isinstance(item, Mapping) else {"answer": item}
    fields.pop("id", None)
    try:
        bound = _bind(options | fields)
    except HiveError as error:
        return Report(error=str(error))
    return bound()


def _bind(arguments: dict[str, Any]) -> Callable[[], Report]:
    if unknown := [name for name in arguments if name not in ARGUMENTS]:
        raise HiveError(f"there is no argument named {unknown[0]}. These exist: {', '.join(ARGUMENTS)}")
    return _bound(**ARGUMENTS | arguments)


def _bound(
    answer: str, prompt: Prompt | None, timeout: float, memory_mb: int, mutation: bool, **options: Any
) -> Callable[[], Report]:
    """Refuses bad arguments now, so that they can be told from a sandbox that cannot be had."""
    validate.text("answer", answer)
    validate.amount("timeout", timeout, zero=False)
    validate.whole("memory_mb", memory_mb, 1)
    task = Task(prompt or "", **options)
    return lambda: Checks(False, timeout, memory_mb, mutation).inspect(task, Draft(answer))
