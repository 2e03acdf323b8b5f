"""Free text. Only the arithmetic in it, and what it quotes from documents, can be checked."""

import unicodedata
from typing import Any

from hive.checks.arithmetic import check_arithmetic
from hive.checks.source.quotes import check_quotes
from hive.core.kind import Found, Kind, Reply
from hive.core.records import Report
from hive.core.task import Task


class Text(Kind):
    name = "text"
    instruction = "Reply with some text."
    is_free = True

    def find(self, reply: str, task: Task) -> Found | None:
        return Found(reply, reply) if reply else None

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        report = with_arithmetic(report, reply)
        if not task.passages:
            return report
        shown = [message["content"] for message in task.messages]  # the passages, and the user's own words
        return report.adding("quotes", check_quotes(reply.text, shown), reply.start)

    def canonical(self, value: Any) -> str:
        return plain(value)


def with_arithmetic(report: Report, reply: Reply) -> Report:
    findings = check_arithmetic(reply.text, report.value, reply.supplied)
    return report.adding("arithmetic", findings, reply.start)


def plain(text: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(text)).casefold().split()).strip(".()")
