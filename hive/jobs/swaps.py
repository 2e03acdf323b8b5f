"""Replaces a file's import with the reply's, if both bind one name or the file's names something missing."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

import libcst as cst

from hive.jobs.changes import Change
from hive.jobs.grafts import DEFAULT
from hive.jobs.parts import used_by
from hive.jobs.source import meaning, text_for


def swaps(ours: cst.Module, theirs: cst.Module, missing: Collection[str]) -> Iterator[Change]:
    """A `missing` name that the reply does not replace goes, if the file never uses it."""
    offered = {_bound(alias): (new, alias) for _, new in _imports(theirs) for alias in new.names}
    lines = list(_imports(ours))
    present = {_bound(alias) for _, old in lines for alias in old.names}
    for line, old in lines:
        going, coming = set[str](), dict[str, tuple[Any, Any]]()
        for alias in old.names:
            name = _bound(alias)
            if name in offered:
                is_same = _origin(*offered[name]) == _origin(old, alias)
                heirs = {} if is_same else {name: offered[name]}
            else:
                kin = (key for key, (new, _) in offered.items() if _module(new) == _module(old))
                heirs = {key: offered[key] for key in kin if name in missing and key not in present}
            if heirs or (name in missing and not any(name in used_by(meaning(kept)) for kept in ours.body)):
                going.add(name)
                coming |= heirs
        if going:
            graft = partial(_swapped, going, list(coming.values()))
            yield Change("swap", (" ".join(sorted(going)),), line, line, graft, gives=coming.keys() - going)


def _imports(module: cst.Module) -> Iterator[tuple[cst.SimpleStatementLine, Any]]:
    for line in module.body:
        match line:
            case cst.SimpleStatementLine(body=[cst.Import() | cst.ImportFrom() as found]):
                yield from [(line, found)] if isinstance(found.names, Sequence) else []


def _bound(alias: cst.ImportAlias) -> str:
    return alias.evaluated_alias or alias.evaluated_name


def _module(statement: Any) -> str:
    parts = (*getattr(statement, "relative", ()), getattr(statement, "module", None))
    return "".join(text_for(part).strip() for part in parts if part)


def _origin(statement: Any, alias: cst.ImportAlias) -> tuple[str, str]:
    return _module(statement), alias.evaluated_name


def _swapped(going: set[str], coming: list[tuple[Any, Any]], line: Any) -> cst.FlattenSentinel[Any]:
    """The line's comments stay with the first of the lines that it becomes."""
    [old] = line.body
    staying = [alias for alias in old.names if _bound(alias) not in going]
    staying += [alias for new, alias in coming if _module(new) == _module(old)]
    imports = [_with_names(old, staying)] if staying else []
    imports += [_with_names(new, [alias]) for new, alias in coming if _module(new) != _module(old)]
    first = [line.with_changes(body=[statement]) for statement in imports[:1]]
    return cst.FlattenSentinel([*first, *(cst.SimpleStatementLine([statement]) for statement in imports[1:])])


def _with_names(statement: Any, names: list[Any]) -> Any:
    last = names[-1] if getattr(statement, "lpar", None) else names[-1].with_changes(comma=DEFAULT)
    return statement.with_changes(names=[*names[:-1], last])
