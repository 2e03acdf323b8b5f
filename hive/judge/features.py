"""What a head can read. A feature is a vector, named `place@layer`, or `logprob`.

Stored heads depend on these definitions, so a name never changes its meaning.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from hive.core.records import Draft, Layer

Vector = NDArray[np.float32]
Features = dict[str, Vector]

LOGPROB, LOGPROB_WIDTH = "logprob", 4
# From a draft's rows of one layer: the prompt's last token, and then each token written.
POOLS: dict[str, Callable[[Vector], Vector]] = {
    "question": lambda rows: rows[0],
    "judge": lambda rows: rows[0],
    "mean": lambda rows: rows.mean(axis=0),
    "end": lambda rows: rows[-1],
}
TRACED = ("mean", "end")


def place_of(name: str) -> str:
    return name.partition("@")[0]


def layers_of(names: Iterable[str], places: Iterable[str]) -> tuple[Layer, ...]:
    layers = dict.fromkeys(name.partition("@")[2] for name in names if place_of(name) in places)
    return tuple("final" if layer == "final" else int(layer) for layer in layers)


def pooled(draft: Draft, layers: tuple[Layer, ...], places: Iterable[str]) -> Features:
    return {
        f"{place}@{layer}": POOLS[place](draft.states[:, column])
        for place in places
        for column, layer in enumerate(layers)
    }


def of_traced(draft: Draft, layers: tuple[Layer, ...]) -> Features:
    logprobs = np.array(draft.logprobs or [0.0])
    summary = [np.log1p(-logprobs.sum()), logprobs.mean(), logprobs.min(), np.log(len(logprobs))]
    return pooled(draft, layers, TRACED) | {LOGPROB: np.array(summary, np.float32)}
