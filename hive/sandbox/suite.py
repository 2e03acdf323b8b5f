"""Compiles tests on the host: splits them into steps, and makes their assertions report.

Nothing is run here. The hooks that are called below live in `trial.py`.
"""

import ast
import marshal
import textwrap
import warnings
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from hive.core.errors import TaskError, brief
from hive.core.records import Outcome
from hive.sandbox.handlers import Handlers
from hive.sandbox.scripts import as_script
from hive.sandbox.syntax import LEAVES, callee, hook, hook_at, inside, parse_tree, place, rejects

MOST_CHARACTERS = 8_000_000
MOST_QUOTED = 160
MEASURES = ("abs", "fabs", "isclose", "allclose")  # what they are given says more than what they return
EXPECTING = ("raises", "warns")
DECLARATIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
BRANCHES = (ast.If, ast.Try, ast.ExceptHandler, ast.With)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

warnings.filterwarnings("ignore", module="<tests>")


class Step(NamedTuple):
    """A statement at the top of the tests or of `check`, or a test function. Its failure ends it alone."""

    name: str
    asserts: bool  # otherwise it is set-up


class Suite:
    def __init__(self, source: str) -> None:
        self.source = source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        if self.source.lstrip("\n").startswith((" ", "\t")):  # as in an indented string literal
            self.source = textwrap.dedent(self.source)
        self.steps: list[Step] = []
        self.functions: dict[str, int] = {}  # the test functions that hive must call, and their steps
        self.classes: list[str] = []
        self.checks: list[int] = []  # the steps inside `check(candidate)`
        self.imports: list[str] = []
        self.declared: list[str] = []  # names that would replace a solution's own, as `check` may
        self.verifiers: set[str] = set()  # functions that assert something, and return nothing
        self._lines = self.source.split("\n")
        self._ends: dict[int, int] = {}  # of the statement that starts on each line
        self._assertions = 0
        self.tree = parse_tree(self.source, "<tests>")
        self.handlers = Handlers(self.tree, self.verifiers)
        self.tree.body = self._as_steps(as_script(self.tree, self.source), top=True)
        # The outcome of each step where it passes, by the key that a worker gives it.
        self.passes = {str(n): Outcome(step.name, "pass") for n, step in enumerate(self.steps)}

    def quote(self, line: int) -> str:
        """The statement that a line belongs to."""
        start = next((n for n in range(line, 0, -1) if self._ends.get(n, 0) >= line), line)
        return self._text(start, self._ends.get(start, line))

    def _text(self, start: int, end: int) -> str:
        return brief(" ".join(map(str.strip, self._lines[start - 1 : end])), MOST_QUOTED)

    def _as_steps(self, body: list[ast.stmt], top: bool = False) -> list[ast.stmt]:
        called = {callee(node.value) for node in body if isinstance(node, ast.Expr)}
        steps: list[ast.stmt] = []
        for node in body:
            if top and isinstance(node, ast.FunctionDef) and node.name == "check" and _needs(node) == 1:
                first = len(self.steps)
                node.body = self._as_steps(node.body)
                self.checks = list(range(first, len(self.steps)))
                self.declared.append(node.name)
                steps.append(node)
                continue
            before = self._assertions
            self._watch(node)
            if not isinstance(node, DECLARATIONS) and not _is_docstring(node):
                name = self._text(node.lineno, node.end_lineno or node.lineno)
                number = self._add(name, self._assertions > before)
                steps.append(inside(hook_at(node, "__step__", number), [node]))
            else:
                steps.append(node)
            if top:
                self._register(node, called)
        return steps

    def _register(self, node: ast.AST, called: set[str]) -> None:
        """Notes the tests that a statement defines, also under an `if` or a `try`."""
        if isinstance(node, ast.ClassDef):
            self.declared.append(node.name)
            self.classes.append(node.name)
            for method in node.body if node.name.startswith("Test") else ():
                if isinstance(method, FUNCTIONS) and method.name.startswith("test") and _needs(method) == 1:
                    self._note_entry(method, method.name, *(own.arg for own in method.args.args[:1]))
        elif isinstance(node, FUNCTIONS):
            self.declared.append(node.name)
            if any(
                "fixture" in ast.unparse(decorator).partition("(")[0] for decorator in node.decorator_list
            ):
                raise unrunnable(f"{node.name} is a fixture, and fixtures are not supported")
            if node.name.startswith("test") and self._is_left_to_hive(node, called):
                self._note_entry(node, self.functions.setdefault(node.name, self._add(node.name, True)))
        elif isinstance(node, BRANCHES):
            for child in ast.iter_child_nodes(node):
                self._register(child, called)

    def _is_left_to_hive(self, test: ast.FunctionDef | ast.AsyncFunctionDef, called: set[str]) -> bool:
        last = test.body[-1]
        is_data = any(isinstance(getattr(node, "value", None), ast.Yield) for node in _own_statements(test))
        only_raises = isinstance(last, ast.Raise) and not any(isinstance(node, ast.Try) for node in test.body)
        takes_arguments = _needs(test) and not test.decorator_list
        if (takes_arguments or is_data or only_raises) and test.name in self._loaded:
            return False  # a helper
        return test.name not in called or isinstance(test, ast.AsyncFunctionDef)

    def _note_entry(self, test: ast.FunctionDef | ast.AsyncFunctionDef, key: int | str, *owner: str) -> None:
        """A test that the tests run themselves has its own outcome, and is not run a second time."""
        first = _is_docstring(test.body[0])
        if test.body[first:] and not _returns_value(test):  # its caller may overlook a False
            entry = hook_at(test, "__entered__", key)
            entry.args += [ast.Name(name, ast.Load(), **place(test)) for name in owner]
            test.body[first:] = [inside(entry, test.body[first:])]

    @cached_property
    def _loaded(self) -> set[str]:
        return {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}

    def _add(self, name: str, asserts: bool) -> int:
        self.steps.append(Step(name, asserts))
        return len(self.steps) - 1

    def _watch(self, node: Any, siblings: Any = ()) -> None:
        """Puts hooks into everything beneath `node`. It compares exact types, for speed."""
        before = self._assertions
        for field in node._fields:
            value = getattr(node, field)
            for child in value if type(value) is list else (value,):
                if type(child) not in LEAVES:
                    self._watch(child, value)
        kind = type(node)
        if kind is ast.Compare and type(node.ops[0]) not in (ast.Is, ast.IsNot):
            for n, sign in enumerate(node.ops):
                if type(sign) in (ast.In, ast.NotIn) and not _is_literal(node.comparators[n]):
                    node.comparators[n] = hook("__searched__", node.comparators[n])
            node.left, *node.comparators = map(_vetted, [node.left, *node.comparators])
        elif kind is ast.BinOp and type(node.op) is ast.Sub:
            node.left, node.right = _vetted(node.left), _vetted(node.right)
        elif kind is ast.Call:
            self._watch_call(node, callee(node))
        elif kind is ast.Try or kind is ast.TryStar:
            following = siblings[siblings.index(node) + 1 :] if siblings else []
            self._assertions += self.handlers.watch_try(node, following)
        elif isinstance(node, ast.stmt):
            if isinstance(node, FUNCTIONS) and self._assertions > before and not _returns_value(node):
                self.verifiers.add(node.name)
            self._watch_statement(node)

    def _watch_call(self, node: ast.Call, name: str) -> None:
        asserts = name.startswith("assert") or name in EXPECTING
        if asserts or (name in ("__leave__", "__status__") and any(map(_is_computed, node.args))):
            self._assertions += 1
            node.func = hook("__reached__", node.func)
            if name == "assertIn" and len(node.args) > 1 and type(node.args[1]) is not ast.Starred:
                node.args[1] = hook("__searched__", node.args[1])
            _vet_arguments(node)

    def _watch_statement(self, node: ast.stmt) -> None:
        self._ends[node.lineno] = node.lineno if hasattr(node, "body") else node.end_lineno or node.lineno
        if isinstance(node, ast.Assert):
            self._assertions += 1
            if isinstance(node.test, ast.Tuple) and node.test.elts:
                raise unrunnable(f"line {node.lineno} asserts a tuple, which is always true")
            if isinstance(node.test, ast.Call):  # such as a helper that compares its arguments
                _vet_arguments(node.test)
            node.test = hook("__holds__", _noted(node.test))
        elif isinstance(node, ast.If) and any(map(rejects, node.body + node.orelse)):
            self._assertions += 1
            node.test = hook("__reached__", node.test)
        elif isinstance(node, ast.With):
            self.handlers.watch_with(node)
        elif isinstance(node, ast.Import):
            self.imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            self.imports.append(node.module)
            self.declared += [
                alias.name for alias in node.names if alias.name == node.module
            ]  # as datetime is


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
        code = compile(suite.tree, "<tests>", "exec", optimize=0)  # under -O, too, asserts must stay
    except (SyntaxError, RecursionError) as error:
        raise unrunnable(f"{type(error).__name__}: {error}") from None
    del suite.tree, suite.handlers  # a hundred times the size of the source
    plan = (code, suite.source, suite.functions, suite.checks, suite.imports, suite.declared, suite.verifiers)
    return Compiled(suite, marshal.dumps(("tests", plan)))


