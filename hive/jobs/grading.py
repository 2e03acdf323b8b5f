"""Runs a job's files against their contracts in the sandbox, and says whether one version beats another."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from hashlib import sha256
from itertools import count, product

from hive.core.errors import HiveError
from hive.core.records import Finding
from hive.jobs.contract import Contract
from hive.jobs.imports import reached, sources, used_from
from hive.jobs.source import encoded, text_of
from hive.kinds.code.testing import hangs
from hive.sandbox.run import MOST_FINDINGS, Job, Run, run_tests

STAND_INS = (("it can be imported", 1), ("its review has no objection", 1))  # in place of a contract
GAMED = "the code passes the tests shown, but fails on other inputs. Follow the description, not the examples"
LACKING = re.compile(r"raised ModuleNotFoundError|^the code raised (?:FileNotFoundError|PermissionError)")
NO_KEY = re.compile(r"the code raised KeyError: ('\w+')")

Key = tuple[str, int]  # a test's text, and its index among the tests with that text


@dataclass(frozen=True)
class Grade:
    """How one file does. Its findings may be shown to a model. A finding's `check` names its feed."""

    passing: frozenset[Key]
    total: int
    findings: list[Finding]
    failing: tuple[str, ...] = ()  # the text of the shown tests that fail, or of the others if it is gamed
    endings: dict[Key, object] = field(default_factory=dict)  # how each test ended
    possibly_gamed: bool = False


@dataclass(frozen=True)
class Version:
    edits: dict[str, str]  # the files that differ from the workspace at the start
    grades: dict[str, Grade]
    waiting: frozenset[str] = frozenset()  # the files that cannot lose a name yet, since another uses it

    @cached_property
    def passing(self) -> set[tuple[str, Key]]:
        return {(path, test) for path, grade in self.grades.items() for test in grade.passing}

    @cached_property
    def endings(self) -> dict[tuple[str, Key], object]:
        return {(path, test): end for path, each in self.grades.items() for test, end in each.endings.items()}

    @property
    def is_invalid(self) -> bool:
        return self.says("is not valid Python")

    def says(self, words: str) -> bool:
        """Whether a finding, or the end of any test, has these words."""
        findings = (finding for grade in self.grades.values() for finding in grade.findings)
        return any(words in str(said) for said in (*findings, *self.endings.values()))

    @property
    def total(self) -> int:
        return sum(grade.total for grade in self.grades.values())

    @property
    def merit(self) -> tuple[int, int]:
        """Passing tests, then faultless files: every assert may hold while another contract line raises."""
        return len(self.passing), sum(not grade.findings for grade in self.grades.values())

    def fix_rate(self, before: "Version") -> float:
        """Tests fixed less tests broken, over those that were failing. Above 0 means that more pass."""
        fixed, broken = self.passing - before.passing, before.passing - self.passing
        return (len(fixed) - len(broken)) / max(before.total - len(before.passing), len(fixed), 1)


