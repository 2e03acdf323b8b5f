"""An encoder's matrix products, on ONNX Runtime. Each runs on the thread that calls it."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hive.models import onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or the import alone would report to Microsoft
import onnxruntime

onnxruntime.disable_telemetry_events()  # in case the host imported it first

ZERO = np.uint8(128)

Bytes = NDArray[np.uint8]  # that count from ZERO
Floats = NDArray[np.float32]
Attention = Callable[[Floats], Floats]


def times(weights: Bytes) -> Callable[[Bytes], NDArray[np.int32]]:
    """x -> x @ weights.T, exactly."""
    return _times(weights, is_signed=_is_signed_exact())


def attention() -> Attention:
    """Queries, keys and values, [3, texts, heads, length, width] -> [texts, length, heads, width].

    The queries have been scaled.
    """
    nodes = [
        onnx.node("FusedMatMul", ["q", "k"], "scores", onnx.CONTRIB, transB=1),
        onnx.node("Softmax", ["scores"], "shares"),
        onnx.node("MatMul", ["shares", "v"], "mixed"),
        onnx.node("Transpose", ["mixed"], "y", perm=[0, 2, 1, 3]),
    ]
    session = _session(onnx.model(nodes, dict.fromkeys("qkv", "float32"), {}, "y"))
    return lambda qkv: session.run(["y"], {"q": qkv[0], "k": qkv[1], "v": qkv[2]})[0]


def _times(weights: Bytes, is_signed: bool) -> Callable[[Bytes], NDArray[np.int32]]:
    stored = (weights ^ ZERO).view(np.int8) if is_signed else weights
    constants = {"w": stored.T, "x_zero": ZERO, "w_zero": np.int8(0) if is_signed else ZERO}
    node = onnx.node("MatMulInteger", ["x", *constants], "y")
    session = _session(onnx.model([node], {"x": "uint8"}, constants, "y"))
    return lambda x: session.run(["y"], {"x": x})[0]


@cache
def _is_signed_exact() -> bool:
    """Signed weights are the faster. But x86 without VNNI adds their products in 16 bits, which overflow.

    ONNX Runtime's own cure, session.x64quantprecision, slows down processors that need none.
    """
    largest = np.full((16, 64), 255, np.uint8)
    return bool((_times(largest, is_signed=True)(largest) == 64 * 127**2).all())


def _session(model: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # each session would keep its own
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
