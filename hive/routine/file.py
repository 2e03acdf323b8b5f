"""A routine's file. It is safetensors, so loading runs no code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from hive.core.errors import HiveError, brief
from hive.core.files import require_format
from hive.judge.head import FILE, ROUTINE_FORMAT
from hive.routine.arrays import Array
from hive.routine.routine import Routine
from hive.routine.slots import n_choices
from hive.routine.solvers import Generator, Reader


def file_of(path: Path) -> Path:
    return path / FILE if path.is_dir() else path


def to_bytes(routine: Routine) -> bytes:
    tensors: dict[str, Array] = {}
    about = TypeAdapter(Routine).dump_python(routine, mode="json", context=tensors)
    stored = json.dumps({"version": ROUTINE_FORMAT, "routine": about}, ensure_ascii=False)
    return save(tensors, {"hive": stored})


def read_routine(path: Path) -> Routine:
    try:
        with safe_open(file_of(path), "np") as file:
            about = json.loads((file.metadata() or {})["hive"])
            if "features" in about:
                raise HiveError(f"{path} is a head that judges drafts, and no routine. Name it with --gate.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118  (it is no dict)
        if about["version"] == 2:
            _from_second_format(about["routine"], tensors)
        else:
            require_format(path, about["version"], ROUTINE_FORMAT)
        routine = TypeAdapter(Routine).validate_python(about["routine"], context=tensors)
        _require_sound(routine)
    except FileNotFoundError:
        way_out = "Give the same `hive learn` again" if path.is_dir() else "`hive learn` makes one"
        raise HiveError(f"there is no finished routine at {path}. {way_out}.") from None
    except (OSError, SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise HiveError(f"{path} is not a routine, or is damaged ({brief(repr(error), 120)})") from None
    return routine


def _from_second_format(routine: dict[str, Any], tensors: dict[str, Array]) -> None:
    """There, a rung's place told its solver, and no label had a threshold of its own."""
    slots = routine["slots"]
    widest = max(2, *(len(slot["labels"]) for slot in slots))
    for n, rung in enumerate(routine["rungs"]):
        solver = Generator if n or slots[0]["form"] == "generated" else Reader
        rung["solver"] = {
            "type": solver.__name__,
            "members": {name: rung[name] for name in ("model", "shots")},
        }
        tensors[name := f"choices.{n}"] = np.zeros((n + 1, len(slots), widest))
        rung["thresholds"] = rung["bars"], name


def _require_sound(routine: Routine) -> None:
    slots, vectors = routine.slots, routine.memory.vectors
    shapes: list[Any] = [(vectors.shape[1], routine.encoder.width), (bool(routine.models and slots), True)]
    for n, rung in enumerate(routine.rungs, 1):
        shapes.append((rung.thresholds.claims.shape, (n, len(slots), 2)))
        shapes.append((rung.thresholds.choices.shape, (n, len(slots), n_choices(slots))))
        shapes.append((rung.calibration.biases.shape, (len(slots), 2)))
    if routine.classifier:
        shapes.append((routine.classifier.weights.shape, (len(vectors), sum(len(s.labels) for s in slots))))
    if routine.tagger:
        shapes.append((routine.tagger.weights.shape[1], 3 * sum(slot.is_span for slot in slots)))
    if wrong := [pair for pair in shapes if pair[0] != pair[1]]:
        raise ValueError("it has {} where {} belongs".format(*wrong[0]))
