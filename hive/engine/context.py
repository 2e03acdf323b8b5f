"""A loaded model and its llama.cpp context: decodes one batch, and reads its logits and hidden states."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hive._native import ffi
from hive.core.records import Layer
from hive.core.settings import Settings
from hive.engine.lookup import LARGEST
from hive.models.llama import api, callback, failure, ggml, load_model
from hive.models.store import Model
from hive.models.threads import Threads

MOST_SLOTS = 256  # llama.cpp's limit
SPARE_SLOTS = 2  # they keep a shared prefix while every running sequence has another
FIRST_CELLS = 1024  # of the KV cache, which doubles when it is full
ROOMY = 256 << 20  # bytes of it that any model may take, even if that is over half of its weights
BATCH = 512  # tokens; it is the micro-batch too, so that the tap sees rows in the order they were given
NO_ROOM = 1
NEGLIGIBLE = 20  # nats below the best token; a whole vocabulary of such adds under 0.1% to the sum


Show = Callable[[Any, int, int], int]  # decodes a piece of an image, given the context, slot and position


def tensor_name(layer: Layer) -> str:
    return "result_norm" if layer == "final" else f"l_out-{layer}"


class Rows(NamedTuple):
    rows: range  # in the batch
    outputs: dict[int, int]  # the place of each of them among the rows that asked for output
    layers: tuple[Layer, ...]


class Tap:
    """Tells the C tap which rows to copy during the next batch. No Python runs in its callback."""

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
            (tensor_name(layer).encode(), row, outputs.get(row, -1), ffi.cast("float *", at))
            for (rows, outputs, layers), array in zip(wanted, states, strict=True)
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


class Chunk(NamedTuple):
    """The next tokens of one sequence."""

    slot: int
    position: int
    tokens: list[int]
    output: bool  # whether the last token's logits are wanted
    layers: tuple[Layer, ...] = ()  # and these of its states
    show: Show | None = None  # of the piece of an image that they stand for
    every: bool = False  # the states of every token are wanted, and not only the last one's
    guessed: tuple[int, ...] = ()  # tokens that may come next, whose logits and states follow


class Output(NamedTuple):
    row: int
    states: NDArray[np.float32]  # [tokens, layers, width]


def uses_gpu(settings: Settings) -> bool:
    return bool(settings.gpu_layers and api.llama_supports_gpu_offload())


def _had_room(code: int) -> bool:
    if code and code != NO_ROOM:
        raise failure(f"llama.cpp could not decode (code {code})")
    return not code


class Context:
    def __init__(self, model: Model, settings: Settings, repack: bool) -> None:
        self._on_gpu = uses_gpu(settings)
        self.n_slots = min(settings.slots + SPARE_SLOTS, MOST_SLOTS)
        gpu_layers = settings.gpu_layers if self._on_gpu else 0
        # The kernels for repacked 4-bit weights take four tokens at a time, and read every weight again
        # for each token left over. So a batch is filled with guesses, or cut, to whole tiles.
        self.tile = 4 if repack and not gpu_layers and "Q4" in model.header.main_type else 1
        # Some models choose their RoPE by the cache's size, and a GPU's memory is best claimed at once.
        is_fixed = self._on_gpu or any("original_context_length" in key for key in model.header.metadata)
        self._spec, self._most_cells, self._threads = model.spec, settings.context, Threads(settings.threads)
        self._room = max(model.header.size // 2, ROOMY)
        with ExitStack() as owned:
            # A mapped file would stay in memory beside its repacked copy.
            mode = api.LLAMA_LOAD_MODE_NONE if self.tile > 1 else api.LLAMA_LOAD_MODE_MMAP
            self.model = load_model(
                model.path, load_mode=mode, use_extra_bufts=repack, n_gpu_layers=gpu_layers
            )
            owned.callback(api.llama_model_free, self.model)
            self.tap = Tap(api.llama_model_n_embd(self.model))
            self._open(settings.context if is_fixed else min(FIRST_CELLS, settings.context))
            owned.callback(lambda: api.llama_free(self._context))
            self._batch = api.llama_batch_init(BATCH, 0, 1)
            owned.callback(api.llama_batch_free, self._batch)
            self.close = owned.pop_all().close
        self.vocab = api.llama_model_get_vocab(self.model)
        self.n_vocab: int = api.llama_vocab_n_tokens(self.vocab)
        self.size: int = min(settings.context, api.llama_model_n_ctx_train(self.model) or settings.context)
        self.batch_size: int = api.llama_n_ubatch(self._context)
        self.n_layers: int = api.llama_model_n_layer(self.model)
        self.full_depth: int = self.n_layers + 1  # the last norm and the logits count as one more
        # With recurrent layers llama.cpp regroups a batch by sequence, and rows no longer come in order.
        self.keeps_order = not (
            api.llama_model_is_hybrid(self.model) or api.llama_model_is_recurrent(self.model)
        )

    def _open(self, cells: int) -> None:
        params = api.llama_context_default_params()
        params.n_ctx = self._cells = cells
        params.n_batch = params.n_ubatch = BATCH
        params.n_seq_max, params.n_outputs_max = self.n_slots, self.n_slots + LARGEST
        # One pool of cells: any sequence may fill it, and prefixes are shared. It also keeps llama.cpp from
        # splitting one token's attention among the threads, so that their number does not change rounding.
        params.kv_unified = True
        self.tap.install(params)
        self._context = api.llama_init_from_model(self.model, params)
        if not self._context:
            raise failure(f"no context of {cells} tokens for {self._spec} (try a smaller one)")
        self.memory = api.llama_get_memory(self._context)

    def grow(self, is_needed: bool) -> bool:
        """Doubles the KV cache, and keeps all that it holds. It outgrows its room only if it `is_needed`."""
        size = api.llama_state_get_size(self._context)
        if self._cells >= self._most_cells or not (is_needed or 2 * size <= self._room):
            return False
        state = (ctypes.c_uint8 * size)()
        size = api.llama_state_get_data(self._context, state, len(state))
        api.llama_free(self._context)
        self._open(min(2 * self._cells, self._most_cells))
        if not size or api.llama_state_set_data(self._context, state, size) != size:
            raise failure("llama.cpp could not enlarge the KV cache")
        return True

    def depth_for(self, layers: tuple[Layer, ...]) -> int:
        """How many layers must be computed to read these, where no token is to be sampled."""
        if self._on_gpu or "final" in layers:  # a graph split over devices would go on with void inputs
            return self.full_depth
        return max((int(layer) + 1 for layer in layers), default=self.full_depth)

    def decode(self, chunks: list[Chunk], depth: int | None = None) -> list[Output] | None:
        """An output for each chunk that asked; or None if the KV cache is full. Part of an image may stay."""
        if chunks[0].show:
            return self._show(chunks[0])
        batch, row, n_outputs, wanted = self._batch, 0, 0, []
        tokens, positions, logits = batch.token, batch.pos, batch.logits
        counts, slots = batch.n_seq_id, batch.seq_id
        for chunk in chunks:
            end = row + len(chunk.tokens)
            for position, token in enumerate((*chunk.tokens, *chunk.guessed), chunk.position):
                tokens[row], positions[row], counts[row], slots[row][0] = token, position, 1, chunk.slot
                logits[row] = chunk.output and row >= end - 1
                row += 1
            outputs = dict(zip(range(end - chunk.output, row), count(n_outputs)))
            if chunk.output or chunk.every:
                rows = range(end - (len(chunk.tokens) if chunk.every else 1), row)
                wanted.append(Rows(rows, outputs, chunk.layers))
            n_outputs += len(outputs)
        batch.n_tokens = row
        states = self.tap.aim(wanted, row, n_outputs)
        self.tap.leave_after(depth - 1 if depth and depth < self.full_depth else None)
        with self._threads.working(self._context):
            if not _had_room(api.llama_decode(self._context, batch)):
                return None
        return [Output(min(read.outputs, default=-1), own) for read, own in zip(wanted, states, strict=True)]

    def _show(self, chunk: Chunk) -> list[Output] | None:
        assert chunk.show
        self.tap.aim([], len(chunk.tokens), 0)
        self.tap.leave_after(None)
        with self._threads.working(self._context):
            return [] if _had_room(chunk.show(self._context, chunk.slot, chunk.position)) else None

    def ends_turn(self, token: int) -> bool:
        return bool(api.llama_vocab_is_eog(self.vocab, token))

    def logprob(self, row: int, token: int) -> float:
        scores = self._logits_in_place(row)
        best = scores.max()
        return float(scores[token] - best - np.log(np.exp(scores[scores > best - NEGLIGIBLE] - best).sum()))

    def logits(self, row: int) -> NDArray[np.float32]:
        return self._logits_in_place(row).copy()

    def _logits_in_place(self, row: int) -> NDArray[np.float32]:
        return np.ctypeslib.as_array(api.llama_get_logits_ith(self._context, row), (self.n_vocab,))
