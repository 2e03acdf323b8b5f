"""Where a reply's new statements go among those of a module or a class."""

import ast
from collections.abc import Sequence

from hive.jobs.parts import DEFINITIONS, DOCSTRING, FUNCTIONS, IMPORTS, MAIN, bound_by, key_of, written_by
from hive.kinds.code.solution import names


class Places:
    def __init__(self, lines: Sequence[Sequence[ast.stmt]], reply: Sequence[ast.stmt]) -> None:
        """A line of the scope may hold several statements."""
        self._lines, self._reply = lines, reply
        self._bound = [{name for node in line for name in bound_by(node)} for line in lines]
        opens = (isinstance(line[0], IMPORTS) or key_of(line[0]) == DOCSTRING for line in lines)
        self._defined = [set() if isinstance(node, IMPORTS) else bound_by(node) for node in reply]
        self._opening = self._last = [*opens, False].index(False)

    def take(self, n: int) -> int:
        """How many lines stay below the reply's nth statement. All but imports keep the reply's order."""
        node = self._reply[n]
        if isinstance(node, ast.ImportFrom) and node.module == "__future__":
            at = int(key_of(self._lines[0][0]) == DOCSTRING)
        elif isinstance(node, IMPORTS):
            at = max(self._opening, self._below_its_needs(node))
        else:
            at = self._last = max(self._last, self._below_its_needs(node), self._above_its_users(n))
        return len(self._lines) - at

    def _below_its_needs(self, node: ast.stmt) -> int:
        """The first place below the lines that it reads or overrides, or that fill the same variable."""
        if isinstance(node, FUNCTIONS):
            needs = {name for part in (node.args, *node.decorator_list) for name in names(part)}
            needs |= set() if node.decorator_list else {node.name}
        else:
            needs = names(node) | {name for name in bound_by(node) if not isinstance(node, ast.Import)}
        fills = _filled(node)
        earlier = (
            n for n, line in enumerate(self._lines) if self._bound[n] & needs or _filled(line[-1]) & fills
        )
        return max(earlier, default=-1) + 1

    def _above_its_users(self, n: int) -> int:
        """The first line that comes later in the reply too, or that uses the reply's code on import."""
        following, everything = {MAIN}.union(*self._defined[n:]), set[str]().union(*self._defined)
        for at in range(self._opening, len(self._lines)):
            run = (node for node in self._lines[at] if not isinstance(node, DEFINITIONS))
            if self._bound[at] & following or any(names(node) & everything for node in run):
                return at
        return len(self._lines)


def _filled(node: ast.stmt) -> set[str]:
    return set() if isinstance(node, DEFINITIONS) else written_by(node) - bound_by(node)
