"""A BERT-type encoder on llama.cpp: texts in, and vectors of length 1 out."""

import hashlib
import json
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from hive.core.errors import HiveError
from hive.core.files import digest, write_whole
from hive.core.fingerprint import wording_of
from hive.core.interfaces import Progress
from hive.core.settings import DEFAULT_ENCODER
from hive.models import cache, hub
from hive.models.checkpoint import (
    MODULES,
    SENTENCES,
    encoder_config,
    old_recipe,
    read_json,
    recipe_of,
    weight_files,
)
from hive.models.convert import Weight, encoder_type, list_weights, made_once, reading, write_tensors
from hive.models.header import read_header
from hive.models.llama import api, failure, load_model
from hive.models.store import Model, Spec
from hive.models.threads import Threads, end_team
from hive.models.tokens import Tokens
from hive.models.vocabulary import tokenizer_of

MOST_TOKENS = 512  # of a text; the rest is not read
BATCH, MOST_TEXTS = 128, 32  # every token of a batch attends to every other, so a larger one is slower
PARTS = ("embeddings.", "encoder.")  # a checkpoint may also hold a pooler, or a task's head
SHAPING = ("model_type", "num_attention_heads", "layer_norm_eps")  # what the weights' own shapes do not tell


class Embedder:
    """Safe from many threads."""

    def __init__(
        self, spec: Spec, threads: int | None = None, progress: Progress | None = None, is_old: bool = False
    ) -> None:
        """`is_old` has it follow `old_recipe`, for a routine that was learnt so."""
        progress = progress or (lambda *_: None)
        folder = _find(spec := os.fspath(spec), progress, is_old)
        config, self.recipe = encoder_config(folder), (old_recipe if is_old else recipe_of)(folder)
        path = _converted(folder, Path(spec).name, progress)
        self.model = Model(spec, read_header(path))
        wording = wording_of(None if is_old else (self.recipe, _digest(folder)))
        self.fingerprint = replace(self.model.fingerprint(), wording=wording)
        self.width = int(config["hidden_size"])
        most = min(self.recipe.most_tokens, _positions(config), MOST_TOKENS)
        self._tokens = Tokens(tokenizer_of(_plain_tokenizer(folder)), self.recipe, most)
        self._lock = threading.Lock()
        model, params = load_model(path, n_gpu_layers=0), api.llama_context_default_params()
        params.n_ctx = params.n_batch = params.n_ubatch = MOST_TOKENS
        params.n_seq_max, params.kv_unified, params.embeddings = MOST_TEXTS, True, True
        params.pooling_type = getattr(api, f"LLAMA_POOLING_TYPE_{self.recipe.pooling.upper()}")
        self._threads = Threads(threads)
        self._context = api.llama_init_from_model(model, params)
        self._batch = api.llama_batch_init(MOST_TOKENS, 0, 1)
        weakref.finalize(self, _free, self._batch, self._context, model)
        if not self._context:
            raise failure(f"llama.cpp cannot run {spec}")

    def embed(self, texts: Sequence[str], window: int | None = None, windows: int = 1) -> NDArray[np.float32]:
        """Reads up to `windows` consecutive windows of each text, of `window` tokens or the recipe's most.

        A text's vector is the mean of its windows' vectors, weighted by their tokens.
        """
        vectors = np.zeros((len(texts), self.width), np.float32)
        for places, batch in self._batches(texts, window, windows):
            pooled = np.empty((len(batch), self.width), np.float32)
            with self._lock, self._threads.working(self._context):
                self._encode(batch, pooled)
            np.add.at(vectors, places, _unit(pooled) * np.array([[len(tokens)] for tokens in batch]))
        end_team()
        return _unit(vectors)

    def capacity(self, window: int | None = None, windows: int = 1) -> int:
        """The length in tokens of the longest text that `embed` reads whole."""
        return self._tokens.capacity(window, windows)

    def lengths(self, texts: Sequence[str], most: int) -> NDArray[np.int64]:
        """In tokens, up to `most` + 1. With the `capacity` as `most`, those above it are cut."""
        return np.array([self._tokens.length(text, most) for text in texts], np.int64)

    def count(self, texts: Sequence[str]) -> int:
        """The tokens that it reads."""
        return int(self.lengths(texts, self.capacity()).clip(max=self.capacity()).sum())

    def _batches(
        self, texts: Sequence[str], window: int | None, windows: int
    ) -> Iterator[tuple[list[int], list[list[int]]]]:
        places, batch = list[int](), list[list[int]]()
        for place, text in enumerate(texts):
            for tokens in self._tokens.windows(text, window, windows):
                if batch and (len(batch) == MOST_TEXTS or sum(map(len, batch)) + len(tokens) > BATCH):
                    yield places, batch
                    places, batch = [], []
                places.append(place)
                batch.append(tokens)
        if batch:
            yield places, batch

    def _encode(self, texts: list[list[int]], into: NDArray[np.float32]) -> None:
        batch, row = self._batch, 0
        tokens, positions, counts, slots = batch.token, batch.pos, batch.n_seq_id, batch.seq_id
        outputs = batch.logits
        for slot, text in enumerate(texts):
            for position, token in enumerate(text):
                tokens[row], positions[row], counts[row], outputs[row] = token, position, 1, True
                slots[row][0] = slot
                row += 1
        batch.n_tokens = row
        if api.llama_encode(self._context, batch):
            raise failure("llama.cpp could not embed a text")
        for slot, vector in enumerate(into):
            vector[:] = np.ctypeslib.as_array(api.llama_get_embeddings_seq(self._context, slot), vector.shape)


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _find(spec: str, progress: Progress, is_old: bool) -> Path:
    if spec.startswith("hf:"):
        found = hub.find(repo := spec.removeprefix("hf:"), "", progress, encoder_config)
        # An earlier hive did not download all of a recipe. The default's has nothing more to say.
        lacks_recipe = (found / SENTENCES).exists() and not (found / MODULES).exists()
        if lacks_recipe and not is_old and spec != DEFAULT_ENCODER and found.is_relative_to(cache.folder()):
            hub.download_side_files(repo)
    else:
        found = Path(spec).expanduser().absolute()
    if not (found / "config.json").is_file():
        raise HiveError(f"there is no encoder at {spec}. Name a folder of safetensors, or hf:org/repo.")
    return found


