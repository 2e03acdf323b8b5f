"""The only code that writes for a job: inside src/ and outputs/, atomically, and losing nothing."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count, takewhile
from pathlib import Path, PurePosixPath

from hive.core import validate
from hive.core.errors import HiveError, brief
from hive.core.files import replacing

FOLDERS = ("src", "outputs")
MOST_FILES, MOST_BYTES = 1000, 16 << 20  # of the Python that is there already
MOST_NAME = 200


def job_path(named: str) -> str:
    """The path within a workspace. A name without a folder goes to outputs/."""
    path = PurePosixPath(named)
    first, *rest = path.parts if len(path.parts) > 1 else ("outputs", path.name)
    if first.lower() not in FOLDERS or ".." in rest or any(len(part.encode()) > MOST_NAME for part in rest):
        raise HiveError(
            f"cannot write {brief(named, 80)}: a job writes only inside the workspace's src/ and outputs/. "
            f"Name it as in outputs/{brief(path.name, 40)}"
        )
    return "/".join([first.lower(), *rest])


class Changed(Exception):
    """A file is not as the job last saw it. `copy` holds what the job would have written."""

    def __init__(self, path: str, copy: str) -> None:
        super().__init__(path)
        self.copy = copy


class Workspace:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        validate.require(isinstance(folder, str | os.PathLike), "the workspace", "a folder's path", folder)
        self.root = Path(os.path.realpath(folder))
        self.files = dict(self._python())  # as they were at the start
        self.backups: list[str] = []
        self.written: set[str] = set()
        self._known: dict[str, bytes | None] = dict(self.files)  # as they were last read or written

    def place(self, path: str) -> Path:
        """Where a file goes. A link is refused even if it leads back in, since the link would be lost."""
        target = self.root / job_path(path)
        for entry in (target, *target.parents):
            if entry.is_symlink():
                raise HiveError(f"cannot write {path}: {entry} is a symbolic link, and a job follows none")
            kind, is_right = ("file", entry.is_file()) if entry == target else ("folder", entry.is_dir())
            if entry.exists() and not is_right:
                raise HiveError(f"cannot write {path}: {entry} is not a {kind}")
        return target

    def read(self, path: str) -> bytes | None:
        return target.read_bytes() if (target := self.place(path)).exists() else None

    def first_read(self, path: str) -> bytes | None:
        """Any file below the root, as the job first saw it."""
        if path not in self._known:
            self._known[path] = self._on_disk(path)
        return self._known[path]

    def changed(self, paths: Iterable[str]) -> list[str]:
        """The paths that someone else has saved, created or deleted."""
        return [path for path in paths if self._on_disk(path) != self._known.get(path)]

    def _on_disk(self, path: str) -> bytes | None:
        file = self.root / path
        with suppress(OSError):
            if os.path.realpath(file) == str(file) and file.is_file():
                return file.read_bytes()
        return None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other jobs out."""
        (folder := self.place("outputs/lock").parent).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise HiveError(f"another job is at work in {self.root}") from None
            yield
        finally:
            os.close(descriptor)

    def write(self, path: str, data: bytes) -> None:
        """A user's file is copied first. One that has changed meanwhile stays, and `data` goes beside it."""

        def require_unchanged() -> None:
            if self.changed([path]):
                raise Changed(path, self.propose(path, data))

        old = self._known.get(path)
        if data == old:
            return
        if old is not None and path not in self.written and not self.changed([path]):
            self.backups.append(self._copy(path, old, "bak"))
        require_unchanged()
        self._replace(path, data, check=require_unchanged)
        self._known[path] = data
        self.written.add(path)

    def propose(self, path: str, data: bytes) -> str:
        """Writes a version beside the file, unless it is there already, and says where."""
        earlier = takewhile(lambda copy: (self.root / copy).exists(), (f"{path}.{n}.new" for n in count(1)))
        same = next((copy for copy in earlier if self._on_disk(copy) == data), "")
        return same or self._copy(path, data, "new")

    def report(self, path: str, title: str, text: str) -> None:
        """Replaces an earlier report, which is known by its title. Anything else there is copied first."""
        if (old := self.read(path)) is not None and not old.startswith(title.encode()):
            self.backups.append(self._copy(path, old, "bak"))
        self._replace(path, (title + text).encode(errors="replace"))

    def append(self, path: str, lines: str) -> None:
        """Rewrites the file, since a kill could cut an append short, or a hard link lead it outside."""
        old = self.read(path) or b""
        self._replace(path, old + b"\n" * (old[-1:] not in (b"", b"\n")) + lines.encode())

    def _copy(self, path: str, data: bytes, suffix: str) -> str:
        copies = (f"{path}.{n}.{suffix}" for n in count(1))
        copy = next(name for name in copies if not os.path.lexists(self.root / name))
        self._replace(copy, data, like=self.root / path)
        return copy

    def _replace(
        self, path: str, data: bytes, like: Path | None = None, check: Callable[[], None] = lambda: None
    ) -> None:
        target = self.place(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target, f".{secrets.token_hex(8)}.part", check) as partial, partial.open("xb") as file:
            if (like := like or target).is_file():
                with suppress(PermissionError):  # only root may give a file away
                    os.fchown(file.fileno(), like.stat().st_uid, like.stat().st_gid)
                shutil.copystat(like, partial)
                os.utime(partial)
            file.write(data)

    def _python(self) -> Iterator[tuple[str, bytes]]:
        n_files = size = 0
        for top in (self.root / name for name in FOLDERS if not (self.root / name).is_symlink()):
            for folder, inner, files in os.walk(top):
                inner[:] = sorted(name for name in inner if name.isidentifier())
                for file in (Path(folder, name) for name in sorted(files) if name.endswith(".py")):
                    if file.is_symlink() or not file.is_file():
                        continue
                    n_files, size = n_files + 1, size + file.stat().st_size
                    if n_files > MOST_FILES or size > MOST_BYTES:
                        raise HiveError(
                            f"{self.root} has more than {MOST_FILES:,} Python files or "
                            f"{MOST_BYTES >> 20} MiB of them in src/ and outputs/. Use a smaller workspace."
                        )
                    yield file.relative_to(self.root).as_posix(), file.read_bytes()
