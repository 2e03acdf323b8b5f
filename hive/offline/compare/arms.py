"""The arms of a comparison. Each is the one loop with other settings, tiers and checks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from hive.cascade.ladder import Cascade
from hive.core import validate
from hive.core.errors import HiveError
from hive.core.records import Draft, Report
from hive.core.task import Task
from hive.kinds.checker import Checks

SAMPLING_TEMPERATURE = 0.7
ONE_DRAFT = {"strategy": "reask", "repairs": 0}
FIRST, ALL, TOP = slice(1), slice(None), slice(-1, None)
BASELINE, ORACLE = "greedy", "oracle"


@dataclass(frozen=True)
class Arm:
    name: str
    about: str
    settings: dict[str, Any] = field(default_factory=dict)
    tiers: slice = field(default_factory=lambda: FIRST)
    checker: Checks = field(default_factory=Checks)
    gated: bool = False
    starts_at_top: bool = False  # with the ladder's seeds, so that the two share their samples there

    def places(self, whole: Cascade) -> range:
        """Its tiers' places on the whole ladder."""
        return range(len(whole.tiers))[self.tiers]

    def cascade(self, whole: Cascade, seed: int) -> Cascade:
        common: dict[str, Any] = {"temperature": 0, "strategy": "auto", "seed": seed}
        if isinstance(self.checker, Unchecked) or self.settings == ONE_DRAFT:  # a baseline
            common["min_confidence"] = 0
        settings = replace(whole.settings, **common | self.settings)
        is_default = not self.settings  # of which a judge that picks, or reads bare code, is a part
        gates = [gate for gate in whole.gates if self.gated or (is_default and (gate.picks or gate.is_bare))]
        tiers = whole.tiers[self.tiers]
        return Cascade(tiers, self.checker, settings, gates, len(tiers) - 1 if self.starts_at_top else 0)


@dataclass(frozen=True)
class Unchecked(Checks):
    """Takes whatever answer a draft holds, even one that was cut off, as a user without hive would."""

    runs_tests: bool = False

    def inspect(self, task: Task, draft: Draft) -> Report:
        report = Checks(serving=False).inspect(
            replace(task, checks=(), tests=task.tests if self.runs_tests else None),
            replace(draft, truncated=False),
        )
        stands = report.value is not None and not (self.runs_tests and task.tests)
        return Report(report.answer, report.value, leaves=draft.fields) if stands else report


def arms_for(whole: Cascade, named: Sequence[str], is_read: bool, can_vote: bool = True) -> list[Arm]:
    """Those named, or else all that these models allow. The flags say what holds for some task."""
    sampled = ONE_DRAFT | {"temperature": whole.settings.temperature or SAMPLING_TEMPERATURE}
    arms = [
        Arm(BASELINE, "one greedy draft, unchecked", ONE_DRAFT, checker=Unchecked()),
        Arm("sampled", "one sampled draft, unchecked", sampled, checker=Unchecked()),
        Arm("checks", "the greedy draft, withheld if a check fails it", ONE_DRAFT),
        Arm("repair", "checks, and a re-ask that quotes the finding", {"strategy": "reask"}),
        Arm("gate", "checks, re-asks and judges, on every tier", {"strategy": "reask"}, ALL, gated=True),
        Arm(
            "vote",
            "majority vote, or resampling until the tests pass",
            {"strategy": "vote"},
            checker=Unchecked(runs_tests=True),
        ),
        Arm("hive", "hive's default on the first model"),
        Arm("ladder", "hive's default on every tier", tiers=ALL, gated=True),
        Arm("top", "the top tier's greedy draft, unchecked", ONE_DRAFT, TOP, Unchecked()),
        Arm("top-hive", "hive's default on the top tier alone", tiers=ALL, starts_at_top=True),
    ]
    needs = {} if len(whole.tiers) > 1 else dict.fromkeys(["ladder", "top", "top-hive"], "--escalate-to")
    needs |= {} if is_read else {"gate": "a judge that reads these tasks at length (--gate)"}
    needs |= {} if can_vote else {"vote": "tasks with no source, labels or tools"}
    known = [arm.name for arm in arms]
    named = ["top" if name == ORACLE else name for name in named]  # which the oracle is computed from
    for name in named:
        validate.require(name in known, "an arm", f"one of {', '.join(known)}", name)
        if name in needs:
            raise HiveError(f"the arm {name} needs {needs[name]}")
    return [arm for arm in arms if arm.name in (BASELINE, *(named or known)) and arm.name not in needs]
