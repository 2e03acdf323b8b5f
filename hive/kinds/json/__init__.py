"""An answer that is a JSON value, perhaps of a schema."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from hive.checks.schema import as_json_schema, check_schema, outline
from hive.core.kind import Found, Kind, Reply, Token, probability
from hive.core.records import Report
from hive.core.task import Task
from hive.kinds.json.reading import find_json

SYNTAX = re.compile(r'"(?:[^"\\]|\\.)*+"(?:\s*+:)?|```\w*+')


class Json(Kind):
    name = "json"
    instruction = "Reply with JSON only."
    asked_for = "json only"
    wanted = "valid JSON"
    takes = ("schema",)
    is_block = True

    def asking(self, task: Task) -> list[str]:
        schema = self.schema(task)
        shown = [] if schema is None else [f"Follow this JSON Schema:\n{json.dumps(schema)}"]
        return shown + super().asking(task)

    def schema(self, task: Task) -> dict[str, Any] | None:
        return None if task.schema is None else as_json_schema(task.schema)

    def validate(self, task: Task) -> None:
        outline(task.schema)

    def find(self, reply: str, task: Task) -> Found | None:
        return Found(*found) if (found := find_json(reply, outline(task.schema))) else None

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        if report.findings:
            return report
        if task.schema is None:
            return report.adding("json", [])  # it parsed, which it might not have
        value, findings = check_schema(task.schema, report.answer, report.value)
        return replace(report, value=value).adding("json", findings)

    def sureness(self, tokens: Sequence[Token], value: Any) -> float | None:
        """Every value has to be right. Keys and punctuation are the schema's, and not the model's."""
        text = "".join(token.text for token in tokens)
        values = SYNTAX.sub(lambda part: part[0] if part[0].endswith('"') else " " * len(part[0]), text)
        ends = accumulate(len(token.text) for token in tokens)
        spans = (
            (token, values[end - len(token.text) : end]) for token, end in zip(tokens, ends, strict=True)
        )
        chosen = [token for token, span in spans if re.search(r"\w", span)]
        return probability(chosen) if chosen else super().sureness(tokens, value)
