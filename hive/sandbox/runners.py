"""Calls the tests that nothing else calls, as pytest or unittest would. It runs in the worker."""

import sys
from collections.abc import Callable, Iterator
from itertools import product
from types import CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hive.sandbox.trial import Step


class Unrunnable(BaseException):
    """A fault of the tests themselves, for which the code is not to blame."""


def run_function(name: str, scope: dict[str, Any], step: "Step") -> None:
    _run(scope[name], step, scope.get("setup_function"), scope.get("teardown_function"))


def run_class(kind: type, step: Callable[[str], "Step"]) -> None:
    unittest = sys.modules.get("unittest")
    if unittest and issubclass(kind, unittest.TestCase):
        _run_unittest(kind, step)
    elif kind.__name__.startswith("Test"):
        with step(f"{kind.__name__}.setup_class"):
            getattr(kind, "setup_class", int)()
        for name in (name for name in dir(kind) if name.startswith("test") and callable(getattr(kind, name))):
            case = kind()
            around = getattr(case, "setup_method", None), getattr(case, "teardown_method", None)
            _run(getattr(case, name), step(f"{kind.__name__}.{name}"), *around)


def _run(test: Any, step: "Step", before: Any, after: Any) -> None:
    marks = getattr(test, "pytestmark", [])
    if any(mark.name in ("skip", "skipif", "xfail") and all(mark.args[:1]) for mark in marks):
        step.end("skip", 0, "")
        return
    for arguments in _cases(marks):
        with step:
            _call_fixture(before, test)
            try:
                _call(test, arguments)
            finally:
                _call_fixture(after, test)


def _call_fixture(fixture: Any, test: Any) -> None:
    if fixture:
        takes_test = fixture.__code__.co_argcount > hasattr(fixture, "__self__")
        fixture(*[test][:takes_test])


def _call(test: Any, arguments: dict[str, Any]) -> None:
    try:
        result = test(**arguments)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
        raise Unrunnable(f"{test.__name__} takes arguments, and fixtures are not supported") from None
    if isinstance(result, CoroutineType):
        import asyncio  # slow to import

        asyncio.run(result)
    elif isinstance(result, GeneratorType):
        raise Unrunnable(f"{test.__name__} is a generator, so calling it runs nothing")


def _cases(marks: list[Any]) -> Iterator[dict[str, Any]]:
    """The arguments that `pytest.mark.parametrize` asks for; with no such mark, one case of none."""
    tables = [list(_table(*mark.args)) for mark in marks if mark.name == "parametrize"]
    for rows in product(*tables):
        yield {name: value for row in rows for name, value in row.items()}


def _table(names: Any, rows: Any) -> Iterator[dict[str, Any]]:
    spelled = isinstance(names, str)
    names = names.replace(",", " ").split() if spelled else names
    for row in rows:
        values = row.values if hasattr(row, "marks") else [row] if spelled and len(names) == 1 else row
        yield dict(zip(names, values, strict=True))


def _run_unittest(kind: Any, step: Callable[[str], "Step"]) -> None:
    import unittest

    def step_of(case: Any) -> "Step":
        return step(f"{kind.__name__}.{getattr(case, '_testMethodName', 'setUpClass')}")

    class Result(unittest.TestResult):
        def startTest(self, test: Any) -> None:
            step_of(test).__enter__()

        def stopTest(self, test: Any) -> None:
            step_of(test).__exit__(None, None, None)

        def addError(self, test: Any, error: Any) -> None:
            step_of(test).raised(error[1])

        addFailure = addError  # type: ignore[assignment]

        def addSubTest(self, test: Any, _: Any, error: Any) -> None:
            if error:
                self.addError(test, error)

        def addSkip(self, test: Any, reason: str) -> None:
            step_of(getattr(test, "test_case", test)).raised(sys.exception() or unittest.SkipTest(reason))

        def addExpectedFailure(self, test: Any, _: Any) -> None:
            step_of(test).status = "skip"

    suite = unittest.defaultTestLoader.loadTestsFromTestCase(kind)
    if not issubclass(kind, unittest.IsolatedAsyncioTestCase):
        import inspect

        for name in unittest.defaultTestLoader.getTestCaseNames(kind):
            if inspect.iscoroutinefunction(getattr(kind, name)):
                raise Unrunnable(f"{name} is async, so {kind.__name__} must be an IsolatedAsyncioTestCase")
    suite.run(Result())
