"""Calls the tests that nothing else calls, as pytest or unittest would. It runs in the worker."""

import re
import sys
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import product
from types import CodeType, CoroutineType, GeneratorType, SimpleNamespace
from typing import Any

from hive.sandbox.cases import Cases
from hive.sandbox.steps import Finished, Ledger, Step, Unrunnable


class Runner:
    def __init__(self, trial: Ledger) -> None:
        self._trial, self._plan = trial, trial.plan

    def begin(self, scope: dict[str, Any]) -> None:
        """Before the tests run in `scope`. What is there already is the code's, and no test."""
        self._scope, self._known = scope, [*scope.values()]
        if "unittest" in sys.modules and re.search(r"Runner|\.run\(", self._plan.source):
            self._cases.intercept_results()

    @cached_property
    def _cases(self) -> Cases:
        return Cases(self._trial)

    def main(self, library: str) -> object:
        """In place of `unittest.main` or `pytest.main`. Failures are noted as they happen."""
        self.run(alphabetically=library == "unittest")
        return SimpleNamespace(result=self._cases.result) if library == "unittest" else 0

    def run(self, alphabetically: bool = False) -> None:
        """Each test runs once, in the order of definition. It is found by name, however it was made."""
        named = [
            (name, value) for name, value in self._scope.items() if "test" in name or isinstance(value, type)
        ]
        if not named:
            return
        self._done, known = set(self._trial.entered), set(map(id, self._known))
        tests = {name: value for name, value in named if self._is_due(name, value, known)}
        if not tests:
            return
        scope, module = self._scope, sys.modules["solution"]
        marks = _marks(scope.get("pytestmark", []))
        _call_fixture(scope.get("setup_module") or scope.get("setUpModule"), module)
        for name in sorted(tests) if alphabetically else tests:
            if name == "load_tests":
                loader = sys.modules["unittest"].defaultTestLoader
                self._cases.run(loader.suiteClass([tests[name](loader, loader.suiteClass(), None)]))
            elif isinstance(tests[name], type):
                self._run_class(tests[name], marks)
            else:
                around = scope.get("setup_function"), scope.get("teardown_function")
                _run(tests[name], self._trial.step(self._plan.functions.get(name, name)), marks, *around)
        _call_fixture(scope.get("teardown_module") or scope.get("tearDownModule"), module)

    def _is_due(self, name: str, value: Any, known: set[int]) -> bool:
        if id(value) in known or not self._is_test(name, value):
            return False
        known.add(id(value))
        self._known.append(value)
        return self._plan.functions.get(name) not in self._done or hasattr(value, "pytestmark")

    def _is_test(self, name: str, value: Any) -> bool:
        if isinstance(value, type):
            return name.startswith("Test") or (
                _is_case(value) and not value.__module__.startswith("unittest")
            )
        if name in self._plan.declared:
            return name in self._plan.functions or (name == "load_tests" and "unittest" in sys.modules)
        return name.startswith("test") and callable(value) and self._is_made_test(name, value)

    def _is_made_test(self, name: str, value: Any) -> bool:
        """As a factory returns one. Helpers, callbacks and a loop's variable are also named `test_...`."""
        import inspect  # slow to import

        function = inspect.unwrap(value.func if isinstance(value, partial) else value)
        code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
        if not isinstance(code, CodeType) or code.co_filename not in ("<tests>", "<prelude>", "<string>"):
            return False
        if re.search(rf"(?m)^[^#\n]*(?<!def )(?<![\w.]){re.escape(name)}\(", self._plan.source):
            return False
        if hasattr(value, "pytestmark") or hasattr(value, "__wrapped__"):
            return True
        is_passed_on = re.search(rf"[(,=] ?{re.escape(name)}[,)]", self._plan.source)
        parameters = inspect.signature(value).parameters.values()
        is_helper = any(
            taken.default is taken.empty and taken.kind < taken.VAR_POSITIONAL for taken in parameters
        )
        return not is_helper and (not is_passed_on or "__holds__" in code.co_names)

    def _run_class(self, kind: Any, marks: list[Any]) -> None:
        if not getattr(kind, "__test__", True) or getattr(kind, "__abstractmethods__", None):
            return
        marks = marks + _marks(getattr(kind, "pytestmark", []))
        if _is_case(kind):
            if not _skips(marks):
                self._cases.run(self._cases.of(kind))
            return
        if getattr(kind.__init__, "__code__", None) and _needs_arguments(kind.__init__):
            return  # a helper, as pytest takes it to be
        # A base's tests come first, unless they are overridden.
        owners = {name: base for base in reversed(kind.__mro__) for name in vars(base)}
        names = [name for base in reversed(kind.__mro__) for name in vars(base) if owners[name] is base]
        title, step = kind.__qualname__, self._trial.step
        with step(f"{title}.setup_class"):
            _call_fixture(getattr(kind, "setup_class", None), kind)
        for name in names:
            if name.startswith("Test") and isinstance(inner := getattr(kind, name), type):
                self._run_class(inner, marks)
            elif name.startswith("test") and callable(getattr(kind, name)) and (kind, name) not in self._done:
                case = kind()
                around = getattr(case, "setup_method", None), getattr(case, "teardown_method", None)
                _run(getattr(case, name), step(f"{title}.{name}"), marks, *around)
        with step(f"{title}.teardown_class"):
            _call_fixture(getattr(kind, "teardown_class", None), kind)


def _is_case(kind: type) -> bool:
    return "unittest" in sys.modules and issubclass(kind, sys.modules["unittest"].TestCase)


def _needs_arguments(method: Any) -> bool:
    return bool(method.__code__.co_argcount - len(method.__defaults__ or ()) > 1)


def _run(test: Any, step: Step, outer: list[Any], before: Any, after: Any) -> None:
    marks = outer + _marks(getattr(test, "pytestmark", []))
    if _skips(marks):
        step.end("skip")
        return
    endings = set()
    for arguments in _cases(marks):
        with step:
            _call_fixture(before, test)
            try:
                _call(test, arguments, step)
            finally:
                _call_fixture(after, test)
        endings.add(step.status)
    if "pass" in endings:  # a case that is skipped takes nothing from the others
        step.end("pass")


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


def _call(test: Any, arguments: dict[str, Any], step: Step) -> None:
    name = getattr(test, "__name__", "a test")
    try:
        result = test(**arguments)
    except Finished:
        return
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
        raise Unrunnable(f"{name} takes arguments, and fixtures are not supported") from None
    if isinstance(result, CoroutineType):
        import asyncio  # slow to import

        result = asyncio.run(result)
    if isinstance(result, GeneratorType):
        raise Unrunnable(f"{name} is a generator, so calling it runs nothing")
    if result is False:
        step.end("fail", 0, "failed: it returned False")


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
