"""Hands on an answer while it is written, a line or sentence at a time, once that has been checked.

What has gone out cannot be taken back. So the task then stays with its tier, and a repair goes on from there.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from hive.core.kind import KINDS, Reply, kind_of
from hive.core.records import Draft, Finding, Report
from hive.core.result import Result
from hive.core.task import DEFAULT_KIND, Task
from hive.core.thinking import is_unfinished, reply_of, reply_start

END = re.compile(r"""[.!?]["')\]]*+(?=\s)|[。！？]|\S(?=[ \t\r]*+\n)""")


class Stream:
    def __init__(self, task: Task, send: Callable[[str], object]) -> None:
        self._task, self._send = task, send
        self.sent = task.opening.lstrip()  # the start of the answer, which its reader has
        self.has_begun = False
        self.error: Exception | None = None  # of `send`, which must not stop the engine's other tasks

    def __call__(self, text: str) -> None:
        self.sent, self.has_begun = self.sent + text, True
        try:
            self._send(text)
        except Exception as error:
            self.error = error

    def watch(self, text: str) -> bool:
        """Sends what it can of a draft so far, and says whether the rest is not worth writing."""
        reply = reply_of(text).lstrip()
        if is_unfinished(reply) or not reply.startswith(self.sent):
            return False
        ends = [found.end() for found in END.finditer(reply, len(self.sent))]
        if not (ends := [end for end in ends if not self._may_be_in_stop(reply, end)]):
            return False
        fault = first_fault(self._task, reply[: ends[-1]])
        if sound := [end for end in ends if fault is None or end < fault]:
            self(reply[len(self.sent) : sound[-1]])
        # A sum may go on in the next line, so a fault counts only once more has been written.
        return bool(self.error) or len(ends) - len(sound) > 1

    def _may_be_in_stop(self, reply: str, end: int) -> bool:
        """Whether a stop has begun before `end`, or may yet turn out to have."""
        return any(
            stop in reply[:end] or stop.startswith(reply[at : at + len(stop)])
            for stop in self._task.stop
            for at in range(max(end - len(stop), 0), end)
        )

    def keeps_sent(self, draft: Draft) -> bool:
        return reply_of(draft.text).lstrip().startswith(self.sent)

    def rewound(self, draft: Draft) -> str:
        """The draft up to the end of what was sent."""
        start = len(draft.text) - len(draft.text[reply_start(draft.text) :].lstrip())
        return draft.text[: start + len(self.sent)]

    def finish(self, result: Result) -> Result:
        """Sends the rest. An answer that does not go on from what was sent is not served."""
        if (answer := result.answer or "").startswith(self.sent):
            if answer != self.sent and not self.error:
                self(answer[len(self.sent) :])
        elif result.ok and self.has_begun:
            fault = [
                Finding(
                    "stream",
                    "what was sent was the model's thinking, or was withdrawn. Ask without a stream.",
                )
            ]
            failed = [
                replace(attempt, report=attempt.report.adding("stream", fault)) for attempt in result.attempts
            ]
            result = replace(result, attempts=failed)
        if self.error:
            raise self.error
        return result


def begun(task: Task) -> Stream | None:
    """The task's stream, once part of the answer has gone out."""
    return task.on_text if isinstance(task.on_text, Stream) and task.on_text.has_begun else None


def first_fault(task: Task, beginning: str) -> int | None:
    """Where the first thing ends that the checks of plain text find wrong."""
    reply = Reply(beginning, 0, [], 0, 0, False)
    report = KINDS[DEFAULT_KIND].check(Report(beginning, beginning), reply, task)
    return min((finding.span[1] if finding.span else 0 for finding in report.findings), default=None)


def sound_part(task: Task, text: str) -> str:
    """Of a reply that was cut off: all of it, or else its sentences before the first fault."""
    if is_unfinished(reply := reply_of(text).strip()):
        return ""
    if kind_of(task).runs_code or (fault := first_fault(task, reply)) is None:
        return reply
    return reply[
        : max((found.end() for found in END.finditer(reply, 0, fault) if found.end() < fault), default=0)
    ]
