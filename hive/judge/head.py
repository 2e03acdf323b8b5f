"""A head: a logistic readout, and what it is bound to. Its file is safetensors, so loading runs no code."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors import SafetensorError
from safetensors.numpy import save

from hive._native import ffi, lib
from hive.core import validate
from hive.core.errors import HiveError, brief
from hive.core.files import require_format
from hive.core.fingerprint import Fingerprint
from hive.core.kind import KINDS
from hive.core.messages import as_messages
from hive.judge.checksum import Tensors, read_checked, with_checksum
from hive.judge.features import LOGPROB, LOGPROB_WIDTH, TRACED, layers_of, place_of
from hive.judge.prompts import JudgePrompt

FORMAT = 1  # of every file in a head's folder
ROUTINE_FORMAT = 4  # but for the head's own file, where that is a routine's
FILE = "head.safetensors"
TOOLS = "tools"  # the one kind that is composed, and that a head reads

Outcome = Literal["ON", "OFF", "NEEDS MORE", "UNCERTIFIED"]


@dataclass(frozen=True)
class Binding:
    """Where a head's features come from. With neither model, it only reads arrays."""

    writer: Fingerprint | None = None  # whose drafts it reads; None stands for any model's
    judge: Fingerprint | None = None  # the model that reads `prompt`, and any model's answers
    prompt: JudgePrompt | None = None
    kinds: dict[str, str] = field(default_factory=dict)  # with the words that asked for each; none is all

    @property
    def reader(self) -> Fingerprint | None:
        """The model that a ladder must have."""
        return self.writer or self.judge

    @property
    def is_bare(self) -> bool:
        """Whether its answers were asked for by a kind's shortcut."""
        return any(self.kinds.get(name, "") == kind.bare_instruction for name, kind in KINDS.items())

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Binding":
        writer, judge = (stored[role] and Fingerprint(**stored[role]) for role in ("writer", "judge"))
        if prompt := stored["prompt"]:
            as_messages(prompt["template"])
            prompt = JudgePrompt(**{**prompt, "depths": tuple(prompt["depths"])})
        return cls(writer, judge, prompt, dict(stored["kinds"]))


@dataclass(frozen=True)
class Upper:
    """A tier to escalate to, as measured on the head's own tasks."""

    model: Fingerprint
    accuracy: float
    cost: float  # its time for a draft, over the lower tier's


@dataclass(frozen=True, eq=False)
class Head:
    features: tuple[str, ...]
    weights: NDArray[np.float64] = field(repr=False)  # with scaling and calibration folded in
    bias: float
    threshold: float  # a lower probability is flagged
    outcome: Outcome
    binding: Binding = field(default_factory=Binding, repr=False)
    uppers: tuple[Upper, ...] = field(default=(), repr=False)
    offered: tuple[str, ...] = field(default=(), repr=False)  # the features that its own were chosen from
    precision: float | None = None  # promised of what it lets through, so what it flags is withheld

    @property
    def places(self) -> set[str]:
        return {place_of(name) for name in self.features}

    @property
    def forecasts(self) -> bool:
        return self.places == {"question"}

    @property
    def decides(self) -> bool:
        """Whether its chance is that one of the task's tools fits, and not that an answer is right."""
        return TOOLS in self.binding.kinds

    @property
    def skips(self) -> bool:
        """Whether all that it can do is send a question past its tier."""
        return self.forecasts and not self.decides

    def bar(self, upper: Upper, lambda_: float) -> float:
        """The probability below which to escalate, by Chow's rule. A forecast also saves the lower draft."""
        return upper.accuracy - lambda_ * (upper.cost - self.forecasts)

    def predict(self, states: ArrayLike) -> NDArray[np.float64]:
        """The probability for each row. A row holds the head's features, or all that it was offered."""
        rows, size = np.asarray(states, np.float32), len(self.weights)
        if rows.ndim == 3 and rows.shape[1] == len(self.offered):
            rows = rows[:, [self.offered.index(name) for name in self.features]]
        rows = np.ascontiguousarray(rows)
        fits = rows.ndim > 1 and np.prod(rows.shape[1:]) == size
        validate.require(bool(fits), "the shape of the states", f"[n, {size}]", list(rows.shape))
        validate.require(bool(np.isfinite(rows).all()), "every state", "finite", "NaN or infinity")
        weights = ffi.from_buffer("double[]", self.weights)
        return np.array(
            [lib.hive_readout(ffi.from_buffer("float[]", row), weights, size, self.bias) for row in rows]
        )

    def to_bytes(self) -> bytes:
        return with_checksum(*self._stored())

    def sha256(self) -> str:
        """Stored runs know a head by this, so it is the hash of a file as the first release wrote it."""
        about, tensors = self._stored()
        return hashlib.sha256(save(tensors, {"hive": about})).hexdigest()

    def _stored(self) -> tuple[str, Tensors]:
        about = {"version": FORMAT, **asdict(self)}
        if self.precision is None:
            del about["precision"]
        tensors = {"weights": about.pop("weights"), "bias": np.array([about.pop("bias")])}
        return json.dumps(about), tensors


