"""Calls the tests that nothing else calls, as pytest or unittest would. It runs in the worker."""

import sys
from collections.abc import Callable, Iterator
from itertools import product
from types import CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hive.sandbox.trial import Step

Steps = Callable[[int | str], "Step"]


class Unrunnable(BaseException):
    """A fault of the tests themselves, for which the code is not to blame."""


def run_all(functions: dict[str, int], classes: list[str], scope: dict[str, Any], step: Steps) -> None:
    """A test that is missing from `scope` stood in a branch that was not taken."""
    if not functions and not classes:
        return
    marks = _marks(scope.get("pytestmark", []))
    _call_fixture(scope.get("setup_module") or scope.get("setUpModule"), sys.modules["solution"])
    for name in filter(scope.__contains__, functions):
        _run(
            scope[name],
            step(functions[name]),
            marks,
            scope.get("setup_function"),
            scope.get("teardown_function"),
        )
    for name in filter(scope.__contains__, classes):
        _run_class(scope[name], step, marks)


def _run_class(kind: Any, step: Steps, marks: list[Any]) -> None:
    unittest = sys.modules.get("unittest")
    if unittest and issubclass(kind, unittest.TestCase):
        _run_unittest(kind, step)
    elif kind.__name__.startswith("Test"):
        marks = marks + _marks(getattr(kind, "pytestmark", []))
        with step(f"{kind.__qualname__}.setup_class"):
            getattr(kind, "setup_class", int)()
        for name in dir(kind):
            if name.startswith("Test") and isinstance(inner := getattr(kind, name), type):
                _run_class(inner, step, marks)
            elif name.startswith("test") and callable(getattr(kind, name)):
                case = kind()
                around = getattr(case, "setup_method", None), getattr(case, "teardown_method", None)
                _run(getattr(case, name), step(f"{kind.__qualname__}.{name}"), marks, *around)


def _run(test: Any, step: "Step", outer: list[Any], before: Any, after: Any) -> None:
    marks = outer + _marks(getattr(test, "pytestmark", []))
    if _skips(marks):
        step.end("skip", 0, "")
        return
    for arguments in _cases(marks):
        with step:
            _call_fixture(before, test)
            try:
                _call(test, arguments)
            finally:
                _call_fixture(after, test)


def _marks(marks: Any) -> list[Any]:
    return marks if isinstance(marks, list) else [marks]


def _skips(marks: Any) -> bool:
    for mark in (mark for mark in marks if mark.name in ("skip", "skipif", "xfail")):
        condition = mark.name == "skip" or (*mark.args, mark.kwargs.get("condition", True))[0]
        if isinstance(condition, str):
            raise Unrunnable(f"the condition of a {mark.name} is text. Give its value")
        if condition:
            return True
    return False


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
    if result is False:
        raise AssertionError("it returned False")
    if isinstance(result, CoroutineType):
        import asyncio  # slow to import

        asyncio.run(result)
    elif isinstance(result, GeneratorType):
        raise Unrunnable(f"{test.__name__} is a generator, so calling it runs nothing")


def _cases(marks: list[Any]) -> Iterator[dict[str, Any]]:
    """The arguments that `pytest.mark.parametrize` asks for; with no such mark, one case of none."""
    tables = [list(_table(*mark.args, **mark.kwargs)) for mark in marks if mark.name == "parametrize"]
    for rows in product(*tables):
        yield {name: value for row in rows for name, value in row.items()}


def _table(argnames: Any, argvalues: Any, **_: object) -> Iterator[dict[str, Any]]:
    spelled = isinstance(argnames, str)
    names = argnames.replace(",", " ").split() if spelled else argnames
    for row in (row for row in argvalues if not _skips(getattr(row, "marks", ()))):
        values = row.values if hasattr(row, "marks") else [row] if spelled and len(names) == 1 else row
        yield dict(zip(names, values, strict=True))


def _run_unittest(kind: Any, step: Steps) -> None:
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
