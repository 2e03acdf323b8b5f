"""A routine's file. It is safetensors, so loading runs no code."""

import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from safetensors import SafetensorError

from hive.core.errors import HiveError, brief
from hive.core.files import require_format
from hive.core.records import json_path
from hive.judge.checksum import read_checked, with_checksum
from hive.judge.head import FILE, ROUTINE_FORMAT
from hive.routine.arrays import Array
from hive.routine.drift import Mix
from hive.routine.fields import n_choices, name_of
from hive.routine.ngrams import BITS
from hive.routine.routine import Routine
from hive.routine.solvers import Generator, Reader

SAMPLED, WIDER_MARGIN = 300, 0.2  # for the mix of labels in the second format
MOST_UNUSED = 0.1  # of its rows of weights. A feature that never varied has only zeros


def file_of(path: Path) -> Path:
    return path / FILE if path.is_dir() else path


def to_bytes(routine: Routine) -> bytes:
    tensors: dict[str, Array] = {}
    about = TypeAdapter(Routine).dump_python(routine, mode="json", context=tensors)
    stored = json.dumps({"version": ROUTINE_FORMAT, "routine": about}, ensure_ascii=False)
    return with_checksum(stored, tensors)


def read_routine(path: Path) -> Routine:
    try:
        about, tensors = read_checked(file_of(path))
        if "features" in about:
            raise HiveError(f"{path} is a judge, and no routine. Name it with --gate.")
        if is_old := about["version"] == 2:
            _from_second_format(about["routine"], tensors)
        elif about["version"] != 3:  # the fourth only has more members
            require_format(path, about["version"], ROUTINE_FORMAT)
        routine = TypeAdapter(Routine).validate_python(about["routine"], context=tensors)
        _require_sound(routine)
        if is_old:
            _require_no_gaps(routine)
            memory = replace(routine.memory, mix=_mix_of(routine), is_grouped=_was_grouped(file_of(path)))
            routine = replace(routine, memory=memory)
    except FileNotFoundError:
        way_out = "Give the same `hive learn` again" if path.is_dir() else "`hive learn` makes one"
        raise HiveError(f"there is no finished routine at {path}. {way_out}.") from None
    except (OSError, SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise HiveError(f"{path} is not a routine, or is damaged ({brief(repr(error), 120)})") from None
    return routine


def _from_second_format(routine: dict[str, Any], tensors: dict[str, Array]) -> None:
    """There, a rung's place told its solver, and no label had a threshold of its own."""
    fields = routine["fields"] = routine.pop("slots")
    widest = max(2, *(len(field["labels"]) for field in fields))
    for n, rung in enumerate(routine["rungs"]):
        solver = Generator if n or fields[0]["form"] == "generated" else Reader
        rung["solver"] = {
            "type": solver.__name__,
            "members": {name: rung[name] for name in ("model", "shots")},
        }
        tensors[name := f"choices.{n}"] = np.zeros((n + 1, len(fields), widest))
        rung["thresholds"] = rung["bars"], name


def _require_no_gaps(routine: Routine) -> None:
    """The second format has no checksum, and may be away from its folder. Lost bytes read as zeros."""
    lengths = np.linalg.norm(routine.memory.vectors, axis=1)
    unused = [(~part.weights.any(1)).mean() for part in (routine.classifier, routine.tagger) if part]
    if not np.allclose(lengths, 1, atol=1e-3) or max(unused, default=0) > MOST_UNUSED:
        raise ValueError("some of its weights are lost")


def _mix_of(routine: Routine) -> Mix:
    """From its own vectors. It was fitted on those, so other inputs are guessed a little otherwise."""
    if not routine.classifier:
        return Mix()
    memory, fields = routine.memory, [field for field in routine.fields if field.form == "label"]
    similar = memory.vectors[: min(memory.size, SAMPLED)] @ memory.vectors.T
    scores = np.exp(routine.classifier.sharpness * (similar - 1)) @ routine.classifier.weights
    parts = np.split(scores, np.cumsum([len(field.labels) for field in fields])[:-1], axis=1)
    counts = {
        json_path(field.place): dict(Counter(name_of(field.labels[place]) for place in part.argmax(1)))
        for field, part in zip(fields, parts, strict=True)
    }
    return Mix(counts, WIDER_MARGIN)


def _was_grouped(file: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return bool(json.loads(file.with_name("registration.json").read_bytes())["group"])
    return False


def _require_sound(routine: Routine) -> None:
    fields, vectors = routine.fields, routine.memory.vectors
    shapes: list[Any] = [(vectors.shape[1], routine.encoder.width), (bool(routine.models and fields), True)]
    for n, rung in enumerate(routine.rungs, 1):
        shapes.append((rung.thresholds.claims.shape, (n, len(fields), 2)))
        shapes.append((rung.thresholds.choices.shape, (n, len(fields), n_choices(fields))))
        shapes.append((rung.calibration.biases.shape, (len(fields), 2)))
    n_labels = sum(len(field.labels) for field in fields)
    if routine.classifier:
        shapes.append((routine.classifier.weights.shape, (len(vectors), n_labels)))
        shapes.append((len(routine.classifier.stages) in (0, 2 + bool(routine.head)), True))
    if routine.classifier and (ngrams := routine.classifier.ngrams):
        hashes = ngrams.vocabulary.hashes
        shapes.append(((*ngrams.weights.shape, *ngrams.bias.shape), (1 + len(hashes), n_labels, n_labels)))
        n_hashes, n_columns = (
            int(((hashes >= 0) & (hashes < 2**BITS)).sum()),
            len(routine.memory.reach.shares),
        )
        shapes.append(((hashes.shape, ngrams.vocabulary.holders.shape), ((n_hashes,), (n_hashes,))))
        shapes.append((ngrams.vocabulary.shares.shape, (max(n_columns, 1),)))
    if head := routine.head:
        shapes.append((head.weights.shape, (len(head.layers) * routine.models[0].width, n_labels)))
    if routine.tagger:
        shapes.append((routine.tagger.weights.shape[1], 3 * sum(field.is_span for field in fields)))
    if wrong := [pair for pair in shapes if pair[0] != pair[1]]:
        raise ValueError("it has {} where {} belongs".format(*wrong[0]))
