"""all-MiniLM-L6-v2 on llama.cpp: a text in, and a vector of length 1 out."""

import weakref
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from hive.core.interfaces import Progress
from hive.models import cache, hub, machine
from hive.models.checkpoint import read_json, weight_files
from hive.models.llama import api, failure, load_model
from hive.models.store import EMBEDDER
from hive.models.tensors import encoder_type, list_weights, made_once, write_tensors
from hive.models.vocabulary import tokenizer_of

MOST_TOKENS = 256  # as it was trained; the rest of a text is not read


class Embedder:
    """One thread at a time may use it."""

    def __init__(self, threads: int | None, progress: Progress) -> None:
        folder = hub.find(EMBEDDER, "", progress, require=lambda _: None)
        path = cache.folder("embedder") / f"{cache.stamp(weight_files(folder))}.gguf"
        made_once(path, folder, partial(_write, folder, progress))
        spec = read_json(folder / "tokenizer.json") | {"padding": None, "truncation": None}
        self._tokenizer = tokenizer_of(spec)
        model = load_model(path, n_gpu_layers=0)
        params = api.llama_context_default_params()
        params.n_ctx = params.n_batch = params.n_ubatch = MOST_TOKENS
        params.embeddings, params.n_threads_batch = True, threads or machine.cores()
        self._context, self._width = api.llama_init_from_model(model, params), api.llama_model_n_embd(model)
        weakref.finalize(self, _free, self._context, model)
        if not self._context:
            raise failure(f"llama.cpp cannot run {path}")

    def embed(self, text: str) -> NDArray[np.float32]:
        *words, end = self._tokenizer.encode(text).ids
        tokens = (api.llama_token * MOST_TOKENS)(*(kept := [*words[: MOST_TOKENS - 1], end]))
        if api.llama_encode(self._context, api.llama_batch_get_one(tokens, len(kept))):
            raise failure("llama.cpp could not embed a passage")
        vector = np.ctypeslib.as_array(api.llama_get_embeddings_seq(self._context, 0), (self._width,))
        return np.asarray(vector / np.linalg.norm(vector))


def _free(context: Any, model: Any) -> None:
    api.llama_free(context)
    api.llama_model_free(model)


def _write(folder: Path, progress: Progress, path: Path) -> None:
    config = read_json(folder / "config.json")
    layers = config["num_hidden_layers"]
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_tokenizer_model("none")  # the model's own tokenizer makes the ids
    writer.add_vocab_size(config["vocab_size"])
    writer.add_token_type_count(config["type_vocab_size"])
    unused = ("pooler.", "embeddings.position_ids")
    weights = list_weights(
        folder, gguf.MODEL_ARCH.BERT, layers, lambda k: None if k.startswith(unused) else k
    )
    write_tensors(writer, weights, encoder_type, Path(EMBEDDER).name, progress)
