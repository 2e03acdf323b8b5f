"""One step of a job, run as a task of the cascade: which drafts a tier writes, and when it gives up."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from hive.cascade.loop import Cascade
from hive.cascade.turn import Turn, if_it_fits
from hive.core.interfaces import Steps, single
from hive.core.records import Attempt, Finding, Request
from hive.core.task import Task
from hive.core.thinking import reply_of
from hive.jobs import prompts
from hive.jobs.ratchet import Ratchet
from hive.kinds.code.terse import is_closed

FORK_WIDTH = 4
TEMPERATURE = 0.8
REVIEW_TOKENS = 60
# A small model that is shown wrong code copies it, so most of its drafts are written without.
VIEWS: tuple[prompts.View, ...] = ("none", "working", "none", "whole")
PLACES = re.compile(r"\bline \d+|\b0x[0-9a-f]+|(?<=\.py):\d+", re.IGNORECASE)


def fingerprint(findings: Sequence[Finding]) -> str:
    """The same for the same error, wherever in the file or in memory it happened."""
    messages = repr([finding.message for finding in findings])
    return hashlib.sha256(PLACES.sub("", messages).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class JobStep(Cascade):
    """A cascade whose tiers write edits. Escalation, budgets and the human gate are inherited."""

    checker: Ratchet
    stalls: list[str] = field(default_factory=list)  # why each tier gave up

    def work_at(self, tier: int, task: Task, attempts: list[Attempt]) -> Steps[bool]:
        ratchet, ticket, start = self.checker, self.checker.ticket, len(attempts)
        turn = Turn(ratchet, task, tier, self.tiers[tier].name, attempts)
        # Samples are cheap on a local model, and on the last tier nothing better is left to try.
        persists = bool(ticket.contract) and self._is_last(tier) and self.tiers[tier].rewinds
        most = 1 + (2 * self._effort.samples if persists else self._effort.few_samples)
        seen, rounds = set[str](), 0
        while (done := len(attempts) - start) < most:
            request = self._request(task, tier, VIEWS[rounds % len(VIEWS)])
            if done:
                width = min(FORK_WIDTH, most - done) if persists else 1
                yield from turn.fork(request, width, TEMPERATURE)
            else:
                yield from turn.write(request)
            if attempts[-1].clean and not ticket.contract:
                yield from self._review(turn)
            fresh, rounds = attempts[start + done :], rounds + 1
            ticket.failures += [finding for attempt in fresh for finding in attempt.findings[::-1]]
            if any(attempt.clean for attempt in fresh):
                return True
            if attempts[-1].report.error:
                return False
            if (mark := fingerprint(attempts[-1].findings)) in seen and not persists:
                self.stalls.append(f"tier {tier} repeated an error")
                return False
            seen.add(mark)
        self.stalls.append(f"tier {tier} stalled after {most} drafts")
        return False

    def _request(self, task: Task, tier: int, view: prompts.View) -> Request:
        if not self.tiers[tier].rewinds or self.settings.thinking:
            return self.request(task, tier, prompts.edit(self.checker, "whole").messages)
        # A model cannot keep code of the user's that it does not see.
        is_blind = self.checker.ticket.contract and not self.checker.original
        messages, opening, stop = prompts.edit(self.checker, view if is_blind else "whole")
        return replace(self.request(task, tier, messages), opening=opening, stop=stop, until=is_closed)

    def _review(self, turn: Turn) -> Steps[None]:
        """The tier that wrote a file reads it. An objection counts as a test that fails."""
        ratchet, last = self.checker, turn.record[-1]
        code = ratchet.revision(last.report.value).version.edits[ratchet.ticket.path]
        request = self.request(turn.task, turn.tier, prompts.review(ratchet.ticket, code))
        request = request if self.settings.thinking else replace(request, max_tokens=REVIEW_TOKENS)
        if not (reply := (yield from if_it_fits(single(turn.tier, request)))):
            return
        if objection := prompts.objection(reply_of(reply.text)):
            ratchet.grader.objections[code] = objection
            ratchet.revisions.clear()
            turn.record[-1] = replace(last, report=ratchet.inspect(turn.task, last.draft))
