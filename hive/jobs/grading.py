"""Runs a job's files against their contracts in the sandbox, and says whether one version beats another."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hive.core.records import Finding
from hive.jobs.contract import Contract
from hive.sandbox.modules import Sources
from hive.sandbox.run import Job, Run, run_tests

STAND_INS = (("it can be imported", 1), ("its review has no objection", 1))  # for a contract
GAMED = "passes the tests shown, but fails on other inputs. Follow the description, and not only its examples"
CALLED = re.compile(r"(\.?\w+)\(")


@dataclass(frozen=True)
class Standing:
    """How one file does. Its findings may be shown to a model, and each names its feed as its check."""

    passing: frozenset[tuple[str, int]]  # a test's text, and which of those with that text it is
    total: int
    findings: list[Finding]
    suspects: tuple[str, ...] = ()  # what the failing tests call, with a dot before a method
    possibly_gamed: bool = False


@dataclass(frozen=True)
class Version:
    edits: dict[str, str]  # the files that differ from the workspace at the start
    standings: dict[str, Standing]

    @property
    def passing(self) -> set[tuple[str, tuple[str, int]]]:
        return {(path, test) for path, one in self.standings.items() for test in one.passing}

    @property
    def total(self) -> int:
        return sum(one.total for one in self.standings.values())

    @property
    def merit(self) -> tuple[int, int]:
        """The second decides only where every assert holds, and some other line of a contract raises."""
        return len(self.passing), sum(not one.findings for one in self.standings.values())

    def fix_rate(self, before: "Version") -> float:
        """A test that breaks costs what one that is fixed earns, so a rate above 0 means that more pass."""
        fixed, broken = self.passing - before.passing, before.passing - self.passing
        return (len(fixed) - len(broken)) / max(before.total - len(before.passing), len(fixed), 1)


@dataclass(frozen=True)
class Grader:
    contracts: Mapping[str, Contract | None]
    present: Mapping[str, bytes]
    timeout: float
    objections: dict[str, str] = field(default_factory=dict)  # of reviews, by the code that was read

    def grade(self, edits: dict[str, str]) -> Version:
        """Every file is run, since an edit of one can break another that imports it."""
        files = self.files(edits)
        standings = {}
        for path, contract in self.contracts.items():
            job = Job(text_of(files[path]), "", timeout=self.timeout, modules=_modules(files, path))
            standings[path] = _by_contract(job, contract) if contract else self._by_review(job, path in edits)
        return Version(edits, standings)

    def files(self, edits: Mapping[str, str]) -> dict[str, bytes]:
        """One that is still to be written is empty."""
        edited = {path: code.encode(errors="replace") for path, code in edits.items()}
        return {**dict.fromkeys(self.contracts, b""), **self.present, **edited}

    def _by_review(self, job: Job, is_written: bool) -> Standing:
        if not is_written:
            return Standing(frozenset(), 2, [Finding("unwritten", "it has not been written")])
        if faults := _runtime(run_tests(job)):
            return Standing(frozenset(), 2, faults)
        if objection := self.objections.get(job.code):
            return Standing(frozenset(STAND_INS[:1]), 2, [Finding("review", objection)])
        return Standing(frozenset(STAND_INS), 2, [])


def _by_contract(job: Job, contract: Contract) -> Standing:
    """The shown tests run alone first, so that nothing of the others can reach a finding."""
    whole = shown = run_tests(job._replace(tests=contract.shown))
    if contract.n_held and not any("did not finish" in one.message for one in shown.findings):
        whole = run_tests(job._replace(tests=contract.whole))
    tests = [test for test in whole.tests if test.name not in contract.set_up and test.message != "skipped"]
    passes = Counter(test.name for test in tests if test.status == "pass")
    if {one.message for one in whole.findings} - {test.message for test in whole.tests}:
        passes.clear()  # the fault is the whole run's, such as a patched builtin
    failing = [test for test in (whole if shown.passed else shown).tests if test.status == "fail"]
    suspects = tuple(dict.fromkeys(name for test in failing for name in CALLED.findall(test.name)))
    is_gamed = shown.passed and not whole.passed
    findings = [Finding("review", f"the code {GAMED}")] if is_gamed else _runtime(shown)
    if not findings and not whole.passed:
        findings = [Finding("runtime", "no assert of the contract was reached")]
    passing = frozenset((name, n) for name, times in passes.items() for n in range(times))
    total = max(len(tests), contract.n_tests if findings else 0)
    return Standing(passing, total, findings, suspects, is_gamed)


def _runtime(run: Run) -> list[Finding]:
    return [replace(finding, check="runtime") for finding in run.findings]


def text_of(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def module_of(path: str) -> str:
    """The name by which a file is imported, when its top folder is on Python's path."""
    return path[:-3].removesuffix("/__init__").partition("/")[2].replace("/", ".")


def _modules(files: Mapping[str, bytes], own: str) -> Sources:
    """As Python finds them with the workspace and both its folders on the path, the file's own first."""
    sources: Sources = {}
    for path in sorted(files, key=lambda path: path.split("/")[0] == own.split("/")[0]):
        short = module_of(path)
        for name in filter(None, (short, f"{path.split('/')[0]}.{short}".rstrip("."))):
            sources[name] = None if path == own else files[path]
            while name := name.rpartition(".")[0]:
                sources.setdefault(name, b"")
    return sources
