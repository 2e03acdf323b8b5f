"""Makes the tests' assertions report, and has each value that they compare vetted first.

`assert f(1) == x` becomes `assert __holds__(__got__(f(1)) == __vet__(x))`. This is most of the cost of
new tests, so it compares exact types and makes few nodes.
"""

import ast
import re
from typing import Any

from hive.sandbox.syntax import (
    callee,
    constant,
    demands_error,
    hook,
    inside,
    is_assertion,
    rejects,
    unrunnable,
)

LEAVES = {ast.Constant, ast.Name, ast.Load, ast.Store, ast.Eq, ast.USub, str, int, type(None), bool}
SIMPLE = {kind for kind in ast.stmt.__subclasses__() if not {"body", "cases"} & {*kind._fields}}
MEASURES = ("abs", "fabs", "isclose", "allclose")  # what they are given says more than what they return
WANTS_FALSE = re.compile(r"[Rr]aises.*\bAssertionError\b")


class Assertions:
    def __init__(self, source: str) -> None:
        self._source = source
        self.found: list[ast.stmt | ast.expr] = []  # all that can pass or fail
        self.imports: list[ast.Import | ast.ImportFrom] = []
        self.ends: dict[int, int] = {}  # the last line of each simple statement, by its first
        self.may_be_caught = False

    def lines(self) -> set[int]:
        """Of those that compute something, unlike `assert False`."""
        computed = (n for n in self.found if isinstance(n, ast.Call | ast.Assert) and not rejects(n))
        return {line for node in computed for line in range(node.lineno, (node.end_lineno or 0) + 1)}

    def watch(self, node: Any, siblings: Any = ()) -> None:
        """Puts hooks into `node`, and into everything beneath it."""
        if (kind := type(node)) in SIMPLE:
            self.ends[node.lineno] = node.end_lineno
        if kind is ast.Assert:
            self._watch_assert(node)
        for field in node._fields:
            value = getattr(node, field)
            for child in value if type(value) is list else (value,):
                if type(child) not in LEAVES:
                    self.watch(child, value)
        if kind is ast.Assert:
            node.test = hook("__holds__", node.test, node.test)
        elif kind is ast.Call:
            self._watch_call(node)
        elif kind is ast.Compare and type(node.ops[0]) not in (ast.Is, ast.IsNot):
            node.left = _vetted(node.left)
            node.comparators = list(map(_compared, node.ops, node.comparators))
        elif kind is ast.BinOp and type(node.op) is ast.Sub:
            node.left, node.right = _vetted(node.left), _vetted(node.right)
        elif kind is ast.If and any(map(rejects, node.body + node.orelse)):
            self.found.append(node)
            node.test = hook("__reached__", node.test, node.test)
        elif kind is ast.Try or kind is ast.TryStar:
            self._watch_try(node, siblings)
        elif kind is ast.With:
            self._watch_with(node)
        elif kind is ast.Import or kind is ast.ImportFrom:
            self.imports.append(node)

    def _watch_assert(self, node: ast.Assert) -> None:
        self.found.append(node)
        if type(node.test) is ast.Tuple and node.test.elts:
            raise unrunnable(f"line {node.lineno} asserts a tuple, which is always true")
        test, node.test = node.test, _shown(node.test)
        if type(test) is ast.Call:  # such as a helper that compares its arguments
            _vet_arguments(test)

    def _watch_call(self, node: ast.Call) -> None:
        if is_assertion(node, self._source):
            self.found.append(node)
            if callee(node) == "assertIn" and len(node.args) > 1:
                node.args[1] = _compared(ast.In(), node.args[1])
            node.func = hook("__reached__", node, node.func)
            _vet_arguments(node)

    def _watch_try(self, node: ast.Try | ast.TryStar, siblings: list[ast.stmt]) -> None:
        if demands_error(node, siblings):  # then to arrive in a handler is to pass
            self.found.append(node)
            for block in (handler.body for handler in node.handlers):
                arrival = ast.Expr(hook("__reached__", block[0], constant(None)))
                block.insert(0, ast.copy_location(arrival, block[0]))
        self._watch_catching(node)

    def _watch_with(self, node: ast.With) -> None:
        managers = [item.context_expr for item in node.items]
        if "suppress" in map(callee, managers):
            self._watch_catching(node)
        elif any(WANTS_FALSE.search(ast.unparse(manager)) for manager in managers):
            node.body = [inside(hook("__may_fail__", node), node.body)]

    def _watch_catching(self, node: ast.Try | ast.TryStar | ast.With) -> None:
        self.may_be_caught = True
        node.body = [inside(hook("__catching__", node), node.body)]


def _is_literal(node: ast.expr) -> bool:
    if type(node) is ast.Constant:
        return True
    if type(node) is ast.UnaryOp:
        return _is_literal(node.operand)
    return isinstance(node, ast.List | ast.Tuple) and all(map(_is_literal, node.elts))


def _vetted(node: ast.expr) -> ast.expr:
    is_done = callee(node) in ("__got__", "__vet__") or type(node) is ast.Starred or _is_literal(node)
    return node if is_done else hook("__vet__", node, node)


def _compared(sign: ast.cmpop, node: ast.expr) -> ast.expr:
    is_searched = (
        type(sign) in (ast.In, ast.NotIn) and type(node) is not ast.Starred and not _is_literal(node)
    )
    return _vetted(hook("__searched__", node, node) if is_searched else node)


def _vet_arguments(call: ast.Call) -> None:
    call.args = list(map(_vetted, call.args))
    for keyword in call.keywords:
        keyword.value = _vetted(keyword.value)


def _shown(node: ast.expr) -> ast.expr:
    """Marks the part of a condition whose value a finding should show."""
    if type(node) is ast.Compare:
        node.left, *node.comparators = _one_shown([node.left, *node.comparators])
    elif type(node) is ast.BoolOp:
        node.values = list(map(_shown, node.values))
    elif type(node) is ast.UnaryOp and type(node.op) is ast.Not:
        node.operand = _shown(node.operand)
    elif type(node) is ast.BinOp and type(node.op) is ast.Sub:
        node.left, node.right = _one_shown([node.left, node.right])
    elif type(node) is ast.Call and callee(node) in MEASURES and node.args:
        node.args = _one_shown(node.args)
    elif type(node) is not ast.Starred and not _is_literal(node):
        return hook("__got__", node, node)
    return node


def _one_shown(operands: list[ast.expr]) -> list[ast.expr]:
    """The first call, or else the first operand that is not a literal."""
    calls = [node for node in operands if type(node) is ast.Call and callee(node) != "approx"]
    shown = calls[0] if calls else min(operands, key=_is_literal)
    operands[operands.index(shown)] = _shown(shown)
    return operands
