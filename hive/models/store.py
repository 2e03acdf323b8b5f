"""Turns a SPEC into a GGUF on disk that is known to load, and lists those already there."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hive.core import validate
from hive.core.errors import HiveError
from hive.core.fingerprint import Fingerprint, wording_of
from hive.core.interfaces import Progress
from hive.core.settings import is_url
from hive.models import cache, naming, ollama
from hive.models.checkpoint import is_encoder
from hive.models.header import Header, read_header
from hive.models.trial import require_loadable

DEFAULT_MODEL = "hf:HuggingFaceTB/SmolLM3-3B"
DEFAULT_READER = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"  # whose states a routine reads fields from
FORMS = "a .gguf file, a folder of safetensors, hf:org/repo[:file or quant], or ollama:name"

Spec = str | os.PathLike[str]


@dataclass(frozen=True)
class Model:
    spec: str
    header: Header

    @property
    def path(self) -> Path:
        return self.header.shards[0]

    def describe(self) -> dict[str, Any]:
        about = {"spec": self.spec, "architecture": self.header.architecture, "type": self.header.main_type}
        return about | {"sha256": cache.sha256(self.header.shards)}

    def fingerprint(self, chat_template: str | None = None, thinking: bool = False) -> Fingerprint:
        header, architecture = self.header, self.header.architecture
        return Fingerprint(
            self.spec,
            architecture,
            header.main_type,
            header.metadata.get(f"{architecture}.block_count", 0),
            header.metadata.get(f"{architecture}.embedding_length", 0),
            " ".join(
                tensor.sample.hex() for tensor in sorted(header.tensors, key=lambda tensor: tensor.name)
            ),
            wording_of(chat_template or header.metadata.get("tokenizer.chat_template"), thinking),
        )


def fetch(spec: Spec, progress: Progress | None = None) -> Model:
    """Downloads and converts only what is not on disk yet."""
    validate.require(isinstance(spec, str | os.PathLike) and bool(spec), "a model", FORMS, spec)
    spec = os.fspath(spec)
    try:
        header = read_header(_locate(spec, progress or (lambda *_: None)))
        require_loadable(header)
    except OSError as error:
        raise HiveError(f"cannot get {spec}: {error}") from error
    return Model(spec, header)


def _locate(spec: str, progress: Progress) -> Path:
    if spec.startswith("ollama:"):
        return ollama.find(spec.removeprefix("ollama:"))
    if is_url(spec):
        raise HiveError(f"this needs a model's weights, which an endpoint does not give. Name {FORMS}.")
    if spec.startswith("hf:"):
        from hive.models import hub  # slow to import, and a plain GGUF does not need it

        name, _, quant = spec.removeprefix("hf:").partition(":")
        path = hub.find(name, quant, progress)
    else:
        name, _, quant = (spec, "", "") if Path(spec).expanduser().exists() else spec.rpartition(":")
        path = Path(name).expanduser().absolute()
        if not name or not (path.is_dir() or (path.is_file() and not quant)):
            raise HiveError(
                f"there is no model at {spec}. Name {FORMS}. A URL begins with http:// or https://."
            )
    if path.is_file():
        return path
    if not (path / "config.json").exists() and (
        inside := naming.models(file.name for file in path.iterdir())
    ):
        raise HiveError(f"{path} is a folder. Name one of its files, such as {path / inside[0]}")
    from hive.models.convert import convert  # likewise

    return convert(path, quant, Path(name).name, progress)


@dataclass(frozen=True)
class Listing:
    spec: str
    loads: bool
    note: str = ""
    header: Header | None = None


def describe(spec: str) -> Listing:
    """Whether a model on disk will load."""
    try:
        return Listing(spec, True, header=fetch(spec).header)
    except HiveError as error:
        return Listing(spec, False, str(error))


def on_disk() -> Iterator[Listing]:
    """The models in hive's, Hugging Face's and Ollama's stores. Nothing is downloaded or converted."""
    from hive.models import hub
    from hive.models.convert import QUANTS, destination

    listed = set()
    for repo in hub.repos():
        names = {name: folder for folder in hub.folders(repo) for name in naming.models(hub.ggufs(folder))}
        for name, folder in names.items():
            found = describe(str(folder / name))
            yield Listing(f"hf:{repo}:{name}", found.loads, found.note, found.header)
        if (source := hub.on_disk(repo)) and source.is_dir():
            try:
                if is_encoder(source):
                    continue
                paths = {quant: destination(source, quant, Path(repo).name)[0] for quant in QUANTS}
            except HiveError as error:
                yield Listing(f"hf:{repo}", False, str(error))
                continue
            listed |= set(paths.values())
            converted = [describe(f"hf:{repo}:{quant}") for quant, path in paths.items() if path.exists()]
            yield from converted or [Listing(f"hf:{repo}", True, "safetensors, converted on first use")]
    orphans = set(cache.folder("converted").glob("*.gguf")) - listed
    yield from (describe(str(path)) for path in sorted(orphans) if not path.name.startswith("mmproj-"))
    yield from (describe(f"ollama:{name}") for name in ollama.names())


def find_projector(model: Model) -> Path | None:
    """Its mmproj file, which is its vision encoder. It is looked for only when a task has an image."""
    beside = (path.name for path in model.path.parent.iterdir())
    if name := naming.projector_named_for(model.path.name, beside):
        return model.path.with_name(name)
    if not model.spec.startswith("hf:"):
        return None
    from hive.models import hub

    repo = model.spec.removeprefix("hf:").partition(":")[0]
    home = next((folder for folder in hub.folders(repo) if model.path.is_relative_to(folder)), None)
    if home is None:  # it was converted, and any projector with it
        return None
    choose = partial(naming.projector_in_repo, model.path.relative_to(home).as_posix())
    for folder in hub.folders(repo):
        if name := choose(hub.ggufs(folder)):
            return folder / name
    return hub.download_projector(repo, choose)
