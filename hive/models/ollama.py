"""Finds a model's GGUF in Ollama's own store, without asking its server."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hive.core.errors import HiveError

LAYOUTS = ("manifests-v2", "manifests")  # a name in the newer one hides the same name in the older
DEFAULTS = ("registry.ollama.ai", "ollama.com", "library")


def _stores() -> list[Path]:
    if named := os.environ.get("OLLAMA_MODELS"):
        return [Path(named)]
    return [Path.home() / ".ollama/models", Path("/usr/share/ollama/.ollama/models")]


def _manifests() -> dict[str, Path]:
    """Every model's manifest, by the short name that `ollama list` shows."""
    found: dict[str, Path] = {}
    for store in _stores():
        for layout in LAYOUTS if os.access(store, os.R_OK) else ():
            for path in filter(os.path.isfile, sorted(store.glob(f"{layout}/*/*/*/*"))):  # a link may dangle
                found.setdefault(_short(f"{'/'.join(path.parts[-4:-1])}:{path.name}"), path)
    return found


def _short(name: str) -> str:
    for default in DEFAULTS:
        name = name.removeprefix(f"{default}/")
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def names() -> list[str]:
    return list(_manifests())


def find(name: str) -> Path:
    wanted = _short(name.lower())
    manifest = next((path for known, path in _manifests().items() if known.lower() == wanted), None)
    if manifest is None:
        raise HiveError(
            f"Ollama's store ({_stores()[0]}) has no {name}. Run `ollama pull {name}`, or set OLLAMA_MODELS."
        )
    blobs = manifest.parents[4] / "blobs"
    try:
        weights = list(_weights(json.loads(manifest.read_bytes()), blobs))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        weights = []
    if not weights:
        raise HiveError(f"{manifest} names no GGUF weights. Run `ollama pull {name}` again.")
    if not (blob := next(filter(Path.is_file, weights), None)):
        raise HiveError(f"the weights of {name} are missing from {blobs}. Run `ollama pull {name}`.")
    return blob


def _weights(manifest: dict[str, Any], blobs: Path) -> Iterator[Path]:
    """A manifest may list others, one for each of Ollama's runners. Only some of them are pulled."""
    for child in sorted(manifest.get("manifests", ()), key=lambda child: child.get("runner") != "llamacpp"):
        if child.get("layers"):
            yield from _weights(child, blobs)
        elif (stored := _blob(child, blobs)).is_file():
            yield from _weights(json.loads(stored.read_bytes()), blobs)
    layers = manifest.get("layers") or ()
    yield from [_blob(layer, blobs) for layer in layers if layer["mediaType"].endswith(".image.model")][:1]


def _blob(entry: dict[str, Any], blobs: Path) -> Path:
    return blobs / Path(entry["digest"].replace(":", "-")).name
