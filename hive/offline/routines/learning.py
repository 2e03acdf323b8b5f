"""From examples to a routine's folder: read, split, fit, certify, and write."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hive.api import Hive, Spec, build
from hive.checks.schema import as_json_schema
from hive.core import validate
from hive.core.errors import HiveError
from hive.core.files import write_whole
from hive.core.interfaces import Progress
from hive.core.kind import KINDS
from hive.core.settings import DEFAULT_ENCODER, Settings, is_url
from hive.models.embedder import Embedder
from hive.models.store import DEFAULT_MODEL, DEFAULT_READER
from hive.offline import scoring
from hive.offline.certificate import RISK, require_precision
from hive.offline.heads import folder as files
from hive.offline.routines import card, figures
from hive.offline.routines.climbing import Climber
from hive.offline.routines.columns import Columns
from hive.offline.routines.lesson import UNRELATED, Lesson
from hive.offline.routines.models import Models
from hive.offline.routines.reading import label_names, learn_reading
from hive.offline.routines.sorting import Sorted, read_examples
from hive.offline.routines.splitting import mark, split
from hive.offline.routines.work import Work
from hive.routine.opening import PINNED, require_plain
from hive.routine.routine import Routine
from hive.routine.slots import Offer

FEWEST = 4  # distinct examples


def learn(
    examples: Any,
    out: str | os.PathLike[str],
    precision: float | None = None,
    *,
    model: Spec | None = None,
    escalate_to: Spec | Sequence[Spec] | None = (),
    input: str | None = None,
    key: str | Sequence[str] | None = None,
    group: str | None = None,
    kind: str | None = None,
    schema: Any = None,
    progress: Progress | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Learns a routine into the folder `out`, and returns its report. docs/routines.md has the arguments."""
    folder, progress = Path(out).expanduser(), progress or (lambda *_: None)
    if precision is not None:
        require_precision(precision)
    validate.require(kind is None or kind in KINDS, "kind", f"one of {', '.join(KINDS)}", kind)
    require_plain(chosen := build(Settings, "option", **settings))
    validate.require(chosen.routine is None, "routine", "left out when one is learnt", chosen.routine)
    _require_unfinished(folder)
    keys = (key,) if isinstance(key, str) else tuple(key or ())
    for name in (*keys, input or "", group or ""):
        validate.text("a column's name", name)
    read = read_examples(examples, Columns(input, keys), group, kind, schema and as_json_schema(schema))
    parts = split(read.examples, precision)
    if (n := len(set(parts.groups.tolist()))) < FEWEST:
        raise HiveError(f"a routine needs {FEWEST} distinct examples or groups at least, and there are {n}")
    if read.slots[0].form == "generated":
        scoring.require_scorer()

    def fetching(label: str, done: int, total: int) -> None:
        progress(f"{label}, in MB", done // 10**6, total // 10**6)

    with ExitStack() as stack:
        embedder = Embedder(_lasting(chosen.encoder or DEFAULT_ENCODER), chosen.threads, fetching)
        runtime = None
        if specs := _specs(read, model, escalate_to):
            (first, *above), settings["gate"] = map(_lasting, specs), "off"
            runtime = stack.enter_context(Hive(first, above, progress=fetching, **settings)).runtime
        files.register(folder, promised := registration(precision, group))
        work = stack.enter_context(closing(Work(folder, progress)))
        _require_unfinished(folder)  # another may have finished it meanwhile
        stack.enter_context(threadpool_limits(chosen.threads, "blas"))
        models, names = Models(embedder, runtime, work), label_names(read.slots)
        lesson = Lesson(read.examples, parts, models.vectors([example.text for example in read.examples]))
        memory = lesson.memory(embedder.embed(names), embedder.embed(UNRELATED))
        routine = Routine(read.slots, embedder.model.fingerprint(), memory, precision, input=input, keys=keys)
        pinned = {name: getattr(chosen, name) for name in PINNED}
        routine = replace(routine, kinds=read.kinds, shared=read.shared)
        generates = runtime and (routine.generates or len(specs) > any(slot.is_span for slot in read.slots))
        climber, offers = _climbed(
            replace(routine, settings=pinned if generates else {}), lesson, models, progress
        )
        report = _write(folder, climber, lesson, offers, {"registration": promised}, read.left_out)
        work.discard()
    return report


def registration(precision: float | None, group: str | None) -> dict[str, Any]:
    return {"routine": True, "precision": precision, "confidence": 1 - RISK, "group": group}


def _require_unfinished(folder: Path) -> None:
    if (folder / files.REPORT).exists():
        raise HiveError(
            f"{folder} already holds a routine, a head or a run. Use another --out, or delete it."
        )


def _lasting(spec: Spec) -> str:
    """A routine is used from any working directory."""
    name, path = os.fspath(spec), Path(spec).expanduser()
    return str(path.absolute()) if path.exists() else name


def _specs(read: Sorted, model: Spec | None, escalate_to: Any) -> list[Spec]:
    above = (
        list(escalate_to) if isinstance(escalate_to, list | tuple) else [escalate_to] if escalate_to else []
    )
    if read.slots[0].form == "generated":
        return [model or DEFAULT_MODEL, *above]
    if any(slot.is_span for slot in read.slots):
        if is_url(model):
            raise HiveError("fields are read from a local model's states. Give an endpoint to --escalate-to.")
        return [model or DEFAULT_READER, *above]
    if model:
        warnings.warn(f"The encoder reads labels, so {model} is not used. See --escalate-to.", stacklevel=3)
    return above


def _climbed(
    routine: Routine, lesson: Lesson, models: Models, progress: Progress
) -> tuple[Climber, dict[int, list[Offer]]]:
    offers: dict[int, list[Offer]] = {}
    if routine.generates:
        climber = Climber(routine, lesson, models)
    else:
        routine, offers, about = learn_reading(routine, lesson, models, progress)
        climber = Climber(routine, lesson, models)
        climber.about |= about
        climber.add_head(models.ladder.models[0] if routine.tagger else routine.encoder, offers)
    for tier in range(bool(routine.tagger), len(models.runtime.tiers) if models.runtime else 0):
        climber.add_model(tier)
    return climber, offers


def _write(
    folder: Path,
    climber: Climber,
    lesson: Lesson,
    offers: dict[int, list[Offer]],
    report: dict[str, Any],
    left_out: Counter[str],
) -> dict[str, Any]:
    routine, examples, parts = climber.routine, lesson.examples, lesson.split
    frozen_part = climber.held_out if routine.precision else climber.rehearsal
    rehearsal, tested = climber.rehearsal.trials(routine), frozen_part.trials(routine)
    counts = {"n": len(examples), "groups": len(parts.held_out) + len(parts.fair), "train": len(parts.train)}
    first = climber.first_rehearsal
    report = {
        "precision": routine.precision,
        **figures.promised(routine, rehearsal, tested, counts["groups"]),
        "test": (test := figures.measured(routine, tested)),
        "auc": test["auc"],
        "kinds": list(routine.kinds),
        "tiers": [str(rung.model) for rung in routine.rungs],
        "encoder": str(routine.encoder),
        "examples": counts
        | {"hard": sum(examples[row].is_hard for row in parts.train), "left_out": left_out},
        "stored_texts": sum(map(bool, routine.memory.shots)),
        **({"weakest": figures.weakest(routine, examples, offers)} if routine.sorts else {}),
        "suspects": figures.suspects(routine, examples, first.rows, first.trials(routine), offers),
        **climber.about,
        **report,
    }
    frozen = {
        f"{name}.{n}": part
        for n, tier in enumerate(frozen_part.tiers)
        for name, part in tier._asdict().items()
    }
    frozen["fitted_on"] = np.unique(np.array([mark(example.text) for example in examples], np.uint64))
    write_whole(folder / files.CARD, card.card(report))
    write_whole(folder / card.CURVE, card.chart(report))
    return files.seal(folder, routine.to_bytes(), frozen, [], report)
