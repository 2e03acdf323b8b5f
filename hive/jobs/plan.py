"""Turns an objective into tickets: one for each file, those that are imported first."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from hive.cascade.loop import Cascade
from hive.core.interfaces import Steps
from hive.core.records import Finding
from hive.core.task import Task
from hive.jobs.contract import Contract
from hive.jobs.imports import module_of
from hive.jobs.objective import Objective
from hive.jobs.paths import is_in, mentions

PARAGRAPH = re.compile(r"\n\s*\n|\n(?=[-*] |\d+\. )")
MOST_GOAL = 300  # characters


@dataclass
class Ticket:
    path: str
    goal: str
    contract: Contract | None
    tier: int = 0  # the lowest tier that may still work on it
    failures: list[Finding] = field(default_factory=list)


def plan(objective: Objective, cascade: Cascade) -> Steps[list[Ticket]]:
    """A model is asked only where the objective does not give each of its files a paragraph."""
    paths = list(objective.files)
    goals = {paths[0]: objective.prose} if len(paths) == 1 else _by_paragraph(objective.prose, paths)
    if goals:
        paths = _imported_first(goals, objective)
    else:
        duties = yield from _by_model(objective.prose, paths, cascade)
        goals = {path: f"{objective.prose}\n\n{path}: {duty}" for path, duty in duties.items()}
        paths = sorted(duties or paths, key=lambda path: not path.startswith("src/"))
    return [Ticket(path, goals.get(path, objective.prose), objective.files[path]) for path in paths]


def _by_paragraph(prose: str, paths: list[str]) -> dict[str, str]:
    """A paragraph is about the first file that it names. One that names none is about them all."""
    paragraphs = PARAGRAPH.split(prose)
    owners = [
        next((path for mention in mentions(text) for path in paths if is_in(mention.path, [path])), None)
        for text in paragraphs
    ]
    if not set(paths) <= set(owners):
        return {}
    owned = list(zip(paragraphs, owners, strict=True))
    return {path: "\n\n".join(text for text, owner in owned if owner in (path, None)) for path in paths}


def _imported_first(goals: dict[str, str], objective: Objective) -> list[str]:
    def needs(path: str, other: str) -> bool:
        contract, name = objective.files[path], re.escape(module_of(other))
        said = rf"(?i)\b(?:use|uses|using|imports?|importing|from) (?:the )?[`'\"]?(?:\w+[./])?{name}\b"
        return other != path and bool(re.search(said, f"{goals[path]}\n{contract.whole if contract else ''}"))

    ordered, left = [], sorted(goals, key=lambda path: not path.startswith("src/"))
    while left:
        ready = (path for path in left if not any(needs(path, other) for other in left))
        ordered.append(next(ready, left[0]))
        left.remove(ordered[-1])
    return ordered


def _by_model(prose: str, paths: list[str], cascade: Cascade) -> Steps[dict[str, str]]:
    """Each file's goal, or an empty dict if no tier gives a valid plan. A plan cannot add files."""

    def names_each_file(value: Any) -> str | None:
        named = sorted(ticket["path"] for ticket in value["tickets"])
        return None if named == sorted(paths) else f"give one ticket for each of {json.dumps(paths)}"

    fields = {"path": {"enum": paths}, "goal": {"type": "string", "maxLength": MOST_GOAL}}
    ticket = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    tickets = {"type": "array", "items": ticket, "minItems": len(paths), "maxItems": len(paths)}
    schema = {"type": "object", "properties": {"tickets": tickets}, "required": ["tickets"]}
    question = (
        f"{prose}\n\nPlan this work. Give one ticket for each file, with one sentence on what it holds. "
        "A file comes before those that import it."
    )
    task = Task(
        question, id="plan", schema=schema | {"additionalProperties": False}, checks=[names_each_file]
    )
    result = yield from cascade.run(task)
    return {ticket["path"]: ticket["goal"] for ticket in result.value["tickets"]} if result.ok else {}
