"""Gives a routine the examples that its tiers are shown. It keeps no other text of theirs."""

import json
from dataclasses import replace

from hive.core.kind import kind_of
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.keys import key_at
from hive.offline.routines.lesson import Lesson
from hive.routine.consulting import MOST_QUOTED
from hive.routine.memory import Shot
from hive.routine.routine import Routine
from hive.routine.slots import assembled, name_of

MOST_SHOT, MOST_STORED = 4000, 10_000_000  # characters


def with_shots(routine: Routine, lesson: Lesson, drafts: dict[int, str]) -> Routine:
    """`drafts` are right answers, by row, to show in place of the keys."""
    if routine.memory.shots:
        return routine
    names = {label_gist(label): name_of(label) for label in routine.slots[0].labels}

    def shot(row: int) -> Shot:
        example = lesson.examples[row]
        if routine.has_labels:
            return Shot(example.text[:MOST_QUOTED], names[label_gist(example.key)])
        if not routine.generates:
            key = assembled(routine.slots, (key_at(slot, example.key) for slot in routine.slots))
            return Shot(example.text, json.dumps(key, ensure_ascii=False))
        task = lesson.task(routine, row)
        found = None if example.key is None else kind_of(task).find(name_of(example.key), task)
        return Shot(task.asked[-1]["content"], drafts.get(row) or (found.framed if found else ""))

    rows = lesson.remembered.tolist()
    most = min(MOST_SHOT, MOST_STORED // len(rows))
    kept = (one if one.answer and len(one.text + one.answer) <= most else None for one in map(shot, rows))
    return replace(routine, memory=replace(routine.memory, shots=tuple(kept)))
