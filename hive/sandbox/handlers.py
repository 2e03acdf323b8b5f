"""Rewrites the places where tests catch an error, so that one which they merely hide still fails."""

import ast
import re
import sys
from collections.abc import Iterable

from hive.sandbox.syntax import callee, hook_at, inside, place, rejects, statement

ASSERTIONS = ("__holds__", "__reached__")
BROAD = re.compile(r"\b(?:Exception|BaseException|AssertionError)\b")
BAD_NEWS = re.compile(r"(?i)fail|unexpected|crash|wrong|['\"]\W*error\b")
GOOD_NEWS = re.compile(
    r"(?i)['\"].*\b(?:ok|pass(?:ed)?|good|fine|correctly|expected|accept\w*|skip\w*)\b|[✅✓✔]"
)
NOT_RAISED = re.compile(
    r"(?i)\bshould (?:have|raise|throw)|\bexpected \w* ?(?:error|exception)"
    r"|(?:\bnot?|n't) (?:raise|throw|error|exception)"
)


class Handlers:
    def __init__(self, verifiers: set[str]) -> None:
        self._verifiers = verifiers

    def watch_try(self, node: ast.Try | ast.TryStar, following: list[ast.stmt]) -> bool:
        """True if it expects an error, so that to arrive in a handler is to pass."""
        tried = node.body + node.orelse
        skips_rejection = any(map(rejects, following[:1])) and any(map(_gives_up, node.handlers))
        expects = skips_rejection or any(map(rejects, tried))
        wants_false = any(map(rejects, node.orelse)) and "AssertionError" in map(_caught, node.handlers)
        if wants_false:
            node.body = [inside(hook_at(node, "__may_fail__"), node.body)]
        elif len(node.body) > 1 and _says_nothing_was_raised(last := node.body[-1]):
            node.body.insert(-1, statement(hook_at(last, "__complains__", None)))
        for handler in node.handlers:
            first, hides = handler.body[0], not expects and self._hides(handler)
            last_line = self._last_skipped(tried, handler, following) if hides else 0
            hooks = [hook_at(first, "__caught__", hides, last_line)] * (not wants_false)
            handler.body[:0] = map(statement, hooks + [hook_at(first, "__reached__", None)] * expects)
        return expects

    def watch_with(self, node: ast.With) -> None:
        for manager in [item.context_expr for item in node.items]:
            if isinstance(manager, ast.Call) and callee(manager) == "suppress":
                at = place(node)
                kinds = ast.Tuple(manager.args, ast.Load(), **at)
                tried = ast.Try(
                    node.body, [ast.ExceptHandler(kinds, None, [ast.Pass(**at)], **at)], [], [], **at
                )
                node.body = [tried]
                self.watch_try(tried, [])
            elif re.search(r"[Rr]aises.*\bAssertionError\b", ast.unparse(manager)):
                node.items.append(ast.withitem(hook_at(node, "__may_fail__")))

    def _hides(self, handler: ast.ExceptHandler) -> bool:
        """One that judges its error, or welcomes a particular kind, has given its own verdict."""
        if any(_judges(part) or self._asserts(part) for part in _statements(handler.body)):
            return False
        text = _text(handler)
        only_reports = bool(handler.name and re.search(rf"\b{handler.name}\b", text)) or "print_exc" in text
        is_unwelcome = _brings_bad_news(handler) or (only_reports and not GOOD_NEWS.search(text))
        return is_unwelcome or bool(BROAD.search(_caught(handler)))

    def _last_skipped(
        self, tried: list[ast.stmt], handler: ast.ExceptHandler, following: list[ast.stmt]
    ) -> int:
        """An error on this line or before it has kept an assertion from being made."""
        if _gives_up(handler) and BROAD.search(_caught(handler)):
            ends_test = ast.unparse(handler.body[-1]) == "return" and any(
                map(self._asserts, _statements(following))
            )
            if ends_test or (following and _brings_bad_news(handler)):
                return sys.maxsize
        parts = [part for part in _statements(tried) if self._asserts(part)]
        if _caught(handler) == "AssertionError":  # a plain `assert_sorted(xs)` may be the function under test
            parts = [part for part in parts if not ast.unparse(part).startswith("__reached__(assert")]
        return max((part.end_lineno or 0 for part in parts), default=0)

    def _asserts(self, node: ast.stmt) -> bool:
        """By itself, and not by the statements that it holds."""
        own = (child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr | ast.withitem))
        called = (callee(part) for child in own for part in ast.walk(child))
        is_assertion = (
            name in ASSERTIONS or name in self._verifiers or name.startswith("assert") for name in called
        )
        return isinstance(node, ast.Assert) or any(is_assertion)


def _statements(block: list[ast.stmt]) -> Iterable[ast.stmt]:
    return (part for node in block for part in ast.walk(node) if isinstance(part, ast.stmt))


def _caught(handler: ast.ExceptHandler) -> str:
    return ast.unparse(handler.type) if handler.type else "BaseException"


def _text(handler: ast.ExceptHandler) -> str:
    return "\n".join(map(ast.unparse, handler.body))


def _gives_up(handler: ast.ExceptHandler) -> bool:
    return isinstance(handler.body[-1], ast.Continue | ast.Break | ast.Return)


def _judges(node: ast.stmt) -> bool:
    """Unlike `if verbose: print(error)`."""
    if isinstance(node, ast.If) and not node.orelse:
        return not all(callee(getattr(part, "value", None)).startswith("print") for part in node.body)
    return isinstance(node, ast.If | ast.Raise)


def _brings_bad_news(handler: ast.ExceptHandler) -> bool:
    return bool(BAD_NEWS.search(text := _text(handler))) and "as expected" not in text


def _says_nothing_was_raised(node: ast.stmt) -> bool:
    """As `raise Exception("should have raised")`, which a broad handler would take for the error it wants."""
    return isinstance(node, ast.Raise) and bool(NOT_RAISED.search(ast.unparse(node)))
