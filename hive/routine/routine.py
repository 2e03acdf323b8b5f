"""A routine, and its file. That is safetensors, so loading runs no code."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hive.core.errors import HiveError, brief
from hive.core.files import require_format
from hive.core.fingerprint import Fingerprint
from hive.core.task import Task
from hive.judge.head import FILE, ROUTINE_FORMAT, Outcome
from hive.routine.arrays import Array
from hive.routine.framing import Tasks, framed
from hive.routine.memory import Classifier, Memory, label_offer
from hive.routine.slots import Offer, Slot
from hive.routine.tagger import Tagger

NEVER = 2.0  # a bar that no probability meets


@dataclass(frozen=True)
class Calibration:
    """A logistic head from an offer's evidence to the chance that it is right."""

    weights: Array
    biases: Array  # [slots, 2]: for a value, and for its absence

    def chances(self, evidence: Array, is_absent: Array) -> Array:
        """Of [..., slots, evidence]. NaN stands for no evidence, and has no chance."""
        logits = evidence @ self.weights.astype(float) + np.where(is_absent, *self.biases.T[::-1])
        return np.asarray(np.nan_to_num(1 / (1 + np.exp(-np.clip(logits, -20, 20)))))

    def of(self, offers: list[Offer]) -> list[float]:
        return list(self.chances(*as_arrays(offers, len(self.weights))).tolist())


def as_arrays(offers: list[Offer], width: int) -> tuple[Array, Array]:
    """As float32, which is how evidence is frozen, so that a certificate can be recomputed exactly."""
    evidence = np.array([offer.evidence or [np.nan] * width for offer in offers], np.float32)
    return evidence, np.array([offer.value is None for offer in offers])


@dataclass(frozen=True)
class Rung:
    """One tier of the ladder that a routine was learnt with."""

    model: Fingerprint
    calibration: Calibration
    bars: Array  # [tiers, slots, 2], of the ladder that ends here: the least chance at which each serves
    shots: int = 0  # the examples that it is shown


@dataclass(frozen=True)
class Routine:
    slots: tuple[Slot, ...]
    encoder: Fingerprint
    memory: Memory
    precision: float | None
    tasks: Tasks
    rungs: tuple[Rung, ...] = ()
    classifier: Classifier | None = None
    tagger: Tagger | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # those that its tiers' answers depend on
    input: str | tuple[str, ...] | None = None  # the examples' columns, if the user named them
    keys: tuple[str, ...] = ()

    @property
    def generates(self) -> bool:
        return self.slots[0].form == "generated"

    @property
    def has_labels(self) -> bool:
        return self.slots[0].form == "label" and not self.slots[0].place

    @property
    def reads_model(self) -> bool:
        """Whether its first tier is a language model, and not the encoder."""
        return self.generates or self.tagger is not None

    @property
    def outcome(self) -> Outcome:
        serves_values = (self.rungs[-1].bars[..., 0] < NEVER).any()
        return "UNCERTIFIED" if not self.precision else "ON" if serves_values else "NEEDS MORE"

    def framed(self, task: Task) -> Task:
        return framed(task, self.slots, self.tasks)

    def label_offers(self, scores: Array, oddity: float) -> list[Offer]:
        slots = [slot for slot in self.slots if slot.form == "label"]
        parts = np.split(scores, np.cumsum([len(slot.labels) for slot in slots])[:-1])
        return [label_offer(slot.labels, part, oddity) for slot, part in zip(slots, parts, strict=True)]

    def in_order(self, labels: list[Offer], spans: list[Offer]) -> list[Offer]:
        chosen, read = iter(labels), iter(spans)
        return [next(read if slot.is_span else chosen) for slot in self.slots]

    def to_bytes(self) -> bytes:
        tensors: dict[str, Array] = {}
        about = TypeAdapter(Routine).dump_python(self, mode="json", context=tensors)
        stored = json.dumps({"version": ROUTINE_FORMAT, "routine": about}, ensure_ascii=False)
        return save(tensors, {"hive": stored})


def file_of(path: Path) -> Path:
    return path / FILE if path.is_dir() else path


def read_routine(path: Path) -> Routine:
    try:
        with safe_open(file_of(path), "np") as file:
            about = json.loads((file.metadata() or {})["hive"])
            if "features" in about:
                raise HiveError(f"{path} is a head that judges drafts, and no routine. Name it with --gate.")
            require_format(path, about["version"], ROUTINE_FORMAT)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (it is no dict)
        routine = TypeAdapter(Routine).validate_python(about["routine"], context=tensors)
        _require_sound(routine)
    except FileNotFoundError:
        way_out = "Give the same `hive learn` again" if path.is_dir() else "`hive learn` makes one"
        raise HiveError(f"there is no finished routine at {path}. {way_out}.") from None
    except (OSError, SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise HiveError(f"{path} is not a routine, or is damaged ({brief(repr(error), 120)})") from None
    return routine


def _require_sound(routine: Routine) -> None:
    slots, vectors = routine.slots, routine.memory.vectors
    shapes: list[Any] = [(vectors.shape[1], routine.encoder.width), (bool(routine.rungs and slots), True)]
    for n, rung in enumerate(routine.rungs, 1):
        shapes += [(rung.bars.shape, (n, len(slots), 2)), (rung.calibration.biases.shape, (len(slots), 2))]
    if routine.classifier:
        shapes.append((routine.classifier.weights.shape, (len(vectors), sum(len(s.labels) for s in slots))))
    if routine.tagger:
        shapes.append((routine.tagger.weights.shape[1], 3 * sum(slot.is_span for slot in slots)))
    if wrong := [pair for pair in shapes if pair[0] != pair[1]]:
        raise ValueError("it has {} where {} belongs".format(*wrong[0]))
