"""Finds a model's mmproj file, with which it sees. It is looked for only when a task has an image."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from hive.models.store import Model

PRECISION = re.compile(r"\b(?:i?q\d\w*|b?f(?:p)?(?:16|32))\b")


def find(model: Model) -> Path | None:
    choose = partial(_choose, model.path.name)
    if name := choose(path.name for path in model.path.parent.iterdir()):
        return model.path.with_name(name)
    if not model.spec.startswith("hf:"):
        return None
    from hive.models import hub

    repo = model.spec.removeprefix("hf:").partition(":")[0]
    for folder in hub.folders(repo):
        if name := choose(hub.ggufs(folder)):
            return folder / name
    was_converted = any((folder / "config.json").exists() for folder in hub.folders(repo))
    return None if was_converted else hub.download_projector(repo, choose)


def _choose(model: str, files: Iterable[str]) -> str | None:
    """One that is named for this model, or else for none, as mmproj-F16.gguf is."""
    projectors = sorted(name for name in files if "mmproj" in name.lower() and name.endswith(".gguf"))
    suited = [name for name in projectors if _bare(model).startswith(_bare(name))]
    return max(suited, key=lambda name: len(_bare(name)), default=None)


def _bare(file: str) -> str:
    return re.sub(r"mmproj|model|[\W_]", "", PRECISION.sub("", Path(file).stem.lower()))
