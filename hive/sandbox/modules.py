"""Lets a solution and its tests import the other files of a project. It runs in the worker."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

Sources = dict[str, bytes | None]  # by dotted name; None marks the names of the solution itself


class Modules:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def __contains__(self, name: str | None) -> bool:
        return (name or "").partition(".")[0] in self._sources

    def install(self, solution: ModuleType) -> None:
        if own := [name for name, source in self._sources.items() if source is None]:
            name = min(own, key=len)
            solution.__package__ = name if self._is_package(name) else name.rpartition(".")[0]
            if self._is_package(name):
                solution.__path__ = []
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        return ModuleSpec(name, self, is_package=self._is_package(name))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if (source := self._sources[module.__name__]) is None:
            sys.modules[module.__name__] = sys.modules["solution"]
        else:  # under the solution's file name, so that it is watched and blamed alike
            exec(compile(source, "<solution>", "exec"), vars(module))

    def _is_package(self, name: str) -> bool:
        return any(other.startswith(f"{name}.") for other in self._sources)