@dataclass(frozen=True)
class Grader:
    contracts: Mapping[str, Contract | None]
    present: Mapping[str, bytes]
    timeout: float
    at_root: Callable[[str], bytes | None] = lambda _: None  # reads a file that is outside src/ and outputs/
    objections: dict[str, str] = field(default_factory=dict)  # from reviews, keyed by the code reviewed
    leaving: dict[str, set[str]] = field(default_factory=dict)  # the names that are to go from each file
    _runs: dict[object, Run] = field(default_factory=dict)  # a cache, since drafts often repeat

    def grade(self, edits: dict[str, str]) -> Version:
        """Every file is run, since an edit of one can break another that imports it."""
        files, grades = self.files(edits), {}
        for path, contract in self.contracts.items():
            run = partial(self.run, files, path)
            grades[path] = (
                _by_contract(run, contract) if contract else self._by_review(run, edits.get(path), path)
            )
        waiting = set()
        for (owner, leaving), path in product(self.leaving.items(), self.contracts):
            if path != owner and (used := leaving & used_from(owner, files[path])):
                fault = Finding("runtime", f"it still uses {min(used)}, which is to go from {owner}")
                grades[path] = replace(grades[path], findings=[*grades[path].findings, fault])
                waiting.add(owner)
        return Version(edits, grades, frozenset(waiting))

    def files(self, edits: Mapping[str, str]) -> dict[str, bytes]:
        """All files with these edits applied. A file that is not yet written is empty."""
        edited = {path: encoded(code, self.present.get(path, b"")) for path, code in edits.items()}
        return {**dict.fromkeys(self.contracts, b""), **self.present, **edited}

    def needs(self, files: dict[str, bytes], path: str) -> dict[str, bytes]:
        """A file, and all that it and its contract import."""
        contract = self.contracts[path]
        return reached(path, contract.whole if contract else "", files, self.at_root)

    def run(self, files: dict[str, bytes], path: str, tests: str) -> Run:
        key = path, tests, *(sha256(files[other]).digest() for other in self.contracts)
        if key not in self._runs:
            modules = sources(path, files, self.needs(files, path))
            job = Job(text_of(files[path]), tests, timeout=self.timeout, modules=modules)
            self._runs[key] = run_tests(job)
        return self._runs[key]

    def require_loadable(self, start: Version) -> None:
        """Refuses files that need what the sandbox lacks, since a model's only fix would be to delete it."""
        for path, grade in start.grades.items():
            code = b"".join(self.needs(self.files({}), path).values()).replace(b'"', b"'")
            for said in (finding.message for finding in grade.findings):
                key = NO_KEY.match(said)
                if LACKING.search(said) or (key and f"environ[{key[1]}]".encode() in code):
                    raise HiveError(
                        f"{path} cannot run in the sandbox: {said}. It has the standard library, the "
                        "packages installed beside hive and the workspace's .py files, but none of your data "
                        "files or environment variables. Install what is missing, or mend the import."
                    )

    def _by_review(self, run: Callable[[str], Run], edit: str | None, path: str) -> Grade:
        """With no contract, two things count as tests: the file imports, and a review accepts its edit."""
        faults = _runtime(run("").findings)
        undone = [Finding("unwritten", "it has not been edited")] if edit is None else []
        if faults or (undone and not self.present.get(path, b"").strip()):
            return Grade(frozenset(), 2, faults or undone)
        objections = [Finding("review", self.objections[edit])] if edit in self.objections else undone
        return Grade(frozenset(STAND_INS[: 1 if objections else 2]), 2, objections)


def _by_contract(run: Callable[[str], Run], contract: Contract) -> Grade:
    """The whole contract decides. Findings come from a run of the shown tests alone, so none leaks."""
    shown = run(contract.shown)
    whole = run(contract.whole) if contract.n_held and not hangs(shown.findings) else shown
    tests = [test for test in whole.tests if test.name not in contract.set_up and test.message != "skipped"]
    numbers, faults = defaultdict[str, Iterator[int]](count), _of_the_run(whole)
    outcomes = {(test.name, next(numbers[test.name])): test for test in tests}
    passing = frozenset(key for key, test in outcomes.items() if test.status == "pass" and not faults)
    endings: dict[Key, object] = {key: (test, faults) for key, test in outcomes.items()}
    if whole.passed:
        return Grade(passing, len(tests), [], endings=endings)
    failed = [test.name for test in whole.tests if test.status == "fail"]
    seen = [test for test in shown.tests if test.status == "fail" and test.name in failed]
    findings = _runtime([*_of_the_run(shown), *(Finding("", test.message) for test in seen)])[:MOST_FINDINGS]
    is_gamed = not findings and bool(whole.findings)
    otherwise = Finding("review", GAMED) if is_gamed else Finding("runtime", "no assert was reached")
    total = max(len(tests), contract.n_tests)
    failing = tuple(failed if is_gamed else (test.name for test in seen))
    return Grade(passing, total, findings or [otherwise], failing, endings, is_gamed)


def _of_the_run(run: Run) -> list[Finding]:
    """Faults that belong to no single test, such as a failed import or a patched builtin."""
    return [finding for finding in run.findings if all(finding.message != test.message for test in run.tests)]


def _runtime(findings: list[Finding]) -> list[Finding]:
    return [replace(finding, check="runtime") for finding in findings]
