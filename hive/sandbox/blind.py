"""Refuses tests that could not notice wrong code. It follows where values go, and reads no words.

A handler that catches every error of a check must itself fail. A condition on the code that decides
what is printed must also be asserted.
"""

import ast
import builtins
import re
import sys
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from hive.core.errors import TaskError
from hive.sandbox.syntax import FUNCTIONS, callee, demands_error, dotted, is_assertion, rejects

OUTPUT = re.compile(r"(\w+\.)?p?print(_exc)?|(sys\.)?std(out|err)\.write|.*\.(info|warning|error|critical)")
LIBRARIES = {*sys.stdlib_module_names, "numpy", "pytest"}  # any other module may be the code's

Variable = tuple[ast.AST | None, str]  # the function that it is local to, and its name
Choice = ast.expr | ast.stmt  # a condition, a comparison, or a statement that may raise inside a `try`
ASSERTED, PRINTED = (None, "<asserted>"), (None, "<printed>")  # all that is asserted or printed flows here

# Without one of these, the tree is not read.
SIGNS = ("except", "suppress", "print(", "print (", "stdout", "stderr", "logging")
CATCH_ALL = {"Exception", "BaseException"}
ASSERT_INSTEAD = "Write an assertion instead, as in `assert f(2) == 4`."


class Flow:
    """Which values of the tests depend on which, whatever the order of their statements."""

    def __init__(self, tree: ast.Module, source: str) -> None:
        nodes = list(ast.walk(tree))
        self.libraries = {*vars(builtins), *_imported(nodes)}
        self.sources: defaultdict[Variable, set[ast.AST]] = defaultdict(set)
        self.choices: dict[Choice, list[ast.stmt]] = {}  # each with the block that it is in
        # For each statement: its block, the choices that decide whether it runs, and what it changes.
        self.blocks: dict[ast.AST, list[ast.stmt]] = {}
        self.conditions: dict[ast.stmt, list[Choice]] = {}
        self.changes: dict[ast.AST, set[Variable]] = {}
        self._source = source
        self._functions = {node.name: node for node in nodes if isinstance(node, FUNCTIONS)}
        self._variables: dict[ast.AST, Variable] = {}
        for scope in (tree, *(node for node in nodes if isinstance(node, FUNCTIONS))):  # the outer ones first
            self._resolve(scope)
        self._read(tree.body, [], "")

    def behind(
        self, starts: Iterable[ast.AST], stops: Container[ast.AST] = (), into_helpers: bool = False
    ) -> set[ast.AST]:
        """These nodes, and all that they depend on. A test is no helper, since it has its own outcome."""
        found, followed, waiting = set[ast.AST](), set[Variable](), list(starts)
        while waiting:
            if (node := waiting.pop()) in found or node in stops:
                continue
            found.add(node)
            waiting += ast.iter_child_nodes(node)
            if (variable := self._variables.get(node)) and variable not in followed:
                followed.add(variable)
                waiting += self.sources[variable]
                helper = self._functions.get(variable[1].removeprefix(".")) if into_helpers else None
                waiting += helper.body if helper and not _is_test(helper) else []
        return found

    def variables(self, nodes: Iterable[ast.AST]) -> set[Variable]:
        return {self._variables[node] for node in nodes if node in self._variables}

    def is_code(self, node: ast.AST) -> bool:
        """A name that is neither the tests' nor a library's, or else the candidate of `check`."""
        if not isinstance(node, ast.Name):
            return False
        if variable := self._variables.get(node):
            return getattr(variable[0], "name", "") == "check" and not self.sources[variable]
        return node.id not in self.libraries and not node.id.startswith("__")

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

    def _read(self, block: list[ast.stmt], conditions: list[Choice], function: str) -> None:
        deciding: list[Choice] = []
        for node in block:
            own = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr | ast.withitem)]
            self.blocks[node], self.conditions[node] = block, conditions
            self.changes[node] = set(self._changed_by(node, own, function))
            for variable in self.changes[node]:
                self.sources[variable].update(own, conditions)
            if rejects(node):  # the statement before it may jump past it
                self.sources[ASSERTED].update(deciding)
            deciding = _deciding(node)
            inner = (part.test if isinstance(part, ast.IfExp) else part for part in _within(own, ast.IfExp))
            tested = [node.test] if isinstance(node, ast.Assert) else []
            for choice in (*deciding, *inner, *_within(own, ast.Compare), *tested):
                assert isinstance(choice, Choice)
                self.choices[choice] = block
            for nested in _blocks_of(node):
                if isinstance(node, FUNCTIONS):
                    self._read(nested, [], node.name)
                else:
                    self._read(nested, conditions + deciding, function)

    def _changed_by(self, node: ast.stmt, own: Iterable[ast.AST], function: str) -> Iterator[Variable]:
        if rejects(node) or (isinstance(node, ast.Assert) and not isinstance(node.test, ast.Constant)):
            yield ASSERTED
        if isinstance(node, ast.Return) and node.value:
            yield from ((None, function), (None, f".{function}"))
        for part in _within(own):
            if isinstance(getattr(part, "ctx", None), ast.Store):
                yield from self.variables(ast.walk(part))
            elif not isinstance(part, ast.Call):
                continue
            elif is_assertion(part, self._source):
                yield ASSERTED
            elif OUTPUT.fullmatch(dotted(part.func)):
                yield PRINTED
            elif called := self._functions.get(callee(part)):
                yield from ((called, name) for inner in ast.walk(called.args) for name in _bound_by(inner))
            elif isinstance(node, ast.Expr) and part is node.value:  # as `xs.append(x)` and `sort(xs)` do
                yield from self.variables(ast.walk(part if self.is_code(part.func) else part.func))


