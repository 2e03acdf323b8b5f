"""How a workspace's files import each other: as with its src/, its outputs/ and itself on Python's path."""

import ast
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from itertools import accumulate

from hive.jobs.source import text_of
from hive.jobs.workspace import FOLDERS
from hive.kinds.code.solution import parse, words
from hive.sandbox.modules import Sources, full_name


def module_of(path: str) -> str:
    """The shortest name by which a file is imported."""
    name = full_name(path)
    return name.partition(".")[2] if path.partition("/")[0] in FOLDERS else name


def reached(
    own: str, tests: str, files: Mapping[str, bytes], at_root: Callable[[str], bytes | None]
) -> dict[str, bytes]:
    """A file, and those that it or its tests import, however indirectly.

    `files` are those of src/ and outputs/. The root may hold much else, so only what is imported is read.
    """
    paths, found = _paths(own, files), {own: files[own]}
    names = [*_packages(module_of(own)), *_imports(tests.encode(), ""), *_imports(files[own], own)]
    for name in names:  # the loop appends to this list
        stem = name.replace(".", "/")
        is_ours = name in paths or name.partition(".")[0] in FOLDERS
        for path in [paths.get(name, "")] if is_ours else [f"{stem}/__init__.py", f"{stem}.py"]:
            if path not in found and (data := files.get(path) if is_ours else at_root(path)) is not None:
                found[path] = data
                names += _imports(data, path)
    return found


def sources(own: str, files: Mapping[str, bytes], needed: Mapping[str, bytes]) -> Sources:
    """What the sandbox can import. `needed` is what `reached` gives."""
    everything = {**needed, **files}
    # A relative import runs the folder's __init__.py, which may import this file, and so must come first.
    entry = full_name(own) if f"{own.partition('/')[0]}/__init__.py" in needed else module_of(own)
    table: Sources = {}
    for name, path in ({entry: own} | _paths(own, everything)).items():
        table[name] = path, None if path == own else everything[path]
    for package in {package for name in table for package in _packages(name)} - table.keys():
        table[package] = f"{package.replace('.', '/')}/__init__.py", b""  # a folder is a package without one
    return table


def used_from(path: str, data: bytes) -> set[str]:
    """The names and attributes that a file's `data` may take from the file at `path`."""
    own, tree = module_of(path).rpartition(".")[2], parse(text := text_of(data))
    nodes = [*ast.walk(tree)] if isinstance(tree, ast.Module) and own in words(text) else []
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom) and own in words(node.module or ""))
    used = {alias.name for node in imports for alias in node.names}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return words(text) if "*" in used else used | attributes


def _paths(own: str, files: Mapping[str, bytes]) -> dict[str, str]:
    """The file of each name. Where two have one name, the nearer to `own` wins, and then a package."""

    def nearness(path: str) -> tuple[bool, ...]:
        top = path.partition("/")[0]
        return path == own, top == own.partition("/")[0], top in FOLDERS, path.endswith("/__init__.py")

    ordered = sorted(files, key=nearness)
    return {name: path for path in ordered for name in (module_of(path), full_name(path)) if name}


def _packages(name: str) -> Iterator[str]:
    """`a.b.c` gives `a`, `a.b` and `a.b.c`."""
    return accumulate(filter(None, name.split(".")), "{}.{}".format)


@lru_cache(maxsize=128)
def _imports(data: bytes, path: str) -> list[str]:
    """The modules that a file's imports may run."""
    tree, names = parse(text_of(data)), []
    for node in ast.walk(tree) if isinstance(tree, ast.Module) else ():
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = path.split("/")[: -node.level] if node.level else []
            names += [".".join([*package, node.module or "", alias.name]) for alias in node.names]
    return list(dict.fromkeys(package for name in names for package in _packages(name)))
