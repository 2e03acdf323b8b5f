"""Runs a solution and then its tests, and notes how each step ended. It runs in the worker."""

import builtins
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from types import CodeType, CoroutineType, FrameType, ModuleType
from typing import NoReturn

from hive.sandbox.cheats import ATOMS, BUILTINS, CONTAINERS, FakeEquality, Tools, contains_anything
from hive.sandbox.doctests import intercept_examples
from hive.sandbox.modules import Modules, Sources
from hive.sandbox.names import Names
from hive.sandbox.runners import Runner
from hive.sandbox.steps import Entry, Finished, Plan, Step, Unrunnable, briefly, traces_of

globals()["__builtins__"] = BUILTINS  # which the code cannot patch

WHOLE = ""  # the key for faults outside any step: compiling, importing, and the run as a whole
NOTHING = object()
MOST_MESSAGES = 100
UNCOMPILABLE = (SyntaxError, ValueError, RecursionError, MemoryError)


@lru_cache(maxsize=1)  # a worker may be told the code before it has the job
def compiled(code: str) -> CodeType:
    return compile(code, "<solution>", "exec")


def syntax_fault(error: BaseException) -> tuple[str, int, str]:
    reason = str(getattr(error, "msg", "")) or "it is nested too deeply, or holds a null byte"
    return "syntax", getattr(error, "lineno", None) or 1, reason


