"""How good a judge's scores are."""

from typing import Any

import numpy as np

from hive.offline.ranking import Array, auc_interval
from hive.offline.scoring import wilson

BINS = 10


def reliability(right: Array, p: Array) -> list[tuple[float, float, int]]:
    """The mean probability, share right and size of each tenth of the answers, from the most doubted up."""
    bins = np.array_split(np.argsort(p), BINS)
    return [(p[rows].mean(), right[rows].mean(), len(rows)) for rows in bins if len(rows)]


def calibration_error(right: Array, p: Array) -> float | None:
    gaps = [abs(said - found) * n / len(p) for said, found, n in reliability(right, p)]
    return round(float(sum(gaps)), 4) if gaps else None


def share(of: Array, questions: Array) -> dict[str, float] | None:
    """A rate, with an interval that counts questions, since answers to one question are alike."""
    n = len(set(questions))
    interval = wilson(float(of.mean()) * n, n) if n else None
    return interval and {**interval, "count": int(of.sum()), "n": len(of)}


def performance(right: Array, p: Array, threshold: float, questions: Array) -> dict[str, Any]:
    flagged = p < threshold
    return {
        "n": len(right),
        "auc": auc_interval(right, p, questions),
        "calibration_error": calibration_error(right, p),
        "caught": share(flagged[~right], questions[~right]),
        "false_flags": share(flagged[right], questions[right]),
    }


def routing_faults(escalated: Array, easy: Array, regret: Array, questions: Array) -> dict[str, Any]:
    """How a router erred. `easy` marks the answers that were right without an escalation."""
    return {
        "recall_on_hard": share(escalated[~easy], questions[~easy]),
        "false_escalations": share(escalated[easy], questions[easy]),
        "regret": round(float(regret.mean()), 4),
        "regret_margin": round(float(1.96 * regret.std() / len(regret) ** 0.5), 4),
    }