def _within(nodes: Iterable[ast.AST], kind: type = ast.AST) -> Iterator[ast.AST]:
    return (part for node in nodes for part in ast.walk(node) if isinstance(part, kind))


def _blocks_of(node: ast.AST) -> Iterator[list[ast.stmt]]:
    yield from (getattr(node, field, []) for field in ("body", "orelse", "finalbody"))
    yield from (part.body for field in ("handlers", "cases") for part in getattr(node, field, []))


def _deciding(node: ast.stmt) -> list[Choice]:
    match node:
        case ast.If(test) | ast.Match(test):
            return [test]
        case ast.Try(body, [_, *_]) | ast.TryStar(body, [_, *_]):
            return [*body]
    return []


def _is_test(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    return function.name.startswith("test") and not function.args.args


def _bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ExceptHandler(name=str(name)):
            return [name]
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            return [name]
    return []


def _imported(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if (getattr(node, "module", None) or alias.name).partition(".")[0] in LIBRARIES:
                yield alias.asname or alias.name.partition(".")[0]


def refuse_blind_tests(tree: ast.Module, source: str) -> None:
    if not any(map(source.__contains__, SIGNS)):
        return
    flow = Flow(tree, source)
    if line := min(_catch_alls(flow), default=0):
        raise TaskError(
            f"line {line} of the tests catches every error of what it checks. Let the error through, "
            "or name the one that you expect, as in `except ValueError`."
        )
    if line := next(_only_printed(flow), 0):
        raise TaskError(f"line {line} of the tests only prints what it finds. {ASSERT_INSTEAD}")
    if flow.sources[PRINTED] and not flow.sources[ASSERTED] and "doctest" not in flow.libraries:
        raise TaskError(f"the tests print, and no assertion was found in them. {ASSERT_INSTEAD}")


def _only_printed(flow: Flow) -> Iterator[int]:
    printed, asserted = flow.behind(flow.sources[PRINTED]), flow.behind(flow.sources[ASSERTED])
    # `if a != b: print(...)` is judged by an `assert a == b` in the same block.
    twins = {_gist(choice, block) for choice, block in flow.choices.items() if choice in asserted}
    judged = {choice for choice, block in flow.choices.items() if _gist(choice, block) in twins}
    for choice in sorted(flow.choices.keys() & printed - judged, key=lambda choice: choice.lineno):
        if any(map(flow.is_code, flow.behind([choice], stops=judged))):
            yield choice.lineno


def _gist(choice: ast.AST, block: list[ast.stmt]) -> object:
    while isinstance(choice, ast.UnaryOp):
        choice = choice.operand
    parts = [choice.left, *choice.comparators] if isinstance(choice, ast.Compare) else [choice]
    return id(block), frozenset(map(ast.dump, parts))


def _catch_alls(flow: Flow) -> Iterator[int]:
    heeded = _heeded(flow)
    for node, siblings in flow.blocks.items():
        if isinstance(node, ast.With):
            quiet = [item.context_expr for item in node.items if callee(item.context_expr) == "suppress"]
            if _names_catch_all(quiet) and any(_contents(flow, node.body)):
                yield node.lineno
        elif isinstance(node, ast.Try | ast.TryStar):
            for handler in node.handlers:
                if (handler.type and not _names_catch_all([handler.type])) or _fails(flow, handler.body):
                    continue
                asserts, runs_code = _contents(flow, node.body)
                # Tests may ask whether the code raises at all, if they then assert the answer.
                always = (part for part in handler.body if not any(_blocks_of(part)))
                is_asked = demands_error(node, siblings) or any(
                    flow.changes[part] & heeded for part in always
                )
                if asserts or (runs_code and not is_asked):
                    yield handler.lineno


def _contents(flow: Flow, block: list[ast.stmt]) -> tuple[bool, bool]:
    """Whether it may assert, and whether it may run the code. Anything may happen at a `yield`."""
    nodes = flow.behind(block, into_helpers=True)
    asserts = any(
        ASSERTED in flow.changes.get(node, ()) and not isinstance(node, ast.Raise) for node in nodes
    )
    is_own_raise = any(isinstance(node, ast.Raise) for node in _within(block))
    return asserts or is_own_raise, any(flow.is_code(n) or isinstance(n, ast.Yield) for n in nodes)


def _fails(flow: Flow, block: list[ast.stmt]) -> bool:
    """Whether every way through it raises or asserts."""
    return any(
        _fails(flow, node.body) and _fails(flow, node.orelse)
        if isinstance(node, ast.If)
        else ASSERTED in flow.changes[node]
        for node in block
    )


def _heeded(flow: Flow) -> set[Variable]:
    """The variables that are asserted, and that cannot keep an assertion from being made."""
    skipping = (
        part
        for node, conditions in flow.conditions.items()
        if ASSERTED in flow.changes[node] and not rejects(node)
        for part in conditions
    )
    return flow.variables(flow.behind(flow.sources[ASSERTED])) - flow.variables(_within(skipping))


def _names_catch_all(nodes: list[ast.expr]) -> bool:
    return any(getattr(part, "id", getattr(part, "attr", "")) in CATCH_ALL for part in _within(nodes))
