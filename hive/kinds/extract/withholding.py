"""Keeps back the fields that are ambiguous or not sure enough, so that the others can still be served."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any

from hive.checks.schema import check_schema
from hive.checks.source.fields import Lookup
from hive.core.records import Finding, Place, Report, json_path
from hive.core.task import Task
from hive.kinds.extract.asking import validator_of


def withheld(report: Report, lookup: Lookup, task: Task) -> Report:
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
        if (sure := leaf.confidence or 0) < least:
            has = (
                "nothing shows its confidence" if leaf.confidence is None else f"its confidence is {sure:.2g}"
            )
            message = f"{json_path(place)}: {has}, and {least:g} is asked for"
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
