"""Takes a definition out of a file. The objective must ask for that, and the reply must omit it."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import dropwhile
from typing import Any

import libcst as cst

from hive.jobs import grafts
from hive.jobs.changes import Change
from hive.jobs.grafts import Scope, lines_of
from hive.jobs.parts import key_of
from hive.jobs.source import meaning


def removals(ours: cst.Module, theirs: cst.Module, unwanted: Collection[str]) -> Iterator[Change]:
    restated = {_name(line) for scope in _scopes(theirs) for line in lines_of(scope)}
    for name in sorted({*unwanted} - restated):
        homes = [scope for scope in _scopes(ours) if name in map(_name, lines_of(scope))]
        if len(homes) == 1:
            yield Change("remove", (name,), homes[0], homes[0], partial(_without, name))


def _scopes(module: cst.Module) -> list[Scope]:
    return [module, *(line for line in module.body if isinstance(line, cst.ClassDef))]


def _name(line: Any) -> str:
    return "" if isinstance(line, cst.SimpleStatementLine) and line.body[1:] else key_of(meaning(line))


def _without(name: str, scope: Scope) -> Scope:
    """The comments right above it go with it. Those above a blank line pass to the next statement."""
    lines: list[Any] = []
    passed_on: list[cst.EmptyLine] = []
    for line in lines_of(scope):
        above = [*passed_on, *line.leading_lines]
        if _name(line) == name:
            passed_on = _up_to_the_last(_up_to_the_last(above, is_comment=False), is_comment=True)
        else:
            if not lines and line is not lines_of(scope)[0]:  # it has become the first
                above = list(dropwhile(lambda empty: not empty.comment, above))
            lines, passed_on = [*lines, line.with_changes(leading_lines=above)], []
    if isinstance(scope, cst.Module):
        return scope.with_changes(body=lines, footer=[*passed_on, *scope.footer])
    return grafts.with_lines(scope, lines)


def _up_to_the_last(lines: list[cst.EmptyLine], *, is_comment: bool) -> list[cst.EmptyLine]:
    end = max((n + 1 for n, line in enumerate(lines) if bool(line.comment) == is_comment), default=0)
    return lines[:end]
