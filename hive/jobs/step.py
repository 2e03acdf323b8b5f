"""One step of a job, as a task for the one loop: a draft is clean if it makes more tests pass."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from hive.cascade.loop import Cascade
from hive.cascade.strategies import FORK_TEMPERATURE
from hive.cascade.turn import Turn, if_it_fits
from hive.checks.checker import Checks
from hive.checks.terse import is_closed
from hive.core.errors import TaskError
from hive.core.interfaces import Steps, single
from hive.core.records import Attempt, Draft, Finding, Message, Report, Request
from hive.core.task import Task
from hive.core.thinking import reply_of
from hive.jobs import edits, prompts, tidying
from hive.jobs.grading import Grader, Version, module_of, text_of
from hive.jobs.plan import Ticket

ANY_CODE = Task("", kind="code")
MOST_TRIED_ALONE = 12  # of the definitions in one reply
FORK_WIDTH = 4
REVIEW_TOKENS = 60
# A small model that is shown wrong code copies it, so it is shown that last.
VIEWS: tuple[prompts.View, ...] = ("working", "none", "working", "whole")
PLACES = re.compile(r"\bline \d+|\b0x[0-9a-f]+|(?<=\.py):\d+", re.IGNORECASE)


def fingerprint(findings: Sequence[Finding]) -> str:
    """The same for the same error, wherever in the file or in memory it happened."""
    return hashlib.sha256(PLACES.sub("", repr([one.message for one in findings])).encode()).hexdigest()[:12]


@dataclass(frozen=True, kw_only=True)
class Ratchet(Checks):
    """Checks a draft as an edit of the best version so far."""

    grader: Grader
    ticket: Ticket
    best: Version

    @cached_property
    def files(self) -> dict[str, str]:
        return {path: text_of(data) for path, data in self.grader.files(self.best.edits).items()}

    def prompt(self, view: prompts.View = "whole") -> tuple[list[Message], str]:
        return prompts.edit(self.ticket, self.files, self.best.standings[self.ticket.path], view)

    def inspect(self, task: Task, draft: Draft) -> Report:
        found = Checks().inspect(ANY_CODE, draft)
        if found.findings:
            return replace(found, findings=[replace(one, check="generation") for one in found.findings])
        try:
            version = self.applied(found.value)
        except TaskError as error:
            return replace(found, error=str(error))
        faults = [] if version.merit > self.best.merit else self._faults(version)
        return Report(found.answer, found.value, faults, ["fix rate" if self.ticket.contract else "import"])

    def applied(self, reply: str) -> Version:
        """The best that can be made of a reply. On a tie, the smaller change wins."""
        code, ticket = self.files[self.ticket.path], self.ticket
        if not ticket.contract:  # so nothing could tell the ways below apart
            return self._with(edits.merged(code, reply, edits.rewritten(code, reply)))
        whole = tidying.without_asserts(reply)
        tidy = tidying.tidied(whole, code, f"{ticket.goal}\n{ticket.contract.shown}", self._elsewhere)
        changed = edits.rewritten(code, tidy)
        versions = [self._with(edits.merged(code, tidy, changed))]
        if any("did not finish" in one.message for one in versions[0].standings[ticket.path].findings):
            return versions[0]  # each further try could take as long
        if 0 < len(changed) <= MOST_TRIED_ALONE:
            taken, best = list[str](), self._with(edits.merged(code, tidy, ()))
            for name in changed:
                if (tried := self._with(edits.merged(code, tidy, [*taken, name]))).merit > best.merit:
                    taken, best = [*taken, name], tried
            if best.merit > self.best.merit:
                versions.insert(0, best)
        if whole != tidy:
            versions.append(self._with(edits.merged(code, whole, edits.rewritten(code, whole))))
        if code and set(edits.definitions(code)) <= set(edits.definitions(whole)):
            versions.append(self._with(whole.strip() + "\n"))  # the fault may lie between the definitions
        return max(versions, key=lambda version: version.merit)

    def _with(self, code: str) -> Version:
        code = tidying.with_imports(code, self._homes)
        return self.grader.grade(self.best.edits | {self.ticket.path: code})

    @cached_property
    def _homes(self) -> dict[str, str]:
        others = ((module_of(path), code) for path, code in self.files.items() if path != self.ticket.path)
        return {name: module for module, code in others for name in edits.definitions(code)}

    @cached_property
    def _elsewhere(self) -> set[str]:
        """The names that belong in other files: defined there, or tested there and not here."""
        tested = {path: one.names for path, one in self.grader.contracts.items() if one}
        return set(self._homes).union(*tested.values()) - tested[self.ticket.path]

    def _faults(self, version: Version) -> list[Finding]:
        own = self.ticket.path
        broken = sorted({path for path, _ in self.best.passing - version.passing} - {own})
        return version.standings[own].findings + [
            replace(one, message=f"it breaks {path}: {one.message}")
            for path in broken
            for one in version.standings[path].findings[:1]
        ] or [Finding("runtime", "no more tests pass than before")]


@dataclass(frozen=True)
class Step(Cascade):
    """The loop, with a tier's turn spent on edits. The climb, the budgets and the human gate are its own."""

    checker: Ratchet
    stalls: list[str] = field(default_factory=list)  # why each tier gave up

    def work_at(self, tier: int, task: Task, attempts: list[Attempt]) -> Steps[bool]:
        ratchet, ticket, start = self.checker, self.checker.ticket, len(attempts)
        turn = Turn(ratchet, task, tier, self.tiers[tier].name, attempts)
        # Samples are cheap on a local model, and on the last tier nothing better is left to try.
        persists = bool(ticket.contract) and self._is_last(tier) and self.tiers[tier].rewinds
        most = 1 + (self._effort.samples if persists else self._effort.samples_on_ladder)
        seen, rounds = set[str](), 0
        while (done := len(attempts) - start) < most:
            request = self._request(task, tier, VIEWS[rounds % len(VIEWS)])
            if done:
                yield from turn.fork(
                    request, min(FORK_WIDTH, most - done) if persists else 1, FORK_TEMPERATURE
                )
            else:
                yield from turn.write(request)
            if attempts[-1].clean and not ticket.contract:
                yield from self._review(turn)
            fresh, rounds = attempts[start + done :], rounds + 1
            ticket.failures += [finding for one in fresh for finding in one.findings[::-1]]
            if any(one.clean for one in fresh) or attempts[-1].report.error:
                return any(one.clean for one in fresh)
            if (mark := fingerprint(attempts[-1].findings)) in seen and not persists:
                self.stalls.append(f"tier {tier} repeated an error")
                return False
            seen.add(mark)
        self.stalls.append(f"tier {tier} stalled after {most} drafts")
        return False

    def _request(self, task: Task, tier: int, view: prompts.View) -> Request:
        if not self.tiers[tier].rewinds or self.settings.thinking:
            return self.request(task, tier, self.checker.prompt()[0])
        messages, opening = self.checker.prompt(view)
        return replace(self.request(task, tier, messages), opening=opening, until=is_closed)

    def _review(self, turn: Turn) -> Steps[None]:
        """The tier that wrote a file reads it. An objection counts as a test that fails."""
        ratchet, last = self.checker, turn.record[-1]
        code = ratchet.applied(last.report.value).edits[ratchet.ticket.path]
        request = self.request(turn.task, turn.tier, prompts.review(ratchet.ticket, code))
        request = request if self.settings.thinking else replace(request, max_tokens=REVIEW_TOKENS)
        if not (reply := (yield from if_it_fits(single(turn.tier, request)))):
            return
        if objection := prompts.objection(reply_of(reply.text)):
            ratchet.grader.objections[code] = objection
            turn.record[-1] = replace(last, report=ratchet.inspect(turn.task, last.draft))
