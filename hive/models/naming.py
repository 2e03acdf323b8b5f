"""What the names of GGUF files say: which are models, and which projector goes with which.

The rules are those of llama.cpp's common/download.cpp, except that a choice between models is never guessed.
"""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath as Path

from hive.core.errors import HiveError, brief
from hive.models.header import shard_names

PREFERRED = ("Q4_K_M", "Q4_0", "Q8_0")
DRAFT_HEAD = re.compile(r"(?<![A-Za-z])(mtp|dflash|eagle3|dspark)-")  # MTP in capitals marks a whole model
PRECISION = re.compile(
    r"(?<![a-z\d])(?:[it]?q(\d)(?:_[a-z\d]{1,3}(?![a-z\d]))*|(?:bf|fp?|mxfp)(\d+))(?![a-z\d])"
)


def models(files: Iterable[str]) -> list[str]:
    """The first shard of each. Projectors, draft heads and importance matrices are GGUFs too."""
    ggufs = sorted({shard_names(name)[0] for name in files if name.endswith(".gguf")})
    whole = [name for name in ggufs if not (_is_projector(name) or DRAFT_HEAD.search(Path(name).name))]
    plain = [name for name in whole if "imatrix" not in Path(name).name]
    if any(0 < _bits(name) < 16 for name in plain):
        return plain
    return [name for name in whole if name in plain or 0 < _bits(name) < 16]  # quantised with an imatrix


def choose_model(files: list[str], wanted: str) -> list[str]:
    """The shards of the one model that `wanted` names; none if no file matches."""
    if wanted.endswith(".gguf"):
        return shard_names(wanted) if set(shard_names(wanted)) & set(files) else []
    offered = models(files)
    tagged = (_tagged(offered, tag) for tag in ([wanted] if wanted else PREFERRED))
    matches = next(filter(None, tagged), [] if wanted else offered)
    if len(matches) > 1:
        raise HiveError(
            f"several files match; add one to the name, after a colon: {brief(', '.join(matches))}"
        )
    return shard_names(matches[0]) if matches else []


def _tagged(names: list[str], tag: str) -> list[str]:
    """Those that end in the tag, or else those that have it anywhere."""
    start = rf"(^|[-._/]){re.escape(tag)}"
    last = [name for name in names if re.search(rf"{start}(-\d+-of-\d+)?\.gguf$", name, re.IGNORECASE)]
    return last or [name for name in names if re.search(rf"{start}[-.]", name, re.IGNORECASE)]


def projector_named_for(model: str, files: Iterable[str]) -> str | None:
    """A projector that is named for this model, or else for no model, as mmproj-F16.gguf is."""
    return _nearest(model, [name for name in files if _is_projector(name) and _is_named_for(name, model)])


def projector_in_repo(model: str, files: list[str]) -> str | None:
    """A repository's projector may have any name, so long as that is not another of its models'."""
    others = models(files)
    projectors = (name for name in files if _is_projector(name))
    usable = [
        name
        for name in projectors
        if _is_named_for(name, model) or not any(_is_named_for(name, to) for to in others)
    ]
    return _nearest(model, usable)


def _nearest(model: str, projectors: list[str]) -> str | None:
    """By folder, then by name, and then by precision. One in another model's folder is not taken."""

    def distance(name: str) -> tuple[int, int, int, str]:
        fit = len(_joined(_words(name))) if _is_named_for(name, model) else -1
        return -len(Path(name).parts), -fit, abs(_bits(name) - _bits(model)), name

    above = (name for name in projectors if Path(name).parent in Path(model).parents)
    return min(above, key=distance, default=None)


def _is_projector(name: str) -> bool:
    return "mmproj" in name.lower() and name.endswith(".gguf")


def _is_named_for(projector: str, model: str) -> bool:
    """Whether the projector's name says nothing that the model's does not."""
    theirs, ours = _words(projector), _words(model)
    return _joined(ours).startswith(_joined(theirs)) or set(theirs) <= set(ours)


def _joined(words: list[str]) -> str:
    return "".join(words).replace(".", "")


def _words(name: str) -> list[str]:
    bare = re.sub("mmproj|model", " ", PRECISION.sub(" ", Path(name).stem.lower()))
    return re.findall(r"\d+\.\d+[a-z]*|[^\W_]+", bare)  # 1.5b is one word


def _bits(name: str) -> int:
    found = PRECISION.findall(Path(name).stem.lower())
    return int("".join(found[-1])) if found else 0
