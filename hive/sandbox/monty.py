"""Runs a job in pydantic-monty, an interpreter with no access to the system, where Linux is not to be had.

Monty knows only part of Python. Where it says that it lacks something, that is an error, never a failure.
"""

import ast
import builtins
import re
from typing import Any

from hive.core import validate
from hive.core.errors import TaskError, brief
from hive.sandbox.job import Job, Row
from hive.sandbox.suite import Suite

LACKS = re.compile(r"ModuleNotFoundError|ImportError|(?i:monty).* support")
DEFINITION = re.compile(r"^(?:def +(\w+)|(\w+) *=)", re.MULTILINE)
MADE_TEST = re.compile(r"^(test\w*) *= *(?:lambda *:|\w+\()", re.MULTILINE)
FALSE = "__end__('fail', 'failed: it returned False')"
# Monty's `__name__` cannot be changed.
IS_MAIN = re.compile(r"""(?<=if )(?:__name__ *== *['"]__main__['"]|['"]__main__['"] *== *__name__)""")

# The hooks of trial.py, in the Python that Monty knows. It has no subclasses of builtins to look into.
HOOKS = """
__rows__, __running__, __last__, __finished__ = {"": ("unknown", "")}, [""], [], []
def __end__(status, said):
    if __rows__[__running__[-1]][0] != "fail":
        __rows__[__running__[-1]] = (status, said)
class __step__:
    def __init__(self, key):
        self.key = str(key)
    def __enter__(self):
        __rows__.setdefault(self.key, ("unknown", ""))
        __running__.append(self.key)
    def __exit__(self, kind, error, trace):
        if error is not None and not __finished__:
            __end__("fail", "raised " + repr(error)[:150])
        __running__.pop()
        return not __finished__
class __entered__:
    def __init__(self, key):
        self.step = __step__(key)
    def __enter__(self):
        self.step.__enter__()
    def __exit__(self, kind, error, trace):
        self.step.__exit__(kind, error, trace)
        return False
class __may_fail__:
    def __enter__(self):
        __step__("unheeded").__enter__()
    def __exit__(self, kind, error, trace):
        __rows__.pop(__running__.pop())
        return False
def __leave__(status=None):
    if status is None or status == 0:
        __finished__.append(True)
    raise RuntimeError("the tests exit with " + repr(status))
def __status__(status):
    return status
class __catching__:
    def __enter__(self):
        pass
    def __exit__(self, kind, error, trace):
        return False
def __vet__(value):
    if isinstance(value, (list, tuple, dict)):
        for inner in value.values() if isinstance(value, dict) else value:
            __vet__(inner)
        return value
    try:
        lies = (value == -7919000123 and value == 7919000321) or (value == "\\0a" and value == "\\0b")
    except Exception:
        lies = False
    if lies:
        __end__("fail", "failed: got a value which claims to equal everything")
    return value
def __searched__(value):
    return value
def __got__(value):
    __last__.append(value)
    return __vet__(value)
def __reached__(value):
    __end__("pass", "")
    return value
def __holds__(condition):
    got = ": got " + repr(__last__[-1])[:150] if __last__ and not condition else ""
    __end__("pass" if condition else "fail", "failed" + got)
    __last__.clear()
    return condition
"""


def run_in_monty(job: Job, suite: Suite) -> list[Row]:
    with validate.needing("monty", "Nothing was run: away from hive's own sandbox, a check of code"):
        import pydantic_monty as monty
    defined = [function or variable for function, variable in DEFINITION.findall(job.code)]
    if any(name.startswith("Test") for name in suite.classes) or any(hasattr(builtins, n) for n in defined):
        raise _lacking("test classes, or code that redefines a builtin")
    limits: Any = {"max_memory": job.memory_mb << 20, "max_recursion_depth": 1000}
    try:
        with monty.Monty(request_timeout=job.timeout) as pool, pool.checkout(limits=limits) as session:
            for source in (job.prelude, IS_MAIN.sub("False", job.code), HOOKS, _script(job, suite)):
                rows = session.feed_run(source, print_callback=lambda *_: None)
    except monty.MontyCrashedError as error:
        rows = {"": ("fail", f"did not finish within {job.timeout:g} s" if error.timed_out else "crashed")}
    except monty.MontyError as error:
        rows = {"": ("fail", f"raised {error}")}
    if lacking := next((said for _, said in rows.values() if LACKS.search(said)), None):
        raise _lacking(lacking.removeprefix("raised "))
    return [[key, status, "0", said] for key, (status, said) in rows.items()]


def _script(job: Job, suite: Suite) -> str:
    tests = ast.parse("try: pass\nexcept RuntimeError: __finished__.clear()")
    tests.body[0].body += suite.tree.body  # type: ignore[attr-defined]
    lines = [ast.unparse(tests)]
    if suite.checks:
        candidate = [None, *re.findall(r"^def +(\w+)", job.code, re.MULTILINE), *job.subjects][-1]
        lines.append(f"if '{suite.checks[0]}' not in __rows__: check({candidate})")
    for name, number in suite.functions.items():
        lines.append(
            f"if '{number}' not in __rows__:\n with __step__({number}):\n  if {name}() is False: {FALSE}"
        )
    for name in dict.fromkeys(MADE_TEST.findall(suite.source)):
        is_function = f"str(type({name})) == str(type(__end__))"
        lines.append(f"if {is_function}:\n with __step__('{name}'):\n  if {name}() is False: {FALSE}")
    return "\n".join([*lines, "__rows__"])


def _lacking(what: str) -> TaskError:
    return TaskError(f"Monty, the sandbox in use here, cannot run this: {brief(what)}")
