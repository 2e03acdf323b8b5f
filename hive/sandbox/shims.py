"""Gives the code what an ordinary Python would, where the sandbox lacks it. It runs in the parent.

None of this loosens the confinement, which the kernel enforces.
"""

import builtins
import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

# Landlock cannot hold these calls to a folder, so none is allowed. Yet `shutil.copy2` makes them all.
IGNORED = {"chmod": None, "utime": None, "listxattr": ()}


def add_shims() -> None:
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # `site` adds these, and it is not loaded
    vars(os).update(
        {name: _ignored_in_scratch(getattr(os, name), result) for name, result in IGNORED.items()}
    )
    vars(os).update(umask=lambda mask: 0o022, truncate=_truncate)


def _ignored_in_scratch(call: Callable[..., object], result: object) -> Callable[..., object]:
    @wraps(call)
    def attempt(path: Any, *arguments: Any, **options: Any) -> object:
        try:
            return call(path, *arguments, **options)
        except PermissionError:
            if isinstance(path, int) or not _is_in_scratch(os.fsdecode(path)):
                raise
        os.lstat(path)  # a missing file is still an error
        return result

    return attempt


def _is_in_scratch(path: str) -> bool:
    scratch = os.path.realpath(os.environ.get("TMPDIR", os.devnull))
    return f"{os.path.realpath(path)}/".startswith(f"{scratch}/")


def _truncate(path: Any, length: int) -> None:
    """Through a descriptor, since every Landlock decides which files may be opened."""
    descriptor = os.dup(path) if isinstance(path, int) else os.open(path, os.O_WRONLY)
    try:
        os.ftruncate(descriptor, length)
    finally:
        os.close(descriptor)