_compile_once = lru_cache(maxsize=512)(_compile)


def unrunnable(reason: str) -> TaskError:
    return TaskError(f"the task's own tests cannot run: {brief(reason)}")


def _needs(function: ast.FunctionDef | ast.AsyncFunctionDef) -> int:
    return len(function.args.posonlyargs + function.args.args) - len(function.args.defaults)


def _returns_value(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    return any(isinstance(node, ast.Return) and node.value for node in _own_statements(function))


def _own_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Not those of the functions inside it. Expressions are left unread, for speed."""
    for field in ("body", "handlers", "orelse", "finalbody", "cases"):
        for child in getattr(node, field, ()):
            yield child
            if not isinstance(child, DECLARATIONS):
                yield from _own_statements(child)


def _is_computed(status: ast.expr) -> bool:
    is_condition = isinstance(status, ast.IfExp | ast.Compare | ast.BoolOp | ast.UnaryOp)
    return is_condition or callee(status) in ("int", "bool")


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_literal(node: ast.expr) -> bool:
    if type(node) is ast.Constant:
        return True
    if type(node) is ast.UnaryOp:
        return _is_literal(node.operand)
    return isinstance(node, ast.List | ast.Tuple) and all(map(_is_literal, node.elts))


def _vetted(node: ast.expr) -> ast.expr:
    return node if _is_literal(node) or type(node) is ast.Starred else hook("__vet__", node)


def _vet_arguments(call: ast.Call) -> None:
    call.args = list(map(_vetted, call.args))
    for keyword in call.keywords:
        keyword.value = _vetted(keyword.value)


def _noted(node: ast.expr) -> ast.expr:
    """Marks the part of a condition whose value a finding should show."""
    if isinstance(node, ast.Compare):
        node.left, *node.comparators = _note_one([node.left, *node.comparators])
    elif isinstance(node, ast.BoolOp):
        node.values = list(map(_noted, node.values))
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        node.operand = _noted(node.operand)
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
        node.left, node.right = _note_one([node.left, node.right])
    elif isinstance(node, ast.Call) and callee(node) in MEASURES and node.args:
        node.args = _note_one(node.args)
    elif isinstance(node, ast.Call) and callee(node) == "__vet__":
        inner = node.args[0]
        if callee(inner) not in MEASURES:
            return hook("__got__", inner)
        _noted(inner)
    elif not _is_literal(node) and not isinstance(node, ast.Starred):
        return hook("__got__", node)
    return node


def _note_one(operands: list[ast.expr]) -> list[ast.expr]:
    """Marks the operand to show: the first call, or else the first that is not a literal."""

    def rank(node: ast.expr) -> int:
        inner = node.args[0] if isinstance(node, ast.Call) and callee(node) == "__vet__" else node
        inner = inner.args[0] if isinstance(inner, ast.Call) and callee(inner) == "__searched__" else inner
        return 2 if _is_literal(inner) else 0 if type(inner) is ast.Call and callee(inner) != "approx" else 1

    rest_are_constants = all(type(node) is ast.Constant for node in operands[1:])
    actual = operands[0] if rest_are_constants else min(operands, key=rank)
    return [_noted(node) if node is actual else node for node in operands]
