"""Refuses tests that could not notice wrong code. It follows where values go, and reads no words.

Two rules: a handler that catches every error of the code must fail, or pass the error on to an assertion;
and a result that decides what is printed must also reach an assertion.
"""

import ast
import builtins
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator

from hive.core.errors import TaskError
from hive.sandbox.syntax import FUNCTIONS, callee, demands_error, dotted, is_assertion, rejects

# Without one of these, the tree is not read.
SIGNS = ("except", "suppress", "print(", "print (", "stdout", "stderr", "logging")
OUTPUT = re.compile(r"(\w+\.)?p?print(_exc)?|(sys\.)?std(out|err)\.write|.*\.(info|warning|error|critical)")
CATCH_ALL = {"Exception", "BaseException"}
LIBRARIES = {*sys.stdlib_module_names, "numpy", "pytest"}

Variable = tuple[ast.AST | None, str]  # the function that it is local to, and its name
ASSERTED, PRINTED = (None, "<asserted>"), (None, "<printed>")


def refuse_blind_tests(tree: ast.Module, source: str) -> None:
    if not any(map(source.__contains__, SIGNS)):
        return
    flow = Flow(tree)
    if line := min(flow.hidden_errors(), default=0):
        raise TaskError(
            f"line {line} of the tests catches every error of what it checks, so code that crashes could "
            "pass. Let the error through, or name the one that you expect, as in `except ValueError`."
        )
    if line := min(flow.only_printed(), default=0):
        raise TaskError(
            f"line {line} of the tests only prints what it finds, so it cannot fail. "
            "Write an assertion instead, as in `assert f(2) == 4`."
        )


