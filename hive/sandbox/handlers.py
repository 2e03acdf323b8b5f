"""Rewrites the places where tests catch an error, so that one which they merely hide still fails."""

import ast
import re
import sys

from hive.sandbox.syntax import callee, hook_at, inside, place, rejects, statement

ASSERTIONS = ("__holds__", "__reached__")
BROAD = re.compile(r"\b(?:Exception|BaseException|AssertionError)\b")
BAD_NEWS = re.compile(r"(?i)fail|unexpected|crash|wrong|['\"]\W*error\b")
NOT_RAISED = re.compile(r"(?i)should|expected|(?:not|n't|no) (?:raise|throw|error|exception)")


def watch_try(node: ast.Try | ast.TryStar) -> bool:
    """True if it expects an error, so that to arrive in a handler is to pass."""
    tried = node.body + node.orelse
    expects = any(map(rejects, tried))
    wants_false = any(map(rejects, node.orelse)) and "AssertionError" in map(_caught, node.handlers)
    if wants_false:
        node.body = [inside(hook_at(node, "__may_fail__"), node.body)]
    elif expects and len(node.body) > 1 and _says_nothing_was_raised(last := node.body[-1]):
        node.body.insert(-1, statement(hook_at(last, "__complains__", None)))
    for handler in node.handlers:
        first, hides = handler.body[0], not expects and _hides(handler)
        caught = hook_at(first, "__caught__", hides, _last_skipped(tried, handler) if hides else 0)
        hooks = [caught] * (not wants_false) + [hook_at(first, "__reached__", None)] * expects
        handler.body[:0] = map(statement, hooks)
    return expects


def watch_with(node: ast.With) -> None:
    for manager in [item.context_expr for item in node.items]:
        if isinstance(manager, ast.Call) and callee(manager) == "suppress":
            at = place(node)
            handler = ast.ExceptHandler(
                ast.Tuple(manager.args, ast.Load(), **at), None, [ast.Pass(**at)], **at
            )
            node.body = [tried := ast.Try(node.body, [handler], [], [], **at)]
            watch_try(tried)
        elif re.search(r"[Rr]aises.*\bAssertionError\b", ast.unparse(manager)):
            node.items.append(ast.withitem(hook_at(node, "__may_fail__")))


def _caught(handler: ast.ExceptHandler) -> str:
    return ast.unparse(handler.type) if handler.type else "BaseException"


def _says_nothing_was_raised(node: ast.stmt) -> bool:
    """As `raise Exception("should have raised")`, which a broad handler would take for the error it wants."""
    return isinstance(node, ast.Raise) and bool(NOT_RAISED.search(ast.unparse(node)))


def _hides(handler: ast.ExceptHandler) -> bool:
    """One that looks at its error, or quietly allows a particular kind, has given its own verdict."""
    parts = (part for part in ast.walk(handler) if isinstance(part, ast.stmt))
    if any(isinstance(part, ast.If | ast.Raise) or _asserts(part) for part in parts):
        return False
    return bool(BROAD.search(_caught(handler))) or _brings_bad_news(handler)


def _brings_bad_news(handler: ast.ExceptHandler) -> bool:
    text = " ".join(map(ast.unparse, handler.body))
    return bool(BAD_NEWS.search(text)) and "as expected" not in text


def _last_skipped(tried: list[ast.stmt], handler: ast.ExceptHandler) -> int:
    """An error on this line or before it has kept an assertion from being made."""
    gives_up = isinstance(handler.body[-1], ast.Continue | ast.Break | ast.Return)
    if gives_up and BROAD.search(_caught(handler)) and _brings_bad_news(handler):
        return sys.maxsize
    parts = [part for node in tried for part in ast.walk(node)]
    if (
        _caught(handler) == "AssertionError"
    ):  # then a plain `assert_sorted(xs)` may be the function under test
        parts = [part for part in parts if not ast.unparse(part).startswith("__reached__(assert")]
    return max(
        (part.end_lineno or 0 for part in parts if isinstance(part, ast.stmt) and _asserts(part)), default=0
    )


def _asserts(node: ast.stmt) -> bool:
    """By itself, and not by the statements that it holds."""
    own = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr | ast.withitem))
    return any(callee(part) in ASSERTIONS for child in own for part in ast.walk(child))
