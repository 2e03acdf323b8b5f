"""Free text. Only the arithmetic in it, and what it quotes from documents, can be checked."""

import unicodedata
from typing import Any

from hive.checks.arithmetic import check_arithmetic, first_correction
from hive.checks.source.spans import check_quotes
from hive.core.kind import Found, Kind, Reply
from hive.core.records import Draft, Report, Splice
from hive.core.task import Task
from hive.core.thinking import reply_start


class Text(Kind):
    name = "text"
    instruction = "Reply with some text."
    is_free = streams = True

    def find(self, reply: str, task: Task) -> Found | None:
        return Found(reply, reply) if reply else None

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        report = with_arithmetic(report, reply)
        if not task.passages:
            return report
        shown = [message["content"] for message in task.messages]  # the passages, and the user's own words
        return report.adding("quotes", check_quotes(reply.text, shown), reply.start)

    def spliced(self, draft: Draft) -> Draft | None:
        return with_true_sum(draft)

    def canonical(self, value: Any) -> str:
        return plain(value)


def with_arithmetic(report: Report, reply: Reply) -> Report:
    findings = check_arithmetic(reply.text, report.value, reply.supplied)
    return report.adding("arithmetic", findings, reply.start)


def with_true_sum(draft: Draft) -> Draft | None:
    offset = reply_start(draft.text)
    if not (correction := first_correction(draft.text[offset:])):
        return None
    start, end, truth = offset + correction[0], offset + correction[1], correction[2]
    earlier = (splice for splice in draft.splices if splice.span[1] <= start)
    splice = Splice((start, start + len(truth)), draft.text[start:end])
    return Draft(draft.text[:start] + truth, splices=(*earlier, splice))


def plain(text: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(text)).casefold().split()).strip(".()")
