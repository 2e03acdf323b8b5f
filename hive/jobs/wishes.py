"""Which of a reply's changes are made although no test needs them, and which requests were left undone."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence

from hive.jobs.changes import Change
from hive.jobs.parts import DEFINITIONS, DOCSTRING, bound_by, key_of, parts, used_by
from hive.jobs.source import meaning
from hive.jobs.wording import Wording, words
from hive.kinds.code.solution import BUILTINS

# The verbs, from the least to the most likely to be needed by the tests.
LIKELIHOOD = ("remove", "drop", "swap", "adjust", "import", "add", "rewrite")


class Wishes:
    def __init__(self, goal: str, tests: str, users_code: str) -> None:
        """`users_code` is the file as the job found it."""
        self.wording, self.tested = Wording(goal), words(tests)
        self._users_code, self.is_users = users_code, bool(parts(users_code))

    def split(self, changes: Sequence[Change]) -> tuple[list[Change], list[Change]]:
        """The changes to make in any case, and those to make only if tests need them, least likely first."""
        wanted = [change for change in changes if not self.is_users and change.verb in ("add", "import")]

        def likelihood(change: Change) -> tuple[int, bool]:
            # A new source for an imported name is better put in place of the old one than below it.
            verb = "rewrite" if change.verb == "swap" and not change.gives else change.verb
            return LIKELIHOOD.index(verb), _is_among(change, self.wording.mentioned | self.tested)

        return wanted, sorted((change for change in changes if change not in wanted), key=likelihood)

    def untested(self, changes: Sequence[Change], taken: Sequence[Change]) -> list[Change]:
        """The changes that the objective asks for, to names that no test mentions."""
        n_places = Counter(change.source for change in changes if change.verb == "rewrite")
        asked = [
            change
            for change in changes
            if change.verb in ("add", "rewrite") and n_places[change.source] <= 1
            if _is_among(change, self.wording.asked - self.tested)
        ]
        return [*asked, *self._docstrings(changes, [*taken, *asked])]

    def guessed(self, changes: Sequence[Change], missing: set[str]) -> list[Change]:
        """Without tests: the changes that the objective names, or else all additions and rewrites."""
        if not self.is_users:
            return [change for change in changes if change.verb != "swap"]
        wording = self.wording
        swaps = [change for change in changes if change.verb == "swap" and _is_among(change, missing)]
        barred = missing | wording.forbidden
        changes = [change for change in changes if change.verb not in ("remove", "drop", "swap")]
        changes = [change for change in changes if not _is_among(change, barred)]
        edits = [change for change in changes if change.verb != "import" and not change.is_docstring]
        named = [change for change in edits if _is_among(change, wording.asked)] or [
            change for change in edits if change.verb != "add" and _is_among(change, wording.mentioned)
        ]
        functions = [change for change in changes if change.verb == "add" and change.is_definition]
        guesses = [change for change in changes if change.verb != "adjust" and change.path[-1]]
        likeliest = sorted(named + functions if named else guesses, key=self._n_mentioned)
        taken = list({(change.source, change.path[-1]): change for change in likeliest}.values())
        return [*swaps, *taken, *self._docstrings(changes, named)]

    def removals(self, changes: Sequence[Change]) -> Iterator[tuple[str, list[Change]]]:
        """Each name that has to go, with its removal and the reply's new versions of what uses it."""
        for name in sorted(self.wording.surely_unwanted):
            removal = [change for change in changes if change.verb == "remove" and change.path == (name,)]
            rewrites = [change for change in changes if change.verb == "rewrite"]
            users = (change for change in rewrites if name in used_by(meaning(change.target)))
            if removal:
                allowed = [user for user in users if not _is_among(user, self.wording.forbidden)]
                yield name, removal + allowed

    def undone(self, code: str) -> list[str]:
        """What the objective asks for that is in `code` as it was, or is still not there."""
        before, after = _versions(self._users_code), _versions(code)
        calls = {name for name in self.wording.asked - BUILTINS if f"{name}(" in self.wording.affirmed}
        names = (self.wording.asked & before.keys()) | (calls - self.tested)
        if self._users_code != code:  # else no test needed anything, and so they do not speak for it
            names -= self.tested - self.wording.unwanted
        undone = sorted(name for name in names if before.get(name) == after.get(name))
        lacks_docstring = self.wording.wants_docstrings and before.get(DOCSTRING) == after.get(DOCSTRING)
        return undone + ["a docstring"] * lacks_docstring

    def _docstrings(self, changes: Sequence[Change], taken: Sequence[Change]) -> list[Change]:
        """If docstrings are asked for: those of the definitions being edited, or else all of them."""
        offered = [change for change in changes if change.is_docstring and self.wording.wants_docstrings]
        offered = [change for change in offered if self.wording.forbidden.isdisjoint(change.path)]
        edited = {change.path[-1] for change in taken} | self.wording.asked
        own = [change for change in offered if edited.intersection(change.path[:-1])]
        return own or offered

    def _n_mentioned(self, change: Change) -> int:
        return sum(name in self.wording.mentioned for name in change.path)


def _is_among(change: Change, names: set[str]) -> bool:
    return not names.isdisjoint(change.path[-1].split())


def _versions(code: str) -> dict[str, list[str]]:
    """The AST dumps of each top-level name and class member. Docstrings are all under `__doc__`."""
    found: dict[str, list[str]] = {}
    nodes = [part.node for part in parts(code)]
    for node in nodes:  # the loop appends to this list
        for name in bound_by(node):
            found.setdefault(name, []).append(ast.dump(node))
        if isinstance(node, DEFINITIONS):
            is_class = isinstance(node, ast.ClassDef)
            nodes += (inner for inner in node.body if is_class or key_of(inner) == DOCSTRING)
    return found
