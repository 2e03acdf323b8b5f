"""Fits a routine's scope on its training rows, so that inputs of other subjects are not served."""

from typing import Any

import numpy as np

from hive.offline.ranking import Array
from hive.offline.routines.lesson import Lesson
from hive.routine.routine import Routine
from hive.routine.slots import Offer

Offers = dict[int, list[Offer]]  # the reader's, by row. A routine that generates has none


def with_scope(routine: Routine, lesson: Lesson, offers: Offers) -> tuple[Routine, dict[str, Any]]:
    """And what the report says of it."""
    return routine, {}


def in_scope(routine: Routine, lesson: Lesson, rows: Array, offers: Offers) -> Array:
    """As `Watch` would find each, live."""
    memory = routine.memory
    return np.array([memory.likeness(lesson.similar(memory.vectors, row)) for row in rows]) >= memory.floor


def remarks(report: dict[str, Any]) -> list[str]:
    return []
