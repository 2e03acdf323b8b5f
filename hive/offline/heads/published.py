"""Converts the published JSON and NPZ heads. Nothing in them is unpickled."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from hive.core.errors import HiveError, brief
from hive.core.fingerprint import Fingerprint
from hive.core.records import Layer
from hive.judge.head import Binding, Head, require_sound
from hive.judge.prompts import INTERN, JudgePrompt, layer_at
from hive.offline.heads.card import imported_card
from hive.offline.heads.figures import performance
from hive.offline.heads.training import folded
from hive.offline.learner import folder as files
from hive.offline.ranking import Array, auc

DEPTHS = {"L0.5": 0.5, "L0.75": 0.75, "L1": 1}
VARIANTS = {name.lower(): [name] for name in DEPTHS} | {"concat": list(DEPTHS)}
INTERN_LAYERS, DEFAULT_THRESHOLD = 24, 0.5
MOST_BYTES = 2**30
TURN = re.compile(r"^(system|user|assistant)(?:: ?| \(.*\)\s*$)", re.MULTILINE)


def import_head(
    source: Path, out: Path, model: Fingerprint | None, variant: str, states: Path | None
) -> dict[str, Any]:
    """Its threshold is the publisher's, so it carries no guarantee. With no model, it only reads arrays."""
    if absent := [path for path in (source, states) if path and not path.is_file()]:
        raise HiveError(f"there is no file at {absent[0]}")
    try:
        is_npz = source.suffix.lower() == ".npz"
        head, columns = _from_npz(source, model, variant) if is_npz else _from_json(source, model)
        require_sound(head)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, RecursionError) as error:
        why = f"it has no {error}" if isinstance(error, KeyError) else brief(str(error))
        raise HiveError(f"{source} cannot be imported as a published JSON or NPZ head: {why}") from None
    x, right = (
        _test_states(states, columns) if states else (np.zeros((0, len(head.weights))), np.zeros(0, bool))
    )
    p = head.predict(x)
    report = {
        "outcome": head.outcome,
        "threshold": head.threshold,
        "features": head.features,
        "judge": model and str(model),
        "auc": auc(right, p),
        "test": performance(right, p, head.threshold, np.arange(len(p))),
    }
    files.register(out, {"imported": source.name, "budget": None})
    frozen = {"states": x.astype(np.float32), "labels": right, "p": p}
    return files.seal(out, head.to_bytes(), frozen, report, {files.CARD: imported_card(report)})


def _from_json(path: Path, model: Fingerprint | None) -> tuple[Head, list[str]]:
    _require_small(path, path.stat().st_size)
    stored = json.loads(path.read_bytes())
    parts, layer = stored["weights"], stored["readout"].get("layer", "final")
    if stored["readout"].get("dim", len(parts["w"])) != len(parts["w"]):
        raise ValueError(f"it has {len(parts['w'])} weights for {stored['readout']['dim']!r} dimensions")
    binding = Binding(judge=model, prompt=_prompt(stored["prompt"])) if model else Binding()
    threshold = (stored.get("test") or {}).get("threshold", DEFAULT_THRESHOLD)
    if not (str(layer).isdigit() or str(layer).lower().startswith("final")):
        raise ValueError(f'its layer must be a number or "final", not {layer!r}')
    layers: list[Layer] = [int(layer) if str(layer).isdigit() else "final"]
    arrays = [parts[name] for name in ("w", "mu", "sd", "b", "platt")]
    return _head(layers, arrays, threshold, binding), ["L1"]


def _from_npz(path: Path, model: Fingerprint | None, variant: str) -> tuple[Head, list[str]]:
    if not (columns := VARIANTS.get(variant.lower())):
        raise HiveError(f"the variant must be one of {', '.join(DEPTHS)} or concat, not {variant!r}")
    key = "concat" if len(columns) > 1 else columns[0]
    parts = _arrays(path, [f"ridge_{key}_{name}" for name in ("w", "mu", "sd", "bias", "platt")])
    layers = [layer_at(DEPTHS[name], model.n_layers if model else INTERN_LAYERS) for name in columns]
    return _head(layers, parts, DEFAULT_THRESHOLD, Binding(judge=model, prompt=INTERN)), columns


def _head(layers: list[Layer], parts: list[Any], threshold: float, binding: Binding) -> Head:
    w, mu, sd, bias, (slope, shift) = (np.asarray(part, np.float64).ravel() for part in parts)
    if not (len(w) == len(mu) == len(sd) > 0 and sd.all()):
        raise ValueError("w, mu and sd must be of one length, and sd may hold no zero")
    weights, folded_bias = folded(w, mu, sd, bias.item(), slope, shift)
    features = tuple(f"judge@{layer}" for layer in layers)
    return Head(features, weights, folded_bias, float(threshold), "UNCERTIFIED", binding)


def _prompt(described: str) -> JudgePrompt:
    """Published as `system: ...`, `user: ...`, and a last line that stands for the assistant's turn."""
    text = described.replace("{task}", "{question}").replace("{candidate}", "{answer}")
    if "{answer}" not in text:
        raise ValueError("its prompt has no {candidate}, so hive cannot tell where the answer goes")
    unnamed, *turns = TURN.split(text)
    named = [("user", unnamed), *zip(turns[::2], turns[1::2], strict=True)]
    return JudgePrompt([{"role": role, "content": said.strip()} for role, said in named if said.strip()])


def _test_states(path: Path, columns: list[str]) -> tuple[Array, Array]:
    labels, splits, *layers = _arrays(path, ["labels", "splits", *columns])
    try:
        chosen = np.char.lower(splits.astype(str)) == "test"
        return np.concatenate(layers, axis=1)[chosen], labels[chosen].astype(int).astype(bool)
    except (ValueError, IndexError) as error:
        raise HiveError(f"{path} needs a label, a split and a state for every item ({error})") from None


def _arrays(path: Path, names: list[str]) -> list[Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            _require_small(path, sum(member.file_size for member in archive.infolist()))
        with np.load(path, allow_pickle=False) as stored:
            if missing := [name for name in names if name not in stored]:
                raise HiveError(f"{path} has no {missing[0]}. It holds: {brief(', '.join(stored))}")
            return [stored[name] for name in names]
    except (zipfile.BadZipFile, ValueError, EOFError) as error:
        raise HiveError(f"{path} is not an NPZ file of plain arrays ({error})") from None


def _require_small(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise HiveError(f"{path} holds {size:,} bytes, and hive imports at most {MOST_BYTES:,}")
