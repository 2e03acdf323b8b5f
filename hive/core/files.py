"""Reading and hashing files, and writing one so that a crash leaves either all of it or none."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hive.core.errors import HiveError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise HiveError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise HiveError(f"cannot read {path}: {error.strerror}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which becomes `path` at the end. The caller keeps other writers away."""
    partial = path.with_name(f"{path.name}.part")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def digest(*paths: Path) -> str:
    """The SHA-256 of the files, one after another."""
    sha = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: sha)
    return sha.hexdigest()
