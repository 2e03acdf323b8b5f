"""Refuses a job whose files fail only for what the sandbox lacks.

A model could make their tests pass only by cutting that out, which nobody asked for.
"""

import ast
import re
from collections.abc import Iterator

from hive.core.errors import HiveError, TaskError, brief
from hive.jobs.grading import Grader, Version
from hive.jobs.parts import IMPORTS
from hive.jobs.source import text_of
from hive.kinds.code.solution import parse

# Stands in for the job's files, so that no fault that the job could mend is laid to an import.
OFFERS_ANYTHING = """
def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return type(name, (), {"__init__": lambda *_, **__: None})
"""
NOT_THERE = re.compile(r"the code raised (?:ModuleNotFoundError|FileNotFoundError|PermissionError)")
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


def _needs_the_outside(message: str, code: str) -> bool:
    key = NO_KEY.match(message)
    return f"environ[{key[1]}]" in code.replace('"', "'") if key else bool(NOT_THERE.match(message))


def _failed_imports(grader: Grader, path: str, code: str, said: list[str]) -> Iterator[str]:
    """Tries each alone. One under a condition or in a function counts only if the tests met its fault."""
    tree = parse(code)
    if not code or isinstance(tree, SyntaxError):
        return
    others = grader.files({}) | dict.fromkeys(grader.contracts, OFFERS_ANYTHING.encode())

    def fault_of(statement: str) -> str:
        try:
            run = grader.run(others | {path: f"{OFFERS_ANYTHING}{statement}".encode()}, path, "")
        except TaskError:  # Monty lacks the module, and would have said so if the tests had met it
            return ""
        return "".join(finding.message.removeprefix("the code ") for finding in run.findings[:1])

    def is_met(fault: str) -> bool:
        return bool(fault) and any(fault in message for message in said)

    of_package = fault_of("")
    if is_met(of_package) or "ModuleNotFoundError" in of_package:
        yield f"its package's __init__.py {of_package}"
        return
    for node in ast.walk(tree):
        if isinstance(node, IMPORTS) and getattr(node, "module", "") != "__future__":
            fault = fault_of(statement := ast.unparse(node))
            if is_met(fault) or (node in tree.body and "ModuleNotFoundError" in fault):
                yield f"line {node.lineno}: `{brief(statement, 100)}` {fault}"
