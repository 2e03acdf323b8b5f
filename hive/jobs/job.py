"""A code job: takes steps on each ticket until its tests pass, and keeps the best version on disk."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import unified_diff
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

from hive.cascade.human import HumanGate
from hive.cascade.ladder import Cascade
from hive.core import validate
from hive.core.errors import HiveError, TaskError
from hive.core.interfaces import Steps, T, relayed
from hive.core.records import Draft, Request, Usage
from hive.core.result import Result
from hive.core.task import Task
from hive.jobs import prompts, records
from hive.jobs.editor import Editor
from hive.jobs.grading import Grader
from hive.jobs.layout import LINE
from hive.jobs.objective import Ticket, read_objective
from hive.jobs.outcome import Halt, JobFile, JobResult, JobTurn
from hive.jobs.ratchet import Ratchet, Revision
from hive.jobs.source import Uneditable, decoded, text_of, tree_of
from hive.jobs.workspace import Changed, Workspace
from hive.kinds.code.testing import hangs


class CodeJob:
    """The constructor refuses a job that cannot succeed. It needs no model and writes nothing."""

    def __init__(
        self,
        objective: str | PathLike[str],
        workspace: str | PathLike[str],
        max_steps: int,
        test_timeout: float,
    ) -> None:
        validate.whole("max_steps", max_steps, 1)
        validate.amount("test_timeout", test_timeout, zero=False)
        self._max_steps, self._workspace = max_steps, Workspace(workspace)
        self._tickets, self._others = read_objective(objective, self._workspace)
        self.paths = [ticket.path for ticket in self._tickets]
        for path in records.PATHS:
            self._workspace.place(path)
        present = self._workspace.files | dict(self._own_files())
        contracts = {ticket.path: ticket.contract for ticket in self._tickets}
        self._grader = Grader(contracts, present, test_timeout, self._workspace.first_read)
        try:
            self._best = self._grader.grade({})
            self._grader.require_loadable(self._best)
        except TaskError as error:
            raise HiveError(f"the contract is refused: {error}") from None
        for path, grade in self._best.grades.items():
            if not grade.findings and not present.get(path, b"").strip():
                raise HiveError(f"the contract for {path} holds for an empty file, so it checks nothing")
        self._turns: list[JobTurn] = []
        self._usage = Usage()
        self._last: Ratchet | None = None

    def _own_files(self) -> Iterator[tuple[str, bytes]]:
        """The job's files that exist. One that cannot be parsed is refused, since an edit would lose code."""
        for path in self.paths:
            place = self._workspace.place(path)
            if (data := self._workspace.first_read(path)) is not None:
                try:
                    tree_of(decoded(data))
                except Uneditable as error:
                    raise HiveError(f"{place} {error}. Mend that first.") from None
                yield path, data
            elif place.exists():
                raise HiveError(f"cannot read {place}")

    def run(
        self,
        cascade: Cascade,
        human: HumanGate | None,
        work: Callable[[Steps[Any]], Any],
        on_turn: Callable[[JobTurn], object],
    ) -> JobResult:
        """`work` runs steps on the tiers until they end. Files are written here, on the caller's thread."""
        cascade = replace(cascade, settings=replace(cascade.settings, min_confidence=0))  # only tests decide
        began, log = time.perf_counter(), cascade.settings.log
        kept = records.Records(self._workspace, Path(log) if log else None)
        halt: tuple[Halt, str] = "cap reached", "the job was interrupted"

        def step(ticket: Ticket) -> Result:
            task, result, stalls = work(self._counted(self._step(ticket, cascade, human)))
            self._turns.append(turn := self._keep(ticket, result, stalls, len(cascade.tiers)))
            kept.add_turn(turn, task, result)
            on_turn(turn)
            return cast(Result, result)

        with self._workspace.held():
            try:
                halt = self._work_through(step)
            finally:
                files = [self._file(ticket) for ticket in self._tickets]
                seconds = round(time.perf_counter() - began, 3)
                backups, usage = self._workspace.backups, self._usage
                result = JobResult(*halt, files, self._turns, backups, usage, seconds, self._others)
                kept.finish(result, self._tickets)
        return result

    def _work_through(self, step: Callable[[Ticket], Result]) -> tuple[Halt, str]:
        """A ticket that stalls on the last tier is left as it is, and the others still get their turn."""
        stalled: list[Ticket] = []
        while not (changed := self._changed(*self.paths)):
            if not (unmet := [t for t in self._tickets if self._best.grades[t.path].findings]):
                return self._verdict()
            if not (open_ := [t for t in unmet if t not in stalled and t.path not in self._best.waiting]):
                return "cannot", "; ".join(map(self._give_up, unmet))
            if len(self._turns) == self._max_steps:
                return "cap reached", f"the limit of {self._max_steps} steps is used up"
            result = step(open_[0])
            if result.error:
                return "cap reached" if result.stopped_by in ("time", "budget") else "cannot", result.error
            if self._grader.leaving:  # a file that uses one of those names now has a fault
                self._best = self._grader.grade(self._best.edits)
            if not self._turns[-1].kept and open_[0].path not in self._best.waiting:
                stalled.append(open_[0])
        copies = "".join(f" The job's version is in {t.proposal}." for t in self._tickets if t.proposal)
        reason = f"{_were_changed(changed)}, and your change stays.{copies} Run the job again to go on"
        return "cannot", reason

    def _give_up(self, ticket: Ticket) -> str:
        """Sets aside the best draft that would have been kept, had it lost nothing."""
        if not (lossy := [revision for revision in self._revisions(ticket) if revision.lost]):
            return f"no tier could take {ticket.path} further"
        version, lost, _ = max(lossy, key=lambda revision: (revision.version.merit, -len(revision.lost)))
        ticket.proposal = self._workspace.propose(ticket.path, self._grader.files(version.edits)[ticket.path])
        ticket.failures += lost
        return (
            f"the model's fix would lose some of your code, so it is in {ticket.proposal} and not in "
            f"{ticket.path}. If you want it, copy it over, or add a test that calls for the change"
        )

    def _verdict(self) -> tuple[Halt, str]:
        """For a job in which nothing fails."""
        if untested := [path for path, contract in self._grader.contracts.items() if not contract]:
            return "unverified", f"nothing tests {', '.join(untested)}. Give asserts under ACCEPTANCE"
        return "solved", f"all {self._best.total} tests pass"

    def _changed(self, *paths: str) -> list[str]:
        """Those of these files, and of all that they import, that someone else has changed."""
        files = self._grader.files(self._best.edits)
        needed = dict.fromkeys(need for path in paths for need in self._grader.needs(files, path))
        return self._workspace.changed(needed)

    def _step(
        self, ticket: Ticket, cascade: Cascade, human: HumanGate | None
    ) -> Steps[tuple[Task, Result, list[str]]]:
        ratchet, stalls = self._ratchet(ticket), list[str]()
        editor = partial(Editor, ratchet, stalls)
        step = Cascade(cascade.tiers, ratchet, cascade.settings, lowest=ticket.tier, solver=editor)
        name = f"{ticket.path}, step {len(self._turns) + 1}"
        tests = ticket.contract.shown if ticket.contract else None
        task = Task(prompts.edit(ratchet, "whole").messages[-1]["content"], id=name, kind="code", tests=tests)
        result = yield from step.run(task)
        if human:
            result = yield from human.settle(step, task, result, may_keep=False)
        return task, result, stalls

    def _ratchet(self, ticket: Ticket) -> Ratchet:
        """The same one for as long as nothing changes, since it remembers what each reply came to."""
        if not (self._last and self._last.ticket is ticket and self._last.best is self._best):
            self._last = Ratchet(grader=self._grader, ticket=ticket, best=self._best)
        return self._last

    def _revisions(self, ticket: Ticket) -> Iterator[Revision]:
        """What each of the ticket's replies comes to now, the latest first."""
        ratchet = self._ratchet(ticket)
        for reply in reversed(ticket.replies):
            with suppress(Uneditable):  # it no longer applies
                yield ratchet.revision(reply)

    def _keep(self, ticket: Ticket, result: Result, stalls: list[str], n_tiers: int) -> JobTurn:
        """Saves the best clean draft, then tries the others again: it may be the fix that one lacked."""
        before, has_gain = self._best, any(attempt.clean for attempt in result.attempts)
        replies = (attempt.report.value for attempt in result.attempts if not hangs(attempt.findings))
        ticket.replies |= dict.fromkeys(reply for reply in replies if reply is not None)
        while has_gain and self._best.grades[ticket.path].findings:
            gains = [p for p in self._revisions(ticket) if p.version.merit > self._best.merit and not p.lost]
            if not gains:
                break
            version, _, undone = max(gains, key=lambda revision: revision.version.merit)
            try:
                self._workspace.write(ticket.path, self._grader.files(version.edits)[ticket.path])
            except Changed as refusal:
                ticket.proposal = refusal.copy
                break
            self._best, ticket.undone = version, undone
        best, last = self._best, next(reversed(result.attempts), None)
        tier = last.tier if last else ticket.tier
        ticket.tier = max(ticket.tier, min(tier, n_tiers - 1))
        return JobTurn(
            number=len(self._turns) + 1,
            path=ticket.path,
            tier=tier,
            model=last.model if last else "",
            drafts=len(result.attempts),
            kept=best is not before,
            fix_rate=round(best.fix_rate(before), 4),
            passed=len(best.passing),
            total=best.total,
            stalls=stalls,
        )

    def _counted(self, steps: Steps[T]) -> Steps[T]:
        def drafts(tier: int, requests: list[Request]) -> Steps[list[Draft]]:
            written = yield tier, requests
            self._usage = sum((draft.usage for draft in written), self._usage)
            return written

        return relayed(steps, drafts)

    def _file(self, ticket: Ticket) -> JobFile:
        path, contract, grade = ticket.path, ticket.contract, self._best.grades[ticket.path]
        status = "fail" if grade.findings else "pass" if contract else "unknown"
        counts = (len(grade.passing), grade.total, contract.n_held) if contract else (0, 0, 0)
        written, old = path in self._workspace.written, self._grader.present.get(path)
        findings = [finding.message for finding in grade.findings]
        if findings and (ticket.proposal or not written):
            faults = [fault for fault in ticket.failures if fault.check == "loss" or not ticket.proposal]
            last = [f"a draft was rejected: {fault.message}" for fault in faults[-1:]]
            findings = ["not written", *last] if old is None else findings + last
        if changed := self._changed(path):
            status, findings = "changed", [_were_changed(changed)]
        new, gamed, aside = self._grader.files(self._best.edits)[path], grade.possibly_gamed, ticket.proposal
        diffs = (
            _diff(path, old, path, new),
            _diff(path, new, aside, self._workspace.read(aside)) if aside else "",
        )
        return JobFile(path, status, written, *counts, gamed, findings, ticket.undone, aside, *diffs)


def _diff(path: str, old: bytes | None, new_path: str, new: bytes | None) -> str:
    before, after = (LINE.findall(text_of(data or b"")) for data in (old, new))
    lines = unified_diff(before, after, "/dev/null" if old is None else f"a/{path}", f"b/{new_path}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _were_changed(paths: list[str]) -> str:
    return f"{', '.join(paths)} {'was' if len(paths) == 1 else 'were'} changed during the job"
