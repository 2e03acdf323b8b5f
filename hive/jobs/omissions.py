"""What a rewrite leaves out of a function or a dict: parameters, `async`, attributes and entries.

`restored` puts them back into the rewrite, and `drops` offers to remove each one separately.
"""

import ast
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import libcst as cst
from libcst import matchers

from hive.jobs import grafts, layout
from hive.jobs.grafts import DEFAULT, ELISION, GROUPS, lines_of, parameters_of, receiver
from hive.jobs.source import Uneditable, meaning, meanings, text_for

Drops = Iterator[tuple[str, Callable[[Any], Any]]]

DOTS = (matchers.Expr | matchers.Element)(value=matchers.Ellipsis())


def refuse_elision(new: Any, old: Any, name: str) -> None:
    """Refuses a rewrite with a new `...` or `# existing code`, since the lines that it means are unknown."""
    if marks := _elisions(new) - _elisions(old):
        raise Uneditable(f"leaves out part of {name} (`{min(marks)[:60]}`). Write all of it")


def _elisions(node: Any) -> set[str]:
    inside = node.with_changes(leading_lines=()) if hasattr(node, "leading_lines") else node
    comments = map(text_for, matchers.findall(inside, matchers.Comment()))
    return {*filter(ELISION.search, comments), *("..." for _ in matchers.findall(inside, DOTS))}


def restored(new: Any, old: Any) -> Any:
    if isinstance(new, cst.FunctionDef):
        new = new.with_changes(asynchronous=new.asynchronous or old.asynchronous)
        return _with_attributes(_with_parameters(new, old), old)
    if isinstance(new, cst.Assign | cst.AnnAssign):
        return new.with_changes(value=_with_entries(new.value, old.value))
    return new


def drops(new: Any, old: Any) -> Drops:
    """The name of each thing that `restored` puts back, and a graft that takes it out."""
    if isinstance(new, cst.FunctionDef):
        if old.asynchronous and not new.asynchronous:
            yield "async", lambda node: node.with_changes(asynchronous=None)
        yield from ((name, partial(_without_parameter, name)) for name in _lost_parameters(new, old))
        yield from ((name, partial(_without_attribute, name)) for name in sorted(_lost_attributes(new, old)))
    elif isinstance(new, cst.Assign | cst.AnnAssign):
        yield from ((keys[-1], partial(_without_entry, keys)) for keys in _lost_entries(new.value, old.value))


def _renamed(new: cst.FunctionDef, old: cst.FunctionDef) -> dict[str, str]:
    """Old name to new, for each required parameter, `*args` or `**options` that the reply renames."""
    ours, theirs = parameters_of(old), parameters_of(new)
    required = [[p for p in params.values() if not p.default and not p.star] for params in (ours, theirs)]
    stars = [(p, q) for p in ours.values() for q in theirs.values() if p.star and p.star == q.star]
    pairs = ((p.name.value, q.name.value) for p, q in [*zip(*required, strict=False), *stars])
    return {before: after for before, after in pairs if before not in theirs and after not in ours}


def _lost_parameters(new: cst.FunctionDef, old: cst.FunctionDef) -> list[str]:
    present = {receiver(old), *_renamed(new, old), *parameters_of(new)}
    return [name for name in parameters_of(old) if name not in present]


def _groups(node: cst.FunctionDef) -> dict[str, list[cst.Param]]:
    found = {group: getattr(node.params, group) for group in GROUPS}
    listed = {group: held if isinstance(held, list | tuple) else [held] for group, held in found.items()}
    return {group: [p for p in held if isinstance(p, cst.Param)] for group, held in listed.items()}


def _with_groups(node: cst.FunctionDef, groups: dict[str, list[cst.Param]]) -> cst.FunctionDef:
    bare = {"comma": DEFAULT, "whitespace_after_param": cst.SimpleWhitespace("")}
    held: dict[str, Any] = {group: [p.with_changes(**bare) for p in groups[group]] for group in GROUPS}
    held["params"].sort(key=lambda param: bool(param.default))
    held["star_arg"] = next(iter(held["star_arg"]), cst.ParamStar() if held["kwonly_params"] else DEFAULT)
    held["star_kwarg"] = next(iter(held["star_kwarg"]), None)
    try:
        return node.with_changes(params=cst.Parameters(**held))
    except cst.CSTValidationError:
        raise Uneditable(f"leaves out parameters of {node.name.value}. Write all of them") from None


