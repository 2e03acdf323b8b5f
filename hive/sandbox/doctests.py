"""Notes the results of doctest's examples, which it only prints. It runs in the worker."""

import sys
from typing import Any

from hive.sandbox.steps import Ledger

REPORTS = {"report_success": "pass", "report_failure": "fail", "report_unexpected_exception": "fail"}


def intercept_examples(trial: Ledger, written: str) -> None:
    """Only examples that are `written` by the user count. Those of the code's own docstrings do not."""
    runner = sys.modules["doctest"].DocTestRunner

    def share(name: str, status: str, plain: Any) -> None:
        def both(self: Any, out: Any, test: Any, example: Any, got: Any) -> None:
            source = example.source.partition("\n")[0]
            if f">>> {source}" in written and (status == "fail" or example.want):
                said = f"got {got.strip()}" if isinstance(got, str) else f"raised {got[0].__name__}"
                trial.step(f">>> {source}").end(status, 0, f"failed: {said}" * (status == "fail"))
            plain(self, out, test, example, got)

        setattr(runner, name, both)

    for name, status in REPORTS.items():
        share(name, status, getattr(runner, name))
