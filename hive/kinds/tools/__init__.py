"""An answer that calls the user's tools, or is in words if none of them fits. hive runs no tool."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hive.checks.schema import check_schema
from hive.core.errors import brief
from hive.core.interfaces import Steps
from hive.core.kind import Found, Kind, Reply, Writer
from hive.core.records import Draft, Finding, Report
from hive.core.task import Task
from hive.kinds.sameness import is_same_in_any_order
from hive.kinds.text import with_arithmetic
from hive.kinds.tools.drafting import drafted
from hive.kinds.tools.offered import as_choice, as_tools, parameters_of
from hive.kinds.tools.reading import calls_in


class Tools(Kind):
    name = "tools"
    instruction = "Call a tool with valid JSON arguments, or answer in words."
    wanted = "valid call"
    takes = ("tools", "tool_choice")
    is_block = is_free = composes = True

    def accept(self, task: Task) -> dict[str, Any]:
        tools = as_tools(task.tools)
        return {"tools": tools, "tool_choice": as_choice(task.tool_choice, tools)}

    def compose(self, writer: Writer, task: Task) -> Steps[Draft]:
        return drafted(writer, task)

    def find(self, reply: str, task: Task) -> Found | None:
        if not reply or (calls := calls_in(reply, parameters_of(task.tools))) is None:
            return None
        return Found(calls, json.dumps(calls, ensure_ascii=False) if calls else reply)

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        if report.findings:
            return report
        report = replace(report, leaves=reply.draft.fields if reply.draft else {})
        findings = list(_faults(report.value, task))
        return (
            report.adding("tools", findings) if findings or report.value else with_arithmetic(report, reply)
        )

    def canonical(self, value: Any) -> Any:
        return sorted(json.dumps(call, sort_keys=True) for call in value)

    def as_value(self, written: Any) -> list[dict[str, Any]] | None:
        calls = [] if written == [] else calls_in(json.dumps(written)) or None
        return calls if all(isinstance(call["arguments"], dict) for call in calls or ()) else None

    def equals(self, first: Any, second: Any) -> bool:
        """A name must be exact, so each is made a member's name."""
        keys, calls = ([{call["name"]: [call["arguments"]]} for call in side] for side in (first, second))
        return is_same_in_any_order(keys, calls)


def _faults(calls: list[dict[str, Any]], task: Task) -> Iterator[Finding]:
    choice, offered = task.tool_choice, parameters_of(task.tools)
    names = [choice["function"]["name"]] if isinstance(choice, dict) else list(offered)
    if calls and choice == "none":
        yield Finding("tools", "no tool may be called. Answer in words.")
    elif not calls and choice not in ("auto", "none"):
        yield Finding("tools", brief(f"a tool must be called: {', '.join(names)}"))
    for number, call in enumerate(calls):
        if (name := call["name"]) not in names:
            message = f"{name} is not among the tools that may be called: {', '.join(names)}"
            yield Finding("tools", brief(message), path=f"$[{number}].name")
            continue
        for fault in check_schema(offered[name], "", call["arguments"])[1]:
            path = f"$[{number}].arguments{str(fault.path)[1:]}"
            yield Finding("tools", f"the arguments of {name}, at {fault.message}", path=path)
