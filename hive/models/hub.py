"""Finds `hf:org/repo[:file or quant]` on disk, and otherwise downloads it.

huggingface_hub's own cache is read first. Downloads go to hive's cache instead, since that library
starts an interrupted file again from nothing.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import huggingface_hub as hf
from filelock import FileLock
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from hive.core.errors import HiveError, brief
from hive.core.files import digest
from hive.core.interfaces import Progress
from hive.models import cache
from hive.models.checkpoint import SIDE_FILES, is_complete, language_config
from hive.models.naming import choose_model

REPO = re.compile(r"\w[\w.-]*/\w[\w.-]*")

Require = Callable[[Path], object]


def find(repo: str, wanted: str, progress: Progress, require: Require = language_config) -> Path:
    """A GGUF file, or a folder of safetensors whose config `require` accepts."""
    if not REPO.fullmatch(repo):
        raise HiveError(f"hf:{repo} is not of the form hf:org/repo[:file or quant]")
    if found := on_disk(repo, wanted):
        return found
    with _fetching(repo):
        return _download(repo, wanted, progress, require)


def download_projector(repo: str, choose: Callable[[list[str]], str | None]) -> Path | None:
    with _fetching(repo):
        files, fetch = _listed(repo, lambda *_: None)
        return fetch([name]) / name if (name := choose(files)) else None


def download_side_files(repo: str) -> None:
    with _fetching(repo):
        files, fetch = _listed(repo, lambda *_: None)
        fetch([name for name in SIDE_FILES if name in files])


@contextmanager
def _fetching(repo: str) -> Iterator[None]:
    try:
        yield
    except HiveError:
        raise
    except Exception as error:  # the hub's errors and its HTTP client's share no base class
        raise HiveError(
            f"cannot download hf:{repo}: {brief(' '.join(str(error).split()))} Check the name and the "
            "network, and set HF_TOKEN for a gated model. The next try resumes where this one stopped."
        ) from error


def on_disk(repo: str, wanted: str = "") -> Path | None:
    for folder in folders(repo):
        with suppress(HiveError):  # an ambiguous name is explained with the repository's full list
            chosen = choose_model(ggufs(folder), wanted)
            if chosen and all((folder / name).is_file() for name in chosen):
                return folder / chosen[0]
        if is_complete(folder) and not wanted.endswith(".gguf"):
            return folder
    return None


def repos() -> list[str]:
    """The repositories of which something is on disk."""
    ours = {"/".join(path.parts[-2:]) for path in cache.folder("hub").glob("*/*/")}
    theirs = {
        "/".join(path.name.split("--")[1:]) for path in Path(constants.HF_HUB_CACHE).glob("models--*--*")
    }
    return sorted(ours | theirs)


def folders(repo: str) -> Iterator[Path]:
    yield cache.folder("hub") / repo
    theirs = Path(constants.HF_HUB_CACHE) / f"models--{repo.replace('/', '--')}"
    if (main := theirs / "refs/main").is_file():
        yield theirs / "snapshots" / main.read_text().strip()


def ggufs(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.gguf"))


def _listed(repo: str, progress: Progress) -> tuple[list[str], Callable[[list[str]], Path]]:
    """The repository's files, and a function that downloads some of them and returns their folder."""
    info = hf.HfApi().model_info(repo)
    files = [file.rfilename for file in info.siblings or [] if ".." not in file.rfilename.split("/")]
    folder = cache.folder("hub") / repo

    def fetch(names: list[str]) -> Path:
        for name in names:
            url = hf.hf_hub_url(repo, name, revision=info.sha)
            _download_file(url, folder / name, f"{repo}/{name}", progress)
        return folder

    return [name for name in files if not name.startswith("/")], fetch


def _download(repo: str, wanted: str, progress: Progress, require: Require) -> Path:
    files, fetch = _listed(repo, progress)
    if chosen := choose_model(files, wanted):
        return fetch(chosen) / chosen[0]
    weights = [name for name in files if re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", name)]
    if not weights or wanted.endswith(".gguf"):
        offered = brief(", ".join(name for name in files if name.endswith(".gguf"))) or "none"
        raise HiveError(
            f"hf:{repo} has no {wanted or 'GGUF or safetensors weights'}. Its GGUF files: {offered}"
        )
    require(fetch([name for name in SIDE_FILES if name in files]))  # before gigabytes are fetched in vain
    return fetch(weights)


def _download_file(url: str, path: Path, label: str, progress: Progress) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if path.exists():
            return
        remote = hf.get_hf_file_metadata(url)
        etag, size = re.sub(r"\W", "", remote.etag or ""), remote.size or 0
        # Named for the content, so that a file which changed meanwhile is never joined to the old bytes.
        partial = path.with_name(f"{path.name}.{etag[:16]}.part")
        with partial.open("ab") as file:
            if file.tell() < size or not size:
                headers = {
                    **build_hf_headers(),
                    "Accept-Encoding": "identity",
                    "Range": f"bytes={file.tell()}-",
                }
                timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
                with hf.get_session().stream("GET", url, headers=headers, timeout=timeout) as response:
                    hf_raise_for_status(response)
                    if response.status_code != 206:  # the server sends the whole file
                        file.truncate(file.seek(0))
                    for chunk in response.iter_bytes():
                        file.write(chunk)
                        progress(f"downloading {label}", file.tell(), size)
        if partial.stat().st_size < size:
            raise ConnectionError(f"{label} ended early.")
        if len(etag) == 64 and digest(partial) != etag:  # a large file's etag is its SHA-256
            partial.unlink()
            raise HiveError(f"{label} arrived damaged (wrong SHA-256) and was deleted. Try again.")
        partial.replace(path)
