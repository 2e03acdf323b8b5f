"""Runs a solution as a program, once for each standard input. It runs in the worker."""

import atexit
import builtins
import gc
import os
import sys
from contextlib import suppress
from types import CodeType, ModuleType

from hive.sandbox.cheats import BUILTINS

globals()["__builtins__"] = BUILTINS  # which the code cannot patch


def printed(prelude: str, code: CodeType, given: str) -> str:
    """Through real descriptors, since programs also use `open(0)` and `os.write`."""
    _fill(0, given.encode(errors="replace"))
    _fill(1, b"")
    with (
        open(os.dup(1), errors="replace") as output,
        open(0, closefd=False) as stdin,
        open(1, "w", closefd=False) as stdout,
    ):
        vars(sys).update(stdin=stdin, __stdin__=stdin, stdout=stdout, __stdout__=stdout)
        sys.modules["__main__"] = main = ModuleType("__main__")
        vars(main)["__builtins__"] = vars(builtins)
        try:
            exec(compile(prelude, "<prelude>", "exec"), vars(main))
            exec(code, vars(main))
        except SystemExit as stop:
            if stop.code:
                raise
        finally:
            _finish(main)
        output.seek(0)
        return "\n".join(line.rstrip() for line in output.read().split("\n")).rstrip()


def _fill(number: int, content: bytes) -> None:
    """Makes the descriptor a nameless file."""
    file = os.open(path := f"{os.environ['TMPDIR']}/.stream", os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)
    os.unlink(path)
    os.pwrite(file, content, 0)
    if file != number:  # as it is unless the last run closed it
        os.dup2(file, number)
        os.close(file)


def _finish(main: ModuleType) -> None:
    """What Python does before it ends, on which programs rely to write their output."""
    if threading := sys.modules.get("threading"):
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.__stdout__)):
        with suppress(ValueError, OSError, AttributeError):  # the program has closed or replaced it
            stream.flush()
    # A file that it opened on a standard descriptor must close now, and not during the next run.
    sys.stdin, sys.stdout = sys.__stdin__, sys.__stdout__
    vars(main).clear()
    gc.collect()
