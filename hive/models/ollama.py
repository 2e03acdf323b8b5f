"""Finds a model's GGUF in Ollama's own store, without asking its server."""

import json
import os
from pathlib import Path

from hive.core.errors import HiveError

DEFAULTS = ("registry.ollama.ai", "library")


def _stores() -> list[Path]:
    if named := os.environ.get("OLLAMA_MODELS"):
        return [Path(named)]
    return [Path.home() / ".ollama/models", Path("/usr/share/ollama/.ollama/models")]


def _manifests() -> dict[str, Path]:
    """Every model's manifest, by the short name that `ollama list` shows."""
    found: dict[str, Path] = {}
    for store in _stores():
        if os.access(store, os.R_OK):
            for path in sorted(store.glob("manifests/*/*/*/*")):
                found.setdefault(_short(f"{'/'.join(path.parts[-4:-1])}:{path.name}"), path)
    return found


def _short(name: str) -> str:
    for default in DEFAULTS:
        name = name.removeprefix(f"{default}/")
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def names() -> list[str]:
    return list(_manifests())


def find(name: str) -> Path:
    manifest = {known.lower(): path for known, path in _manifests().items()}.get(_short(name).lower())
    if manifest is None:
        raise HiveError(
            f"Ollama's store ({_stores()[0]}) has no {name}. Run `ollama pull {name}`, or set OLLAMA_MODELS."
        )
    try:
        layers = json.loads(manifest.read_bytes())["layers"]
        digest = next(one["digest"] for one in layers if one["mediaType"].endswith(".image.model"))
        blob = manifest.parents[4] / "blobs" / Path(digest.replace(":", "-")).name
    except (ValueError, KeyError, TypeError, AttributeError, StopIteration):
        raise HiveError(f"{manifest} names no GGUF weights. Run `ollama pull {name}` again.") from None
    if not blob.is_file():
        raise HiveError(f"the weights of {name} are missing from {blob.parent}. Run `ollama pull {name}`.")
    return blob