class Flow:
    """What each variable depends on, whatever the order of the statements."""

    def __init__(self, tree: ast.Module) -> None:
        nodes = list(ast.walk(tree))
        self._functions = {node.name: node for node in nodes if isinstance(node, FUNCTIONS)}
        self._variables: dict[ast.AST, Variable] = {}
        for scope in (tree, *(node for node in nodes if isinstance(node, FUNCTIONS))):  # the outer ones first
            self._resolve(scope)
        self._libraries = {*vars(builtins), *_imported_from(LIBRARIES, nodes)}
        self._sources: defaultdict[Variable, set[ast.AST]] = defaultdict(set)
        self._choices: list[ast.stmt | ast.expr] = [node for node in nodes if isinstance(node, ast.Compare)]
        self._changes: dict[ast.stmt, set[Variable]] = {}
        self._catching: list[tuple[ast.stmt, list[ast.stmt]]] = []  # each with the block that it is in
        self._read(tree.body, [], "")

    def hidden_errors(self) -> Iterator[int]:
        for node, siblings in self._catching:
            if isinstance(node, ast.With):
                quiet = [item.context_expr for item in node.items if callee(item.context_expr) == "suppress"]
                if _names_catch_all(quiet) and self._checks(node.body):
                    yield node.lineno
            elif isinstance(node, ast.Try | ast.TryStar) and self._checks(node.body):
                if demands_error(node, siblings) and not any(map(_can_fail, _within(node.body))):
                    continue
                broad = (one for one in node.handlers if not one.type or _names_catch_all([one.type]))
                yield from (handler.lineno for handler in broad if not self._passes_on(handler, node))

    def only_printed(self) -> Iterator[int]:
        if not self._sources[ASSERTED] and "doctest" not in self._libraries:
            yield from (getattr(node, "lineno", 1) for node in self._sources[PRINTED])
        printed, heeded = self._behind(self._sources[PRINTED]), self._behind(self._sources[ASSERTED])
        checked = self._results(heeded)
        for choice in self._choices:
            if choice in printed and choice not in heeded and self._results(self._behind([choice])) - checked:
                yield choice.lineno

    def _resolve(self, scope: ast.AST) -> None:
        nodes = list(ast.walk(scope))
        shared = {
            name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names
        }
        own = {name for node in nodes for name in _bound_by(node)}
        if owner := scope if isinstance(scope, FUNCTIONS) else None:
            own -= shared | self._functions.keys()
        for node in nodes:
            if isinstance(node, ast.Name) and node.id in own:
                self._variables[node] = owner, node.id
        for node in nodes:  # an attribute of a test's own object is a variable of its own
            if isinstance(node, ast.Attribute) and dotted(node.value) in ("self", "cls"):
                self._variables[node] = self._variables[node.value] = None, f".{node.attr}"

    def _read(self, block: list[ast.stmt], conditions: list[ast.AST], function: str) -> None:
        """`conditions` decide whether the block runs."""
        deciding: list[ast.AST] = []
        for node in block:
            own = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr | ast.withitem)]
            self._changes[node] = set(self._changed_by(node, own, function))
            for variable in self._changes[node]:
                self._sources[variable].update(own, conditions)
            if rejects(node):  # the statement before it may jump past it
                self._sources[ASSERTED].update(deciding)
            deciding = []
            if isinstance(node, ast.If | ast.Match | ast.Try | ast.TryStar):
                deciding = [*own] or [*getattr(node, "body", [])]
                self._choices += [part for part in deciding if isinstance(part, ast.stmt | ast.expr)]
            if isinstance(node, ast.With | ast.Try | ast.TryStar):
                self._catching.append((node, block))
            for inner in _blocks(node):
                if isinstance(node, FUNCTIONS):
                    self._read(inner, [], node.name)
                else:
                    self._read(inner, conditions + deciding, function)

    def _changed_by(self, node: ast.stmt, own: Iterable[ast.AST], function: str) -> Iterator[Variable]:
        if _asserts(node, own) or rejects(node):
            yield ASSERTED
        if isinstance(node, ast.Return) and node.value:
            yield ASSERTED if function.startswith("test") else (None, function)  # a test may return False
        for part in _within(own):
            if isinstance(getattr(part, "ctx", None), ast.Store):
                yield from self._variables_in(part)
            elif isinstance(part, ast.Call) and OUTPUT.fullmatch(dotted(part.func)):
                yield PRINTED
            elif isinstance(part, ast.Call) and (called := self._functions.get(callee(part))):
                yield from ((called, name) for inner in ast.walk(called.args) for name in _bound_by(inner))
            elif isinstance(node, ast.Expr) and part is node.value and isinstance(part, ast.Call):
                yield from self._variables_in(part.func)  # as `failures.append(x)` does

    def _passes_on(self, handler: ast.ExceptHandler, within: ast.stmt) -> bool:
        always = [node for node in handler.body if not any(_blocks(node))]
        if any(map(_can_fail, always)):
            return True
        read_later = self._behind(self._sources[ASSERTED].difference(ast.walk(within)))
        return any(
            not self._changes[node].isdisjoint(map(self._variables.get, read_later)) for node in always
        )

    def _checks(self, block: list[ast.stmt]) -> bool:
        """Whether it may assert, or use the code. Only what libraries do with the tests' own data cannot."""
        for node in _within(block):
            is_unknown = isinstance(node, ast.Call) and not self._is_library(dotted(node.func))
            if is_unknown or _can_fail(node) or isinstance(node, ast.Yield | ast.Await):
                return True
        return any(map(self._is_code, self._behind(block)))

    def _behind(self, starts: Iterable[ast.AST]) -> set[ast.AST]:
        """These nodes, and all that their values depend on."""
        found, followed, waiting = set[ast.AST](), set[Variable](), list(starts)
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                waiting += ast.iter_child_nodes(node)
                if (variable := self._variables.get(node)) and variable not in followed:
                    followed.add(variable)
                    waiting += self._sources[variable]
        return found

    def _results(self, nodes: set[ast.AST]) -> set[object]:
        """The calls of the code among them. Two that are written alike, in one function, are one."""
        calls = (node for node in nodes if isinstance(node, ast.Call) and callee(node) not in self._functions)
        return {
            (ast.dump(call), *self._variables_in(call))
            for call in calls
            if any(map(self._is_code, self._behind([call.func])))
        }

    def _is_code(self, node: ast.AST) -> bool:
        """A name that is neither the tests' nor a library's, or else the candidate of `check`."""
        if not isinstance(node, ast.Name):
            return False
        if variable := self._variables.get(node):
            return getattr(variable[0], "name", "") == "check" and not self._sources[variable]
        return not self._is_library(node.id)

    def _is_library(self, name: str) -> bool:
        return name.partition(".")[0] in self._libraries or name.startswith("__")

    def _variables_in(self, node: ast.AST) -> list[Variable]:
        return [self._variables[part] for part in ast.walk(node) if part in self._variables]


def _within(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (part for node in nodes for part in ast.walk(node))


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    yield from (getattr(node, field, []) for field in ("body", "orelse", "finalbody"))
    yield from (part.body for field in ("handlers", "cases") for part in getattr(node, field, []))


def _asserts(node: ast.stmt, own: Iterable[ast.AST]) -> bool:
    """`assert True` does not."""
    if isinstance(node, ast.Assert):
        return not isinstance(node.test, ast.Constant)
    return any(isinstance(part, ast.Call) and is_assertion(part) for part in _within(own))


def _can_fail(node: ast.AST) -> bool:
    return isinstance(node, ast.stmt) and (rejects(node) or _asserts(node, [node]))


def _names_catch_all(nodes: list[ast.expr]) -> bool:
    return any(getattr(part, "id", getattr(part, "attr", "")) in CATCH_ALL for part in _within(nodes))


def _bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ExceptHandler(name=str(name)):
            return [name]
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
    return []


def _imported_from(modules: set[str], nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if (getattr(node, "module", None) or alias.name).partition(".")[0] in modules:
                yield alias.asname or alias.name.partition(".")[0]
