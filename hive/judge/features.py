"""What a head can read. A feature is a vector, named `place@layer`, or `logprob`.

Stored heads depend on these definitions, so a name never changes its meaning.
"""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from hive.core.records import Draft, Layer

Vector = NDArray[np.float32]
Features = dict[str, Vector]

TRACED = ("mean", "digits", "end")  # the places that are read while the model writes
LOGPROB, LOGPROB_WIDTH = "logprob", 9
ANY, DIGIT, OPERATOR = (re.compile(pattern) for pattern in ("", r"\d", r"[-+*/×÷=]"))


def place_of(name: str) -> str:
    return name.partition("@")[0]


def layers_of(names: Iterable[str], places: Iterable[str]) -> tuple[Layer, ...]:
    layers = dict.fromkeys(name.partition("@")[2] for name in names if place_of(name) in places)
    return tuple("final" if layer == "final" else int(layer) for layer in layers)


def of_prompt(draft: Draft, layers: tuple[Layer, ...], place: str) -> Features:
    """The state at the prompt's last token: the `question`'s, or a `judge` prompt's."""
    return _named(place, layers, draft.states[0])


def of_traced(draft: Draft, layers: tuple[Layer, ...]) -> Features:
    features = {LOGPROB: np.concatenate([_surprise(draft, tokens) for tokens in (ANY, DIGIT, OPERATOR)])}
    if layers:
        rows = draft.states
        at_digits = rows[1:][holding(draft, DIGIT)[: len(rows) - 1]]
        pooled = rows.mean(axis=0), (at_digits if len(at_digits) else rows).mean(axis=0), rows[-1]
        for place, states in zip(TRACED, pooled, strict=True):
            features |= _named(place, layers, states)
    return features


def holding(draft: Draft, pattern: re.Pattern[str]) -> NDArray[np.bool_]:
    return np.array([bool(pattern.search(piece)) for piece in draft.pieces], bool)


def _surprise(draft: Draft, pattern: re.Pattern[str]) -> Vector:
    """How surprising some of the tokens were in all, how surprising as a rule, and how many there are.

    A model is sure of digits that it copies, and unsure of those that it works out wrongly. Logarithms
    keep the difference between 99% and 99.99%.
    """
    surprise = np.abs(np.array(draft.logprobs)[holding(draft, pattern)])
    usual = np.log(1e-5 + surprise).mean() if len(surprise) else np.log(1e-5)
    return np.array([np.log(0.01 + surprise.sum()), usual, np.log1p(len(surprise))], np.float32)


def _named(place: str, layers: tuple[Layer, ...], states: Vector) -> Features:
    return {f"{place}@{layer}": states[column] for column, layer in enumerate(layers)}
