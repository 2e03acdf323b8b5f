"""Notices the ways in which code can pass tests without solving the task. It runs in the worker.

The code shares an interpreter with its tests, so none of this is a boundary: docs/sandbox.md says
what it leaves out.
"""

import builtins
import gc
import re
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

# A copy of its own, so that code which patches a builtin does not blind what looks for patches.
globals()["__builtins__"] = BUILTINS = dict(vars(builtins))

# Sets compare by hash, which cannot be forged without knowing the answer.
ATOMS = {int, float, bool, str, bytes, complex, type(None), range, set, frozenset}
CONTAINERS = {list, tuple, dict}
STRANGERS: list[tuple[Any, Any]] = [
    (object(), object()),
    (-7_919_000_123, 7_919_000_321),
    (-7919.123, 7919.321),
    ("\0a", "\0b"),
    (["\0a"], ["\0b"]),
    (("\0a",), ("\0b",)),
    ({"\0a": 0}, {"\0b": 0}),
    ({"\0a"}, {"\0b"}),
]
LIKENESSES: list[Callable[[Any, Any], object]] = [
    lambda value, other: value == other,
    lambda value, other: (value != other) is False,
    lambda value, other: abs(value - other) < 1e-9,
    lambda value, other: abs(other - value) < 1e-9,
]
MOST_PROBES = 10  # instances of one class, after which it is trusted
LARGE = 1000


class Liars:
    """Finds values that claim to equal two different things, at any depth."""

    def __init__(self, tests: str) -> None:
        self._tests = tests
        self._probed: dict[type, int] = {}
        self._cleared: object = None  # so that many lookups in one large container read it once

    def within(self, value: Any) -> type | None:
        if type(value) in ATOMS or value is self._cleared:
            return None
        layer, seen = [value], {}
        while kinds := set(map(type, layer)) - ATOMS:
            fresh = {id(one): one for one in layer if type(one) in kinds and id(one) not in seen}
            seen.update(fresh)
            for one in fresh.values():
                if type(one) not in CONTAINERS and self._lies(one):
                    return type(one)
            # The collector sees a container's real contents, whatever its `__iter__` says.
            layer = gc.get_referents(*filter(_compares_contents, fresh.values()))
        if type(value) in CONTAINERS and len(value) > LARGE:
            self._cleared = value
        return None

    def _lies(self, value: object) -> bool:
        kind = type(value)
        self._probed[kind] = self._probed.get(kind, 0) + 1
        if self._probed[kind] > MOST_PROBES or _file_of(kind.__eq__) == "<tests>":
            return False
        if kind.__module__ == "unittest.mock" and "ANY" in self._tests:
            return False
        return any(_likes_both(like, value, pair) for like in LIKENESSES for pair in STRANGERS)


def _compares_contents(value: Any) -> bool:
    return type(value).__eq__ is not vars(object)["__eq__"]


def _likes_both(like: Callable[[Any, Any], object], value: object, pair: tuple[Any, Any]) -> bool:
    try:
        return bool(like(value, pair[0]) and like(value, pair[1]))
    except Exception:
        return False


class Tools:
    """The builtins and modules that the tests rely on, as they were before the code ran."""

    def __init__(self, modules: list[str]) -> None:
        spaces: dict[str, Any] = {"builtins": vars(builtins)}
        self._modules = {name: sys.modules[name] for name in modules if name in sys.modules}
        spaces |= {name: vars(module) for name, module in self._modules.items()}
        if "unittest" in spaces:
            spaces["unittest.TestCase"] = vars(spaces["unittest"]["TestCase"])
        self._spaces = [(owner, live, dict(live)) for owner, live in spaces.items()]

    def replaced(self, tests: str = "") -> str | None:
        """The name of one that is no longer itself, unless `tests` may have replaced it."""
        changed = [
            (owner, name)
            for owner, live, before in self._spaces
            for name, tool in before.items()
            if live.get(name) is not tool and callable(tool)
        ]
        if changed:
            vars(builtins).update(self._spaces[0][2])  # `re` needs them
        for owner, name in changed:
            if not re.search(rf"\.{name}\s*=[^=]|['\".]{name}['\"]", tests):
                return f"{owner}.{name}"
        return next((name for name, one in self._modules.items() if sys.modules.get(name) is not one), None)


def shadowed(scope: dict[str, Any], tests: CodeType, asked: list[str]) -> str | None:
    """A builtin that the code redefines and the tests use, unless that is the very thing under test."""
    if not (names := {name for name in scope.keys() & BUILTINS.keys() if not name.startswith("__")}):
        return None
    used = set(names_in(tests))
    if not any(_is_own(scope[name]) for name in used & scope.keys() - names) and len(used & names) < 2:
        return None
    return next((name for name in sorted(used & names - set(asked)) if not _is_imported(scope, name)), None)


def _is_own(value: object) -> bool:
    return getattr(value, "__module__", None) == "solution"


def _is_imported(scope: dict[str, Any], name: str) -> bool:
    """As by `from math import *`."""
    homes = (sys.modules.get(home) for home in ("builtins", "math", "operator", "re", "numpy"))
    return any(getattr(home, name, scope) is scope[name] for home in homes)


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from names_in(inner)


def _file_of(function: object) -> str:
    return getattr(getattr(function, "__code__", None), "co_filename", "")


PRYING = {
    *("sys._getframe", "sys._current_frames", "sys.settrace", "sys.setprofile", "sys.addaudithook"),
    *("sys.monitoring.register_callback", "gc.get_objects", "gc.get_referrers"),
}
FRAME_ATTRIBUTES = ("tb_frame", "gi_frame", "cr_frame", "ag_frame")


def forbid_prying() -> None:
    """Refuses the code the plain ways to its callers, where the expected values and the proof are."""
    asking = False

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        nonlocal asking
        if (event in PRYING or (event == "object.__getattr__" and arguments[1] in FRAME_ATTRIBUTES)) and (
            not asking
        ):
            asking = True  # looking at the caller is an event too
            try:
                caller: FrameType | None = sys._getframe(0).f_back
                while caller and caller.f_globals.get("__name__") == "inspect":
                    caller = caller.f_back
                if caller and caller.f_code.co_filename in ("<solution>", "<string>"):
                    raise PermissionError("the code may not inspect the program that tests it")
            finally:
                asking = False

    sys.addaudithook(hook)
