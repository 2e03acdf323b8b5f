"""Finds a model's mmproj file, its vision encoder. It is looked for only when a task has an image."""

from functools import partial
from pathlib import Path

from hive.models import naming
from hive.models.store import Model


def find(model: Model) -> Path | None:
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
