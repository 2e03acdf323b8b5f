"""Checks a draft as an edit of the best version so far. It is clean if it makes more tests pass."""

from dataclasses import dataclass, replace
from functools import cached_property

from hive.checks.checker import Checks
from hive.core.errors import TaskError
from hive.core.records import Draft, Finding, Message, Report
from hive.core.task import Task
from hive.jobs import edits, prompts, tidying
from hive.jobs.grading import Grader, Version, hangs, module_of, text_of
from hive.jobs.plan import Ticket

ANY_CODE = Task("", kind="code")
MOST_SIFTED = 20  # definitions in one reply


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
            return replace(found, findings=[replace(one, check="generation") for one in found.findings])
        try:
            version = self.applied(found.value)
        except TaskError as error:
            return replace(found, error=str(error))
        faults = [] if version.merit > self.best.merit else self._faults(version)
        return Report(found.answer, found.value, faults, ["fix rate" if self.ticket.contract else "import"])

    def applied(self, reply: str) -> Version:
        """The best that can be made of a reply. On a tie, the smaller change wins."""
        code, ticket = self._files[self.ticket.path], self.ticket
        reply = tidying.methods_in_class(reply, code)
        if not ticket.contract:  # so nothing could tell the ways below apart
            return self._with(code, reply, edits.rewritten(code, reply))
        whole, asked = tidying.without_asserts(reply), f"{ticket.goal}\n{ticket.contract.shown}"
        tidy = tidying.tidied(whole, code, asked, self._elsewhere, mends=ticket.path in self.best.edits)
        first = self._with(code, tidy, edits.rewritten(code, tidy))
        if hangs(first.standings[ticket.path].findings):
            return first
        ways = [(code, tidy), (code, whole)]
        if not self.best.standings[ticket.path].passing:  # the fault may be one of the file's imports
            ways.append((edits.without(code, edits.imports(code)), tidy))
        return max((self._sifted(*way) for way in dict.fromkeys(ways)), key=lambda version: version.merit)

    def _sifted(self, code: str, reply: str) -> Version:
        """The reply laid over the code, less each rewritten definition that the tests do as well without."""
        taken = edits.rewritten(code, reply)
        whole = best = self._with(code, reply, taken)
        for name in taken[:MOST_SIFTED]:
            fewer = [one for one in taken if one != name]
            if (tried := self._with(code, reply, fewer)).merit >= best.merit:
                taken, best = fewer, tried
        return best if best.merit > self.best.merit else whole

    def _with(self, code: str, reply: str, taken: list[str]) -> Version:
        code = tidying.with_imports(edits.merged(code, reply, taken), self._homes)
        return self.grader.grade(self.best.edits | {self.ticket.path: code})

    def _faults(self, version: Version) -> list[Finding]:
        own = self.ticket.path
        broken = sorted({path for path, _ in self.best.passing - version.passing} - {own})
        return version.standings[own].findings + [
            replace(one, message=f"it breaks {path}: {one.message}")
            for path in broken
            for one in version.standings[path].findings[:1]
        ] or [Finding("runtime", "no more tests pass than before")]

    @cached_property
    def _files(self) -> dict[str, str]:
        return {path: text_of(data) for path, data in self.grader.files(self.best.edits).items()}

    @cached_property
    def _homes(self) -> dict[str, str]:
        others = ((module_of(path), code) for path, code in self._files.items() if path != self.ticket.path)
        return {name: module for module, code in others for name in edits.definitions(code)}

    @cached_property
    def _tested(self) -> dict[str, set[str]]:
        return {path: contract.names for path, contract in self.grader.contracts.items() if contract}

    @cached_property
    def _elsewhere(self) -> set[str]:
        """The names that belong in other files: defined there, or tested there and not here."""
        return set(self._homes).union(*self._tested.values()) - self._tested[self.ticket.path]
