"""A file's acceptance contract, and the part of it that a model may see."""

import ast
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from hive.core.errors import HiveError, TaskError
from hive.kinds.code.solution import BUILTINS, line_numbers, names, words
from hive.sandbox.suite import compile_tests

ENOUGH = 4  # tests, from which a third are held back


@dataclass(frozen=True)
class Contract:
    whole: str
    shown: str
    n_tests: int
    n_held: int
    set_up: frozenset[str]  # the names of its statements that assert nothing

    @cached_property
    def names(self) -> set[str]:
        """The names that it expects the code to define."""
        tree = ast.parse(self.whole, "<tests>")
        return names(tree) - names(tree, ast.Store) - BUILTINS

    @cached_property
    def may_forbid(self) -> set[str]:
        """The names that it may want gone: its strings, or any name if it expects one to be missing."""
        if words(self.whole) & {"NameError", "AttributeError", "ImportError"}:
            return words(self.whole)
        nodes = ast.walk(ast.parse(self.whole, "<tests>"))
        return {
            node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)
        }

    @cached_property
    def keywords(self) -> set[str]:
        """The names that it may want parameters to have."""
        return self.may_forbid | {*re.findall(r"[(,]\s*(\w+)\s*=(?!=)", self.whole)}

    @classmethod
    def of(cls, source: str, header_line: int) -> Self:
        """`source` is padded to keep the objective's line numbers, so that errors name the right line."""
        try:
            compile(source, "<tests>", "exec")
            suite = compile_tests(source).suite
        except SyntaxError as error:
            line = error.lineno or header_line
            quoted = source.split("\n")[line - 1].strip()[:200]
            raise HiveError(
                f"the contract does not compile at line {line}: {error.msg}\n  {quoted}"
            ) from None
        except (TaskError, ValueError, RecursionError, MemoryError) as error:
            reason = str(error) or "it is nested too deeply"
            raise HiveError(f"the contract at line {header_line} is refused: {reason}") from None
        tree = ast.parse(source, "<tests>")
        asserting = {
            node.name: node for node in tree.body if isinstance(node, ast.FunctionDef) and _asserts(node)
        }
        for name in sorted(asserting.keys() - names(tree)):
            if not (name.startswith("test") or (name == "check" and asserting[name].args.args)):
                line = asserting[name].lineno
                raise HiveError(f"line {line}: nothing calls {name}. Call it, or name it test_{name}.")
        are_tests = [step.asserts or step.name.partition("(")[0] in asserting for step in suite.steps]
        n_tests = sum(are_tests)
        if not n_tests and not any(isinstance(node, ast.ClassDef) for node in ast.walk(tree)):
            raise HiveError(f"the contract at line {header_line} asserts nothing")
        held, lines = _held_back(tree.body), source.split("\n")
        hidden = {line for node in held for line in line_numbers(node)}
        for n in range(len(lines) - 1, 0, -1):  # a comment may give away the test below it
            if n + 1 in hidden and lines[n - 1].startswith("#"):
                hidden.add(n)
        shown = "\n".join(line for n, line in enumerate(lines, 1) if n not in hidden)
        set_up = frozenset(step.name for step, test in zip(suite.steps, are_tests, strict=True) if not test)
        return cls(source, shown.strip(), n_tests, len(held), set_up)


def _held_back(body: list[ast.stmt]) -> list[ast.stmt]:
    """The last tests that no shown test depends on, and that use only names which a shown test uses too."""
    tests = [node for node in body if _is_test(node)]
    most = len(tests) // 3 if len(tests) >= ENOUGH else 0
    variables = {name for node in body if not _is_test(node) for name in _bound(node)}
    mentions = Counter(word for node in tests for word in _interface(node))
    copies = Counter(map(ast.dump, tests))
    on_line = Counter(line for node in body for line in line_numbers(node))
    held: list[ast.stmt] = []
    needed: set[str] = set()  # names that later shown statements use; a test that touches one stays shown
    for node in reversed(body):
        if len(held) == most:
            break
        used, asked = names(node) & variables, _interface(node) - variables
        is_free = _is_test(node) and not used & needed and not _bound(node) & needed
        is_free = is_free and copies[ast.dump(node)] == 1 and all(on_line[n] == 1 for n in line_numbers(node))
        if is_free and all(mentions[word] > 1 for word in asked):
            held.append(node)
            mentions.subtract(asked)
        else:
            needed |= names(node)
    return held


def _is_test(node: ast.stmt) -> bool:
    return isinstance(node, ast.Assert) or (
        isinstance(node, ast.FunctionDef) and node.name.startswith("test")
    )


def _asserts(node: ast.stmt) -> bool:
    return any(isinstance(inner, ast.Assert) for inner in ast.walk(node))


def _bound(node: ast.stmt) -> set[str]:
    return {node.name} if isinstance(node, ast.FunctionDef | ast.ClassDef) else names(node, ast.Store)


def _interface(node: ast.stmt) -> set[str]:
    attributes = {inner.attr for inner in ast.walk(node) if isinstance(inner, ast.Attribute)}
    return (names(node) - names(node, ast.Store) - BUILTINS) | attributes
