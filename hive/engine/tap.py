"""Tells the C tap which rows to copy during the next batch. No Python runs in its callback."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hive._native import ffi
from hive.core.records import Layer
from hive.models.llama import api, callback, ggml


def tensor_name(layer: Layer) -> str:
    return "result_norm" if layer == "final" else f"l_out-{layer}"


class Tap:
    def __init__(self, width: int) -> None:
        self._tap = ffi.new("struct hive_tap *", {"width": width})
        self._reads: Any = []  # kept alive here while C points at them
        for name, field in ffi.typeof("struct hive_ggml").fields:
            address = ctypes.cast(getattr(ggml, f"ggml_{name}"), ctypes.c_void_p).value
            setattr(self._tap.ggml, name, ffi.cast(field.type, address))

    def install(self, params: Any) -> None:
        params.cb_eval = callback("hive_tap_eval", api.ggml_backend_sched_eval_callback)
        params.abort_callback = callback("hive_tap_interrupted", api.ggml_abort_callback)
        params.cb_eval_user_data = params.abort_callback_data = int(ffi.cast("uintptr_t", self._tap))

    def aim(self, outputs: list[tuple[int, tuple[Layer, ...]]], n_tokens: int) -> list[NDArray[np.float32]]:
        """For each output (its row in the batch, and layers), an array that decoding will fill.

        A layer that could not be read stays NaN.
        """
        states = [np.full((len(layers), self._tap.width), np.nan, np.float32) for _, layers in outputs]
        reads = [
            (tensor_name(layer).encode(), row, output, ffi.cast("float *", into.ctypes.data))
            for output, (row, layers) in enumerate(outputs)
            for layer, into in zip(layers, states[output], strict=True)
        ]
        self._tap.reads = self._reads = ffi.new("struct hive_read[]", reads)
        self._tap.n_reads, self._tap.n_tokens, self._tap.n_outputs = len(reads), n_tokens, len(outputs)
        return states

    def leave_after(self, layer: int | None) -> None:
        """Skips the rest of the next batch's graph. Its logits, and its KV above `layer`, are then void."""
        self._tap.last, self._tap.left = b"" if layer is None else tensor_name(layer).encode(), False

    def interrupt(self) -> None:
        self._tap.interrupted = True
