"""The figures of a whole evaluation, which are those of the routing report for heads."""

import json
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hive.core.errors import HiveError
from hive.offline.router.problems import Problem
from hive.offline.router.rewards import Outcome, Reading, Rules, checking_arguments

Rollout = tuple[Problem, Outcome]


def report(run: str | PathLike[str], *, lam: float | None = None, tau: float | None = None) -> dict[str, Any]:
    """Reads a folder that `vf-eval` wrote. No prompt states `lam` or `tau`, so they can be changed now."""
    changes = {name: value for name, value in {"lam": lam, "tau": tau}.items() if value is not None}
    every = list(rollouts(Path(run), changes))
    if not (scored := [rollout for rollout in every if rollout]):
        raise HiveError(f"{run} holds no finished rollout. Its logs say why.")
    levels = sorted({problem.difficulty for problem, _ in scored if problem.difficulty})
    return {
        "failed": len(every) - len(scored),
        "all": figures(scored),
        "by_difficulty": {
            level: figures([rollout for rollout in scored if rollout[0].difficulty == level])
            for level in levels
        },
    }


def rollouts(run: Path, changes: dict[str, float]) -> Iterator[Rollout | None]:
    """None stands for one that failed, as when the server was down."""
    path = run / "traces.jsonl"
    with checking_arguments():
        Rules.model_validate(changes)
    try:
        with path.open("rb") as file:
            for episode in map(json.loads, file):
                yield _rollout(episode["traces"][-1], changes) if episode["ok"] else None
    except OSError as error:
        raise HiveError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError):
        raise HiveError(f"{path} is damaged, or is not from the routing environment") from None


def _rollout(trace: dict[str, Any], changes: dict[str, float]) -> Rollout:
    data = trace["task"]["data"]
    problem, rules = Problem(**{"difficulty": None} | data["problem"]), Rules(**data["rules"] | changes)
    return problem, Outcome(Reading(**trace["info"]["reading"]), problem.teacher, rules)


def figures(scored: list[Rollout]) -> dict[str, Any]:
    """Intervals count questions, since the rollouts of one are alike."""
    # Imported here because it loads scikit-learn, which a trainer's workers do not need.
    from hive.offline.heads.figures import routing_faults, share
    from hive.offline.ranking import auc_interval

    questions = np.array([problem.question for problem, _ in scored])
    canaries = [outcome.canaries() for _, outcome in scored]

    def column(name: str) -> Any:
        return np.array([metrics.get(name, np.nan) for metrics in canaries])

    right, confidence = column("base_correct"), column("stated_confidence")
    stated, question_of = ~np.isnan(confidence), np.unique(questions, return_inverse=True)[1]
    regret = np.bincount(question_of, column("routing_regret")) / np.bincount(question_of)
    return {
        "n": len(scored),
        "reward": round(float(np.mean([outcome.reward for _, outcome in scored])), 4),
        **{name: share(column(name), questions) for name in ("base_correct", "decided", "escalated")},
        "accuracy": share(column("final_correct"), questions),
        **routing_faults(column("escalated"), right, regret, questions),
        "auroc": auc_interval(right[stated], confidence[stated], questions[stated]),
    }
