"""hive's folder of downloads, converted models, and facts that are slow to work out."""

import hashlib
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from hive.core.files import digest


def folder(name: str = "") -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("HIVE_CACHE") or shared / "hive") / name


def stamp(paths: Iterable[Path], *extra: object) -> str:
    """A short name for these files that changes whenever one of them does."""
    seen = [(str(path.resolve()), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths]
    return hashlib.sha256(repr((seen, extra)).encode()).hexdigest()[:16]


def remember(name: str, compute: Callable[[], str]) -> str:
    note = folder("facts") / name
    with suppress(OSError):
        if (known := note.read_text()).endswith("\n"):  # else it is still being written
            return known[:-1]
    fact = compute()
    with suppress(OSError):  # a read-only cache costs only time
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(f"{fact}\n")
    return fact


def sha256(paths: list[Path]) -> str:
    return remember(f"{stamp(paths)}.sha256", lambda: digest(*paths))
