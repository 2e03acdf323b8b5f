"""Which inputs a routine's examples speak for. No rung serves any other."""

from hive.routine.arrays import Array
from hive.routine.routine import Routine

UNLIKE = "the input is unlike every example"


class Watch:
    """Sees each input of one opened routine in turn."""

    def __init__(self, routine: Routine) -> None:
        self._memory = routine.memory

    def doubt(self, similar: Array) -> str:
        """Why this input is not served, or nothing."""
        return UNLIKE if self._memory.likeness(similar) < self._memory.floor else ""
