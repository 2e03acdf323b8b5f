"""Runs a solution and then its tests, and notes how each step ended. It runs in the worker."""

import builtins
import re
import reprlib
import sys
from contextlib import suppress
from types import CodeType, CoroutineType, FrameType, ModuleType, TracebackType
from typing import Any, NamedTuple

from hive.sandbox.cheats import ATOMS, BUILTINS, CONTAINERS, Liars, Tools
from hive.sandbox.modules import Modules, Sources
from hive.sandbox.names import Names
from hive.sandbox.runners import Unrunnable, run_all

globals()["__builtins__"] = BUILTINS  # which the code cannot patch

WHOLE = ""  # the key of what is no step's: compiling, importing, and the run as a whole
NOTHING = object()
MOST_SHOWN = 150
SHORT = reprlib.Repr()
SHORT.maxlist = SHORT.maxtuple = SHORT.maxset = SHORT.maxdict = 20
SHORT.maxstring = SHORT.maxother = SHORT.maxlong = 80


class Plan(NamedTuple):
    """What `suite.py` made of the tests."""

    code: CodeType
    source: str
    functions: dict[str, int]
    classes: list[str]
    checks: list[int]
    imports: list[str]
    declared: list[str]


class Step:
    """Keeps the first fault of the code inside it, so that the next step can run."""

    def __init__(self, trial: "Trial") -> None:
        self._trial = trial
        self.status, self.line, self.detail = "unknown", 0, ""

    def __enter__(self) -> None:
        self._trial.running.append(self)

    def __exit__(self, _: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        self._trial.running.pop()
        if error is not None:
            self.raised(error)
        return True

    def end(self, status: str, line: int, detail: str) -> None:
        if self.status in ("pass", "unknown"):
            self.status, self.line, self.detail = status, line, detail

    def raised(self, error: BaseException) -> None:
        frame, line, files, trace = None, 0, [], error.__traceback__
        while trace:
            files.append(file := trace.tb_frame.f_code.co_filename)
            frame, line = (trace.tb_frame, trace.tb_lineno) if file == "<tests>" else (frame, line)
            trace = trace.tb_next
        kind, said = type(error).__name__, _shown(error, str)
        source, file = self._trial.plan.source, files[-1] if files else ""
        lacks_import = file == "<tests>" and isinstance(error, ImportError) and error.name != "solution"
        lacks_import = lacks_import and getattr(error, "name", None) not in self._trial.modules
        if isinstance(error, Unrunnable) or lacks_import:
            self.end("error", line, said)
        elif kind in ("SkipTest", "Skipped") and "<solution>" not in files and "skip" in source.lower():
            self.end("skip", line, said)
        elif not isinstance(error, AssertionError) or file == "<solution>":
            self.end(
                "fail", line, f"raised {kind}: {said}".removesuffix(": ") + self._trial.inputs(frame, line)
            )
        elif (self.status, self.line) != ("fail", line):
            self.end("fail", line, f"failed: {said}".removesuffix(": ") + self._trial.inputs(frame, line))
        elif said not in source and said not in self.detail:  # the assert's own message, if it is computed
            self.detail += f" ({said})"


class Trial:
    def __init__(self, code: str, prelude: str, subjects: list[str], modules: Sources) -> None:
        """Only compiles, so that it can begin while the host is still preparing the tests."""
        self._subjects, self.modules = subjects, Modules(modules)
        self._steps: dict[int | str, Step] = {WHOLE: Step(self)}
        self.running = [self._steps[WHOLE]]
        self._got: object = NOTHING
        # Not "__main__", so that a solution's demonstration block does not run.
        sys.modules["solution"] = module = ModuleType("solution")
        self._scope = vars(module)
        self._scope["__builtins__"] = vars(builtins)
        self._prelude = prelude
        try:
            self._code = compile(code, "<solution>", "exec")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            reason = str(getattr(error, "msg", "")) or "it is nested too deeply, or holds a null byte"
            self.step(WHOLE).end("syntax", getattr(error, "lineno", None) or 1, reason)

    def run(self, plan: Plan) -> None:
        self.plan, self._liars = plan, Liars(plan.source)
        whole = self.step(WHOLE)
        with whole:
            if whole.status == "unknown" and self._load():
                self._test()
                self._forbid_patches(plan.source)

    def rows(self) -> list[tuple[int | str, str, int, str]]:
        return [(key, step.status, step.line, step.detail) for key, step in self._steps.items()]

    def _load(self) -> bool:
        self.modules.make_room()
        for name in (name for name in self.plan.imports if name not in self.modules):
            with suppress(Exception):  # the tests will meet it again, and may expect it
                __import__(name)
        self._run_prelude()
        self._names = Names(self._scope, self.plan, self._subjects)
        self._tools = Tools(self.plan.imports, self._names.used, self._scope)
        self.modules.load(self._code)
        self._scope["__builtins__"] = vars(builtins)
        if own := self._names.shadowed():
            self.step(WHOLE).end("fail", 0, f"redefines the builtin `{own}`, which the tests use. Rename it")
        self._forbid_patches("")
        return self.step(WHOLE).status == "unknown"

    def _run_prelude(self) -> None:
        try:
            if self._prelude:
                exec(compile(self._prelude, "<prelude>", "exec"), self._scope)
        except Exception as error:
            raise Unrunnable(f"{type(error).__name__}: {error}") from None

    def _forbid_patches(self, tests: str) -> None:
        if name := self._tools.replaced(tests):
            self.step(WHOLE).end("fail", 0, f"replaces `{name}`, which the tests rely on")

    def _test(self) -> None:
        plan, scope = self.plan, self._names.for_tests()
        scope.update(__step__=self.step, __vet__=self.vet, __got__=self.got)
        scope.update(__holds__=self.holds, __reached__=self.reached)
        exec(plan.code, scope)
        if plan.checks and plan.checks[0] not in self._steps:
            scope["check"](self._names.candidate(self._code))
        run_all(plan.functions, plan.classes, scope, self.step)

    def inputs(self, frame: FrameType | None, line: int) -> str:
        """The data that a line names, since `assert f(x) == y` in a loop says little without it."""
        if frame is None:
            return ""
        text = re.sub(r"""'[^']*'|"[^"]*"|#.*""", "", self.plan.source.split("\n")[line - 1][:1000])
        known = frame.f_locals
        names = [name for name in dict.fromkeys(re.findall(r"(?<![\w.])\w+", text)) if name in known]
        data = [name for name in names if type(known[name]) in ATOMS | CONTAINERS]
        shown = [f"{name} = {_shown(known[name])}" for name in data if known[name] is not self._got]
        return f", where {', '.join(shown[:3])}" if shown else ""

    # The hooks that `suite.py` puts into the tests.

    def step(self, key: int | str) -> Step:
        if key not in self._steps:
            self._steps[key] = Step(self)
        return self._steps[key]

    def vet(self, value: object) -> object:
        if liar := self._liars.within(value):
            detail = f"failed: got a value of type {liar.__name__}, which claims to equal everything"
            self.running[-1].end("fail", _caller().f_lineno, detail)
            raise AssertionError
        return value

    def got(self, value: object) -> object:
        self._got = value
        return self.vet(value)

    def reached(self, value: object) -> object:
        caught = type(sys.exception()).__name__
        if caught in ("SystemExit", "NameError") and caught not in self.plan.source:
            self.running[-1].end("fail", 0, f"raised {caught}")  # which a broad `except` took for its own
        self.running[-1].end("pass", 0, "")
        return value

    def holds(self, condition: object) -> bool:
        """A false assertion fails its step even where the tests catch the error."""
        if holds := bool(condition) and type(condition) is not CoroutineType:  # which never ran
            self.running[-1].end("pass", 0, "")
        else:
            frame = _caller()
            got = "" if self._got is NOTHING else f": got {_shown(self._got)}"
            self.running[-1].end("fail", frame.f_lineno, f"failed{got}{self.inputs(frame, frame.f_lineno)}")
        self._got = NOTHING
        return holds


def _caller() -> FrameType:
    frame = sys._getframe()
    while frame.f_code.co_filename != "<tests>" and frame.f_back:
        frame = frame.f_back
    return frame


def _shown(value: object, show: Any = SHORT.repr) -> str:
    try:
        text = show(value)[:MOST_SHOWN]
    except BaseException:
        text = f"<{type(value).__name__}>"
    return re.sub(r" at 0x[0-9a-f]+", "", text)  # an address would make seeded runs differ
