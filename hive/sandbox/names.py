"""Resolves names that the prelude, the solution and the tests share. It runs in the worker."""

import re
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, ModuleType
from typing import Any

from hive.sandbox.cheats import BUILTINS, file_of
from hive.sandbox.steps import Plan

globals()["__builtins__"] = BUILTINS  # which the code cannot patch

IS_FUNCTION = 1  # a code object's flag, which a class body lacks
STUBS = ("pass", "...", "'doc'", "'doc'\n pass", "'doc'\n ...")
STUB_CODE = {compile(f"def f():\n {body}", "", "exec").co_consts[0].co_code for body in STUBS}


class Names:
    def __init__(self, scope: dict[str, Any], plan: Plan) -> None:
        self._scope, self._plan = scope, plan
        self.used = set(_names_in(plan.code))
        self._builtins = {name for name in self.used if name in BUILTINS and not name.startswith("__")}
        self.asked: Sequence[str] = ()  # the functions that the prompt asks for
        self._shadows: set[str] = set()
        self._helpers: dict[str, Any] = {}

    def note_helpers(self) -> None:
        """After the prelude has run, and before the solution does."""
        scope = self._scope
        self._helpers = {name: value for name, value in scope.items() if file_of(value) == "<prelude>"}
        for name in [name for name, helper in self._helpers.items() if _is_stub(helper)]:
            del self._helpers[name]
            if name in self.asked:
                del scope[name]  # or a reply that left it unwritten would be graded on it

    def suspect_builtin(self) -> str | None:
        """A builtin that the solution redefines, where the tests cannot safely be given the real one."""
        if self._builtins.isdisjoint(self._scope):
            return None
        self._find_shadowed_builtins()
        for name in sorted(name for name in self._shadows if callable(self._scope[name])):
            definitions = list(filter(callable, self._scope.values()))
            users = {file_of(user) for user in _users(name, definitions) if user is not self._scope[name]}
            if "<prelude>" in users:  # whose helpers cannot be given the real one
                return name
            if not users and not (_reads_arguments(self._scope[name]) and self._only_measures(name)):
                return name
        return None

    def _only_measures(self, name: str) -> bool:
        """Whether the tests use it only on lines where they call another of the solution's functions."""
        others = {"candidate", *(other for other, value in self._scope.items() if _is_own(value))} - {name}
        calls = (set(re.findall(r"(\w+)\(", line)) for line in self._plan.source.split("\n"))
        return all(called & others for called in calls if name in called)

    def for_tests(self) -> dict[str, Any]:
        """The solution's own scope, as in one file; or a copy, where one would undo the other's names."""
        scope, plan = self._scope, self._plan
        if not (self._shadows or self._helpers or plan.imports) and scope.keys().isdisjoint(plan.declared):
            return scope
        restored = {name: BUILTINS[name] for name in self._shadows}
        if restored:  # or `from solution import *` would undo that
            public = scope.get("__all__") or [name for name in scope if not name.startswith("_")]
            scope["__all__"] = [name for name in public if name not in restored]
        replaced = {name for name, helper in self._helpers.items() if scope.get(name) is not helper}
        if replaced and self._tests_more_than(replaced):
            restored |= {name: self._helpers[name] for name in replaced - set(self.asked[-1:])}
        imported = (type(scope.get(name, sys)) is ModuleType for name in plan.imports)
        is_shared = not restored and scope.keys().isdisjoint(plan.declared) and all(imported)
        return scope if is_shared else scope | restored

    def _find_shadowed_builtins(self) -> None:
        """Finds the builtins that the solution redefines, but where the tests mean the real ones."""
        shared = self._builtins.intersection(self._scope)
        names = {name for name in shared if re.search(rf"(?<![\w.]){name}\b", self._plan.source)}
        if len(names) > 1 or (names and self._tests_more_than(names)):
            names -= set(self.asked)
            self._shadows = {
                name for name in names if not self._is_imported(name) and not self._is_tested(name)
            }

    def _is_tested(self, name: str) -> bool:
        """Tests that import the name, or assert on it with literals alone, mean the solution's own."""
        source = re.sub(r"""'[^'\n]*'|"[^"\n]*"|#.*|\b(?:True|False|None)\b""", "0", self._plan.source)
        imported = rf"^\s*from solution import .*\b{name}\b"
        asserted = rf"\bassert\w*[ (]{name}\b[^A-Za-z_\n]*[\d\])]\s*$"
        return bool(re.search(f"{imported}|{asserted}", source, re.MULTILINE))

    def candidate(self, solution: CodeType) -> object:
        """For `check(candidate)`: what the prompt asks for, else the last function that no other calls."""
        if self.asked and self.asked[-1] in self._scope:
            return self._scope[self.asked[-1]]
        defined = [code for code in solution.co_consts if isinstance(code, CodeType)]
        defined = [
            code for code in defined if not re.match(r"<|__annotate__|main$|test(_|s?$)", code.co_name)
        ]
        defined = [code for code in defined if code.co_flags & IS_FUNCTION or not _holds_tests(code)]
        if any(code.co_argcount for code in defined):  # then a function of no arguments only shows their use
            defined = [code for code in defined if code.co_argcount or not code.co_flags & IS_FUNCTION]
        called = {name for code in defined for name in _names_in(code) if name != code.co_name}
        names = [code.co_name for code in defined if code.co_name not in called]
        names = names or [code.co_name for code in defined]
        names = names or [name for name in solution.co_names if callable(self._scope.get(name))]
        if not names:
            raise NameError("the code defines no function")
        return self._scope[names[-1]]

    def _tests_more_than(self, names: set[str]) -> bool:
        """Whether the tests reach something else of the solution's, by its name or as their candidate."""
        is_handed = self._plan.checks and "check(" not in self._plan.source.replace("def check(", "")
        reached = self._scope.keys() if is_handed else self._scope.keys() & self.used
        return any(_is_own(self._scope[name]) for name in reached - names)

    def _is_imported(self, name: str) -> bool:
        """As by `from math import *`."""
        homes = (sys.modules.get(home) for home in ("builtins", "math", "operator", "re", "numpy"))
        return any(getattr(home, name, self) is self._scope[name] for home in homes)


def _is_own(value: object) -> bool:
    return getattr(value, "__module__", None) == "solution" and file_of(value) != "<prelude>"


def _users(name: str, definitions: list[Any]) -> Iterator[object]:
    """The functions and methods that mention `name`."""
    for definition in definitions:
        for member in vars(definition).values() if isinstance(definition, type) else [definition]:
            function = getattr(member, "__wrapped__", member)
            if file_of(function) in ("<solution>", "<prelude>") and name in _names_in(function.__code__):
                yield member


def _reads_arguments(function: Any) -> bool:
    import dis  # seldom needed

    steps = dis.get_instructions(function) if file_of(function) else None
    return steps is None or any(re.match("LOAD_(FAST|DEREF|CLOSURE)", step.opname) for step in steps)


def _holds_tests(class_body: CodeType) -> bool:
    return any(re.match("test(_|$)", name) for name in class_body.co_names)


def _is_stub(function: Any) -> bool:
    code = function.__code__
    does_nothing = code.co_code in STUB_CODE and set(code.co_consts) <= {None, ..., function.__doc__}
    return does_nothing or code.co_names == ("NotImplementedError",)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
