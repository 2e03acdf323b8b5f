"""Refuses a job whose files fail only for what the sandbox lacks.

A model could make their tests pass only by cutting that out, which nobody asked for.
"""

import ast
import re
from collections.abc import Iterator
from functools import partial

from hive.core.errors import HiveError, TaskError, brief
from hive.core.records import Finding
from hive.jobs.grading import Grader, Version
from hive.jobs.parts import IMPORTS, parts
from hive.jobs.source import text_of
from hive.kinds.code.solution import parse

# Replaces the job's files while an import is tried, so that their own faults are not blamed on the import.
OFFERS_ANYTHING = """
def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return type(name, (), {"__init__": lambda *_, **__: None})
"""
NOT_THERE = re.compile(r"the code raised (?:ModuleNotFoundError|FileNotFoundError|PermissionError)")
NO_NAME = "cannot import name '{}'"
NO_KEY = re.compile(r"the code raised KeyError: ('\w+')")


def refuse_unloadable(grader: Grader, start: Version) -> None:
    for path, standing in start.standings.items():
        code = text_of(grader.present.get(path, b""))
        said = [finding.message for finding in standing.findings if finding.check == "runtime"]
        if said and (faults := list(_failed_imports(grader, path, code, said))):
            raise HiveError(
                "\n  ".join([f"{path} has an import that the sandbox cannot load:", *faults])
                + "\nIt has the standard library, the packages installed beside hive, and the workspace's "
                ".py files. Install what is missing, or mend the import."
            )
        if fault := next((message for message in said if _needs_the_outside(message, code)), None):
            raise HiveError(
                f"{path} cannot be imported in the sandbox: {fault}. It has none of your data files or "
                "environment variables, and only the packages installed beside hive."
            )


def missing_names(grader: Grader, path: str, code: str, findings: list[Finding]) -> set[str]:
    """The names that the file imports from a module that lacks them. Each is tried alone, to find all."""
    if not any("cannot import name" in finding.message for finding in findings):
        return set()
    missing = set()
    for node in (part.node for part in parts(code) if isinstance(part.node, ast.ImportFrom)):
        for alias in node.names:
            statement = ast.unparse(ast.ImportFrom(node.module, [alias], node.level))
            if NO_NAME.format(alias.name) in _fault_of(grader, path, statement):
                missing.add(alias.asname or alias.name)
    return missing


def _fault_of(grader: Grader, path: str, statement: str) -> str:
    others = grader.files({}) | dict.fromkeys(grader.contracts, OFFERS_ANYTHING.encode())
    try:
        run = grader.run(others | {path: f"{OFFERS_ANYTHING}{statement}".encode()}, path, "")
    except TaskError:  # Monty lacks the module, and would have said so if the tests had met it
        return ""
    return "".join(finding.message.removeprefix("the code ") for finding in run.findings[:1])


def _needs_the_outside(message: str, code: str) -> bool:
    key = NO_KEY.match(message)
    return f"environ[{key[1]}]" in code.replace('"', "'") if key else bool(NOT_THERE.match(message))


def _failed_imports(grader: Grader, path: str, code: str, said: list[str]) -> Iterator[str]:
    """Tries each import alone. One under a condition or in a function counts only if the tests hit it."""
    tree = parse(code)
    if not code or isinstance(tree, SyntaxError):
        return
    fault_of = partial(_fault_of, grader, path)

    def is_met(fault: str) -> bool:
        return bool(fault) and any(fault in message for message in said)

    of_package = fault_of("")
    if is_met(of_package) or "ModuleNotFoundError" in of_package:
        yield f"its package's __init__.py {of_package}"
        return
    for node in ast.walk(tree):
        if isinstance(node, IMPORTS) and getattr(node, "module", "") != "__future__":
            fault = fault_of(statement := ast.unparse(node))
            if any(NO_NAME.format(alias.name) in fault for alias in node.names):
                continue  # the module loads, so the fault is the file's, and a model may mend it
            if is_met(fault) or (node in tree.body and "ModuleNotFoundError" in fault):
                yield f"line {node.lineno}: `{brief(statement, 100)}` {fault}"
