"""Refuses tests that could not notice wrong code. It follows where values go, and reads no words.

A handler that catches every error of a check must itself fail. A condition on the code that decides
what is printed must also be asserted.
"""

import ast
from collections.abc import Iterator

from hive.core.errors import TaskError
from hive.sandbox.flow import ASSERTED, PRINTED, Flow, Variable, blocks_of, within
from hive.sandbox.syntax import callee, demands_error, rejects

# Without one of these, the tree is not read.
SIGNS = ("except", "suppress", "print(", "print (", "stdout", "stderr", "logging")
CATCH_ALL = {"Exception", "BaseException"}
ASSERT_INSTEAD = "Write an assertion instead, as in `assert f(2) == 4`."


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
                always = (part for part in handler.body if not any(blocks_of(part)))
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
    is_own_raise = any(isinstance(node, ast.Raise) for node in within(block))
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
    return flow.variables(flow.behind(flow.sources[ASSERTED])) - flow.variables(within(skipping))


def _names_catch_all(nodes: list[ast.expr]) -> bool:
    return any(getattr(part, "id", getattr(part, "attr", "")) in CATCH_ALL for part in within(nodes))
