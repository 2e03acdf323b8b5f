"""A step of the tests, and how an error inside it becomes its outcome. It runs in the worker."""

import re
import reprlib
from collections.abc import Iterator
from types import CodeType, FrameType, TracebackType
from typing import Any, NamedTuple, Protocol

from hive._hooks import BaseStep, running
from hive.sandbox.cheats import BUILTINS

globals()["__builtins__"] = BUILTINS  # which the code cannot patch

SKIPS = ("SkipTest", "Skipped", "XFailed")
MOST_SHOWN = 150
SHORT = reprlib.Repr()
SHORT.maxlist = SHORT.maxtuple = SHORT.maxset = SHORT.maxdict = 20
SHORT.maxstring = SHORT.maxother = SHORT.maxlong = 80

Rows = list[tuple[int | str, str, int, str]]  # each step's key, its status, a line, and what happened there


class Plan(NamedTuple):
    """What `suite.py` made of the tests."""

    code: CodeType
    source: str
    n_steps: int
    functions: dict[str, int]
    checks: list[int]
    imports: list[str]
    declared: list[str]
    assertions: set[int]  # their lines, if the tests catch errors anywhere


class Ledger(Protocol):
    """What steps, and those who run them, need of a trial."""

    plan: Plan
    entered: set[object]

    def step(self, key: int | str) -> "Step": ...

    def lacks_import(self, error: BaseException) -> bool: ...

    def inputs(self, frame: FrameType | None, line: int) -> str: ...


class Unrunnable(BaseException):
    """A fault of the tests themselves, for which the code is not to blame."""


class Finished(SystemExit):
    """The tests' own exit, with a status that means success."""


class Step(BaseStep):
    """Keeps the first fault of the code inside it, so that the next step can run.

    Its `status` starts as "unrun", is "unknown" once it has been entered, and "pass" after an assertion.
    """

    line, detail = 0, ""

    def __init__(self, trial: Ledger) -> None:
        self._trial = trial

    def ended_by(self, error: BaseException) -> bool:
        """Whether the tests go on."""
        self.raised(error)
        return not isinstance(error, Finished)

    def end(self, status: str, line: int = 0, detail: str = "") -> None:
        if self.status in ("unrun", "unknown", "pass", "skip"):
            self.status, self.line, self.detail = status, line, detail

    def raised(self, error: BaseException) -> None:
        frame, line, files = None, 0, []
        for trace in traces_of(error):
            files.append(file := trace.tb_frame.f_code.co_filename)
            frame, line = (trace.tb_frame, trace.tb_lineno) if file == "<tests>" else (frame, line)
        if isinstance(error, Finished) and "<solution>" not in files:
            return
        kind, said = type(error).__name__, briefly(error, str)
        source, file = self._trial.plan.source, files[-1] if files else ""
        if isinstance(error, Unrunnable) or self._trial.lacks_import(error):
            self.end("error", line, said)
        elif kind in SKIPS and "<solution>" not in files and re.search("(?i)skip|xfail", source):
            self.end("skip", line, said)
        elif not isinstance(error, AssertionError) or file == "<solution>":
            self.end(
                "fail", line, f"raised {kind}: {said}".removesuffix(": ") + self._trial.inputs(frame, line)
            )
        elif (self.status, self.line) != ("fail", line):
            self.end("fail", line, f"failed: {said}".removesuffix(": ") + self._trial.inputs(frame, line))
        elif said not in source and said not in self.detail:  # the assert's own message, if it is computed
            self.detail += f" ({said})"


class Entry:
    """The step of a test whose caller may be among the tests, and so must see its error too."""

    def __init__(self, step: Step) -> None:
        self._step = step

    def __enter__(self) -> None:
        self._caller = running[-1]
        self._step.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        step = self._step
        step.__exit__(kind, error, trace)
        if step.status in ("pass", "fail"):
            self._caller.end(step.status, step.line, step.detail)


def traces_of(error: BaseException) -> Iterator[TracebackType]:
    trace = error.__traceback__
    while trace:
        yield trace
        trace = trace.tb_next


def briefly(value: object, show: Any = SHORT.repr) -> str:
    try:
        text = show(value)[:MOST_SHOWN]
    except BaseException:
        text = f"<{type(value).__name__}>"
    return re.sub(r" at 0x[0-9a-f]+", "", text)  # an address would make seeded runs differ
