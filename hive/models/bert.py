"""What identifies an encoder's weights, and their conversion. It is slow to import, and seldom needed."""

import hashlib
import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from hive.core.files import digest, replacing, write_whole
from hive.core.fingerprint import SAMPLE_BYTES
from hive.core.interfaces import Progress
from hive.models import graph
from hive.models.checkpoint import encoder_config, plain_tokenizer, positions_of
from hive.models.convert import Weight, encoder_type, list_weights, made_once, reading

PARTS = ("embeddings.", "encoder.")  # a checkpoint may also hold a pooler, or a task's head
SHAPING = ("model_type", "num_attention_heads", "layer_norm_eps")  # what the weights' own shapes do not tell
Q8_BLOCK = 32


def identity(folder: Path) -> dict[str, str]:
    """`sha256` is of every weight and the tokenizer, however their files are laid out.

    `quantisation` and `samples` are those of the encoder as a Q8_0 GGUF, by which stored routines know it.
    """
    config = encoder_config(folder)
    with reading(folder):
        about = plain_tokenizer(folder), [config[name] for name in SHAPING], positions_of(config)
        sha, samples, sizes = hashlib.sha256(json.dumps(about, sort_keys=True).encode()), [], Counter[str]()
        for weight in _weights(folder, config):
            sha.update((values := _finite(weight)).data)
            values, kind = _from_zero(weight, values, config), encoder_type(weight)
            samples.append(gguf.quantize(values.ravel()[:Q8_BLOCK], kind).tobytes()[:SAMPLE_BYTES].hex())
            sizes[kind.name] += values.size
    return {
        "sha256": sha.hexdigest(),
        "quantisation": sizes.most_common(1)[0][0],
        "samples": " ".join(samples),
    }


def convert(folder: Path, path: Path, label: str, progress: Progress) -> None:
    """Writes the graph at `path`. Beside it go the vocabulary's table, which is mapped and not loaded, and
    the hash of both."""
    config, words = encoder_config(folder), path.with_suffix(".npy")
    unread = {weight.name: weight for weight in _weights(folder, config)}
    total = _size(unread)

    def read(name: str) -> NDArray[np.float32]:
        weight = unread.pop(name)
        progress(f"converting {label}", total - _size(unread), total)
        return _from_zero(weight, _finite(weight), config)

    def write(unfinished: Path) -> None:
        with replacing(words) as table, table.open("wb") as file:
            np.save(file, read("token_embd.weight"))
        unfinished.write_bytes(graph.build(config, read))
        write_whole(path.with_suffix(".sha256"), digest(unfinished, words))

    made_once(path, folder, write)


def _size(weights: dict[str, Weight]) -> int:
    return sum(math.prod(weight.shape) for weight in weights.values())


def _finite(weight: Weight) -> NDArray[np.float32]:
    if not np.isfinite(values := np.ascontiguousarray(weight.read(), "<f4")).all():
        raise ValueError("a weight is not a finite number")
    return values


def _from_zero(weight: Weight, values: NDArray[np.float32], config: dict[str, Any]) -> NDArray[np.float32]:
    return values[-positions_of(config) :] if weight.name == "position_embd.weight" else values


def _weights(folder: Path, config: dict[str, Any]) -> list[Weight]:
    return list_weights(folder, gguf.MODEL_ARCH.BERT, config["num_hidden_layers"], _bare)


def _bare(key: str) -> str | None:
    key = key.removeprefix("bert.").removeprefix("roberta.")
    key = key.replace(".gamma", ".weight").replace(".beta", ".bias")
    return key if key.startswith(PARTS) and not key.endswith("_ids") else None
