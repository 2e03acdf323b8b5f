"""Builds a BERT's layers as an ONNX graph whose matrix products are in 8-bit integers.

The tokens of a batch lie end to end, and are padded only for attention. Each token is scaled on its own,
so a text's states do not depend on its batch.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

ROTATED = 32  # channels that are mixed together before they are rounded
ZERO = np.uint8(128)  # x86 multiplies unsigned bytes by signed ones
CONTRIB = "com.microsoft"  # ONNX Runtime's own operators
INPUTS = {
    "words": TensorProto.FLOAT,  # [tokens, width], each token's row of the vocabulary's table
    "positions": TensorProto.INT64,  # [tokens]
    "spread": TensorProto.INT64,  # [texts, heads, longest], where each query lies among the heads' rows
    "packed": TensorProto.INT64,  # [tokens, heads], where each token's heads lie after attention
    "mask": TensorProto.FLOAT,  # [texts, 1, 1, longest], added to the scores of attention
}

Array = NDArray[Any]


def build(config: dict[str, Any], read: Callable[[str], Array]) -> bytes:
    """Its outputs are each layer's states, [tokens, width]. `read` gives a weight by its name in a GGUF."""
    graph, layers = _Graph(config, read), []
    table = read("position_embd.weight") + read("token_types.weight")[0]
    x = graph.norm("words", graph.op("Gather", table, "positions"), "token_embd_norm")
    for layer in range(config["num_hidden_layers"]):
        x = graph.feed_forward(graph.attention(x, f"blk.{layer}"), f"blk.{layer}")
        layers.append(helper.make_empty_tensor_value_info(x))
    inputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in INPUTS.items()]
    whole = helper.make_graph(graph.nodes, "encoder", inputs, layers, graph.constants)
    versions = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIB, 1)]
    return bytes(helper.make_model(whole, opset_imports=versions, ir_version=10).SerializeToString())


class _Graph:
    def __init__(self, config: dict[str, Any], read: Callable[[str], Array]) -> None:
        self.read, self.epsilon = read, float(config["layer_norm_eps"])
        self.width, heads = config["hidden_size"], config["num_attention_heads"]
        self.head_width = self.width // heads
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.zeros = self.op("Expand", ZERO, self.op("Shape", "positions"))
        self.spread = ["spread", self.op("Add", "spread", heads), self.op("Add", "spread", 2 * heads)]

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Each input is the name of a value, or a constant. Returns the name of the result."""
        names = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        self.nodes.append(helper.make_node(kind, names, [name := f"{kind}{len(self.nodes)}"], **attributes))
        return name

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), name := f"c{len(self.constants)}"))
        return name

    def attention(self, x: str, block: str) -> str:
        weights, biases = zip(*(self.pair(f"{block}.attn_{part}") for part in "qkv"), strict=True)
        joined = self.linear(x, np.concatenate(weights), np.concatenate(biases))
        rows = self.op("Reshape", joined, [-1, self.head_width])
        queries, keys, values = (self.op("Gather", rows, places) for places in self.spread)
        scores = self.op("FusedMatMul", queries, keys, transB=1, alpha=self.head_width**-0.5, domain=CONTRIB)
        mixed = self.op("MatMul", self.op("Softmax", self.op("Add", scores, "mask")), values)
        packed = self.op("Gather", self.op("Reshape", mixed, [-1, self.head_width]), "packed")
        out = self.product(self.op("Reshape", packed, [-1, self.width]), *self.pair(f"{block}.attn_output"))
        return self.norm(out, x, f"{block}.attn_output_norm")

    def feed_forward(self, x: str, block: str) -> str:
        wide = self.op("Gelu", self.linear(x, *self.pair(f"{block}.ffn_up")))
        return self.norm(self.linear(wide, *self.pair(f"{block}.ffn_down")), x, f"{block}.layer_output_norm")

    def norm(self, x: str, added: str, name: str) -> str:
        return self.op("LayerNormalization", self.op("Add", x, added), *self.pair(name), epsilon=self.epsilon)

    def pair(self, name: str) -> tuple[Array, Array]:
        return self.read(f"{name}.weight"), self.read(f"{name}.bias")

    def linear(self, x: str, weight: Array, bias: Array) -> str:
        """A few channels are far larger than the rest, and would leave those few bits. A Hadamard rotation
        of both factors spreads them out and keeps the product, as in QuaRot."""
        rotation = _hadamard(math.gcd(width := weight.shape[1], ROTATED))
        blocks = self.op("MatMul", self.op("Reshape", x, [-1, len(rotation)]), rotation)
        rotated = (weight.reshape(-1, len(rotation)) @ rotation).reshape(weight.shape)
        return self.product(self.op("Reshape", blocks, [-1, width]), rotated, bias)

    def product(self, x: str, weight: Array, bias: Array) -> str:
        """x @ weight.T + bias, with each row of either rounded to 127 steps on each side of 0."""
        weight_steps = np.abs(weight).max(1).clip(1e-20) / 127
        whole = np.rint(weight.T / weight_steps).astype(np.int8)
        largest = self.op("ReduceMax", self.op("Abs", x), [1], keepdims=0)
        steps = self.op("Mul", largest, np.float32(1 / 127))
        x = self.op("QuantizeLinear", x, steps, self.zeros, axis=0)
        y = self.op(
            "MatMulIntegerToFloat", x, whole, np.float32(1), weight_steps, ZERO, np.int8(0), domain=CONTRIB
        )
        return self.op("Add", self.op("Mul", y, self.op("Unsqueeze", steps, [1])), bias)


def _hadamard(size: int) -> Array:
    """An orthogonal matrix, whose size is a power of 2."""
    signs: Array = np.ones((1, 1), np.float32)
    while len(signs) < size:
        signs = np.block([[signs, signs], [signs, -signs]])
    return signs / math.sqrt(size)
