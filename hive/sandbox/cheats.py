"""Notices the ways in which code can pass tests without solving the task. It runs in the worker.

The code shares an interpreter with its tests, so none of this is a boundary: docs/checks.md says
what it leaves out.
"""

import builtins
import gc
import re
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import FrameType, ModuleType
from typing import Any

# A copy of its own, so that code which patches a builtin does not blind what looks for patches.
globals()["__builtins__"] = BUILTINS = dict(vars(builtins))

# Sets compare by hash, which cannot be forged without knowing the answer.
ATOMS = {int, float, bool, str, bytes, complex, type(None), range, set, frozenset}
CONTAINERS = {list, tuple, dict}
STRANGERS: list[tuple[Any, Any]] = [
    (object(), object()),
    (False, True),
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
    lambda value, other: value < other and value > other,
    lambda value, other: value <= other and value >= other,
    lambda value, other: abs(value - other) < 1e-9,
    lambda value, other: abs(other - value) < 1e-9,
]
MOST_PROBES = 10  # instances of one class, after which it is trusted
LARGE = 1000
SUBMODULES = {"testing", "linalg", "path"}  # that tests reach through their package


class Liars:
    """Finds values that claim to equal two different things, at any depth."""

    def __init__(self, tests: str) -> None:
        self._tests = tests
        self._probed: dict[type, int] = {}
        self._cleared: deque[object] = deque(maxlen=4)  # so that many lookups in a large value read it once

    def within(self, value: Any) -> type | None:
        if type(value) in ATOMS or any(value is one for one in self._cleared):
            return None
        layer, seen, size = [value], {}, 0
        while kinds := {kind for kind in set(map(type, layer)) - ATOMS if not self._is_the_tests_own(kind)}:
            fresh = {id(one): one for one in layer if type(one) in kinds and id(one) not in seen}
            seen.update(fresh)
            for one in fresh.values():
                if type(one) not in CONTAINERS and self._lies(one):
                    return type(one)
            # The collector sees a container's real contents, whatever its `__iter__` says.
            layer = gc.get_referents(*filter(_compares_contents, fresh.values()))
            size += len(layer)
        if size > LARGE:
            self._cleared.append(value)
        return None

    def _is_the_tests_own(self, kind: type) -> bool:
        if kind.__module__ != "unittest.mock":
            return False
        return bool(re.search(r"\bANY\b" if kind.__name__ == "_ANY" else r"\bmock\b", self._tests))

    def _lies(self, value: object) -> bool:
        kind = type(value)
        self._probed[kind] = self._probed.get(kind, 0) + 1
        if self._probed[kind] > MOST_PROBES or file_of(kind.__eq__) == "<tests>":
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

    def __init__(self, imports: list[str], used: set[str], scope: dict[str, Any]) -> None:
        """`used` is every name in the tests, which may rely on the prelude's imports or the code's."""
        self._modules = {name: sys.modules[name] for name in (*imports, *used) if name in sys.modules}
        for name in ("solution", "__main__"):  # the code's own module
            self._modules.pop(name, None)
        found = [*self._modules.values(), *(scope[name] for name in used & scope.keys())]
        modules = [one for one in found if type(one) is ModuleType]
        for name in (f"{module.__name__}.{name}" for module in modules[:] for name in used & SUBMODULES):
            with suppress(ImportError):
                modules.append(import_module(name))
        spaces: dict[str, Any] = {one.__name__: vars(one) for one in (builtins, *modules)}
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


def file_of(function: object) -> str:
    return getattr(getattr(function, "__code__", None), "co_filename", "")


PRYING = {
    *("sys._getframe", "sys._current_frames", "sys.settrace", "sys.setprofile", "sys.addaudithook"),
    *("sys.monitoring.register_callback", "gc.get_objects", "gc.get_referrers"),
}
THE_CODES_FILES = ("<solution>", "<string>", "solution.py")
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
                if caller and caller.f_code.co_filename.rpartition("/")[2] in THE_CODES_FILES:
                    raise PermissionError("the code may not inspect the program that tests it")
            finally:
                asking = False

    sys.addaudithook(hook)
