"""Reading and hashing files, and writing one so that a crash leaves either all of it or none."""

import errno
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from hive.core.errors import HiveError, brief

MOST_CHARACTERS = 64 * 2**20  # in a line, a cell or a JSON document of a file of rows
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class JSONError(HiveError):
    def __init__(self, path: Path, place: str, why: str) -> None:
        super().__init__(f"{path}, {place}: {why}")
        self.place, self.why = place, why


class DiskFull(HiveError, OSError):
    def __init__(self, path: object, why: object) -> None:
        super().__init__(f"cannot write {path}: {why}. Free some space, and try again.")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise HiveError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise HiveError(f"cannot read {path}: {error.strerror}") from error


def read_stdin() -> str:
    """As a file is read, whatever the locale."""
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise HiveError("standard input is not UTF-8 text") from None


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        found = brief(text[error.pos :].partition("\n")[0].strip(), 30)
        if text[: error.pos].rstrip().endswith(",") and found.startswith(("]", "}")):
            why = "there is a comma after the last item"
        elif found.startswith(("//", "/*", "#", "```")):
            why = f"delete {found!r}, since JSON has no comments or code fences"
        else:
            why = f"{error.msg.removesuffix(' at')} at {repr(found) if found else 'its end'}"
        line = first_line + error.lineno - 1
        raise JSONError(path, f"line {line}, column {error.colno}", f"not valid JSON: {why}") from None
    except (RecursionError, ValueError):
        why = "the JSON is nested too deeply, or has a huge number"
        raise JSONError(path, f"line {first_line}", why) from None


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Names the file that a full disk refused, which the system's own error does not."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise DiskFull(path, error.strerror) from None


def append_whole(file: IO[bytes], data: bytes) -> None:
    """Adds all of `data` at the file's end, or none of it. The caller holds the file's lock.

    It goes past the file's buffer, which would keep refused bytes and write them later. So use `os.pread`
    and `os.pwrite` on the file afterwards.
    """
    descriptor, written = file.fileno(), 0
    try:
        while written < len(data):
            written += os.write(descriptor, data[written:])
    finally:
        if 0 < written < len(data):
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)


@contextmanager
def replacing(path: Path, name: str = "", check: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """Yields a path to write, which becomes `path` at the end. A link stays a link, and a mode is kept.

    A writer in a shared folder gives its own `name`, and creates that file itself. No link is then followed.
    `check` may raise to leave `path` alone. It runs last, since reaching the disk takes a while.
    """
    is_kept = not name and path.is_file()
    target = path.resolve() if is_kept else path
    partial = target.with_name(name or f"{target.name}.part")
    try:
        with writing(path):
            if is_kept:
                partial.touch(0o600)  # the file may be private
            yield partial
            with partial.open("rb") as written:
                os.fsync(written.fileno())
            if is_kept:
                shutil.copymode(target, partial)
        check()
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def require_format(path: Path, found: object, known: int) -> None:
    if found != known:
        raise HiveError(f"{path} has format {found}, and this hive reads {known}")


def digest(*paths: Path) -> str:
    """The SHA-256 of the files, one after another."""
    sha = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: sha)
    return sha.hexdigest()
