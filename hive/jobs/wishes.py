"""Which of a reply's changes the objective asks for, as far as its words tell."""

import re
from collections.abc import Sequence

from hive.jobs.changes import Change
from hive.jobs.parts import parts
from hive.jobs.paths import PATH


class Wishes:
    def __init__(self, goal: str, tests: str, users_code: str) -> None:
        """`users_code` is the file as the job found it."""
        self.text = f"{goal}\n{tests}"
        self.in_goal, self._named = _words(goal), _words(self.text)
        self._users = _words(users_code) if parts(users_code) else set()

    def split(self, changes: Sequence[Change]) -> tuple[list[Change], list[Change]]:
        """Those to make in any case, and those to make only if the tests need them, least likely first."""
        wanted = [change for change in changes if self._is_wanted(change)]
        offered = [change for change in changes if change not in wanted and not self._is_barred(change)]
        return wanted, sorted(offered, key=lambda change: (change.verb == "rewrite", self._names(change)))

    def guessed(self, changes: Sequence[Change]) -> list[Change]:
        """With no tests to ask: those that the objective names. If it names none, all but the details."""
        if not self._users:
            return list(changes)
        changes = [change for change in changes if change.verb != "drop"]
        named = [change for change in changes if self._names(change) and change.verb != "import"]
        functions = [change for change in changes if change.verb == "add" and change.is_definition]
        guesses = [change for change in changes if change.verb != "adjust" and change.path[-1]]
        likeliest = sorted(named + functions if named else guesses, key=self._n_named)
        return list({(change.source, change.path[-1]): change for change in likeliest}.values())

    def _is_wanted(self, change: Change) -> bool:
        if change.verb not in ("add", "import"):
            return False
        return not self._users or (change.verb == "add" and self._names(change))

    def _is_barred(self, change: Change) -> bool:
        """Tests may well pass more easily without a user's decorator or base, so they cannot decide that."""
        name = change.path[-1]
        return change.verb == "drop" and name in self._users | {""} and name not in self.in_goal

    def _names(self, change: Change) -> bool:
        return change.path[-1] in self._named

    def _n_named(self, change: Change) -> int:
        return sum(name in self._named for name in change.path)


def _words(text: str) -> set[str]:
    """`main.py` does not ask for a `main`."""
    return set(re.findall(r"\w+", PATH.sub("", text)))