def read_head(path: Path) -> Head:
    """Reads a head from its folder, or from the file in it."""
    path = path / FILE if path.is_dir() else path
    if path.suffix.lower() in (".json", ".npz"):
        raise HiveError(
            f"{path} is not a judge in hive's format. `hive heads import` converts the published formats."
        )
    try:
        about, tensors = read_checked(path)
        if "routine" in about:
            raise HiveError(f"{path.parent} is a routine, which judges no drafts. Name it with --routine.")
        require_format(path, about["version"], FORMAT)
        head = Head(
            tuple(about["features"]),
            tensors["weights"].astype(np.float64).ravel(),
            float(tensors["bias"].item()),
            float(about["threshold"]),
            about["outcome"],
            Binding.from_dict(about["binding"]),
            tuple(
                Upper(Fingerprint(**upper["model"]), float(upper["accuracy"]), float(upper["cost"]))
                for upper in about["uppers"]
            ),
            tuple(about["offered"]),
            about.get("precision") and float(about["precision"]),
        )
        require_sound(head)
    except FileNotFoundError:
        raise HiveError(f"there is no judge at {path}. `hive heads fit` makes one.") from None
    except (OSError, SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise HiveError(f"{path} is not a judge, or is damaged ({brief(repr(error), 120)})") from None
    return head


def require_sound(head: Head) -> None:
    """Raises ValueError unless the head can be computed from the models that it is bound to."""
    if not np.isfinite([*head.weights, head.bias, head.threshold]).all():
        raise ValueError("its weights are not all finite")
    after_writing = head.places <= {"judge", LOGPROB, *TRACED}
    if not head.features or not (after_writing or head.forecasts):
        raise ValueError(f"it cannot read {', '.join(head.features) or 'nothing'}")
    if head.decides and not (head.forecasts and len(head.binding.kinds) == 1):
        raise ValueError("a judge of whether a tool fits reads only the question, and no other kind of task")
    writer, judge = head.binding.writer, head.binding.judge
    if not (writer or judge):
        return
    size = 0
    for name in head.features:
        model = (head.binding.prompt and judge) if place_of(name) == "judge" else writer or judge
        if not model:
            raise ValueError(f"it names no model or prompt for {name}")
        for layer in layers_of([name], ("question", "judge", *TRACED)):
            if layer != "final" and not 0 <= layer < model.n_layers:
                raise ValueError(f"it reads layer {layer}, and {model} has {model.n_layers}")
        size += LOGPROB_WIDTH if name == LOGPROB else model.width
    if size != len(head.weights):
        raise ValueError(f"it has {len(head.weights)} weights, and {judge or writer} gives it {size} numbers")
