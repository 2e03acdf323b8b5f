"""What a routine knows its encoder by."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import gguf
import numpy as np

from hive.core.fingerprint import SAMPLE_BYTES
from hive.models.checkpoint import encoder_config, encoder_key, plain_tokenizer, positions_of, reading
from hive.models.convert import encoder_type, list_weights

SHAPING = ("model_type", "num_attention_heads", "layer_norm_eps")  # what the weights' own shapes do not tell
Q8_BLOCK = 32


def identity(folder: Path) -> dict[str, str]:
    """`sha256` is of every weight and the tokenizer, however their files are laid out.

    `quantisation` and `samples` are those of the encoder as a Q8_0 GGUF, which stored routines hold.
    """
    config = encoder_config(folder)
    with reading(folder):
        about = plain_tokenizer(folder), [config[name] for name in SHAPING], positions_of(config)
        sha, samples, sizes = hashlib.sha256(json.dumps(about, sort_keys=True).encode()), [], Counter[str]()
        for weight in list_weights(folder, gguf.MODEL_ARCH.BERT, config["num_hidden_layers"], encoder_key):
            values, kind = np.ascontiguousarray(weight.read(), "<f4"), encoder_type(weight)
            if not np.isfinite(values).all():
                raise ValueError("a weight is not a finite number")
            sha.update(values.data)
            if weight.name == "position_embd.weight":
                values = values[-positions_of(config) :]
            samples.append(gguf.quantize(values.ravel()[:Q8_BLOCK], kind).tobytes()[:SAMPLE_BYTES].hex())
            sizes[kind.name] += values.size
    [(commonest, _)] = sizes.most_common(1)
    return {"sha256": sha.hexdigest(), "quantisation": commonest, "samples": " ".join(samples)}
