"""Tells the C tap which rows to copy during the next batch. No Python runs in its callback."""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hive._native import ffi
from hive.core.records import Layer
from hive.models.llama import api, callback, ggml


def tensor_name(layer: Layer) -> str:
    return "result_norm" if layer == "final" else f"l_out-{layer}"


class Rows(NamedTuple):
    rows: range  # in the batch
    output: int  # the last row's place among those that asked for output, or -1
    layers: tuple[Layer, ...]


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

    def aim(self, wanted: list[Rows], n_tokens: int, n_outputs: int) -> list[NDArray[np.float32]]:
        """For each, an array [rows, layers, width] that decoding will fill. What is not read stays NaN."""
        states = [np.full((len(w.rows), len(w.layers), self._tap.width), np.nan, np.float32) for w in wanted]
        reads = [
            (tensor_name(layer).encode(), row, output if row == rows[-1] else -1, ffi.cast("float *", at))
            for (rows, output, layers), array in zip(wanted, states, strict=True)
            for row, state in zip(rows, array, strict=True)
            for layer, at in zip(layers, (into.ctypes.data for into in state), strict=True)
        ]
        self._tap.reads = self._reads = ffi.new("struct hive_read[]", reads)
        self._tap.n_reads, self._tap.n_tokens, self._tap.n_outputs = len(reads), n_tokens, n_outputs
        return states

    def leave_after(self, layer: int | None) -> None:
        """Skips the rest of the next batch's graph. Its logits, and its KV above `layer`, are then void."""
        self._tap.last, self._tap.left = b"" if layer is None else tensor_name(layer).encode(), False

    def interrupt(self) -> None:
        self._tap.interrupted = True
