"""Where a packed routine keeps its models. A place follows from a fingerprint, so no file names one."""

import hashlib
from pathlib import Path

from hive.core.errors import HiveError
from hive.core.fingerprint import Fingerprint
from hive.models.checkpoint import SIDE_FILES, weight_files

MODELS = "packed-models"


def is_packed(folder: Path) -> bool:
    return (folder / MODELS).is_dir()


def place_of(folder: Path, model: Fingerprint) -> Path:
    return folder / MODELS / hashlib.sha256(f"{model.samples} {model.wording}".encode()).hexdigest()[:12]


def encoder_files(folder: Path) -> list[Path]:
    """Those that hive reads, of a folder of safetensors."""
    described = {*(folder / name for name in SIDE_FILES), *folder.glob("*/config.json")}
    return [*sorted(filter(Path.is_file, described)), *weight_files(folder)]


def spec_in(folder: Path, model: Fingerprint) -> str:
    """A language model's first GGUF file, or an encoder's folder."""
    ggufs = sorted((place := place_of(folder, model).absolute()).glob("*.gguf"))
    if not (files := ggufs or encoder_files(place)):
        raise HiveError(f"{place} should hold {model}. Copy the whole of {folder}, or pack it again.")
    if outside := [file for file in files if not file.resolve().is_relative_to(folder.resolve())]:
        raise HiveError(f"{outside[0]} leads out of the packed routine. Put the file itself there.")
    return str(ggufs[0] if ggufs else place)
