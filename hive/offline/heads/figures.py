"""How good a score is, and which threshold a false-flag budget allows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom, rankdata

from hive.offline.scoring import wilson

Array = NDArray[Any]

RESAMPLES, BINS = 1000, 10


def auc(right: Array, scores: Array) -> float | None:
    """The chance that a right answer scores above a wrong one. None if either kind is missing."""
    n_right, n_wrong = int(right.sum()), int((~right).sum())
    if not n_right or not n_wrong:
        return None
    return float((rankdata(scores)[right].sum() - n_right * (n_right + 1) / 2) / (n_right * n_wrong))


def auc_interval(
    right: Array, scores: Array, questions: Array, less: Array | None = None
) -> dict[str, float] | None:
    """The AUC, or its lead over that of `less`, with a 95% bootstrap interval that resamples questions."""

    def measure(rows: Array) -> float | None:
        value = auc(right[rows], scores[rows])
        return value if value is None or less is None else value - (auc(right[rows], less[rows]) or 0)

    if (value := measure(np.arange(len(right)))) is None:
        return None
    names, question_of = np.unique(questions, return_inverse=True)
    random = np.random.default_rng(0)
    counts = random.multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    drawn = [measure(np.repeat(np.arange(len(right)), times[question_of])) for times in counts]
    low, high = np.percentile([one for one in drawn if one is not None], [2.5, 97.5]).tolist()
    return {"value": round(value, 4), "low": round(low, 4), "high": round(high, 4)}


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


def fewest_right(budget: float, confidence: float) -> int:
    """How many right answers can certify the budget, if none of them is flagged."""
    return math.ceil(math.log(1 - confidence) / math.log(1 - budget))


def certified_threshold(of_right: Array, budget: float, confidence: float) -> float | None:
    """The highest threshold that flags at most `budget` of fresh right answers, with that confidence.

    If it flagged more, the number of these scores below it would be a binomial's unlikely low tail.
    """
    n = len(of_right)
    allowed = int((binom.cdf(np.arange(n), n, budget) <= 1 - confidence).sum())
    return float(np.sort(of_right)[allowed - 1]) if allowed else None
