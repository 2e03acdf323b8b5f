"""JSON whose values are copied from a source text, so that none can be invented."""

import json
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any

from hive.checks.schema import check_schema, untitled
from hive.checks.shapes import subschemas
from hive.checks.source.lookup import HINTS, Lookup
from hive.core import validate
from hive.core.confidence import shortfall
from hive.core.errors import HiveError, TaskError
from hive.core.interfaces import Steps
from hive.core.kind import Found, Kind, Reply, Writer
from hive.core.records import Draft, Field, Finding, Message, Place, Report, json_path
from hive.core.task import Task
from hive.kinds.extract.asking import INSTRUCTION, asked, find_in, schema_of, validator_of
from hive.kinds.extract.drafting import drafted
from hive.kinds.sameness import is_same

MOST_CHARACTERS = 1_000_000


class Extract(Kind):
    name = "extract"
    instruction = INSTRUCTION
    wanted = "valid JSON"
    takes = ("source", "schema")
    is_block = composes = True

    def accept(self, task: Task) -> dict[str, Any]:
        validate.text("source", task.source)
        if (size := len(task.source or "")) > MOST_CHARACTERS:
            raise HiveError(f"the source has {size:,} characters, and hive reads at most {MOST_CHARACTERS:,}")
        return {}

    def asked(self, task: Task) -> list[Message]:
        return asked(task)

    def schema(self, task: Task) -> dict[str, Any]:
        schema = untitled(schema_of(task))
        for _, part in subschemas(schema):
            for name, allowed in HINTS.items():
                if part.get(name, allowed[0]) not in allowed:
                    raise TaskError(
                        f"{name} must be one of {', '.join(map(repr, allowed))}, not {part[name]!r}"
                    )
        return schema

    def compose(self, writer: Writer, task: Task) -> Steps[Draft]:
        return drafted(writer, task)

    def validate(self, task: Task) -> None:
        self.schema(task)

    def find(self, reply: str, task: Task) -> Found | None:
        return find_in(reply, task)

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        if report.findings:
            return report
        known = reply.draft.fields if reply.draft else {}
        lookup = Lookup(report.value, schema_of(task), str(task.source), known)
        answer = json.dumps(lookup.value, ensure_ascii=False)
        value, findings = check_schema(validator_of(task), answer, lookup.value)
        left_out = (place for place in known if place not in lookup.fields)
        leaves = lookup.fields | {place: _defaulted(known[place], place, value) for place in left_out}
        report = Report(answer, value, leaves=leaves).adding("json", findings)
        # Outside the loop nothing can be withheld, so a value of two readings fails.
        faults = [*lookup.misses.values(), *(() if reply.draft else lookup.ambiguous.values())]
        report = report.adding("source", faults if faults or lookup.compared else None)
        if reply.draft and not reply.draft.by_person and not report.findings:
            report = _withhold_doubts(report, lookup, task)
        return report if task.schema else replace(report, answer=str(report.value))

    def equals(self, first: Any, second: Any) -> bool:
        return is_same(first, second)


def _defaulted(leaf: Field, place: Place, value: Any) -> Field:
    """A pydantic model puts its default in place of a field that is left out."""
    with suppress(AttributeError, LookupError, TypeError):
        return replace(leaf, value=reduce(getitem, place, value.model_dump(mode="json", by_alias=True)))
    return leaf


def _withhold_doubts(report: Report, lookup: Lookup, task: Task) -> Report:
    """Keeps back the fields that are ambiguous or not sure enough, so that the others can still be served."""
    doubts = _unsure(report, task.min_confidence or 0) | lookup.ambiguous | lookup.unread(report.leaves)
    if not doubts:
        return report
    leaves = {place: replace(leaf, withheld=place in doubts) for place, leaf in report.leaves.items()}
    report = replace(report, leaves=leaves, doubts=list(doubts.values()), guess=report.value)
    schema = validator_of(task)
    value, is_any_left = lookup.value, any(f.value is not None and not f.withheld for f in leaves.values())
    for place in doubts:
        if is_any_left and leaves[place].value is not None:
            value = _without(value, place, schema)
        if value is None or not is_any_left:
            return replace(report, is_withheld=True)
    answer = json.dumps(value, ensure_ascii=False)
    return replace(report, answer=answer, value=check_schema(schema, answer, value)[0])


def _unsure(report: Report, least: float) -> dict[Place, Finding]:
    doubts = {}
    for place, leaf in report.leaves.items():
        if (leaf.confidence or 0) < least:
            message = f"{json_path(place)}: {shortfall(leaf.confidence, least)}"
            doubts[place] = Finding("confidence", message, path=json_path(place))
    return doubts


def _without(value: Any, place: Place, schema: Any) -> Any:
    """With that field null or else left out; or None if the schema allows neither.

    A pydantic model would put its default in place of a field left out, and that would look like an answer.
    """
    may_drop = isinstance(schema, Mapping) and isinstance(place[-1], str)
    for is_dropped in [False, True] if may_drop else [False]:
        holder = reduce(getitem, place[:-1], changed := deepcopy(value))
        holder[place[-1]] = None
        if is_dropped:
            del holder[place[-1]]
        if not check_schema(schema, json.dumps(changed), changed)[1]:
            return changed
    return None
