"""Runs the arms and scores each answer as it comes. What is in the journal is not run again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from itertools import islice, product
from typing import Any

from hive.cascade.ladder import Cascade
from hive.core.errors import HiveError
from hive.core.interfaces import Steps
from hive.core.records import derive_seed
from hive.core.result import Result
from hive.offline.compare.arms import Arm
from hive.offline.compare.sharing import sharing
from hive.offline.formats import Entry
from hive.offline.scoring import is_right
from hive.runs.journal import Journal
from hive.runs.manifest import FORMAT
from hive.runtime import Runtime

BLOCK = 100  # tasks that one arm does before the next has its turn, so that a machine's drift falls on all


@dataclass(frozen=True)
class Experiment:
    runtime: Runtime
    arms: Sequence[Arm]
    entries: Sequence[Entry]
    seeds: Sequence[int]

    def __len__(self) -> int:
        return len(self.arms) * len(self.entries) * len(self.seeds)

    def items(self, journal: Journal) -> list[dict[str, Any]]:
        """What has been done of it."""
        names = (
            _name(arm, seed, entry) for arm in self.arms for seed in self.seeds for entry in self.entries
        )
        return [journal[name]["item"] for name in names if name in journal]

    def records(self, journal: Journal, drafts: Journal) -> Iterator[dict[str, Any]]:
        order = sorted(self.arms, key=_turn)
        whole, entries = self.runtime.cascade, iter(self.entries)
        models = self.runtime.models[: len(whole.tiers)]
        loops = {
            (arm.name, seed): arm.cascade(whole, seed).for_run(models[arm.tiers])
            for arm, seed in product(order, self.seeds)
        }
        while block := list(islice(entries, BLOCK)):
            scorers = {entry.task.id: cache(partial(is_right, entry)) for entry in block}
            for seed, arm in product(self.seeds, order):
                todo = (entry for entry in block if _name(arm, seed, entry) not in journal)
                jobs = (_job(loops[arm.name, seed], arm.places(whole), entry, drafts) for entry in todo)
                for entry, result, own in self.runtime.work(jobs):
                    about = {"id": _name(arm, seed, entry), "arm": arm.name, "seed": seed}
                    yield {"version": FORMAT, "item": about | _scored(result, own, scorers[entry.task.id])}


def _turn(arm: Arm) -> tuple[bool, ...]:
    """An arm that follows a draft up goes early, while the draft is in the KV cache.

    But hive's default goes last, since the drafts that it stops can be cut from whole ones.
    """
    return "strategy" not in arm.settings, not arm.gated, arm.settings.get("repairs") == 0


def _job(loop: Cascade, places: range, entry: Entry, drafts: Journal) -> Steps[tuple[Entry, Result, float]]:
    seed = None if entry.task.seed is None else derive_seed(entry.task.seed, loop.settings.seed)
    result, own = yield from sharing(
        loop.run(replace(entry.task, temperature=None, seed=seed)), places, drafts
    )
    if result.stopped_by in ("budget", "endpoint"):  # scoring that as a wrong answer would skew the arm
        raise HiveError(f"the {result.stopped_by} stopped the comparison. {result.error or ''}")
    return entry, result, own


def _name(arm: Arm, seed: int, entry: Entry) -> str:
    return f"{arm.name}/{seed}/{entry.task.id}"


def _scored(result: Result, own: float, right: Callable[[str], bool]) -> dict[str, Any]:
    attempts, first = result.attempts, next(iter(result.attempts), None)

    def serves_right(stopped: Result) -> bool:
        if stopped.served is None:
            return False
        served = attempts[stopped.served]
        return right(served.report.answer if served.report.doubts else served.text)  # less what is withheld

    ends = {attempt.tier: end for end, attempt in enumerate(attempts, 1)}
    return {
        "task": str(result.id),
        "served": result.ok,
        "right": serves_right(result),
        "ranked": None
        if result.leader is None or result.confidence is None
        else [result.confidence, right(attempts[result.leader].text)],
        "passed_tests": result.ok and any(test.status == "pass" for test in result.tests),
        "first_cut_off": bool(first and first.draft.truncated),
        "first_flagged": bool(first and first.findings and not first.draft.truncated),
        "first_right": bool(first and right(first.text)),
        "right_after_tier": {
            str(tier): serves_right(Result(None, attempts[:end])) for tier, end in ends.items()
        },
        "drafts": len(attempts),
        "usage": asdict(result.usage) | {"seconds": result.usage.seconds + own},
        "answer": result.answer,
        "error": result.error,
    }
