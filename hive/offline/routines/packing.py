"""Copies a routine and its local models into one folder, which then opens with no cache and no network."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hive.core.errors import HiveError
from hive.core.files import writing
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Progress
from hive.core.settings import Settings, is_url
from hive.judge.head import FILE
from hive.models import hub
from hive.models.store import Model, fetch
from hive.offline.learner.folder import CARD, REPORT, SEALED
from hive.offline.routines.card import CURVE
from hive.routine import packed
from hive.routine.opening import Opened

Copies = dict[Path, Path]  # each file of the new folder, and where it comes from


def pack(
    routine: Path, out: Path, encoder: str | None, models: Sequence[str], progress: Progress
) -> list[str]:
    """`encoder` and `models` say where the routine's own are now. Returns the endpoints left out."""
    opened = Opened(Settings(routine=routine, encoder=encoder))
    endpoints = [model.name for model in opened.routine.models if is_url(model.name)]
    with new_folder(out) as folder:
        copies = _own_files(routine, folder) | _encoder_files(opened, folder, progress)
        named = [fetch(spec, progress) for spec in models]
        for model in opened.routine.models:
            if not (is_url(model.name) or model.same_weights(opened.routine.encoder)):
                copies |= _model_files(_found(opened, model, named, progress), packed.place_of(folder, model))
        done, total = 0, sum(source.stat().st_size for source in copies.values())
        for target, source in copies.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
            progress("packing", done := done + target.stat().st_size, total)
    return endpoints


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a folder to fill, which becomes `path` only once it is whole."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise HiveError(f"{path} exists already. Name a new folder.")
    (target := path.resolve()).parent.mkdir(parents=True, exist_ok=True)
    with writing(path), tempfile.TemporaryDirectory(".part", f"{target.name}.", target.parent) as private:
        (folder := Path(private, target.name)).mkdir()  # with the usual permissions, unlike its parent
        yield folder
        folder.replace(target)


def _own_files(routine: Path, folder: Path) -> Copies:
    """Only those that `learn` wrote. A user may keep the examples beside them."""
    if not routine.is_dir():
        return {folder / FILE: routine}
    names = [name for name in (*SEALED, REPORT, CARD, CURVE) if (routine / name).is_file()]
    return {folder / name: routine / name for name in names}


def _encoder_files(opened: Opened, folder: Path, progress: Progress) -> Copies:
    spec = opened.embedder(progress).fingerprint.name
    found = hub.on_disk(spec.removeprefix("hf:")) if spec.startswith("hf:") else None
    source, place = found or Path(spec).expanduser(), packed.place_of(folder, opened.routine.encoder)
    files = packed.encoder_files(source)
    if any(not file.is_relative_to(source) or ".." in file.relative_to(source).parts for file in files):
        raise HiveError(f"the encoder {spec} has weights outside its own folder, so it cannot be packed")
    return {place / file.relative_to(source): file for file in files}


def _found(opened: Opened, model: Fingerprint, named: list[Model], progress: Progress) -> Model:
    def is_it(found: Model) -> bool:
        return model.same_weights(found.fingerprint())

    if not is_it(found := next(filter(is_it, named), None) or fetch(opened.spec_of(model, "-m"), progress)):
        raise HiveError(
            f"{found.spec} has changed since the routine was learnt on it. Name the old one with -m."
        )
    return found


def _model_files(model: Model, place: Path) -> Copies:
    """Shards find each other by their names. Ollama's files have no suffix."""
    return {place / f"{shard.name.removesuffix('.gguf')}.gguf": shard for shard in model.header.shards}
