"""Finds where tests only print that the code failed, and makes those places fail the test.

A message counts only if a condition chose it: a summary says "0 failed" whatever happened.
"""

import ast
import builtins
import re
from functools import cached_property

from hive.sandbox.syntax import callee, hook, hook_at, place, statement

SIGNS = ("print(", "logging", "stdout", "stderr")  # without one, the tests say nothing
LOG_LEVELS = ("info", "warning", "error", "critical", "exception")
FAILED = re.compile(
    r"\bFAIL(?:ED|URE)?\b|[❌✗✘]|(?i:^\W*fail(?:ed)?\b(?! to)"
    r"|\b(?:test|case|check|assertion)s?\b.*\bfailed\b)"
)
PASSED = re.compile(r"(?i)(?<!not )\b(?:pass(?:ed)?|ok)\b|^\W*(?:good|correct|success)\b|[✅✓✔]")
FORESEEN = re.compile(r"(?i)as expected|correctly (?:fail|rais|reject)|expected (?:failure|to fail)|skip")
NOT_FOUND = ("None", "-1")  # to differ from these is to have found something


class Reports:
    def __init__(self, nodes: list[ast.AST]) -> None:
        self._nodes = nodes

    def watch(self) -> None:
        for node in self._nodes:
            if isinstance(node, ast.If):
                self._watch_if(node)
            elif isinstance(node, ast.ExceptHandler | ast.match_case):
                _watch_block(node.body)
            elif isinstance(node, ast.Try) and node.handlers:
                _watch_block(node.body, skipped=1)
                _watch_block(node.orelse)
            elif isinstance(node, ast.FunctionDef) and isinstance(last := node.body[-1], ast.Return):
                if last.value and any(isinstance(part, ast.If) for part in node.body):  # it is their `else`
                    last.value = _chosen(last.value)
            elif isinstance(node, ast.IfExp):
                node.body, node.orelse = _chosen(node.body), _chosen(node.orelse)
            elif isinstance(node, ast.BoolOp):
                node.values[1:] = map(_chosen, node.values[1:])
            elif isinstance(node, ast.Subscript) and isinstance(node.value, ast.Tuple | ast.List | ast.Dict):
                complaints = (_complaint(_text(option)) for option in ast.iter_child_nodes(node.value))
                if word := next(filter(None, complaints), None):
                    _watch_lookup(node, word)
            elif isinstance(node, ast.Call) and _is_output(node):
                for choice in (part for part in ast.walk(node) if isinstance(part, ast.IfExp)):
                    choice.body, choice.orelse = (
                        hook("__complains__", arm) if _complaint(_text(arm)) else arm
                        for arm in (choice.body, choice.orelse)
                    )

    def _watch_if(self, node: ast.If) -> None:
        """A branch that prints only when a result is not the expected one is a failure, in any words."""
        body, orelse = printed(node.body), printed(node.orelse)
        for differs, arm, texts, others in (
            (True, node.body, body, orelse),
            (False, node.orelse, orelse, body),
        ):
            if not texts or any(_complaint(text) or reports_success(text) for text in texts):
                continue  # its words settle it
            is_lone = not others or any(map(reports_success, others))
            is_plain = not any(isinstance(part, ast.Assert | ast.If) for part in arm)
            if is_lone and is_plain and self._compares(node.test, differs):
                complain(arm, next(part for part in arm if printed([part])))
        _watch_block(node.body)
        _watch_block(node.orelse)

    def _compares(self, test: ast.expr, differs: bool) -> bool:
        """Whether it holds when a result `differs` from the expected one, or else when the two agree."""
        match self._resolved(test):
            case ast.UnaryOp(ast.Not(), inner) if not isinstance(self._resolved(inner), ast.UnaryOp):
                return self._compares(inner, not differs)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as sign], [right]):
                left, right = self._resolved(left), self._resolved(right)
                is_check = self._is_expected(left, right) or self._is_expected(right, left)
                return is_check and isinstance(sign, ast.NotEq) == differs
        return False

    def _is_expected(self, result: ast.expr, other: ast.expr) -> bool:
        """Unlike `f(x) != 0` or `f(x) != x` in a loop, which only sort the inputs."""
        call = self._solution_call(result)
        if call is None or self._solution_call(other) or ast.unparse(other) in NOT_FOUND:
            return False
        inputs = [self._resolved(argument) for argument in call.args]
        if ast.dump(other) in map(ast.dump, inputs) and _varies(other):
            return False
        is_state = isinstance(other, ast.Name) and len(self._values.get(other.id, ())) > 1
        return not is_state and _varies(other) == any(map(_varies, inputs))

    def _solution_call(self, node: ast.expr) -> ast.Call | None:
        calls = (part for part in ast.walk(node) if isinstance(part, ast.Call))
        named = (call for call in calls if isinstance(call.func, ast.Name))
        return next((call for call in named if callee(call) not in self._not_from_solution), None)

    def _resolved(self, node: ast.expr) -> ast.expr:
        """What a name stands for, if it is assigned only once."""
        values = self._values.get(node.id, []) if isinstance(node, ast.Name) else []
        return values[0] if len(values) == 1 else node

    @cached_property
    def _values(self) -> dict[str, list[ast.expr]]:
        values: dict[str, list[ast.expr]] = {}
        for node in self._nodes:
            match node:
                case ast.Assign([ast.Name(name)], value) | ast.AugAssign(ast.Name(name), _, value):
                    values.setdefault(name, []).append(value)
        return values

    @cached_property
    def _not_from_solution(self) -> set[str]:
        names = set(vars(builtins))
        for node in self._nodes:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                names.add(node.name)
            elif isinstance(node, ast.ImportFrom) and node.module != "solution":
                names |= {alias.asname or alias.name for alias in node.names}
        return names


