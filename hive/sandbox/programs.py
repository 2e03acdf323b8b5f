"""Runs a solution as a program, on one standard input. It runs in the worker.

The output that is wanted stays with the host, so a program has no way to forge a pass.
"""

import atexit
import builtins
import gc
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from io import IOBase
from types import CodeType, ModuleType

from hive.sandbox.cheats import BUILTINS
from hive.sandbox.steps import Rows, briefly, traces_of

globals()["__builtins__"] = BUILTINS  # which the code cannot patch


class Program:
    def __init__(self, given: str) -> None:
        """Its streams are real files, since programs also use `open(0)` and `os.write`."""
        self._fault: tuple[str, int, str] | None = None
        _fill(0, given.encode(errors="replace"))
        _fill(1, b"")
        self._output = os.dup(1)
        stdin, stdout = open(0, closefd=False), open(1, "w", closefd=False)  # noqa: SIM115
        vars(sys).update(stdin=stdin, __stdin__=stdin, stdout=stdout, __stdout__=stdout, argv=["solution.py"])

    def run(self, code: CodeType, prelude: str, stop: Callable[[], None]) -> None:
        def exit_at_once(status: int) -> None:
            self._exited(status)
            stop()

        vars(os)["_exit"] = exit_at_once
        sys.modules["__main__"] = ModuleType("__main__")
        scope = vars(sys.modules["__main__"])
        scope.update(__builtins__=vars(builtins), __file__=f"{os.getcwd()}/solution.py")
        try:
            exec(compile(prelude, "<prelude>", "exec"), scope)
            exec(code, scope)
        except SystemExit as stop:
            self._exited(stop.code)
        except BaseException as error:
            lines = [t.tb_lineno for t in traces_of(error) if t.tb_frame.f_code.co_filename == "<solution>"]
            where = f" on line {lines[-1]}" if lines else " in the prelude"
            self.fail(f"raised {type(error).__name__}{where}: {briefly(error, str)}".removesuffix(": "))
        del scope  # so that its objects are finalised
        if not self._fault:
            _shut_down()

    def _exited(self, status: object) -> None:
        if status is not None and not (isinstance(status, int) and not status):
            self.fail(f"exited with {briefly(status)}")

    def fail(self, detail: str) -> None:
        self._fault = self._fault or ("fail", 0, detail)

    def rows(self) -> Rows:
        if self._fault:
            return [("", *self._fault)]
        try:
            return [("", "printed", 0, os.pread(self._output, os.fstat(self._output).st_size, 0).hex())]
        except (OSError, MemoryError):
            return [("", "fail", 0, "left an output that could not be read")]


def _fill(number: int, content: bytes) -> None:
    """Makes the descriptor a nameless file."""
    file = os.open(".stream", os.O_RDWR | os.O_CREAT, 0o600)
    os.unlink(".stream")
    os.pwrite(file, content, 0)
    os.dup2(file, number)
    os.close(file)


def _shut_down() -> None:
    """What Python does before it ends, on which programs rely to write their output."""
    if threading := sys.modules.get("threading"):
        vars(threading)["_shutdown"]()
    atexit._run_exitfuncs()
    _flush(*(value for value in vars(sys.modules.pop("__main__", sys)).values() if isinstance(value, IOBase)))
    gc.collect()
    _flush()


def _flush(*files: IOBase) -> None:
    for stream in filter(None, (*files, sys.stdout, sys.__stdout__)):
        with suppress(ValueError, OSError, AttributeError):  # the program has closed or replaced it
            stream.flush()
