"""Compiles tests on the host, and splits them into steps that each get an outcome. Nothing is run here."""

import ast
import marshal
import textwrap
import warnings
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from hive.core.errors import TaskError, brief
from hive.core.records import Outcome
from hive.sandbox.assertions import Assertions
from hive.sandbox.blind import refuse_blind_tests
from hive.sandbox.scripts import as_script
from hive.sandbox.syntax import FUNCTIONS, callee, constant, hook, inside, parse_tree, unrunnable

MOST_CHARACTERS = 8_000_000
MOST_QUOTED = 160
DECLARATIONS = (*FUNCTIONS, ast.ClassDef, ast.Import, ast.ImportFrom)
BRANCHES = (ast.If, ast.Try, ast.ExceptHandler, ast.With)

Function = ast.FunctionDef | ast.AsyncFunctionDef

warnings.filterwarnings("ignore", module="<tests>")


class PlannedStep(NamedTuple):
    """A statement at the top of the tests or of `check`, or a test function. Its failure ends it alone."""

    name: str
    asserts: bool  # otherwise it is set-up


class Suite:
    def __init__(self, source: str) -> None:
        self.source = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        if self.source.lstrip("\n").startswith((" ", "\t")):  # as in an indented string literal
            self.source = textwrap.dedent(self.source)
        self.functions: dict[str, int] = {}  # the test functions that hive must call, and their steps
        self.classes: list[str] = []
        self.checks: list[int] = []  # the steps inside `check(candidate)`
        self.declared: list[str] = []  # names that would replace a solution's own, as `check` may
        self._steps: list[tuple[str | slice, bool]] = []  # a function's name, or a statement's lines
        self._assertions = Assertions(self.source)
        self._ends = self._assertions.ends
        self.tree = parse_tree(self.source, "<tests>")
        as_script(self.tree, self.source)
        refuse_blind_tests(self.tree, self.source)
        self.tree.body = self._as_steps(self.tree.body, top=True)

    def compile(self) -> bytes:
        """The message that a worker makes its `Plan` of. The tree is dropped, since it is large."""
        code = compile(self.tree, "<tests>", "exec", optimize=0)  # under -O, too, asserts must stay
        found, imports = self._assertions, []
        for node in found.imports:
            if isinstance(node, ast.Import):
                imports += [alias.name for alias in node.names]
            elif node.module:
                imports.append(node.module)
                self.declared += [a.name for a in node.names if a.name == node.module]  # as datetime is
        lines = found.lines() if found.may_be_caught else set()
        del self.tree, self._assertions
        plan = code, self.source, len(self._steps), self.functions, self.checks, imports, self.declared, lines
        return marshal.dumps(plan)

    @cached_property
    def steps(self) -> list[PlannedStep]:
        return [
            PlannedStep(at if isinstance(at, str) else self._text(at), asserts) for at, asserts in self._steps
        ]

    @cached_property
    def passes(self) -> dict[str, Outcome]:
        """The outcome of each step where it passes, by the key that a worker gives it."""
        return {str(n): Outcome(step.name, "pass") for n, step in enumerate(self.steps)}

    @cached_property
    def unrun(self) -> dict[str, Outcome]:
        """Likewise for each step that asserts, where it is not reached."""
        asserting = ((n, step) for n, step in enumerate(self.steps) if step.asserts)
        return {str(n): Outcome(step.name, "unknown", "not run") for n, step in asserting}

    def quote(self, line: int) -> str:
        """The statement that a line belongs to."""
        start = next((n for n in range(line, 0, -1) if self._ends.get(n, 0) >= line), line)
        return self._text(slice(start - 1, self._ends.get(start, line)))

    @cached_property
    def _lines(self) -> list[str]:
        return self.source.split("\n")

    def _text(self, lines: slice) -> str:
        return brief(" ".join(map(str.strip, self._lines[lines])), MOST_QUOTED)

    def _as_steps(self, body: list[ast.stmt], top: bool = False) -> list[ast.stmt]:
        called = {callee(node.value) for node in body if type(node) is ast.Expr}
        steps: list[ast.stmt] = []
        found = self._assertions.found
        for node in body:
            if top and type(node) is ast.FunctionDef and node.name == "check" and _needs(node) == 1:
                first = len(self._steps)
                node.body = self._as_steps(node.body)
                self.checks = list(range(first, len(self._steps)))
                self.declared.append(node.name)
                steps.append(node)
                continue
            before = len(found)
            self._assertions.watch(node, body)
            if isinstance(node, DECLARATIONS) or _is_docstring(node):
                steps.append(node)
            else:
                number = self._add(slice(node.lineno - 1, node.end_lineno), len(found) > before)
                steps.append(ast.With(_entering(number), [node], lineno=node.lineno, col_offset=0))
            if top:
                self._register(node, called)
        return steps

    def _add(self, at: str | slice, asserts: bool) -> int:
        self._steps.append((at, asserts))
        return len(self._steps) - 1

    def _register(self, node: ast.AST, called: set[str]) -> None:
        """Notes the tests that a statement defines, also under an `if` or a `try`."""
        if isinstance(node, ast.ClassDef):
            self.declared.append(node.name)
            self.classes.append(node.name)
            for method in node.body if node.name.startswith("Test") else ():
                if isinstance(method, FUNCTIONS) and method.name.startswith("test") and _needs(method) == 1:
                    _note_entry(method, method.name, *(own.arg for own in method.args.args[:1]))
        elif isinstance(node, FUNCTIONS):
            self.declared.append(node.name)
            if any("fixture" in ast.unparse(mark).partition("(")[0] for mark in node.decorator_list):
                raise unrunnable(f"{node.name} is a fixture, and fixtures are not supported")
            if node.name.startswith("test") and self._is_left_to_hive(node, called):
                _note_entry(node, self.functions.setdefault(node.name, self._add(node.name, True)))
        elif isinstance(node, BRANCHES):
            for child in ast.iter_child_nodes(node):
                self._register(child, called)

    def _is_left_to_hive(self, test: Function, called: set[str]) -> bool:
        last = test.body[-1]
        is_data = any(isinstance(getattr(node, "value", None), ast.Yield) for node in _statements(test))
        only_raises = isinstance(last, ast.Raise) and not any(isinstance(node, ast.Try) for node in test.body)
        takes_arguments = _needs(test) and not test.decorator_list
        if (takes_arguments or is_data or only_raises) and test.name in self._loaded:
            return False  # a helper
        return test.name not in called or isinstance(test, ast.AsyncFunctionDef)

    @cached_property
    def _loaded(self) -> set[str]:
        return {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}