def _plain_tokenizer(folder: Path) -> dict[str, Any]:
    return read_json(folder / "tokenizer.json") | {"padding": None, "truncation": None}


def _digest(folder: Path) -> str:
    """Of every weight and the tokenizer, however their files are laid out. It is worked out once."""

    def computed() -> str:
        config = encoder_config(folder)
        about = _plain_tokenizer(folder), [config[name] for name in SHAPING], _positions(config)
        sha = hashlib.sha256(json.dumps(about, sort_keys=True).encode())
        with reading(folder):
            for weight in _weights(folder, config):
                sha.update(np.ascontiguousarray(weight.read(), "<f4").data)
        return sha.hexdigest()

    files = [*weight_files(folder), folder / "config.json", *folder.glob("tokenizer.json")]
    return cache.remember(f"{cache.stamp(files)}.encoder", computed)


def _converted(folder: Path, label: str, progress: Progress) -> Path:
    """The GGUF, which is made again if it or the config in it has changed since it was written."""
    path = cache.folder("embedder") / f"{cache.stamp(weight_files(folder))}.gguf"
    written, config = path.with_suffix(".sha256"), digest(folder / "config.json")

    def write(unfinished: Path) -> None:
        _write(folder, label, progress, unfinished)
        write_whole(written, f"{digest(unfinished)} {config}")

    with suppress(FileNotFoundError):
        if written.read_text() != f"{cache.sha256([path])} {config}":
            path.unlink()
    made_once(path, folder, write)
    return path


def _free(batch: Any, context: Any, model: Any) -> None:
    api.llama_batch_free(batch)
    api.llama_free(context)
    api.llama_model_free(model)


def _positions(config: dict[str, Any]) -> int:
    """RoBERTa counts its positions from just past its padding token."""
    unused = 0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1
    return int(config["max_position_embeddings"] - unused)


def _write(folder: Path, label: str, progress: Progress, path: Path) -> None:
    config = encoder_config(folder)
    layers, positions = config["num_hidden_layers"], _positions(config)
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_block_count(layers)
    writer.add_context_length(positions)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_tokenizer_model("none")  # the model's own tokenizer makes the ids
    writer.add_vocab_size(config["vocab_size"])
    writer.add_token_type_count(config["type_vocab_size"])

    def from_zero(weight: Weight) -> Weight:
        if weight.name != "position_embd.weight":
            return weight
        return replace(weight, shape=(positions, weight.shape[1]), read=lambda: weight.read()[-positions:])

    write_tensors(writer, list(map(from_zero, _weights(folder, config))), encoder_type, label, progress)


def _weights(folder: Path, config: dict[str, Any]) -> list[Weight]:
    return list_weights(folder, gguf.MODEL_ARCH.BERT, config["num_hidden_layers"], _bare)


def _bare(key: str) -> str | None:
    key = key.removeprefix("bert.").removeprefix("roberta.")
    key = key.replace(".gamma", ".weight").replace(".beta", ".bias")
    return key if key.startswith(PARTS) and not key.endswith("_ids") else None
