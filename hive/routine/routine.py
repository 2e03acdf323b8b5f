"""A routine is data: for each rung a solver, a scorer and thresholds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from hive.cascade.ladder import Cascade
from hive.core.errors import HiveError, brief
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Steps
from hive.core.records import Attempt
from hive.core.task import Task
from hive.judge.head import Outcome
from hive.routine.arrays import Array
from hive.routine.calibration import Calibration, Pick
from hive.routine.classifier import Classifier, Head
from hive.routine.drift import Mix
from hive.routine.fields import FieldSpec, Offer
from hive.routine.framing import Tasks, blank_task, framed
from hive.routine.memory import Memory
from hive.routine.policy import NEVER, VALUE, Ruling, Thresholds
from hive.routine.tagger import Tagger


class Reading(NamedTuple):
    """What the n-grams and the encoder have made of one text."""

    labels: list[Offer]  # for each field that has labels
    spans: list[Offer]  # and for each other, if the tagger reads the encoder
    stage: int  # the one that gave them
    scores: Array | None  # only if it is not sure enough, so that the head must go on from them
    similar: Array | None  # to each of the examples, if the text was embedded
    oddity: float
    typicality: float
    doubt: str  # why the text is out of scope, if it is
    drift: str | None  # what has changed in the latest inputs
    ruled: tuple[list[Pick], Ruling] | None  # if the labels are the first rung's offers


class Input(NamedTuple):
    """One task, as a solver is given it."""

    routine: "Routine"
    task: Task
    reading: Reading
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
    def head(self) -> Head | None:
        return self.classifier.head if self.classifier else None

    @cached_property
    def has_disputes(self) -> bool:
        return any(field.disputed for field in self.fields)

    @cached_property
    def generates(self) -> bool:
        return self.fields[0].form == "generated"

    @cached_property
    def has_labels(self) -> bool:
        return self.fields[0].is_choice and not self.fields[0].place

    @cached_property
    def has_lists(self) -> bool:
        return any(field.is_list for field in self.fields)

    @property
    def reads_model(self) -> bool:
        """Whether its first tier is a language model, and not the encoder."""
        return self.generates or bool(self.tagger and not self.tagger.on_encoder) or self.head is not None

    @property
    def models(self) -> list[Fingerprint]:
        """Those of its tiers."""
        return [rung.solver.model for rung in self.rungs if isinstance(rung.solver, ModelSolver)]

    @property
    def outcome(self) -> Outcome:
        serves_values = (self.rungs[-1].thresholds.claims[..., VALUE] < NEVER).any()
        return "UNCERTIFIED" if not self.precision else "ON" if serves_values else "NEEDS MORE"

    def baseline(self) -> dict[str, Any]:
        """What a run is compared with, as JSON. The mix is of the guesses below a head, which a run lacks."""
        return {"examples": len(self.memory.usual), "mix": asdict(Mix() if self.head else self.memory.mix)}

    def framed(self, task: Task) -> Task:
        return framed(task, self._blank, self.tasks)

    @cached_property
    def _blank(self) -> Task | None:
        return None if self.generates else blank_task(self.fields)

    def in_order(self, labels: list[Offer], spans: list[Offer]) -> list[Offer]:
        chosen, read = iter(labels), iter(spans)
        return [next(read if field.is_span else chosen) for field in self.fields]