class Compiled(NamedTuple):
    suite: Suite
    message: bytes  # what a worker needs of it


def compile_tests(source: str) -> Compiled:
    """Small tests are kept, since a grader runs the same ones on many answers."""
    return (_compile_once if len(source) < 100_000 else _compile)(source)


def parse(source: str) -> Suite:
    if len(source) > MOST_CHARACTERS:
        raise TaskError(f"the tests have {len(source):,} characters, and at most {MOST_CHARACTERS:,} are run")
    try:
        return Suite(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise unrunnable(f"{type(error).__name__}: {error}") from None


def _compile(source: str) -> Compiled:
    suite = parse(source)
    try:
        return Compiled(suite, suite.compile())
    except (SyntaxError, RecursionError) as error:
        raise unrunnable(f"{type(error).__name__}: {error}") from None


_compile_once = lru_cache(maxsize=512)(_compile)


@lru_cache(maxsize=1000)
def _entering(number: int) -> list[ast.withitem]:
    return [ast.withitem(hook("__step__", constant(number), constant(number)))]


def _note_entry(test: Function, key: int | str, *owner: str) -> None:
    """A test that the tests run themselves has its own outcome, and is not run a second time."""
    first = _is_docstring(test.body[0])
    returns = any(isinstance(node, ast.Return) and node.value for node in _statements(test))
    if test.body[first:] and not returns:  # its caller may overlook a False
        owners = (ast.copy_location(ast.Name(name, ast.Load()), test) for name in owner)
        test.body[first:] = [inside(hook("__entered__", test, constant(key), *owners), test.body[first:])]


def _needs(function: Function) -> int:
    return len(function.args.posonlyargs + function.args.args) - len(function.args.defaults)


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Not those of the functions inside it. Expressions are left unread, for speed."""
    for field in ("body", "handlers", "orelse", "finalbody", "cases"):
        for child in getattr(node, field, ()):
            yield child
            if not isinstance(child, DECLARATIONS):
                yield from _statements(child)


def _is_docstring(node: ast.stmt) -> bool:
    return type(node) is ast.Expr and type(node.value) is ast.Constant
