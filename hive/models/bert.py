"""BERT's forward pass in 8-bit integers, straight from its safetensors.

ONNX Runtime multiplies the matrices, and native/encoder.c does what lies between. A batch's tokens lie end to
end with no padding, and each is rounded on its own. So a text's states do not depend on its batch.
"""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, chain, groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from hive._native import ffi, lib
from hive.core.errors import HiveError
from hive.models import products
from hive.models.checkpoint import encoder_key, positions_of, read_tensor, reading, weight_files
from hive.models.products import Bytes, Floats

MOST_WIDTH = 16_384  # the C code keeps rows on its stack

floats, ints = partial(ffi.from_buffer, "float[]"), partial(ffi.from_buffer, "int32_t[]")


class Bert:
    """Safe from many threads."""

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        with reading(folder):
            weights = _Weights(folder, config)
            self._words = weights.table("word", config["vocab_size"])
            positions = weights.table("position", config["max_position_embeddings"])[-positions_of(config) :]
            self._positions = positions + weights.table("token_type", config["type_vocab_size"])[0]
            self._norm = _Norm(weights, "embeddings.LayerNorm")
            self._layers = [_Layer(weights, f"encoder.layer.{n}") for n in range(config["num_hidden_layers"])]
        self._attention = products.attention()

    def states(self, windows: list[list[int]], layers: Sequence[int]) -> list[Floats]:
        """Of each window, [tokens, layers, width]. It is fastest where neighbours are of one length."""
        ids, lengths = list(chain.from_iterable(windows)), [len(window) for window in windows]
        if max(ids) >= len(self._words):
            raise HiveError("the encoder's tokenizer has tokens that its weights lack. Download it again.")
        x = self._words[ids]
        x += np.concatenate([self._positions[:length] for length in lengths])
        self._norm(x)
        runs = [(len(list(alike)), length) for length, alike in groupby(lengths)]
        wanted = [range(len(self._layers))[layer] for layer in layers]
        states = np.empty((len(x), len(layers), x.shape[1]), np.float32)
        for n, layer in enumerate(self._layers[: max(wanted) + 1]):
            layer.attend(x, runs, self._attention)
            layer.feed_forward(x)
            if n in wanted:
                states[:, np.equal(wanted, n)] = x[:, None]
        return [states[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


class _Weights:
    """Each has its shape checked, since the C code trusts it."""

    def __init__(self, folder: Path, config: dict[str, Any]) -> None:
        self._places: dict[str | None, tuple[Path, str]] = {}
        for file in weight_files(folder):
            with safe_open(file, "np") as tensors:
                self._places |= {encoder_key(key): (file, key) for key in tensors.keys()}  # noqa: SIM118
        self.width, self.inner = config["hidden_size"], config["intermediate_size"]
        self.heads, self.epsilon = config["num_attention_heads"], float(config["layer_norm_eps"])
        if max(3 * self.width, self.inner) > MOST_WIDTH:
            raise HiveError(f"hive runs no encoder whose layers are over {MOST_WIDTH:,} wide")
        if self.heads < 1 or self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot have {self.heads} heads")

    def table(self, name: str, rows: int) -> Floats:
        return self._read(f"embeddings.{name}_embeddings.weight", (rows, self.width))

    def pair(self, name: str, *shape: int) -> tuple[Floats, Floats]:
        return self._read(f"{name}.weight", shape), self._read(f"{name}.bias", shape[:1])

    def _read(self, name: str, shape: tuple[int, ...]) -> Floats:
        values = np.ascontiguousarray(read_tensor(*self._places[name]), np.float32)
        if values.shape != shape:
            raise ValueError(f"{name} is {values.shape}, where config.json has {shape}")
        return values


class _Layer:
    """Both of its steps change `x`, which is [tokens, width], in place."""

    def __init__(self, weights: _Weights, name: str) -> None:
        width, inner = weights.width, weights.inner
        self._heads, self._head_width = weights.heads, width // weights.heads
        parts = [weights.pair(f"{name}.attention.self.{p}", width, width) for p in ("query", "key", "value")]
        matrix, bias = map(np.concatenate, zip(*parts, strict=True))
        for queries in (matrix[:width], bias[:width]):
            queries *= self._head_width**-0.5
        self._project = _Linear(matrix, bias)
        self._merge = _Linear(*weights.pair(f"{name}.attention.output.dense", width, width))
        self._up = _Linear(*weights.pair(f"{name}.intermediate.dense", inner, width))
        self._down = _Linear(*weights.pair(f"{name}.output.dense", width, inner))
        self._first_norm = _Norm(weights, f"{name}.attention.output.LayerNorm")
        self._last_norm = _Norm(weights, f"{name}.output.LayerNorm")

    def attend(self, x: Floats, runs: list[tuple[int, int]], attention: products.Attention) -> None:
        """Each run is so many texts of one length."""
        rounded, steps = _rounded(x)
        sums, end = self._project.times(rounded), 0
        for texts, length in runs:
            rows = slice(end, end := end + texts * length)
            qkv = np.empty((3, texts, self._heads, length, self._head_width), np.float32)
            given = self._project.layer, ints(sums[rows]), floats(steps[rows])
            lib.hive_heads(*given, texts, length, self._head_width, floats(qkv))
            _round(attention(qkv), rounded[rows], steps[rows])
        self._merge.add(rounded, steps, x)
        self._first_norm(x)

    def feed_forward(self, x: Floats) -> None:
        rounded, steps = _rounded(x)
        wide = np.empty((sums := self._up.times(rounded)).shape, np.uint8)
        lib.hive_gelu(self._up.layer, ints(sums), floats(steps), len(x), ffi.from_buffer(wide))
        self._down.add(wide, steps, x)
        self._last_norm(x)


class _Linear:
    def __init__(self, matrix: Floats, bias: Floats) -> None:
        rounded, steps = _rounded(matrix)
        self.times, self._held = products.times(rounded), (floats(steps), floats(bias))
        self.layer = ffi.new("struct hive_linear *", (len(bias), *self._held))

    def add(self, rounded: Bytes, steps: Floats, to: Floats) -> None:
        lib.hive_add(self.layer, ints(self.times(rounded)), floats(steps), len(to), floats(to))


class _Norm:
    def __init__(self, weights: _Weights, name: str) -> None:
        self._given = *map(floats, weights.pair(name, weights.width)), weights.epsilon

    def __call__(self, x: Floats) -> None:
        lib.hive_norm(floats(x), *x.shape, *self._given)


def _rounded(x: Floats) -> tuple[Bytes, Floats]:
    rounded, steps = np.empty(x.shape, np.uint8), np.empty(len(x), np.float32)
    _round(x, rounded, steps)
    return rounded, steps


def _round(x: Floats, rounded: Bytes, steps: Floats) -> None:
    lib.hive_round(floats(x), *rounded.shape, ffi.from_buffer(rounded), floats(steps))
