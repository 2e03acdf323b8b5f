"""A routine is data: for each rung a solver, a scorer and thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from hive.cascade.ladder import Cascade
from hive.core.errors import HiveError, brief
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Steps
from hive.core.records import Attempt
from hive.core.task import Task
from hive.judge.head import Outcome
from hive.routine.arrays import Array
from hive.routine.fields import FieldSpec, Offer
from hive.routine.framing import Tasks, framed
from hive.routine.memory import Classifier, Memory, label_offer
from hive.routine.policy import NEVER, VALUE, Thresholds
from hive.routine.tagger import Tagger


class Pick(NamedTuple):
    """An offer, with its calibrated chance of being right. A tier that was not calibrated gives none."""

    offer: Offer
    chance: float | None


class Input(NamedTuple):
    """One task, as a solver is given it."""

    routine: "Routine"
    task: Task
    similar: Array  # to each of the examples
    labels: list[Offer]  # the classifier's, for each field of labels
    best: Sequence[Pick]  # for each field, from the rungs below
    cascade: Cascade  # of the models
    tier: int


class StoredSolver:
    """One way to answer. Each is a frozen dataclass, whose members are stored in the routine's file."""

    known: ClassVar[dict[str, type["StoredSolver"]]] = {}

    def __init_subclass__(cls) -> None:
        StoredSolver.known[cls.__name__] = cls

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def propose(self, given: Input) -> Steps[tuple[Attempt, list[Offer]]]:
        """An offer for each field, and the attempt that records the work."""
        raise NotImplementedError


@dataclass(frozen=True)
class ModelSolver(StoredSolver):
    """One that takes a place in the ladder of models."""

    model: Fingerprint

    @property
    def name(self) -> str:
        return self.model.name


def _take(stored: dict[str, Any], info: Any) -> StoredSolver:
    """A file only names its solvers. It never says what to import."""
    if not (kind := StoredSolver.known.get(stored["type"])):
        raise HiveError(f"the routine has the solver {brief(stored['type'], 60)}. Import its module first.")
    return TypeAdapter(kind).validate_python(stored["members"], context=info.context)


def _put(solver: StoredSolver, info: Any) -> dict[str, Any]:
    members = TypeAdapter(type(solver)).dump_python(solver, mode="json", context=info.context)
    return {"type": type(solver).__name__, "members": members}


@dataclass(frozen=True)
class Calibration:
    """The scorer: logistic regression from an offer's evidence to the chance that it is right."""

    weights: Array
    biases: Array  # [fields, 2]: for a value, and for a null

    def chances(self, evidence: Array, is_absent: Array) -> Array:
        """Of [..., fields, evidence]. NaN stands for no evidence, and has no chance."""
        logits = evidence @ self.weights.astype(float) + np.where(is_absent, *self.biases.T[::-1])
        return np.asarray(np.nan_to_num(1 / (1 + np.exp(-np.clip(logits, -20, 20)))))

    def picks(self, offers: list[Offer]) -> list[Pick]:
        return list(map(Pick, offers, self.chances(*as_arrays(offers, len(self.weights))).tolist()))


def as_arrays(offers: list[Offer], width: int) -> tuple[Array, Array]:
    """As float32, which is how evidence is frozen, so that a certificate can be recomputed exactly."""
    evidence = np.array([offer.evidence or [np.nan] * width for offer in offers], np.float32)
    return evidence, np.array([offer.value is None for offer in offers])


@dataclass(frozen=True)
class Rung:
    solver: Annotated[StoredSolver, PlainValidator(_take), PlainSerializer(_put)]
    calibration: Calibration
    thresholds: Thresholds  # of the ladder that ends here


@dataclass(frozen=True)
class Routine:
    fields: tuple[FieldSpec, ...]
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
        return self.fields[0].form == "generated"

    @property
    def has_labels(self) -> bool:
        return self.fields[0].form == "label" and not self.fields[0].place

    @property
    def reads_model(self) -> bool:
        """Whether its first tier is a language model, and not the encoder."""
        return self.generates or self.tagger is not None

    @property
    def models(self) -> list[Fingerprint]:
        """Those of its tiers."""
        return [rung.solver.model for rung in self.rungs if isinstance(rung.solver, ModelSolver)]

    @property
    def outcome(self) -> Outcome:
        serves_values = (self.rungs[-1].thresholds.claims[..., VALUE] < NEVER).any()
        return "UNCERTIFIED" if not self.precision else "ON" if serves_values else "NEEDS MORE"

    def framed(self, task: Task) -> Task:
        return framed(task, self.fields, self.tasks)

    def classified(self, similar: Array) -> list[Offer]:
        if not self.classifier:
            return []
        return self.label_offers(self.classifier.scores(similar), self.memory.oddity(similar))

    def label_offers(self, scores: Array, oddity: float) -> list[Offer]:
        fields = [field for field in self.fields if field.form == "label"]
        parts = np.split(scores, np.cumsum([len(field.labels) for field in fields])[:-1])
        return [label_offer(field.labels, part, oddity) for field, part in zip(fields, parts, strict=True)]

    def in_order(self, labels: list[Offer], spans: list[Offer]) -> list[Offer]:
        chosen, read = iter(labels), iter(spans)
        return [next(read if field.is_span else chosen) for field in self.fields]
