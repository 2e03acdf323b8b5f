"""A job's solver: which drafts of an edit a tier writes in one step, and when it gives up."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

from hive.cascade.drafting import Drafter
from hive.cascade.ladder import Cascade
from hive.cascade.policy import Move, Rules
from hive.cascade.solver import History
from hive.core.interfaces import Steps, if_it_fits, single
from hive.core.records import Attempt, Finding, Request
from hive.core.task import Task
from hive.core.thinking import reply_of
from hive.jobs import prompts
from hive.jobs.ratchet import Ratchet
from hive.kinds.code import is_closed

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


class Editor(Drafter):
    """Any edit that the ratchet passes is served. `stalls` is told why a tier gave up."""

    def __init__(
        self, ratchet: Ratchet, stalls: list[str], cascade: Cascade, task: Task, tier: int, history: History
    ) -> None:
        super().__init__(cascade, task, tier, history)
        self._ratchet, self._stalls, self._views = ratchet, stalls, cycle(VIEWS)
        # Samples are cheap on a local model, and on the last tier nothing better is left to try.
        self._persists = bool(ratchet.ticket.contract) and self.is_last and self.model.rewinds
        self._most = 1 + (2 * cascade.effort.samples if self._persists else cascade.effort.few_samples)
        self._errors: list[str] = []  # the fingerprint of each draft's findings
        self.scorers = [*self.scorers, self._by_review]

    def propose(self, move: Move) -> Steps[list[Attempt]]:
        request = self._request(next(self._views))
        if move is Move.START:
            return [(yield from self.write(request))]
        width = min(FORK_WIDTH, self._most - len(self._errors)) if self._persists else 1
        return (yield from self.fork(request, width, TEMPERATURE))

    def rules(self) -> Rules:
        return Rules(repairs=0 if self._is_repeating else self._most - 1)

    def ended(self, move: Move) -> None:
        if move is Move.ESCALATE:
            why = "repeated an error" if self._is_repeating else f"stalled after {self._most} drafts"
            self._stalls.append(f"tier {self.tier} {why}")

    @property
    def _is_repeating(self) -> bool:
        return not self._persists and self._errors[-1] in self._errors[:-1]

    def _request(self, view: prompts.View) -> Request:
        ratchet, cascade = self._ratchet, self.cascade
        if not self.model.rewinds or cascade.settings.thinking:
            return cascade.request(self.task, self.tier, prompts.edit(ratchet, "whole").messages)
        # A model cannot keep code of the user's that it does not see.
        is_blind = ratchet.ticket.contract and not ratchet.original
        messages, opening, stop = prompts.edit(ratchet, view if is_blind else "whole")
        request = cascade.request(self.task, self.tier, messages)
        return replace(request, opening=opening, stop=stop, until=is_closed)

    def _by_review(self, candidate: Attempt, _: object) -> Steps[Attempt]:
        """Also notes the candidate's faults, for the next prompt."""
        if candidate.clean and not self._ratchet.ticket.contract:
            candidate = yield from self._reviewed(candidate)
        self._ratchet.ticket.failures += candidate.findings[::-1]
        self._errors.append(fingerprint(candidate.findings))
        return candidate

    def _reviewed(self, candidate: Attempt) -> Steps[Attempt]:
        """The tier that wrote a file without tests reads it. An objection counts as a test that fails."""
        ratchet = self._ratchet
        code = ratchet.revision(candidate.report.value).version.edits[ratchet.ticket.path]
        request = self.cascade.request(self.task, self.tier, prompts.review(ratchet.ticket, code))
        request = request if self.cascade.settings.thinking else replace(request, max_tokens=REVIEW_TOKENS)
        reply = yield from if_it_fits(single(self.tier, request))
        if not (reply and (objection := prompts.objection(reply_of(reply.text)))):
            return candidate
        ratchet.grader.objections[code] = objection
        ratchet.revisions.clear()
        return replace(candidate, report=ratchet.inspect(self.task, candidate.draft))
