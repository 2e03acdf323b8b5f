"""Chooses labels in stages: n-grams, the encoder, and a head on a language model's prefill.

Each stage adds its scores to those below it, and a text stops at the first that is sure enough. So a text
has one candidate whatever the thresholds, and one certificate covers the whole ladder.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hive.core.records import Request
from hive.routine.arrays import Array
from hive.routine.calibration import Calibration
from hive.routine.fields import FieldSpec, Offer, name_of
from hive.routine.framing import BETWEEN, columns_in
from hive.routine.lists import labels_offer
from hive.routine.ngrams import Ngrams

NGRAMS, ENCODER, HEAD = range(3)
RIVALS = 4
LOGIT = 8  # what a lead of 1 over the next label is roughly worth
OWN_LOGIT = 4  # and a score of 1
LEAST_TYPICAL = 0.1  # the share of the examples whose coverage is too low for n-grams to answer alone
MOST_PREFILLED = 2000  # characters of a text


@dataclass(frozen=True)
class Head:
    """Ridge regression on the states of a prompt's last token."""

    instruction: str
    layers: tuple[int, ...]
    weights: Array  # [layers x width, labels]
    bias: Array
    below: float  # the weight of the encoder's scores

    def scores(self, states: Array, below: Array) -> Array:
        """Not by BLAS: its idle threads would spin against llama.cpp's."""
        return np.asarray(np.einsum("rw,wl->rl", states, self.weights) + self.bias + self.below * below)


def prefill(head: Head, text: str, n_columns: int) -> Request:
    """The instruction comes first, so it is read once for all the texts."""
    if len(text) > MOST_PREFILLED:
        warnings.warn(f"The head reads {MOST_PREFILLED:,} characters, and a text has more.", stacklevel=1)
        text = BETWEEN.join(_shortened(columns_in(text, n_columns), MOST_PREFILLED))
    turns = {"system": head.instruction, "user": text}
    return Request([{"role": role, "content": said} for role, said in turns.items()], layers=head.layers)


def _shortened(columns: list[str], most: int) -> list[str]:
    """The longest are cut to one length, so that none hides another."""
    lengths = sorted(map(len, columns))
    longest = max((most - sum(lengths[:n])) // (len(lengths) - n) for n in range(len(lengths)))
    return [column[:longest] for column in columns]


@dataclass(frozen=True)
class Stage:
    calibration: Calibration
    enough: float | None = None  # the logit from which it answers alone. The last stage has none


class Graded(NamedTuple):
    """What one stage makes of some texts."""

    scores: Array  # [rows, the labels of every field]
    evidence: Array  # [rows, fields, width]
    is_enough: Array  # [rows]


@dataclass(frozen=True)
class Classifier:
    """The encoder's stage is kernel ridge regression: each example votes, the more the nearer it is."""

    sharpness: float
    weights: Array  # [vectors, the labels of every field]
    ngrams: Ngrams | None = None
    below: float = 0  # the weight of the n-grams' scores
    head: Head | None = None
    stages: tuple[Stage, ...] = ()  # with none, every text stops at the encoder

    def scores(self, similar: Array, below: Array | float = 0) -> Array:
        """Between its margins, an SVM's score is a chance too."""
        return np.asarray(
            kernel_of(similar, self.sharpness) @ self.weights + self.below * np.clip(below, 0, 1)
        )

    def graded(self, stage: int, fields: Sequence[FieldSpec], scores: Array, oddity: Array) -> Graded:
        """With stages, the evidence is the stage's own logit and its number."""
        evidence = evidence_of(fields, scores, oddity)
        if not self.stages:
            return Graded(scores, evidence, np.full(len(scores), stage != NGRAMS))
        own = self.stages[stage]
        logits = own.calibration.logits(evidence, False)
        evidence = np.stack([logits, np.full_like(logits, stage)], -1).astype(np.float32)
        return Graded(scores, evidence, logits.min(1) >= (-np.inf if own.enough is None else own.enough))


def kernel_of(similar: Array, sharpness: float, into: Array | None = None) -> Array:
    kernel = np.subtract(similar, 1, out=into)
    kernel *= sharpness
    return np.asarray(np.exp(kernel, out=kernel))


def by_field(fields: Sequence[FieldSpec], scores: Array) -> Iterator[tuple[FieldSpec, Array]]:
    """Those that have labels."""
    start = 0
    for field in fields:
        if field.labels:
            yield field, scores[:, start : (start := start + len(field.labels))]


def evidence_of(fields: Sequence[FieldSpec], scores: Array, oddity: Array) -> Array:
    """[rows, fields, 3]: the best label's lead, its own score, and the input's oddity."""
    found = []
    for _, own in by_field(fields, scores):
        top = np.sort(own)[:, -2:]
        lead = top[:, -1] - (top[:, 0] if own.shape[1] > 1 else 0)
        found.append([LOGIT * lead, OWN_LOGIT * top[:, -1], oddity])
    return np.array(found, np.float32).transpose(2, 0, 1)


def label_offers(fields: Sequence[FieldSpec], scores: Array, evidence: Array) -> list[list[Offer]]:
    """For each row, one for each field that has labels."""
    found = []
    for (field, own), reasons in zip(by_field(fields, scores), evidence.swapaxes(0, 1), strict=True):
        if field.is_list:  # such a routine has no stages, so the last of the evidence is the oddity
            found.append(list(map(partial(labels_offer, field), own, reasons[:, -1].tolist())))
            continue
        order = np.argsort(-own, kind="stable")
        rest = np.take_along_axis(own, order[:, 1:], 1).astype(float)
        odds = np.exp(LOGIT * (rest - rest[:, :1]))
        shares = odds[:, :RIVALS] / odds.sum(1, keepdims=True)
        ranked = np.array(field.labels, object)[order[:, : RIVALS + 1]].tolist()
        found.append(
            [
                Offer(labels[0], tuple(why), None, tuple(labels[1:]), tuple(parts))
                for labels, why, parts in zip(ranked, reasons.tolist(), shares.tolist(), strict=True)
            ]
        )
    return list(map(list, zip(*found, strict=True)))


def label_names(fields: Sequence[FieldSpec]) -> list[str]:
    """As words, so that `cardArrival` is an example of itself. Only if just one field has labels."""
    each = [field.labels for field in fields if field.labels]
    labels = each[0] if len(each) == 1 else ()
    return [re.sub(r"[_\s]+|(?<=[a-z])(?=[A-Z])", " ", name_of(label)).lower() for label in labels]
