"""Makes a routine's report, and writes its folder."""

from pathlib import Path

import numpy as np

from hive.offline.learner import folder as files
from hive.offline.learner.card import Report
from hive.offline.learner.certificate import RISK
from hive.offline.learner.certifying import RISK_ABOVE
from hive.offline.routines import card, figures
from hive.offline.routines.climbing import Climber
from hive.routine.file import to_bytes


def report_of(climber: Climber) -> Report:
    routine, examples, split = climber.routine, climber.lesson.examples, climber.lesson.split
    tested, n_groups = climber.trials().where(climber.is_tested), len(split.held_out) + len(split.fair)
    n_hard = sum(examples[row].is_hard for row in split.train)
    recomputable = figures.recomputable(routine, tested)
    return {
        "precision": routine.precision,
        "confidence": round(1 - RISK - RISK_ABOVE * (len(routine.rungs) - 1), 4),
        **figures.promised(climber, n_groups),
        **recomputable,
        "auc": recomputable["test"]["auc"],
        "costs": [cost._asdict() for cost in climber.costs],
        "kinds": list(routine.tasks.kinds),
        "tiers": list(map(str, routine.models)),
        "encoder": str(routine.encoder),
        "examples": {"n": len(examples), "groups": n_groups, "train": len(split.train), "hard": n_hard},
        "disputed": len(frozenset().union(*(slot.disputed for slot in routine.slots))),
        "stored_texts": sum(map(bool, routine.memory.shots)),
    }


def write_folder(folder: Path, climber: Climber, report: Report) -> Report:
    rungs = enumerate(offered.where(climber.is_tested) for offered in climber.offered)
    frozen = {f"{name}.{n}": part for n, offered in rungs for name, part in offered._asdict().items()}
    frozen["keys"] = climber.trials().keys[climber.is_tested]
    frozen["fitted_on"] = np.unique(climber.lesson.split.marks)
    shown = {files.CARD: card.card(report), card.CURVE: card.chart(report)}
    return files.seal(folder, to_bytes(climber.routine), frozen, report, shown)
