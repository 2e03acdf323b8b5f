"""Labelled answers with their features, as arrays, and the collection folder that they are read from."""

import base64
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from hive.core.errors import HiveError
from hive.core.files import require_format
from hive.judge.features import Features
from hive.judge.head import Binding
from hive.offline.ranking import Array
from hive.runs.manifest import FORMAT

ANSWERS, PROBES = "journal.jsonl", "probes.jsonl"  # the user's, and hive's own
# Scores that need no judge.
BASELINES = {
    "length": "shortness",
    "logprob": "log-probability",
    "digit_logprob": "log-probability of the digits",
    "readiness": "probability of beginning a call",
    "yes_or_no": "the model's own yes or no",
}


def question_key(question: object) -> str:
    """Spacing and letter case do not make another question."""
    return hashlib.sha256(" ".join(str(question).casefold().split()).encode()).hexdigest()[:16]


def packed(features: Features) -> str:
    return base64.b64encode(save({name: np.ascontiguousarray(v) for name, v in features.items()})).decode()


@dataclass(frozen=True)
class Examples:
    """Rows that are alike in what they hold. A draft that was cut off has zeros for its features."""

    items: list[dict[str, Any]]
    features: dict[str, Array]
    binding: Binding
    sources: list[dict[str, Any]]  # each collection's manifest

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, column: str) -> Array:
        kind = bool if column in ("right", "finished", "clean") else None
        return np.array([item[column] for item in self.items], kind)

    def where(self, chosen: Array) -> Self:
        items = [item for item, keep in zip(self.items, chosen, strict=True) if keep]
        return replace(self, items=items, features={name: x[chosen] for name, x in self.features.items()})

    def matrix(self, names: Sequence[str]) -> Array:
        if missing := [name for name in names if name not in self.features]:
            raise HiveError(f"the collection lacks {', '.join(missing)}. Collect again with those --layers.")
        return np.concatenate([self.features[name] for name in names], axis=1)

    @property
    def baselines(self) -> dict[str, Array]:
        return {name: self[name] for name in BASELINES if all(name in item for item in self.items)}

    @property
    def groups(self) -> Array:
        """Answers in one group are not independent. A question is its own group unless it names one."""
        return np.array([item.get("group") or item["question"] for item in self.items])

    @property
    def keys(self) -> Array:
        return np.array([int(group, 16) for group in self.groups], np.uint64)


def read_collections(folders: Sequence[Path], journal: str = ANSWERS) -> Examples:
    sources = [_manifest(folder) for folder in folders]
    first, *others = (Binding.from_dict(source["collected"]) for source in sources)
    for folder, other in zip(folders[1:], others, strict=True):
        require_alike(first, other, f"{folders[0]} and {folder}")
    rows = [row for folder in folders for row in _rows(folder / journal)]
    rows.sort(key=lambda row: _order(row[0]))
    if not (whole := [features for item, features in rows if item["finished"]]):
        raise HiveError(f"{folders[0]} holds no finished answers. Run `hive heads collect` again to resume.")
    features = {
        name: np.stack([features.get(name, np.zeros_like(vector)) for _, features in rows])
        for name, vector in sorted(whole[0].items(), key=lambda feature: (len(feature[0]), feature[0]))
        if all(name in other for other in whole)
    }
    kinds = {kind: words for binding in (first, *others) for kind, words in binding.kinds.items()}
    return Examples([item for item, _ in rows], features, replace(first, kinds=kinds), sources)


def read_probes(folders: Sequence[Path]) -> Examples | None:
    """hive's own answers, from the first collection that has them."""
    for folder in folders:
        if (folder / PROBES).exists() and any(item["finished"] for item, _ in _rows(folder / PROBES)):
            return read_collections([folder], PROBES)
    return None


def require_alike(binding: Binding, other: Binding, which: str) -> None:
    """`other` must have every model and prompt that `binding` has."""
    for ours, theirs in ((binding.writer, other.writer), (binding.judge, other.judge)):
        if ours and not (theirs and ours.matches(theirs)):
            raise HiveError(f"{which} are of different models or chat templates: {ours} and {theirs}")
    if binding.prompt and binding.prompt != other.prompt:
        raise HiveError(f"{which} have different judge prompts")
    if binding.is_bare != other.is_bare:
        raise HiveError(f"{which} differ: only one is of bare code, from `collect --bare`")


def _order(item: dict[str, Any]) -> tuple[str, str]:
    """An order that depends on neither timing nor labels, so that a fit is repeatable."""
    return item["question"], question_key(item["id"])


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = dict(json.loads((folder / "manifest.json").read_bytes()))
        require_format(folder, manifest["version"], FORMAT)
        Binding.from_dict(manifest["collected"])
    except (OSError, ValueError, KeyError, TypeError):
        raise HiveError(f"{folder} is not a collection. `hive heads collect` makes one.") from None
    return manifest


def _rows(path: Path) -> Iterator[tuple[dict[str, Any], Features]]:
    with path.open("rb") as journal:
        for number, line in enumerate(journal, 1):
            if not line.endswith(b"\n"):  # still being written, or cut short by a crash
                return
            try:
                record = json.loads(line)
                if "error" not in record["item"]:
                    yield record["item"], load(base64.b64decode(record["features"]))
            except (ValueError, KeyError, TypeError, SafetensorError):
                raise HiveError(f"line {number} of {journal.name} is damaged. Delete it.") from None
