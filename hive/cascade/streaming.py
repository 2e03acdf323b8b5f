"""Hands on an answer while it is written, a line or sentence at a time, once that has been checked.

What has gone out cannot be taken back. So the task then stays with its tier, and a repair goes on from there.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hive.cascade.ladder import Cascade
from hive.cascade.policy import Move, Rules
from hive.cascade.solver import History
from hive.cascade.tier import MOST_SPLICES, VOTE_TEMPERATURE, TierSolver
from hive.core.errors import TaskError
from hive.core.interfaces import Endpoint, Steps
from hive.core.kind import KINDS, Reply, kind_of
from hive.core.messages import reworded
from hive.core.records import Attempt, Draft, Finding, Report, derive_seed
from hive.core.result import Result
from hive.core.task import DEFAULT_KIND, Task
from hive.core.thinking import is_unfinished, reply_of, reply_start

END = re.compile(r"""[.!?]["')\]]*+(?=\s)|[。！？]|\S(?=[ \t\r]*+\n)""")
WITHDRAWN = "what was sent was the model's thinking, or was withdrawn. Ask without a stream."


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

    def watching(self, cascade: Cascade, task: Task) -> Cascade:
        """Unchanged if anything has to see the whole answer before any of it is served."""
        is_read = any(gate.covers(task) for gate in cascade.gates) or cascade.settings.strategy == "vote"
        if is_read or task.checks or task.passages or cascade.min_confidence(task):
            return cascade
        return replace(cascade, solver=partial(Watched, self)) if kind_of(task).streams else cascade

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
            fault = [Finding("stream", WITHDRAWN)]
            failed = [replace(one, report=one.report.adding("stream", fault)) for one in result.attempts]
            result = replace(result, attempts=failed)
        if self.error:
            raise self.error
        return result


class Watched(TierSolver):
    """A tier whose drafts a stream watches. Once it has sent text, the task ends here."""

    def __init__(self, stream: Stream, cascade: Cascade, task: Task, tier: int, history: History) -> None:
        super().__init__(cascade, task, tier, history)
        self._stream, self._is_endpoint = stream, isinstance(self.model, Endpoint)
        self._opening: str | None = None  # that an endpoint has been asked to begin with
        self._can_go_on = True
        self.scorers = [*self.scorers, self._by_opening]

    def propose(self, move: Move) -> Steps[list[Attempt]]:
        if move is Move.START and self._stream.has_begun:  # on another tier
            return []
        return (yield from super().propose(move))

    def rules(self) -> Rules:
        if not self._stream.has_begun:
            return super().rules()
        is_over = self._stream.error or any(last.draft.truncated for last in self.attempts[-1:])
        may_repair = self.cascade.settings.repairs and self._can_go_on and not is_over
        return Rules(repairs=MOST_SPLICES if may_repair else 0, otherwise=Move.SERVE)

    def gives_way(self, error: TaskError) -> bool:
        return not self._stream.has_begun and super().gives_way(error)

    def begin(self) -> None:
        super().begin()
        stream = self._stream
        self.request = replace(self.request, until=stream.watch, has_sent=lambda: stream.has_begun)
        # To go past `max_tokens` an endpoint would begin again, perhaps with other words than were sent.
        if self._is_endpoint and self.task.extend and not self.cascade.settings.is_capped:
            self.task = replace(self.task, extend=False)
            self.request = replace(self.request, max_tokens=2 * self.request.max_tokens)

    def repair(self, last: Attempt) -> Steps[Attempt]:
        """Goes on from a splice that keeps what was sent, or else samples from the end of what was."""
        stream, request = self._stream, self.request
        if not stream.has_begun:
            return super().repair(last)
        if (start := kind_of(self.task).spliced(last.draft)) and not stream.keeps_sent(start):
            start = None
        seed = derive_seed(request.seed, len(self.attempts))
        anew = replace(request, temperature=VOTE_TEMPERATURE, seed=seed)
        if self._is_endpoint:  # which takes no opening
            assert isinstance(request.prompt, list)
            self._opening = reply_of(start.text) if start else stream.sent
            ask = f"Begin your answer with exactly this text, and then go on:\n{self._opening.strip()}"
            asked = reworded(request.prompt, lambda prompt: f"{prompt}\n\n{ask}")
            return self.write(replace(anew, prompt=asked), mends=True)
        if start:
            return self.write(replace(request, opening=start.text), mends=True, splices=start.splices)
        return self.write(replace(anew, opening=stream.rewound(last.draft)), mends=True)

    def _by_opening(self, candidate: Attempt, earlier: list[Attempt]) -> Steps[Attempt]:
        """The fault stands if an endpoint begins otherwise, or only echoes the opening of a longer draft."""
        yield from ()
        if self._opening is None:
            return candidate
        lengths = [len(reply_of(attempt.text).split()) for attempt in self.own]
        is_echo = lengths[-1] <= len(self._opening.split()) < max(lengths)
        if self._stream.keeps_sent(candidate.draft) and not is_echo:
            return candidate
        self._can_go_on = False
        faults = [replace(finding, span=None) for finding in earlier[-1].findings]
        return replace(candidate, report=replace(candidate.report, findings=faults))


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