def printed(block: list[ast.stmt]) -> list[str]:
    """What each of its own statements prints or logs, as far as that is written out."""
    calls = (node.value for node in block if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))
    return [" ".join(map(_text, call.args)) for call in calls if _is_output(call)]


def reports_success(text: str) -> bool:
    return bool(PASSED.search(text) or FORESEEN.search(text)) and not _complaint(text)


def complain(block: list[ast.stmt], node: ast.stmt) -> None:
    block.insert(block.index(node), statement(hook_at(node, "__complains__", None)))


def _watch_block(block: list[ast.stmt], skipped: int = 0) -> None:
    if any(PASSED.search(text) and not _complaint(text) for text in printed(block[skipped:])):
        return  # a summary
    for node in block[skipped:]:
        if any(map(_complaint, printed([node]))):
            complain(block, node)
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.Return) and node.value and not skipped:
            node.value = _chosen(node.value)
        elif isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call) and not skipped:
            is_exit = callee(call) == "__leave__"  # whose status is read as it is written
            call.args = call.args if is_exit else list(map(_chosen, call.args))


def _chosen(node: ast.expr) -> ast.expr:
    """A message that is kept for later is a failure only if it then reaches the output."""
    return _chose(node, word) if (word := _complaint(_text(node))) else node


def _chose(node: ast.expr, word: str) -> ast.Call:
    call = hook("__chose__", node)
    call.args.append(ast.Constant(word.split()[-1], **place(node)))
    return call


def _watch_lookup(node: ast.Subscript, word: str) -> None:
    """`("FAIL", "PASS")[ok]` becomes `[__chose__(...)][0]` in place, since its parent is not known."""
    at = place(node)
    lookup = _chose(ast.Subscript(node.value, node.slice, ast.Load(), **at), word)
    node.value, node.slice = ast.List([lookup], ast.Load(), **at), ast.Constant(0, **at)


def _is_output(call: ast.Call) -> bool:
    if (name := callee(call)) in (*LOG_LEVELS, "write") and isinstance(call.func, ast.Attribute):
        owner = r"std(?:out|err)" if name == "write" else r"(?i)log"
        return bool(re.search(owner, ast.unparse(call.func.value)))
    return name == "print"


def _varies(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) for part in ast.walk(node))


def _text(node: ast.AST) -> str:
    """The part of a message that is written out."""
    match node:
        case ast.Constant(str(text)):
            return text[:200]
        case ast.JoinedStr(parts):
            return " ".join(map(_text, parts))
        case ast.BinOp(left, _, right):
            return f"{_text(left)} {_text(right)}"
        case ast.Call(ast.Attribute(template, "format")):
            return _text(template)
    return ""


def _complaint(text: str) -> str | None:
    failed, passed = FAILED.search(text), PASSED.search(text)
    if not failed or FORESEEN.search(text):
        return None
    return failed[0] if not passed or (failed[0].isupper() and failed.start() < passed.start()) else None
