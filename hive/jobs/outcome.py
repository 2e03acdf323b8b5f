"""A job's result: each turn, each file, and how it halted."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from hive.core.records import Usage

Halt = Literal["solved", "unverified", "cannot", "cap reached"]


@dataclass(frozen=True)
class JobTurn:
    """One step. `passed` and `total` count the tests of the whole job after it."""

    number: int
    path: str
    tier: int
    model: str
    drafts: int
    kept: bool
    fix_rate: float
    passed: int
    total: int
    stalls: list[str]

    def __str__(self) -> str:
        fate = f"kept, fix rate {self.fix_rate:.2f}" if self.kept else "nothing kept"
        why = f" ({'; '.join(self.stalls)})" if self.stalls else ""
        where = f"{self.path}, tier {self.tier}, {self.drafts} draft{'s' * (self.drafts != 1)}"
        return f"step {self.number}: {self.passed} of {self.total} pass. {where}: {fate}{why}"


@dataclass(frozen=True)
class JobFile:
    """`status` is pass or fail; unknown where there is no contract and nothing failed; or changed, where
    someone else changed the file, or one that it imports, during the job."""

    path: str
    status: str
    written: bool
    passed: int
    total: int
    held_back: int
    possibly_gamed: bool
    findings: list[str]
    undone: list[str]  # the definitions that a kept draft also changed, where no test needed that
    proposal: str | None  # the path of a version that was not applied
    diff: str
    proposal_diff: str  # from the file as the job left it

    def __str__(self) -> str:
        note = f"\n  No test needs the model's changes to {', '.join(self.undone)}, so they were left out"
        return f"{self.path}: {self._state()}{note if self.undone else ''}"

    def _state(self) -> str:
        if self.status == "unknown":
            return "unverified. It has no contract; it can be imported, and no review objects"
        if self.status == "changed":
            return f"unverified, since {self.findings[0]}"
        count = f"{self.passed} of {self.total} pass, {self.held_back or 'none'} held back from the model"
        if self.possibly_gamed:
            return f"possibly gamed. It passes every test shown, and fails one held back ({count})"
        return "\n  ".join([count if self.total else "unverified, and failing", *self.findings])


@dataclass(frozen=True)
class JobResult:
    halt: Halt
    reason: str
    files: list[JobFile]
    turns: list[JobTurn]
    backups: list[str]
    usage: Usage
    seconds: float
    left_alone: list[str]  # the files that the objective names, and that were not the job's to write

    @property
    def ok(self) -> bool:
        return self.halt == "solved"

    @property
    def verified(self) -> bool:
        """Whether every file has a contract, and passes it."""
        return all(file.status == "pass" for file in self.files)

    @property
    def possibly_gamed(self) -> bool:
        return any(file.possibly_gamed for file in self.files)

    @property
    def diff(self) -> str:
        """What the job changed in its files, as a unified diff."""
        return "".join(file.diff for file in self.files)

    def to_dict(self) -> dict[str, Any]:
        derived = {name: getattr(self, name) for name in ("halt", "ok", "verified", "possibly_gamed", "diff")}
        return derived | asdict(self)

    def __str__(self) -> str:
        proposed = (f"Not applied:\n{file.proposal_diff}" for file in self.files if file.proposal)
        return "\n".join(filter(None, [f"{self.summary}\n", self.diff, *proposed])).rstrip("\n")

    @property
    def summary(self) -> str:
        copies = (f"Your earlier file is kept as {path}" for path in self.backups)
        others = (f"{path}: left alone. To have it written, give it a contract" for path in self.left_alone)
        return "\n".join([f"{self.halt}: {self.reason}", *map(str, self.files), *others, *copies])
