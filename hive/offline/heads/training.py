"""Chooses what a judge reads and how hard it is regularised, and fits it. The test split never gets here."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import StandardScaler

from hive.judge.features import LOGPROB, LOGPROB_WIDTH, TRACED, layers_of
from hive.offline.heads.examples import Examples
from hive.offline.learner.trials import Offered, calibrated
from hive.offline.ranking import Array, auc

FOLDS = 5
STRENGTHS = (1e-5, 1e-4, 1e-3, 1e-2)  # scikit-learn's C
WORTH_IT = 0.005  # the AUC that more features must add
LOGPROB_STRENGTH = 0.3  # these few numbers have a C of their own, or they would be lost among thousands
READS = {"draft": TRACED, "judge": ("judge",), "question": ("question",)}


@dataclass(frozen=True)
class Recipe:
    features: tuple[str, ...]
    strength: float

    def fitted(self, train: Examples, right: Array | None = None) -> "Readout":
        x = train.matrix(self.features).astype(np.float64)
        scaler = StandardScaler().fit(x)
        if LOGPROB in self.features:  # it comes last
            scaler.scale_[-LOGPROB_WIDTH:] *= (self.strength / LOGPROB_STRENGTH) ** 0.5
        model = LogisticRegression(C=self.strength, tol=1e-6, max_iter=1000)
        labels = train["right"] if right is None else right
        return Readout(self, scaler, model.fit(scaler.transform(x), labels))


@dataclass(frozen=True)
class Readout:
    recipe: Recipe
    scaler: Any
    model: Any

    def logits(self, examples: Examples) -> Array:
        x = examples.matrix(self.recipe.features).astype(np.float64)
        return np.asarray(self.model.decision_function(self.scaler.transform(x)))

    def platt(self, calibration: Examples) -> tuple[float, float]:
        """The slope and shift to probabilities. It keeps the order, which the threshold's bound relies on."""
        logits, right = self.logits(calibration), calibration["right"][:, None]
        mean, scale, unused = float(logits.mean()), max(float(logits.std()), 1e-6), np.zeros_like(right)
        scorer = calibrated(Offered((logits[:, None, None] - mean) / scale, unused, right, unused))
        slope = max(float(scorer.weights[0]) / scale, 1e-3)
        return slope, float(scorer.biases[0, 0]) - slope * mean

    def folded(self, platt: tuple[float, float]) -> tuple[Array, float]:
        return folded(
            self.model.coef_[0], self.scaler.mean_, self.scaler.scale_, self.model.intercept_[0], *platt
        )


def folded(w: Array, mean: Array, sd: Array, b: float, slope: float, shift: float) -> tuple[Array, float]:
    """The weights and bias of slope * (w . (x - mean) / sd + b) + shift."""
    return slope * w / sd, float(slope * (b - (w / sd) @ mean) + shift)


def choose(train: Examples, reads: str) -> tuple[Recipe, dict[str, float]]:
    """The narrowest recipe that cross-validates about as well as any, and each feature set's best AUC."""
    folds = StratifiedGroupKFold(FOLDS).split(train["right"], train["right"], train.groups)
    held_out = [np.isin(np.arange(len(train)), rows) for _, rows in folds]
    pairs = [(train.where(~rows), train.where(rows)) for rows in held_out]
    pairs = [(rest, out) for rest, out in pairs if len(set(rest["right"])) == len(set(out["right"])) == 2]

    def merit(recipe: Recipe) -> float:
        found = [auc(out["right"], recipe.fitted(rest).logits(out)) or 0 for rest, out in pairs]
        return float(np.mean(found or [0.5]))

    merits = {recipe: merit(recipe) for recipe in _recipes(train, READS[reads])}
    good = [recipe for recipe in merits if merits[recipe] >= max(merits.values()) - WORTH_IT]
    chosen = min(good, key=lambda recipe: (len(set(recipe.features) - {LOGPROB}), -merits[recipe]))
    worst_first = sorted(merits, key=merits.__getitem__)
    return chosen, {" + ".join(recipe.features): round(merits[recipe], 4) for recipe in worst_first}


def _recipes(train: Examples, places: tuple[str, ...]) -> Iterator[Recipe]:
    """One place, at one layer or all of them, with the log-probabilities or without."""
    layers = layers_of(train.features, places)
    choices = [*((layer,) for layer in layers), layers]
    sets = dict.fromkeys(tuple(f"{place}@{layer}" for layer in some) for place in places for some in choices)
    extras = [(), (LOGPROB,)] if LOGPROB in train.features and "question" not in places else [()]
    return (Recipe(names + extra, strength) for names in sets for extra in extras for strength in STRENGTHS)
