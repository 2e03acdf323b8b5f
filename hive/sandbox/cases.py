"""Runs unittest's cases, and notes their results whoever runs them. It runs in the worker."""

import re
import sys
from typing import Any

from hive._hooks import running
from hive.sandbox.steps import Ledger, Unrunnable

EVENTS = "startTest stopTest addError addFailure addSubTest addSkip addExpectedFailure addUnexpectedSuccess"


class Cases:
    """It stands in for a `TestResult`, so its methods have unittest's names."""

    def __init__(self, trial: Ledger) -> None:
        import unittest  # only now, since it would make every fork slower

        self._trial, self._unittest = trial, unittest
        self._started: set[tuple[type, str]] = set()
        self.result = unittest.TestResult()
        vars(self.result).update({event: getattr(self, event) for event in EVENTS.split()})

    def intercept_results(self) -> None:
        """Also records the results of any runner that the tests start, which would not report them."""

        def share(event: str, plain: Any) -> None:
            def both(result: Any, *arguments: Any) -> None:
                getattr(self, event)(*arguments)
                plain(result, *arguments)

            setattr(self._unittest.TestResult, event, both)

        for event in EVENTS.split():
            share(event, getattr(self._unittest.TestResult, event))

    def of(self, kind: Any) -> Any:
        """A suite of its tests that have not yet run."""
        import inspect

        names = self._unittest.defaultTestLoader.getTestCaseNames(kind)
        if not issubclass(kind, self._unittest.IsolatedAsyncioTestCase):
            for name in names:
                if inspect.iscoroutinefunction(getattr(kind, name)):
                    raise Unrunnable(
                        f"{name} is async, so {kind.__name__} must be an IsolatedAsyncioTestCase"
                    )
        names = names or ["runTest"] * hasattr(kind, "runTest")
        return self._unittest.TestSuite(kind(name) for name in names if (kind, name) not in self._started)

    def run(self, suite: Any) -> None:
        # The module is set up once for all of its tests, which need not be unittest's.
        vars(suite).update(dict.fromkeys(("_handleModuleFixture", "_handleModuleTearDown"), lambda *_: None))
        self.result._previousTestClass = None  # type: ignore[attr-defined]
        suite.run(self.result)

    def _step(self, case: Any) -> Any:
        if fixture := re.fullmatch(r"(\w+) \((?:.*\.)?(\w+)\)", str(vars(case).get("description"))):
            return self._trial.step(f"{fixture[2]}.{fixture[1]}")
        return self._trial.step(f"{type(case).__name__}.{getattr(case, '_testMethodName', 'setUpClass')}")

    def startTest(self, case: Any) -> None:
        self._started.add((type(case), case._testMethodName))
        self._step(case).__enter__()

    def stopTest(self, case: Any) -> None:
        if self._step(case) in running:
            running.remove(self._step(case))

    def addError(self, case: Any, error: Any) -> None:
        self._step(case).raised(error[1])

    addFailure = addError

    def addSubTest(self, case: Any, _: Any, error: Any) -> None:
        if error:
            self.addError(case, error)

    def addSkip(self, case: Any, reason: str) -> None:
        step = self._step(getattr(case, "test_case", case))
        step.raised(sys.exception() or self._unittest.SkipTest(reason))

    def addExpectedFailure(self, case: Any, _: Any) -> None:
        self._step(case).status = "skip"

    def addUnexpectedSuccess(self, case: Any) -> None:
        self._step(case).end("fail", 0, "passed, though it is marked as an expected failure")
