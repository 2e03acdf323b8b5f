"""Lets a solution and its tests import the other files of a project. It runs in the worker."""

import sys
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType

Sources = dict[str, bytes | None]  # by dotted name; None marks the names of the solution itself


class Modules:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def __contains__(self, name: str | None) -> bool:
        return (name or "").partition(".")[0] in self._sources

    def make_room(self) -> None:
        """A file hides a standard module of its name, as it would outside."""
        for name in self._sources:
            if name != "solution" and name not in sys.builtin_module_names:
                sys.modules.pop(name, None)

    def load(self, code: CodeType) -> None:
        """Runs the solution as an import of it would: after its package, which may itself import it."""
        self._unrun = [code]
        if own := [name for name, source in self._sources.items() if source is None]:
            sys.meta_path.insert(0, self)
            __import__(min(own, key=len))
        self._run_once()

    def _run_once(self) -> None:
        if self._unrun:
            exec(self._unrun.pop(), vars(sys.modules["solution"]))

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        return ModuleSpec(name, self, is_package=self._is_package(name))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if (source := self._sources[module.__name__]) is None:
            sys.modules[module.__name__] = solution = sys.modules["solution"]
            if self._unrun:
                vars(solution).update(
                    {k: v for k, v in vars(module).items() if k in ("__package__", "__path__")}
                )
            self._run_once()
        else:  # under the solution's file name, so that it is watched and blamed alike
            exec(compile(source, "<solution>", "exec"), vars(module))

    def _is_package(self, name: str) -> bool:
        return any(other.startswith(f"{name}.") for other in self._sources)