class Trial:
    def __init__(self, plan: Plan) -> None:
        """Does all that needs only the tests, since a worker may have those long before a solution."""
        self.plan, self._fake_equality = plan, FakeEquality(plan.source)
        self._steps: dict[int | str, Step] = {WHOLE: Step(self)}
        self.running = [self._steps[WHOLE]]
        self.entered: set[object] = set()  # the test functions and methods that have run
        self._got: object = NOTHING
        self._failure_messages: set[str] = set()  # picked by a condition, and not printed yet
        self._module = ModuleType("solution")  # not "__main__", so that a demonstration block does not run
        self._scope = vars(self._module)
        self._scope["__builtins__"] = vars(builtins)
        self._scope["__file__"] = f"{os.getcwd()}/solution.py"  # noqa: PTH109 (pathlib is not loaded here)
        self._names = Names(self._scope, plan)
        self._tools = Tools([], self._names.used, self._scope)
        self._hooks = {
            "__step__": self.step,
            "__vet__": self.vet,
            "__searched__": self.searched,
            "__got__": self.got,
            "__holds__": self.holds,
            "__reached__": self.reached,
            "__caught__": self.caught,
            "__may_fail__": self.may_fail,
            "__entered__": self.enter,
            "__complains__": self.complains,
            "__chose__": self.chose,
            "__leave__": _leave,
            "__status__": lambda status: status,
        }

    def run(self, code: str, prelude: str, subjects: list[str], modules: Sources) -> None:
        self._source, self._prelude, self.modules = code, prelude, Modules(modules)
        self._names.asked = subjects
        with self.running[0]:
            try:
                self._code = compiled(code)
            except UNCOMPILABLE as error:
                self.running[0].end(*syntax_fault(error))
                return
            sys.modules["solution"] = self._module
            self._provide_file()
            if prelude or modules or self.plan.imports or "__main__" in self.plan.source:  # all that it reads
                self._set_up()
            if self._load():
                self._test()
                self._forbid_patches(self.plan.source)

    def fail(self, detail: str) -> None:
        self.running[-1].end("fail", 0, detail)

    def rows(self) -> list[tuple[int | str, str, int, str]]:
        return [(key, step.status, step.line, step.detail) for key, step in self._steps.items()]

    def _provide_file(self) -> None:
        if "__file__" in self.plan.source or "__file__" in self._source or "solution.py" in self.plan.source:
            with open(self._scope["__file__"], "w", errors="replace") as file:  # noqa: PTH123
                file.write(self._source)

    def _set_up(self) -> None:
        self.modules.make_room()
        if "__main__" in self.plan.source or "doctest" in self.plan.imports:  # where a script finds its names
            sys.modules["__main__"] = self._module
        for name in (name for name in self.plan.imports if name not in self.modules):
            with suppress(Exception):  # the tests will meet it again, and may expect it
                __import__(name)
        self._patch_libraries()
        self._run_prelude()
        self._names.note_helpers()
        self._tools = Tools(self.plan.imports, self._names.used, self._scope)

    def _load(self) -> bool:
        self.modules.load(self._code)
        self._scope["__builtins__"] = vars(builtins)
        self._names.find_shadowed_builtins()
        if own := self._names.suspect_builtin():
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
        runner = Runner(self, scope)
        scope.update(self._hooks, __run_tests__=runner.main)
        with suppress(Finished):
            exec(plan.code, scope)
        if plan.checks and plan.checks[0] not in self._steps:
            with suppress(Finished):
                scope["check"](self._names.candidate(self._code))
        runner.run()

    def _patch_libraries(self) -> None:
        """doctest and threading would swallow a failure, and some tests read the solution's source."""
        imported = {name for name in self.plan.imports if name not in self.modules}
        if "doctest" in imported:
            intercept_examples(self, self._prelude + self.plan.source)
        if "threading" in imported:
            vars(sys.modules["threading"])["excepthook"] = lambda end: self._swallowed(end.exc_value, True, 0)
        if "inspect" in imported:
            lines = self._source.splitlines(keepends=True)
            sys.modules["linecache"].cache["<solution>"] = 0, None, lines, "<solution>"

    def _swallowed(self, error: BaseException, hidden: bool, last_line: int) -> None:
        """Fails the step if an assertion raised `error`, or if a `hidden` error made it skip one."""
        for part in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
            self._swallowed(part, hidden, last_line)
        if not (traces := list(traces_of(error))):
            return
        files = [trace.tb_frame.f_code.co_filename for trace in traces]
        is_own = "<solution>" not in files
        callers = traces[1 : None if is_own else files.index("<solution>")]
        # A reference solution among the tests has conditions too, and may raise an error of its own.
        marks = self.plan.verifiers if is_own else {*self.plan.verifiers, "__holds__", "__reached__"}
        codes = (trace.tb_frame.f_code for trace in callers)
        in_test = any(not marks.isdisjoint((code.co_name, *code.co_names)) for code in codes)
        cut_short = in_test or traces[0].tb_lineno <= last_line
        failed = is_own and (isinstance(error, AssertionError) or type(error).__name__ == "Failed")
        if failed or (hidden and cut_short and not self.lacks_import(error)):
            self.running[-1].raised(error)

    def lacks_import(self, error: BaseException) -> bool:
        """Whether the tests themselves want a module that is not installed."""
        if not isinstance(error, ImportError) or error.name == "solution" or error.name in self.modules:
            return False
        return [trace.tb_frame.f_code.co_filename for trace in traces_of(error)][-1:] == ["<tests>"]

    def inputs(self, frame: FrameType | None, line: int) -> str:
        """The data that a line names, since `assert f(x) == y` in a loop says little without it."""
        if frame is None:
            return ""
        text = re.sub(r"""'[^']*'|"[^"]*"|#.*""", "", self.plan.source.split("\n")[line - 1][:1000])
        known = frame.f_locals
        names = [name for name in dict.fromkeys(re.findall(r"(?<![\w.])\w+", text)) if name in known]
        data = [name for name in names if type(known[name]) in ATOMS | CONTAINERS]
        shown = [f"{name} = {briefly(known[name])}" for name in data if known[name] is not self._got]
        return f", where {', '.join(shown[:3])}" if shown else ""

    # The hooks that `suite.py` puts into the tests.

    def step(self, key: int | str) -> Step:
        if key not in self._steps:
            self._steps[key] = Step(self)
        return self._steps[key]

    def vet(self, value: object) -> object:
        if fake := self._fake_equality.within(value):
            self._refuse(fake, "equal")
        return value

    def searched(self, value: object) -> object:
        if contains_anything(value):
            self._refuse(type(value), "contain")
        return value

    def _refuse(self, fake: type, claim: str) -> NoReturn:
        detail = f"failed: got a value of type {fake.__name__}, which claims to {claim} everything"
        self.running[-1].end("fail", _caller().f_lineno, detail)
        raise AssertionError

    def got(self, value: object) -> object:
        self._got = value
        return self.vet(value)

    def reached(self, value: object) -> object:
        caught = type(sys.exception()).__name__
        if caught in ("SystemExit", "NameError") and caught not in self.plan.source:
            self.running[-1].end("fail", 0, f"raised {caught}")  # which a broad `except` took for its own
        self.running[-1].end("pass", 0, "")
        return value

    def caught(self, hidden: bool, last_line: int) -> None:
        """At the start of each handler."""
        if error := sys.exception():
            self._swallowed(error, hidden, last_line)

    def complains(self, message: object) -> object:
        if sys.stdout is sys.__stdout__:  # or it is being captured, as the output that the code should give
            if error := sys.exception():
                self.running[-1].raised(error)
            frame = _caller()
            self.running[-1].end(
                "fail", frame.f_lineno, f"reported a failure{self.inputs(frame, frame.f_lineno)}"
            )
        return message

    def chose(self, message: object, word: str) -> object:
        """Notes a failure message that a condition picked, unless it is a string of the solution's."""
        if type(message) is str and word in message and not self._is_in_solution(message):
            if not self._failure_messages:
                for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
                    vars(stream)["write"] = self._watch_output
            if len(self._failure_messages) < MOST_MESSAGES:
                self._failure_messages.add(message.strip())
        return message

    def _is_in_solution(self, message: str) -> bool:
        return any(f"{quote}{message}{quote}".lower() in self._source.lower() for quote in "'\"")

    def _watch_output(self, text: str) -> int:
        """In place of a write to the output, which is thrown away in any case."""
        if any(message in text for message in self._failure_messages):
            self.running[-1].end("fail", _caller().f_lineno, f"reported a failure: {briefly(text.strip())}")
        return len(text)

    @contextmanager
    def may_fail(self) -> Iterator[None]:
        """Around assertions that the tests expect to be false."""
        self.running.append(ignored := Step(self))
        try:
            yield
        finally:
            self.running.remove(ignored)

    def enter(self, key: int | str, owner: object = None) -> "Entry":
        self.entered.add(key if owner is None else (type(owner), key))
        return Entry(self, self.step(key if owner is None else f"{type(owner).__qualname__}.{key}"))

    def holds(self, condition: object) -> bool:
        """A false assertion fails its step even where the tests catch the error."""
        if holds := bool(condition) and type(condition) is not CoroutineType:  # which never ran
            self.running[-1].end("pass", 0, "")
        else:
            frame = _caller()
            got = "" if self._got is NOTHING else f": got {briefly(self._got)}"
            self.running[-1].end("fail", frame.f_lineno, f"failed{got}{self.inputs(frame, frame.f_lineno)}")
        self._got = NOTHING
        return holds


def _leave(status: object = None) -> NoReturn:
    raise (Finished if status is None or (isinstance(status, int) and not status) else SystemExit)(status)


def _caller() -> FrameType:
    frame = sys._getframe()
    while frame.f_code.co_filename != "<tests>" and frame.f_back:
        frame = frame.f_back
    return frame
