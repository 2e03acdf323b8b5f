"""How well a score tells right answers from wrong ones."""

from collections.abc import Iterable, Mapping
from io import StringIO
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

Array = NDArray[Any]

RESAMPLES = 1000
POINTS = 20  # on a curve, at most


class Ranked(NamedTuple):
    """An answer that no check failed, whether or not it was sure enough to be served."""

    task: str
    confidence: float
    right: bool


def of_confidence(answers: Iterable[Ranked], n: int) -> dict[str, Any] | None:
    """The AUC, and what each `min_confidence` would serve of the `n` answers that were asked for."""
    if not (rows := list(answers)):
        return None
    tasks, scores, right = map(np.array, zip(*rows, strict=True))
    thresholds = np.unique(np.quantile(scores, np.arange(POINTS) / POINTS, method="lower"))[::-1]
    curve = [
        {
            "min_confidence": float(threshold),
            "share_served": round(float((scores >= threshold).sum()) / n, 4),
            "precision": round(float(right[scores >= threshold].mean()), 4),
        }
        for threshold in thresholds
    ]
    return {"n": len(rows), "auc": auc_interval(right, scores, tasks), "curve": curve}


def shown(ranking: dict[str, Any] | None) -> str:
    interval = ranking and ranking["auc"]
    return "{value:.2f} ({low:.2f} to {high:.2f})".format(**interval) if interval else ""


def chart(rankings: Mapping[str, dict[str, Any] | None], word: str = "right") -> str:
    """Precision against the share served, as SVG."""
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, ranking in rankings.items():
        if ranking:
            x, y = ([100 * point[key] for point in ranking["curve"]] for key in ("share_served", "precision"))
            axes.plot(x, y, marker=".", label=name.replace("$", r"\$"))
    axes.set(
        xlabel="served, surest first, %", ylabel=f"{word}, of those served, %", xlim=(0, 102), ylim=(0, 102)
    )
    return as_svg(figure)


def as_svg(figure: Any) -> str:
    figure.axes[0].grid(color="0.92")
    if figure.axes[0].get_legend_handles_labels()[0]:
        figure.legend(loc="outside right upper", frameon=False)
    drawn = StringIO()
    figure.savefig(drawn, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return drawn.getvalue()[drawn.getvalue().index("<svg") :]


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
    low, high = np.percentile([value for value in drawn if value is not None], [2.5, 97.5]).tolist()
    return {"value": round(value, 4), "low": round(low, 4), "high": round(high, 4)}
