"""A code job: takes steps on each ticket until its tests pass, and keeps the best version on disk."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

from hive.cascade.human import HumanGate
from hive.cascade.loop import Cascade
from hive.core import validate
from hive.core.errors import HiveError, TaskError
from hive.core.interfaces import Steps, T, relayed
from hive.core.records import Draft, Finding, Request, Usage
from hive.core.result import Result
from hive.core.task import Task
from hive.jobs import records
from hive.jobs.grading import Grader
from hive.jobs.loading import refuse_unloadable
from hive.jobs.objective import read_objective
from hive.jobs.outcome import Halt, JobFile, JobResult, JobTurn
from hive.jobs.plan import Ticket, plan
from hive.jobs.ratchet import Ratchet
from hive.jobs.source import Uneditable, decoded, text_of, tree_of
from hive.jobs.step import Step
from hive.jobs.wishes import Wishes
from hive.jobs.workspace import Changed, Workspace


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
        self._objective = read_objective(objective, self._workspace)
        self.paths = list(self._objective.files)
        for path in records.PATHS:
            self._workspace.place(path)
        present = self._workspace.files | dict(self._own_files())
        self._grader = Grader(self._objective.files, present, test_timeout, self._workspace.first_read)
        try:
            self._best = self._grader.grade({})
            refuse_unloadable(self._grader, self._best)
        except TaskError as error:
            raise HiveError(f"the contract is refused: {error}") from None
        for path, standing in self._best.standings.items():
            if not standing.findings and not present.get(path, b"").strip():
                raise HiveError(f"the contract for {path} holds for an empty file, so it checks nothing")
        self._turns: list[JobTurn] = []
        self._rejected: dict[str, list[Finding]] = {}  # the faults of each file's last draft
        self._usage = Usage()
        self._set_aside = ""  # the job's version of a file that someone else changed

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
        tickets: list[Ticket] = []
        halt: tuple[Halt, str] = "cap reached", "the job was interrupted"

        def step(ticket: Ticket) -> Result:
            task, result, stalls = work(self._counted(self._step(ticket, cascade, human)))
            self._turns.append(turn := self._keep(ticket, result, stalls, len(cascade.tiers)))
            kept.add_turn(turn, task, result)
            on_turn(turn)
            return cast(Result, result)

        with self._workspace.held():
            try:
                tickets = work(self._counted(plan(self._objective, cascade)))
                halt = self._work_through(tickets, step)
            finally:
                goals = {ticket.path: ticket.goal for ticket in tickets}
                files = [self._file(path, goals.get(path, "")) for path in self.paths]
                seconds = round(time.perf_counter() - began, 3)
                result = JobResult(*halt, files, self._turns, self._workspace.backups, self._usage, seconds)
                kept.finish(result, tickets)
        return result

    def _work_through(self, tickets: list[Ticket], step: Callable[[Ticket], Result]) -> tuple[Halt, str]:
        """A ticket that stalls on the last tier is left as it is, and the others still get their turn."""
        stalled: set[str] = set()
        while not (changed := self._changed(*self.paths)):
            if not (unmet := [ticket for ticket in tickets if self._best.standings[ticket.path].findings]):
                return self._verdict()
            open_ = [ticket for ticket in unmet if ticket.path not in stalled]
            if not open_:
                return "cannot", f"no tier could take {', '.join(ticket.path for ticket in unmet)} further"
            if len(self._turns) == self._max_steps:
                return "cap reached", f"the limit of {self._max_steps} steps is used up"
            result = step(open_[0])
            if result.error:
                return "cap reached" if result.stopped_by in ("time", "budget") else "cannot", result.error
            if not self._turns[-1].kept:
                stalled.add(open_[0].path)
        copy = f" The job's version is in {self._set_aside}." if self._set_aside else ""
        return "cannot", f"{_were_changed(changed)}, and your change stays.{copy} Run the job again to go on"

    def _verdict(self) -> tuple[Halt, str]:
        """For a job in which nothing fails."""
        if untested := [path for path, contract in self._objective.files.items() if not contract]:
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
        ratchet = Ratchet(grader=self._grader, ticket=ticket, best=self._best)
        step = Step(cascade.tiers, ratchet, cascade.settings, lowest=ticket.tier)
        name = f"{ticket.path}, step {len(self._turns) + 1}"
        tests = ticket.contract.shown if ticket.contract else None
        task = Task(ratchet.prompt()[0][-1]["content"], id=name, kind="code", tests=tests)
        result = yield from step.run(task)
        if human:
            result = yield from human.settle(step, task, result, may_keep=False)
        return task, result, step.stalls

    def _keep(self, ticket: Ticket, result: Result, stalls: list[str], n_tiers: int) -> JobTurn:
        """Applies and saves each clean draft in turn, since drafts of one batch may fix different tests."""
        before = self._best
        for attempt in result.attempts:
            if not attempt.clean:
                continue
            ratchet = Ratchet(grader=self._grader, ticket=ticket, best=self._best)
            try:
                version = ratchet.applied(attempt.report.value)
            except Uneditable:  # it no longer applies after the draft before it
                continue
            if version.merit > self._best.merit:
                try:
                    self._workspace.write(ticket.path, self._grader.files(version.edits)[ticket.path])
                except Changed as refusal:
                    self._set_aside = refusal.copy
                    break
                self._best = version
        best, last = self._best, next(reversed(result.attempts), None)
        tier = last.tier if last else ticket.tier
        ticket.tier = max(ticket.tier, min(tier, n_tiers - 1))
        self._rejected[ticket.path] = last.findings if last else []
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

    def _file(self, path: str, goal: str) -> JobFile:
        standing, contract = self._best.standings[path], self._objective.files[path]
        status = "fail" if standing.findings else "pass" if contract else "unknown"
        counts = (len(standing.passing), standing.total, contract.n_held) if contract else (0, 0, 0)
        findings = [finding.message for finding in standing.findings]
        if findings and path not in self._best.edits:
            last = [f"its last draft: {finding.message}" for finding in self._rejected.get(path, [])]
            findings = [*findings, *last[:1]] if path in self._grader.present else ["not written", *last]
        if changed := self._changed(path):
            status, findings = "changed", [_were_changed(changed)]
        before, after = (text_of(self._grader.files(edits)[path]) for edits in ({}, self._best.edits))
        wishes = Wishes(goal, contract.whole if contract else "", before)
        undone = [] if findings else wishes.undone(after)
        written = path in self._workspace.written
        return JobFile(path, status, written, *counts, standing.possibly_gamed, findings, undone)


def _were_changed(paths: list[str]) -> str:
    return f"{', '.join(paths)} {'was' if len(paths) == 1 else 'were'} changed during the job"