def _with_parameters(new: cst.FunctionDef, old: cst.FunctionDef) -> cst.FunctionDef:
    """Puts omitted parameters back. All keep the file's order, since callers depend on it."""
    if not (lost := _lost_parameters(new, old)):
        return new
    theirs, renamed = parameters_of(new), _renamed(new, old)
    groups: dict[str, list[cst.Param]] = {group: [] for group in GROUPS}
    for group, params in _groups(old).items():
        for param in params:
            name = param.name.value
            if found := param if name in lost else theirs.pop(renamed.get(name, name), None):
                default = found.default or param.default
                groups[group].append(found.with_changes(default=default, star=param.star))
    for group, params in _groups(new).items():
        for param in (param for param in params if param.name.value in theirs):
            groups[group].insert(0 if param.name.value == receiver(new) else len(groups[group]), param)
    return _with_groups(new, groups)


def _without_parameter(name: str, node: cst.FunctionDef) -> cst.FunctionDef:
    groups = {group: [p for p in held if p.name.value != name] for group, held in _groups(node).items()}
    return _with_groups(node, groups)


def _attributes(line: cst.CSTNode) -> set[str]:
    """The attributes of `self` that a line sets. `super().__init__()` counts as one, named `__init__`."""
    found = set()
    for statement in meanings(line):
        for node in ast.walk(statement):
            match node:
                case ast.Attribute(ast.Name("self"), name, ast.Store()):
                    found.add(name)
                case ast.Attribute(attr="__init__"):
                    found.add("__init__")
    return found


def _lost_attributes(new: cst.FunctionDef, old: cst.FunctionDef) -> set[str]:
    """The attributes that the reply no longer sets. A line is skipped if the reply sets any of its own."""
    theirs = {name for line in lines_of(new) for name in _attributes(line)}
    lines = (_attributes(line) for line in lines_of(old) if receiver(new) == "self")
    return {name for names in lines if names.isdisjoint(theirs) for name in names}


def _with_attributes(new: cst.FunctionDef, old: cst.FunctionDef) -> cst.FunctionDef:
    if not (lost := _lost_attributes(new, old)):
        return new
    lines, start = lines_of(new), len(grafts.docstring_of(new))
    n_below = int(isinstance(meaning(lines[-1]), ast.Return | ast.Raise))
    for n, line in enumerate(lines_of(old)[len(grafts.docstring_of(old)) :], start):
        if (names := _attributes(line)) and names <= lost:
            lines.insert(min(n, len(lines) - n_below), line)
    return grafts.with_lines(new, lines)


def _without_attribute(name: str, node: cst.FunctionDef) -> cst.FunctionDef:
    return grafts.with_lines(node, [line for line in lines_of(node) if name not in _attributes(line)])


def _entries(node: cst.Dict) -> dict[str, Any]:
    """A dict's entries by key, whatever the quotes. The key of `**other` is `other`."""
    return {_key(entry): entry for entry in node.elements}


def _key(entry: Any) -> str:
    return ast.unparse(ast.parse(f"({text_for(getattr(entry, 'key', entry.value))})"))


def _lost_entries(new: Any, old: Any) -> Iterator[tuple[str, ...]]:
    if isinstance(new, cst.Dict) and isinstance(old, cst.Dict):
        theirs = _entries(new)
        for key, entry in _entries(old).items():
            inner = _lost_entries(theirs[key].value, entry.value) if key in theirs else [()]
            yield from ((key, *keys) for keys in inner)


def _with_entries(new: Any, old: Any) -> Any:
    if not any(_lost_entries(new, old)):
        return new
    ours, theirs = _entries(old), _entries(new)
    for key in ours.keys() & theirs.keys():
        ours[key] = ours[key].with_changes(value=_with_entries(theirs[key].value, ours[key].value))
    added = [entry.with_changes(comma=DEFAULT) for key, entry in theirs.items() if key not in ours]
    entries = [*ours.values(), *added]
    return layout.with_entries(old, entries) if added else old.with_changes(elements=entries)


def _without_entry(keys: tuple[str, ...], holder: Any) -> Any:
    """`holder` is an assignment or an entry, whose value is the dict."""
    if not isinstance(holder.value, cst.Dict):
        return holder
    kept = (entry for entry in holder.value.elements if keys[1:] or _key(entry) != keys[0])
    entries = [_without_entry(keys[1:], entry) if _key(entry) == keys[0] else entry for entry in kept]
    return holder.with_changes(value=layout.with_entries(holder.value, entries))
