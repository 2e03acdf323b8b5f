"""Lets a solution and its tests import the other files of a project. It runs in the worker."""

import os
import sys
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType

# The path and source of each dotted name. A file may have several names, and is run once.
# The solution's source is None, and it is imported by its first name.
Sources = dict[str, tuple[str, bytes | None]]


def full_name(path: str) -> str:
    return path[:-3].removesuffix("/__init__").replace("/", ".")


class Modules:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._loaded: dict[str, ModuleType] = {}  # by path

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
        if own := [name for name, (_, source) in self._sources.items() if source is None]:
            self._own = own[0]
            self._set_location(sys.modules["solution"], own[0])
            sys.meta_path.insert(0, self)
            __import__(own[0])
        self._run_once()

    def _run_once(self) -> None:
        if self._unrun:
            exec(self._unrun.pop(), vars(sys.modules["solution"]))

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if self._real(name) in self._sources else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        path, source = self._sources[self._real(name)]
        if source is None:
            sys.modules[name] = sys.modules["solution"]
            self._run_once()
        elif path in self._loaded:
            sys.modules[name] = self._loaded[path]
        else:
            self._set_location(module, self._real(name))
            self._loaded[path] = module
            try:  # under the solution's file name, so that it is watched and blamed alike
                exec(compile(source, "<solution>", "exec"), vars(module))
            except BaseException:
                del self._loaded[path]
                raise

    def _real(self, name: str) -> str:
        """Where the solution is a package, `from . import x` asks for `solution.x`."""
        return self._own + name.removeprefix("solution") if name.startswith("solution.") else name

    def _set_location(self, module: ModuleType, name: str) -> None:
        """Its relative imports start from where its file is, by whichever name it was imported."""
        path = self._sources[name][0]
        is_package = any(other.startswith(f"{name}.") for other in self._sources)
        spec = ModuleSpec(full_name(path), None, is_package=path.endswith("/__init__.py"))
        vars(module).update(__spec__=spec, __package__=spec.parent, __file__=f"{os.getcwd()}/{path}")  # noqa: PTH109
        if is_package:
            module.__path__ = []
