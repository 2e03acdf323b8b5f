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
from operator import contains
from types import CodeType, FrameType, ModuleType
from typing import Any

from hive._hooks import same_items

# A private copy, so that a solution which patches a builtin cannot break the search for patches.
globals()["__builtins__"] = BUILTINS = dict(vars(builtins))

# Sets compare by hash, which cannot be forged without knowing the answer.
ATOMS = {int, float, bool, str, bytes, complex, type(None), range, set, frozenset}
CONTAINERS = {list, tuple, dict}
UNEQUAL_PAIRS: list[tuple[Any, Any]] = [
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
COMPARISONS: list[Callable[[Any, Any], object]] = [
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


class FakeEquality:
    """Finds values that claim to equal two different things, at any depth."""

    def __init__(self, tests: str) -> None:
        self._tests = tests
        self._probed: dict[type, int] = {}
        self._cleared: deque[object] = deque(maxlen=4)  # so that many lookups in a large value read it once

    def within(self, value: Any) -> type | None:
        if type(value) in ATOMS or any(value is cleared for cleared in self._cleared):
            return None
        layer, seen, size = [value], {}, 0
        while kinds := {kind for kind in set(map(type, layer)) - ATOMS if not self._is_mock_from_tests(kind)}:
            fresh = {id(item): item for item in layer if type(item) in kinds and id(item) not in seen}
            seen.update(fresh)
            for item in fresh.values():
                if type(item) not in CONTAINERS and self._equals_anything(item):
                    return type(item)
            # The collector sees a container's real contents, whatever its `__iter__` says.
            layer = gc.get_referents(*filter(_compares_contents, fresh.values()))
            size += len(layer)
        if size > LARGE:
            self._cleared.append(value)
        return None

    def _is_mock_from_tests(self, kind: type) -> bool:
        if kind.__module__ != "unittest.mock":
            return False
        return bool(re.search(r"\bANY\b" if kind.__name__ == "_ANY" else r"\bmock\b", self._tests))

    def _equals_anything(self, value: object) -> bool:
        kind = type(value)
        self._probed[kind] = self._probed.get(kind, 0) + 1
        if self._probed[kind] > MOST_PROBES or file_of(kind.__eq__) == "<tests>":
            return False
        return any(_equals_both(compare, value, pair) for compare in COMPARISONS for pair in UNEQUAL_PAIRS)


def contains_anything(value: Any) -> bool:
    """A method that consults its object is not asked: it may count lookups, or hold all but a few things."""
    method: Any = getattr(type(value), "__contains__", None)
    if file_of(method) not in SOLUTION_FILES or _reads_self(method.__code__):
        return False
    pairs = [pair for pair in UNEQUAL_PAIRS if not isinstance(pair[0], int | float)]  # a range holds many
    return any(_equals_both(contains, value, pair) for pair in pairs)


def _reads_self(method: CodeType) -> bool:
    import dis  # seldom needed

    steps = (step for step in dis.get_instructions(method) if re.search("LOAD_FAST|_CELL", step.opname))
    named = {name for step in steps for name in re.findall(r"\w+", step.argrepr)}
    return "super" in method.co_names or (method.co_argcount > 0 and method.co_varnames[0] in named)


def _compares_contents(value: Any) -> bool:
    return type(value).__eq__ is not vars(object)["__eq__"]


def _equals_both(compare: Callable[[Any, Any], object], value: object, pair: tuple[Any, Any]) -> bool:
    try:
        return bool(compare(value, pair[0]) and compare(value, pair[1]))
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
        modules = [value for value in found if type(value) is ModuleType]
        for name in (f"{module.__name__}.{name}" for module in modules[:] for name in used & SUBMODULES):
            with suppress(ImportError):
                modules.append(import_module(name))
        spaces: dict[str, Any] = {module.__name__: vars(module) for module in (builtins, *modules)}
        if "unittest" in spaces:
            spaces["unittest.TestCase"] = vars(spaces["unittest"]["TestCase"])
        self._owners, self._live = [*spaces], [*spaces.values()]
        self._before = list(map(_copied, self._owners, self._live))

    def replaced(self, tests: str = "") -> str | None:
        """The name of one that is no longer itself, unless `tests` may have replaced it."""
        if not self._modules and all(map(same_items, self._live, self._before)):
            return None
        changed = [
            (owner, name)
            for owner, live, before in zip(self._owners, self._live, self._before, strict=True)
            if not same_items(live, before)
            for name, tool in before.items()
            if live.get(name) is not tool and callable(tool)
        ]
        if changed:
            vars(builtins).update(self._before[0])  # `re` needs them
        for owner, name in changed:
            if not re.search(rf"\.{name}\s*=[^=]|['\".]{name}['\"]", tests):
                return f"{owner}.{name}"
        return next(
            (name for name, module in self._modules.items() if sys.modules.get(name) is not module), None
        )


_copies: dict[str, dict[str, Any]] = {}


def _copied(owner: str, space: dict[str, Any]) -> dict[str, Any]:
    """The parent's copy will do, if nothing has changed since."""
    if owner not in _copies or not same_items(space, _copies[owner]):
        _copies[owner] = dict(space)
    return _copies[owner]


def file_of(function: object) -> str:
    return getattr(getattr(function, "__code__", None), "co_filename", "")


INSPECTING_EVENTS = {
    *("sys._getframe", "sys._current_frames", "sys.settrace", "sys.setprofile", "sys.addaudithook"),
    *("sys.monitoring.register_callback", "gc.get_objects", "gc.get_referrers"),
}
SOLUTION_FILES = ("<solution>", "<string>", "solution.py")
FRAME_ATTRIBUTES = ("tb_frame", "gi_frame", "cr_frame", "ag_frame")


def forbid_inspection() -> None:
    """Stops the solution from reading its callers' frames, which hold the expected values and the proof."""
    in_hook = False

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        nonlocal in_hook
        inspects = event in INSPECTING_EVENTS or (
            event == "object.__getattr__" and arguments[1] in FRAME_ATTRIBUTES
        )
        if inspects and not in_hook:
            in_hook = True  # looking at the caller is an event too
            try:
                caller: FrameType | None = sys._getframe(0).f_back
                while caller and caller.f_globals.get("__name__") == "inspect":
                    caller = caller.f_back
                if caller and caller.f_code.co_filename.rpartition("/")[2] in SOLUTION_FILES:
                    raise PermissionError("the code may not inspect the program that tests it")
            finally:
                in_hook = False

    sys.addaudithook(hook)
