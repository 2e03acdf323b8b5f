"""An answer that is a JSON value, perhaps of a schema."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hive.checks.schema import as_json_schema, check_schema, outline, untitled
from hive.core.kind import Found, Kind, Reply, Token, overlapping, probability
from hive.core.messages import reworded
from hive.core.records import Message, Report
from hive.core.task import Task
from hive.kinds.json.fields import weighed
from hive.kinds.json.reading import find_json

# A key; a string; or a number, a literal, or the end of a list, which might have gone on.
PART = re.compile(r'"(?:[^"\\]|\\.)*+"\s*+:|"(?P<text>(?:[^"\\]|\\.)*+)"|(?P<other>[-+.\w]++|\])')


class Json(Kind):
    name = "json"
    instruction = "Reply with JSON only."
    asked_for = "json only"
    wanted = "valid JSON"
    takes = ("schema",)
    is_block = True

    def asked(self, task: Task) -> list[Message]:
        """What tasks have in common comes first, so that a run reads it once."""
        if (schema := self.schema(task)) is None:
            return super().asked(task)
        wanted = f"{self.instruction} Follow this JSON Schema:\n{json.dumps(schema, ensure_ascii=False)}"
        return reworded(task.messages, lambda prompt: f"{wanted}\n\n{prompt}")

    def asking(self, task: Task) -> list[str]:
        schema = None if task.schema is None else as_json_schema(task.schema)
        shown = [] if schema is None else [f"Follow this JSON Schema:\n{json.dumps(schema)}"]
        return shown + super().asking(task)

    def schema(self, task: Task) -> dict[str, Any] | None:
        return None if task.schema is None else untitled(as_json_schema(task.schema))

    def validate(self, task: Task) -> None:
        outline(task.schema)

    def find(self, reply: str, task: Task) -> Found | None:
        return Found(*found) if (found := find_json(reply, outline(task.schema))) else None

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        if report.findings:
            return report
        if reply.draft:
            report = replace(report, leaves=reply.draft.fields or weighed(report.value, reply.draft))
        if task.schema is None:
            return report.adding("json", [])  # it parsed, which it might not have
        value, findings = check_schema(task.schema, report.answer, report.value)
        return replace(report, value=value).adding("json", findings)

    def sureness(self, tokens: Sequence[Token], value: Any) -> float | None:
        """Every value has to be right. Keys and punctuation are the schema's, and not the model's."""
        text = "".join(token.text for token in tokens)
        written = found[1] if (found := find_json(text.strip())) else ""
        start = text.rfind(written)
        parts = PART.finditer(text, start, start + len(written))
        chosen = overlapping(tokens, [part.span(part.lastgroup) for part in parts if part.lastgroup])
        return probability(chosen) if chosen else super().sureness(tokens, value)
