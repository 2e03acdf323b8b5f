"""Checks a draft as an edit of the best version so far: clean if more tests pass and nothing is lost."""

import ast
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from hive.core.errors import TaskError
from hive.core.records import Draft, Finding, Report
from hive.core.task import Task
from hive.jobs.edits import Action, Change, Edit, applied
from hive.jobs.grading import Grader, Version
from hive.jobs.imports import module_of, used_from
from hive.jobs.layout import ParsedFile
from hive.jobs.losses import losses
from hive.jobs.objective import Ticket
from hive.jobs.source import (
    Uneditable,
    broken_calls,
    decoded,
    defined_by,
    defined_in,
    definitions,
    filled,
    is_docstring,
    is_main,
    members,
    text_of,
    tree_of,
    undefined,
)
from hive.kinds.checker import Checks
from hive.kinds.code.solution import DEFINITIONS, parse, python_blocks, words
from hive.kinds.code.testing import hangs
from hive.sandbox.run import MOST_FINDINGS

ANY_CODE = Task("", kind="code")


class Revision(NamedTuple):
    """The result of applying a reply to the file."""

    version: Version
    lost: list[Finding]  # what it would lose of the user's
    undone: list[str]  # the definitions whose changes were left out


@dataclass(frozen=True, kw_only=True)
class Ratchet(Checks):
    grader: Grader
    ticket: Ticket
    best: Version
    revisions: dict[str, Revision] = field(default_factory=dict)  # by reply

    def inspect(self, task: Task, draft: Draft) -> Report:
        found = Checks().inspect(ANY_CODE, replace(draft, text=self._own_blocks(draft.text)))
        reply = "" if found.findings else found.value or ""  # a removal needs no code
        try:
            version, lost, _ = self.revision(reply)
        except Uneditable as error:
            return Report(found.answer, findings=[Finding("generation", f"the code {error}")])
        except TaskError as error:
            return Report(found.answer, error=str(error))
        if found.error or (found.findings and version.merit <= self.best.merit):
            faults = [replace(fault, check="generation") for fault in found.findings]
            return Report(found.answer, findings=faults, error=found.error)
        faults = lost if version.merit > self.best.merit else self._faults(version)
        return Report(found.answer, reply, faults, ["fix rate" if self.ticket.contract else "import"])

    def revision(self, reply: str) -> Revision:
        if reply not in self.revisions:
            self.revisions[reply] = self._revision(reply)
        return self.revisions[reply]

    def _revision(self, reply: str) -> Revision:
        contract, text = self.ticket.contract, f"{reply}\n{self._forgotten_imports(reply)}"
        try:
            edit = Edit(self.file, text, bool(self.original), contract.keywords if contract else ())
            offered = [*edit.changes(), *edit.removals(contract.may_forbid if contract else set())]
            if not offered and not (reply and self.file.text):
                return Revision(self.best, [], [])
            return self._revised(offered)
        except RecursionError:
            raise Uneditable("is nested too deeply") from None

    def _revised(self, offered: list[Change]) -> Revision:
        """Removals are judged with the other changes, but are made only as the file's last step."""
        path, taken = self.ticket.path, self._chosen(offered)
        code, version = applied(self.file.text, taken), self._tried(taken)
        removed = {change.name for change in taken if change.action == Action.REMOVE}
        reasons = self._losses(code, removed) if self.original and version.merit > self.best.merit else ()
        lost = [Finding("loss", reason) for reason in islice(reasons, MOST_FINDINGS)]
        if removed and not lost and not version.grades[path].findings:
            self.grader.leaving[path] = removed
        if removed and (version.grades[path].findings or path in self._graded(code).waiting):
            if (version := self._tried(_but_removals(taken))).merit <= self.best.merit:
                return self._revised(_but_removals(offered))
        else:
            version = self._graded(code)
        left_out = {change.name for change in offered if _is_definition(change)}
        return Revision(version, lost, sorted(left_out - {change.name for change in taken}))

    def _tried(self, changes: list[Change]) -> Version:
        """Other files are graded without the removals, since those wait until no file needs what goes."""
        path, version = self.ticket.path, self._graded(applied(self.file.text, _but_removals(changes)))
        own = self._graded(applied(self.file.text, changes)).grades[path]
        return replace(version, grades=version.grades | {path: own})

    def _chosen(self, offered: list[Change]) -> list[Change]:
        """The changes that are wanted or needed. If no choice beats the file, the reply as it was meant."""
        version = self._tried(whole := _but_removals(offered))
        if version.merit <= self.best.merit and hangs(version.grades[self.ticket.path].findings):
            return whole
        optional = sorted((c for c in offered if not self._is_wanted(c)), key=lambda change: change.action)
        excused = undefined(self.file.text) | undefined(applied(self.file.text, offered))
        may_break = any(change.action == Action.SIGNATURE for change in offered)

        def score(dropped: set[Change]) -> tuple[tuple[int, int], int]:
            """Untested code still needs its names and its calls, and a new table its entries."""
            taken = [change for change in offered if change not in dropped]
            new = {change.name for change in taken if change.action == Action.ADD}
            unfilled = [change for change in dropped if _fills(change.node) & new]
            code = applied(self.file.text, taken)
            tree = parse(code) if may_break else None
            broken = broken_calls(self.file.tree, tree, tree) if isinstance(tree, ast.Module) else ()
            return self._tried(taken).merit, -len(undefined(code) - excused) - len(broken) - len(unfilled)

        def without_all_but(changes: list[Change]) -> set[Change]:
            """Those that neither they nor the contract name."""
            used = words(" ".join([self._tested, *(change.text for change in changes)]))
            named = (c for c in optional if c.action == Action.ADD and defined_by(c.node) & used)
            return {*optional} - {*changes, *named}

        def groups(change: Change) -> list[set[Change]]:
            """With its callers, with the other parts of its definition, and alone."""
            parts = {other for other in optional if other.name == change.name}
            callers = {other for other in optional if change.name.rpartition(".")[2] in words(other.text)}
            return [parts | callers, parts, {change}]

        # Needless changes can need each other, so each new body is first tried without them.
        bodies = [change for change in reversed(optional) if change.action == Action.REPLACE]
        starts = [*(without_all_but([body]) for body in bodies), without_all_but(bodies), set()]
        best = score(dropped := max(starts, key=score))
        for change in optional * 2:  # once one is dropped, an earlier one may no longer be needed
            for group in groups(change):
                if change not in dropped and (tried := score(dropped | group)) >= best:
                    dropped, best = dropped | group, tried
        for change in optional:  # a bad change can hide a good one, which is then dropped with it
            for group in groups(change)[:0:-1]:
                if change in dropped and (tried := score(dropped - group)) > best:
                    dropped, best = dropped - group, tried
        return [change for change in offered if change not in dropped] if best[0] > self.best.merit else whole

    def _is_wanted(self, change: Change) -> bool:
        """Whether it is made although no test needs it: in a first draft, or where there are no tests."""
        is_first, has_tests = not self.file.tree.body, bool(self.ticket.contract)
        if is_first and not has_tests:
            return not isinstance(change.node, ast.Assert)
        if change.action in (Action.DECORATORS, Action.SIGNATURE):  # an omission is not taken as a change
            return not has_tests and not words(change.text) <= words(self.file.text[slice(*change.span)])
        is_stray = change.name in self._tested_elsewhere or change.name.startswith("test")
        is_meant = (_is_definition(change) and not is_stray) or (is_first and is_main(change.node))
        return is_meant and (is_first or not has_tests)

    def _own_blocks(self, reply: str) -> str:
        """Of a reply with a block for each file, those that define what this file's contract tests."""
        blocks = python_blocks(reply) if self.ticket.contract and self._tested_elsewhere else []
        own = [b for b in blocks if words(self._tested).intersection(_functions_and_classes(b.body))]
        return "\n\n".join(reply[b.start : b.end] for b in own) if own and blocks[1:] else reply

    def _forgotten_imports(self, reply: str) -> str:
        """Small models leave imports out, and copy what another file of the job defines."""
        missing = (undefined(reply) - defined_in(self.file.tree)) | (words(reply) & self._tested_elsewhere)
        others = {module_of(path): code for path, code in self.files.items() if path != self.ticket.path}
        modules = missing & {*sys.stdlib_module_names, *others}
        lines = {name: f"import {name}" for name in modules if f"{name}." in reply}
        for module, code in others.items() if missing else ():
            names = missing.intersection(_functions_and_classes(code))
            lines |= {name: f"from {module} import {name}" for name in names}
        return "\n".join(sorted(lines.values(), reverse=True))

    def _losses(self, code: str, removed: set[str]) -> Iterator[str]:
        own, old, new = self.ticket.path, tree_of(self.original), tree_of(code)
        gone = {name.rpartition(".")[2] for name in definitions(old).keys() - definitions(new).keys()}
        for path, data in self.grader.files(self.best.edits).items():
            taken = used_from(own, data) if path != own else set()
            # A file of the job is mended before a removal is made.
            if used := gone & taken - (removed if path in self.grader.contracts else set()):
                yield f"it removes {min(used)}, which {path} still uses"
            elif taken and not removed and (calls := broken_calls(old, new, tree_of(self.files[path]))):
                yield f"the call `{min(calls)}` in {path} would no longer work. Give new parameters a default"
        unwanted = self.ticket.contract.may_forbid if self.ticket.contract else set()
        yield from losses(self.original, code, self._graded, unwanted.union(*self.grader.leaving.values()))

    def _graded(self, code: str) -> Version:
        return self.grader.grade(self.best.edits | {self.ticket.path: code})

    def _faults(self, version: Version) -> list[Finding]:
        own = self.ticket.path
        broken = sorted({path for path, _ in self.best.passing - version.passing} - {own})
        breaks = [
            replace(finding, message=f"it breaks {path}: {finding.message}")
            for path in broken
            for finding in version.grades[path].findings[:1]
        ]
        return version.grades[own].findings + breaks or [Finding("runtime", "no more tests pass than before")]

    @cached_property
    def file(self) -> ParsedFile:
        return ParsedFile(decoded(self.grader.files(self.best.edits)[self.ticket.path]))

    @cached_property
    def files(self) -> dict[str, str]:
        return {path: text_of(data) for path, data in self.grader.files(self.best.edits).items()}

    @cached_property
    def original(self) -> str:
        """The file as the job found it. Empty if the job began it."""
        return text_of(self.grader.present.get(self.ticket.path, b"")).rstrip()

    @property
    def _tested(self) -> str:
        return self.ticket.contract.shown if self.ticket.contract else ""

    @cached_property
    def _tested_elsewhere(self) -> set[str]:
        tested = {path: words(c.shown) if c else set() for path, c in self.grader.contracts.items()}
        return set[str]().union(*tested.values()) - tested[self.ticket.path]


@lru_cache(maxsize=1024)
def _functions_and_classes(code: str) -> list[str]:
    return [node.name for node in getattr(parse(code), "body", ()) if isinstance(node, DEFINITIONS)]


def _is_definition(change: Change) -> bool:
    """A new variable in lower case is none, since it mostly holds an example."""
    node, name = change.node, change.name
    is_lasting = name.isupper() or "." in name or change.action == Action.REPLACE
    is_variable = isinstance(node, ast.Assign | ast.AnnAssign) and is_lasting
    is_new_docstring = is_docstring(node) and change.action == Action.ADD
    defines = isinstance(node, DEFINITIONS) or is_variable or is_new_docstring
    return defines and change.action != Action.REMOVE


def _but_removals(changes: list[Change]) -> list[Change]:
    return [change for change in changes if change.action != Action.REMOVE]


def _fills(node: ast.AST) -> set[str]:
    """The variables that a statement adds to, also in a loop."""
    return set() if isinstance(node, DEFINITIONS) else {*map(filled, [node, *members(node)])} - {""}
