"""Runs a solution and then its tests, and notes how each step ended. It runs in the worker."""

import builtins
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import CodeType, CoroutineType, FrameType, ModuleType
from typing import NoReturn

from hive._hooks import got, holds, report_to, running, vet
from hive.sandbox.cheats import ATOMS, BUILTINS, CONTAINERS, FakeEquality, Tools, contains_anything
from hive.sandbox.doctests import intercept_examples
from hive.sandbox.modules import Modules, Sources
from hive.sandbox.names import Names
from hive.sandbox.runners import Runner
from hive.sandbox.steps import Entry, Finished, Plan, Rows, Step, Unrunnable, briefly, traces_of

globals()["__builtins__"] = BUILTINS  # which the code cannot patch

WHOLE = ""  # the key for faults outside any step: compiling, importing, and the run as a whole
NOTHING = object()


def compiled(code: str) -> CodeType | tuple[str, int, str]:
    """Or else its fault, as a step ends."""
    try:
        return compile(code, "<solution>", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = str(getattr(error, "msg", "")) or "it is nested too deeply, or holds a null byte"
        return "syntax", getattr(error, "lineno", None) or 1, reason


class Trial:
    def __init__(self, plan: Plan) -> None:
        """Does all that needs only the tests, since a worker may have those long before a solution."""
        self.plan, self._fake_equality = plan, FakeEquality(plan.source)
        self._steps: dict[int | str, Step] = {key: Step(self) for key in (WHOLE, *range(plan.n_steps))}
        self._whole = self._steps[WHOLE]
        self.entered: set[object] = set()  # the test functions and methods that have run
        self._module = ModuleType("solution")  # not "__main__", so that a demonstration block does not run
        self._scope = vars(self._module)
        self._scope["__builtins__"] = vars(builtins)
        self._scope["__file__"] = f"{os.getcwd()}/solution.py"  # noqa: PTH109 (pathlib is not loaded here)
        self.modules = Modules({})
        self._names = Names(self._scope, plan)
        self._tools = Tools([], self._names.used, self._scope)
        self._runner = Runner(self)
        self._needs_set_up = bool(plan.imports) or "__main__" in plan.source
        self._needs_file = "__file__" in plan.source or "solution.py" in plan.source
        self._hooks = {
            "__step__": self._steps.__getitem__,
            "__vet__": vet,
            "__got__": got,
            "__holds__": holds,
            "__searched__": self.searched,
            "__reached__": self.reached,
            "__catching__": self.catching,
            "__may_fail__": self.may_fail,
            "__entered__": self.enter,
            "__runner__": self._runner.main,
            "__leave__": _leave,
            "__status__": lambda status: status,
        }

    def run(
        self, source: str, code: CodeType, prelude: str, subjects: Sequence[str], modules: Sources | None
    ) -> None:
        self._source, self._names.asked = source, subjects
        report_to(self)
        running[:] = [self._whole]  # for a thread or a timer that outlasts the block
        with self._whole:
            sys.modules["solution"] = self._module
            if self._needs_file or "__file__" in source:
                with open(self._scope["__file__"], "w", errors="replace") as file:  # noqa: PTH123
                    file.write(source)
            if prelude or modules or self._needs_set_up:
                self._set_up(prelude, modules or {})
            if modules:
                self.modules.load(code)
            else:
                exec(code, self._scope)
            self._scope["__builtins__"] = vars(builtins)
            if own := self._names.suspect_builtin():
                self._whole.end("fail", 0, f"redefines the builtin `{own}`, which the tests use. Rename it")
            self._forbid_patches("")
            if self._whole.status == "unknown":
                self._test(code)
                self._forbid_patches(self.plan.source)

    def fail(self, detail: str) -> None:
        (running[-1] if self._whole in running else self._whole).end("fail", 0, detail)

    def rows(self) -> Rows:
        return [(key, step.status, step.line, step.detail) for key, step in self._steps.items()]

    def step(self, key: int | str) -> Step:
        if key not in self._steps:
            self._steps[key] = Step(self)
        return self._steps[key]

    def _set_up(self, prelude: str, modules: Sources) -> None:
        self.modules = Modules(modules)
        self.modules.make_room()
        imports = [name for name in self.plan.imports if name not in self.modules]
        if "__main__" in self.plan.source or "doctest" in imports:  # where a script finds its names
            sys.modules["__main__"] = self._module
        for name in imports:
            with suppress(Exception):  # the tests will meet it again, and may expect it
                __import__(name)
        if "doctest" in imports:  # which would only print a failure
            intercept_examples(self, prelude + self.plan.source)
        if "threading" in imports:  # likewise
            vars(sys.modules["threading"])["excepthook"] = lambda end: self._thread_died(end.exc_value)
        if "inspect" in imports:  # some tests read the solution's source
            lines = self._source.splitlines(keepends=True)
            sys.modules["linecache"].cache["<solution>"] = 0, None, lines, "<solution>"
        try:
            exec(compile(prelude, "<prelude>", "exec"), self._scope)
        except Exception as error:
            raise Unrunnable(f"{type(error).__name__}: {error}") from None
        self._names.note_helpers()
        self._tools = Tools(self.plan.imports, self._names.used, self._scope)

    def _forbid_patches(self, tests: str) -> None:
        if name := self._tools.replaced(tests):
            self._whole.end("fail", 0, f"replaces `{name}`, which the tests rely on")

    def _test(self, solution: CodeType) -> None:
        plan, scope = self.plan, self._names.for_tests()
        scope.update(self._hooks)
        self._runner.begin(scope)
        try:  # noqa: SIM105 (`suppress` is three more calls)
            exec(plan.code, scope)
        except Finished:
            pass
        if plan.checks and self._steps[plan.checks[0]].status == "unrun" and not self._own_call_failed():
            with suppress(Finished):
                scope["check"](self._names.candidate(solution))
        self._runner.run()

    def _own_call_failed(self) -> bool:
        """As `check(f)` does if there is no `f`. Another candidate would then only bury that finding."""
        lines = self.plan.source.split("\n")
        return any(step.line and "check(" in lines[step.line - 1] for step in self._steps.values())

    def _thread_died(self, error: BaseException) -> None:
        if "<tests>" in _files_of(error):
            running[-1].raised(error)

    def lacks_import(self, error: BaseException) -> bool:
        """Whether the tests themselves want a module that is not installed."""
        if not isinstance(error, ImportError) or error.name == "solution" or error.name in self.modules:
            return False
        return _files_of(error)[-1:] == ["<tests>"]

    def inputs(self, frame: FrameType | None, line: int, shown: object = NOTHING) -> str:
        """The data that a line names, since `assert f(x) == y` in a loop says little without it."""
        if frame is None:
            return ""
        text = re.sub(r"""'[^']*'|"[^"]*"|#.*""", "", self.plan.source.split("\n")[line - 1][:1000])
        known = frame.f_locals
        names = [name for name in dict.fromkeys(re.findall(r"(?<![\w.])\w+", text)) if name in known]
        data = [name for name in names if type(known[name]) in ATOMS | CONTAINERS]
        said = [f"{name} = {briefly(known[name])}" for name in data if known[name] is not shown]
        return f", where {', '.join(said[:3])}" if said else ""

    # What native/hooks.c could not settle.

    def vet(self, value: object) -> object:
        if fake := self._fake_equality.within(value):
            _refuse(fake, "equal")
        return value

    def asserted(self, condition: object, shown: object = NOTHING) -> bool:
        """A false assertion fails its step even where the tests catch the error."""
        if bool(condition) and type(condition) is not CoroutineType:  # which never ran
            running[-1].end("pass")
            return True
        frame, value = _caller(), "" if shown is NOTHING else f": got {briefly(shown)}"
        running[-1].end("fail", frame.f_lineno, f"failed{value}{self.inputs(frame, frame.f_lineno, shown)}")
        return False

    # The other hooks.

    def searched(self, value: object) -> object:
        if contains_anything(value):
            _refuse(type(value), "contain")
        return value

    def reached(self, value: object) -> object:
        caught = type(sys.exception()).__name__
        if caught in ("SystemExit", "NameError") and caught not in self.plan.source:
            self.fail(f"raised {caught}")  # which a catch-all took for the error that it demands
        running[-1].end("pass")
        return value

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Around a block whose errors the tests may catch."""
        try:
            yield
        except BaseException as error:
            self._note_assertions(error)
            raise

    def _note_assertions(self, error: BaseException) -> None:
        """The code's own `AssertionError` may be what the tests expect, unless it cut one of theirs short."""
        for part in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
            self._note_assertions(part)
        if isinstance(error, AssertionError) or type(error).__name__ == "Failed":
            lines = (t.tb_lineno for t in traces_of(error) if t.tb_frame.f_code.co_filename == "<tests>")
            if "<solution>" not in _files_of(error) or not self.plan.assertions.isdisjoint(lines):
                running[-1].raised(error)

    @contextmanager
    def may_fail(self) -> Iterator[None]:
        """Around assertions that the tests expect to be false."""
        running.append(ignored := Step(self))
        try:
            yield
        finally:
            running.remove(ignored)

    def enter(self, key: int | str, owner: object = None) -> Entry:
        self.entered.add(key if owner is None else (type(owner), key))
        return Entry(self.step(key if owner is None else f"{type(owner).__qualname__}.{key}"))


def _refuse(fake: type, claim: str) -> NoReturn:
    detail = f"failed: got a value of type {fake.__name__}, which claims to {claim} everything"
    running[-1].end("fail", _caller().f_lineno, detail)
    raise AssertionError


def _leave(status: object = None) -> NoReturn:
    raise (Finished if status is None or (isinstance(status, int) and not status) else SystemExit)(status)


def _files_of(error: BaseException) -> list[str]:
    return [trace.tb_frame.f_code.co_filename for trace in traces_of(error)]


def _caller() -> FrameType:
    frame = sys._getframe()
    while frame.f_code.co_filename != "<tests>" and frame.f_back:
        frame = frame.f_back
    return frame
