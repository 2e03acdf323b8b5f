"""Checks a draft as an edit of the best version so far. It is clean if it makes more tests pass."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from hive.core.errors import TaskError
from hive.core.records import Draft, Finding, Message, Report
from hive.core.task import Task
from hive.jobs import prompts, tidying
from hive.jobs.changes import Change
from hive.jobs.edits import Edit
from hive.jobs.grading import Grader, Version, hangs
from hive.jobs.imports import module_of
from hive.jobs.loading import missing_names
from hive.jobs.parts import definitions, is_used
from hive.jobs.plan import Ticket
from hive.jobs.source import Uneditable, decoded, text_of
from hive.jobs.wishes import Wishes
from hive.kinds.checker import Checks

ANY_CODE = Task("", kind="code")


@dataclass(frozen=True, kw_only=True)
class Ratchet(Checks):
    grader: Grader
    ticket: Ticket
    best: Version

    def prompt(self, view: prompts.View = "whole") -> tuple[list[Message], str]:
        return prompts.edit(self.ticket, self._files, self.best.standings[self.ticket.path], view)

    def inspect(self, task: Task, draft: Draft) -> Report:
        path = self.ticket.path
        if len(self._files) > 1:
            draft = replace(draft, text=tidying.own_blocks(draft.text, path, self._tested.get(path, ())))
        found = Checks().inspect(ANY_CODE, draft)
        if found.findings:
            findings = [replace(finding, check="generation") for finding in found.findings]
            return replace(found, findings=findings)
        try:
            version = self.applied(found.value)
        except Uneditable as error:
            return replace(found, findings=[Finding("generation", f"the code {error}")])
        except TaskError as error:
            return replace(found, error=str(error))
        faults = [] if version.merit > self.best.merit else self._faults(version)
        return Report(found.answer, found.value, faults, ["fix rate" if self.ticket.contract else "import"])

    def applied(self, reply: str) -> Version:
        """The best version that a reply can give. On a tie, the smaller change wins."""
        ticket = self.ticket
        if not ticket.contract:  # with no tests to compare versions, the objective's words decide
            edit = self._edit(reply)
            taken = self._wishes.guessed(edit.changes, self._missing)
            return self._with(edit, [*taken, *chain(*self._removals(edit, taken))])
        whole, code = tidying.without_asserts(reply), self._files[ticket.path]
        mends = ticket.path in self.best.edits
        tidy = tidying.tidied(whole, code, self._wishes, self._elsewhere, mends)
        first = self._sifted(self._edit(tidy))
        if whole == tidy or hangs(first.standings[ticket.path].findings):
            return first
        return max(first, self._sifted(self._edit(whole)), key=lambda version: version.merit)

    def _sifted(self, edit: Edit) -> Version:
        """The file with what was asked for, and with only those other changes that the tests need."""
        wanted, taken = self._wishes.split(edit.changes)

        def version(changes: list[Change]) -> Version:
            return self._with(edit, [*wanted, *changes])

        whole = best = version(taken)
        if hangs(whole.standings[self.ticket.path].findings) and whole.merit <= self.best.merit:
            return whole
        offered, before = taken, None
        while taken != before:  # repeat, since dropping one change may make another unnecessary
            for change in (before := taken):
                others = [other for other in taken if other is not change]
                for fewer in (others, [other for other in others if not other.calls(change)]):
                    if change in taken and (tried := version(fewer)).merit >= best.merit:
                        taken, best = fewer, tried
        if best.merit <= self.best.merit:  # one bad change can mask the good ones, so try each alone
            taken = max([taken, *([change] for change in offered)], key=lambda alone: version(alone).merit)
        if (best := version(taken)).merit <= self.best.merit:
            return whole
        untested = self._wishes.untested(edit.changes, taken)
        for asked in [*([change] for change in untested), *self._removals(edit, [*wanted, *taken])]:
            if (tried := version([*taken, *asked])).merit >= best.merit:
                taken, best = [*taken, *asked], tried
        return best

    def _removals(self, edit: Edit, taken: list[Change]) -> Iterator[list[Change]]:
        """The removals that were asked for, where no file would still use the name."""
        for name, changes in self._wishes.removals(edit.changes):
            files = self._files | {self.ticket.path: edit.applied([*taken, *changes])}
            if not any(is_used(name, code) for code in files.values()):
                yield changes

    def _edit(self, reply: str) -> Edit:
        code, wording = decoded(self.grader.files(self.best.edits)[self.ticket.path]), self._wishes.wording
        reply = tidying.with_imports(reply, self._homes, code)
        return Edit(code, reply, wording.mentioned, self._missing, wording.unwanted, self._wishes.is_users)

    def _with(self, edit: Edit, changes: list[Change]) -> Version:
        return self.grader.grade(self.best.edits | {self.ticket.path: edit.applied(changes)})

    def _faults(self, version: Version) -> list[Finding]:
        own = self.ticket.path
        broken = sorted({path for path, _ in self.best.passing - version.passing} - {own})
        breaks = [
            replace(finding, message=f"it breaks {path}: {finding.message}")
            for path in broken
            for finding in version.standings[path].findings[:1]
        ]
        faults = version.standings[own].findings + breaks
        return faults or [Finding("runtime", "no more tests pass than before")]

    @cached_property
    def _wishes(self) -> Wishes:
        ticket = self.ticket
        users = text_of(self.grader.present.get(ticket.path, b""))
        return Wishes(ticket.goal, ticket.contract.shown if ticket.contract else "", users)

    @cached_property
    def _missing(self) -> set[str]:
        path = self.ticket.path
        return missing_names(self.grader, path, self._files[path], self.best.standings[path].findings)

    @cached_property
    def _files(self) -> dict[str, str]:
        return {path: text_of(data) for path, data in self.grader.files(self.best.edits).items()}

    @cached_property
    def _homes(self) -> dict[str, str]:
        others = ((module_of(path), code) for path, code in self._files.items() if path != self.ticket.path)
        return {name: module for module, code in others for name in definitions(code)}

    @cached_property
    def _tested(self) -> dict[str, set[str]]:
        return {path: contract.names for path, contract in self.grader.contracts.items() if contract}

    @cached_property
    def _elsewhere(self) -> set[str]:
        """The names that belong in other files: defined there, or tested there and not here."""
        return set(self._homes).union(*self._tested.values()) - self._tested[self.ticket.path]
