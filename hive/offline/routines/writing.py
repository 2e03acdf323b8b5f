"""Makes a routine's report, and writes its folder."""

from pathlib import Path
from typing import Any

import numpy as np

from hive.core.files import write_whole
from hive.offline.heads import folder as files
from hive.offline.routines import card, figures
from hive.offline.routines.climbing import Climber, Part
from hive.offline.routines.lesson import Lesson
from hive.offline.routines.splitting import mark
from hive.routine.slots import Offer

Report = dict[str, Any]


def report_of(climber: Climber, lesson: Lesson, offers: dict[int, list[Offer]]) -> Report:
    """`offers` are those of the head, if the first tier is one."""
    routine, examples, split = climber.routine, lesson.examples, lesson.split
    tested, first = _tested(climber).trials(routine), climber.first_rehearsal
    n_groups, n_hard = (
        len(split.held_out) + len(split.fair),
        sum(examples[row].is_hard for row in split.train),
    )
    report = {
        "precision": routine.precision,
        **figures.promised(routine, climber.independent, tested, n_groups),
        "test": (test := figures.measured(routine, tested)),
        "auc": test["auc"],
        "kinds": list(routine.tasks.kinds),
        "tiers": [str(rung.model) for rung in routine.rungs],
        "encoder": str(routine.encoder),
        "examples": {"n": len(examples), "groups": n_groups, "train": len(split.train), "hard": n_hard},
        "stored_texts": sum(map(bool, routine.memory.shots)),
        "suspects": figures.suspects(routine, examples, first.rows, first.trials(routine), offers),
    }
    return report | ({"weakest": figures.weakest(routine, examples, offers)} if routine.has_labels else {})


def write_folder(folder: Path, climber: Climber, lesson: Lesson, report: Report) -> Report:
    tiers = enumerate(_tested(climber).tiers)
    frozen = {f"{name}.{n}": part for n, tier in tiers for name, part in tier._asdict().items()}
    frozen["fitted_on"] = np.unique(np.array([mark(example.text) for example in lesson.examples], np.uint64))
    write_whole(folder / files.CARD, card.card(report))
    write_whole(folder / card.CURVE, card.chart(report))
    return files.seal(folder, climber.routine.to_bytes(), frozen, [], report)


def _tested(climber: Climber) -> Part:
    return climber.held_out if climber.routine.precision else climber.rehearsal
