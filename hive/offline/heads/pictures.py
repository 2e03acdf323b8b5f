"""A judge's curves, as PNG."""

from io import BytesIO
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from hive.offline.heads.examples import BASELINES
from hive.offline.heads.figures import reliability
from hive.offline.ranking import Array

GUIDE: dict[str, Any] = {"color": "0.7", "linestyle": ":"}


def curves(right: Array, p: Array, threshold: float, baselines: dict[str, Array], of_tools: bool) -> bytes:
    good, bad = ("wanted calls", "unwanted calls") if of_tools else ("right answers", "wrong answers")
    figure = Figure(figsize=(12, 4), layout="constrained")
    roc, calibration, risk = figure.subplots(1, 3)
    coverage = np.arange(1, len(p) + 1)
    for name, scores in {"the judge": p, **{BASELINES[name]: x for name, x in baselines.items()}}.items():
        width = 2.5 if scores is p else 1
        roc.plot(*roc_curve(~right, -scores)[:2], label=name, linewidth=width)
        risk.plot(coverage / len(p), np.cumsum(~right[np.argsort(-scores)]) / coverage, linewidth=width)
    roc.plot((p[right] < threshold).mean(), (p[~right] < threshold).mean(), "ko", label="its threshold")
    roc.plot([0, 1], [0, 1], **GUIDE)
    roc.set(title="ROC", xlabel=f"{good} flagged", ylabel=f"{bad} caught")
    roc.legend(loc="lower right", fontsize=8)
    said, found, _ = zip(*reliability(right, p), strict=True)
    calibration.plot([0, 1], [0, 1], **GUIDE)
    calibration.plot(said, found, "o-")
    calibration.set(title="Reliability, by tenths", xlabel="p_correct", ylabel="share right")
    risk.set(
        title="Risk against coverage", xlabel="share served, surest first", ylabel="share of those wrong"
    )
    return _png(figure)


def sweep(routing: dict[str, Any]) -> bytes:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes, points = figure.subplots(), routing["sweep"]
    costs = [point["cost"] for point in points]
    rates, lows, highs = ([point["accuracy"][end] for point in points] for end in ("rate", "low", "high"))
    axes.plot(costs, rates, ".-", label="the judge, as λ varies")
    axes.fill_between(costs, lows, highs, alpha=0.15)
    for point in points[:: len(points) // 4]:
        place = (point["cost"], point["accuracy"]["rate"])
        axes.annotate(f"λ={point['lambda']:.2g}", place, (3, -13), textcoords="offset points", fontsize=8)
    for marker, (name, point) in zip("sD*", routing["references"].items(), strict=True):
        axes.plot(point["cost"], point["accuracy"]["rate"], marker, label=name, markersize=8)
    axes.margins(x=0.1)
    axes.set(title="Accuracy against cost", xlabel="time for a task, in first drafts", ylabel="served right")
    axes.legend(loc="lower right")
    return _png(figure)


def _png(figure: Figure) -> bytes:
    figure.savefig(file := BytesIO(), format="png", dpi=80)
    return file.getvalue()
