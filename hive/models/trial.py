"""A trial load in a child process, because llama.cpp aborts on some metadata that looks sound.

The child builds the model and its graph without reading a weight. A pass is remembered.
"""

import os
import subprocess
import sys
from pathlib import Path

from hive.core.errors import HiveError, brief
from hive.models import cache
from hive.models.header import Header
from hive.models.llama import api, failure, load_model

WAY_OUT = "Name a GGUF made for upstream llama.cpp; some of Ollama's own conversions are not."


def require_loadable(header: Header) -> None:
    path = header.shards[0]

    def attempt() -> str:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, path],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env={"GGML_NO_BACKTRACE": "1", **os.environ},
        )
        if child.returncode:
            last_words = brief(child.stderr.strip().rpartition("\n")[2])
            reason = child.stdout.strip() or f"llama.cpp crashes on {path}: {last_words or child.returncode}"
            raise HiveError(f"{reason}. {WAY_OUT}")
        return "loads"

    cache.remember(f"{cache.stamp(header.shards, api.__version__)}.trial", attempt)


def _load(path: Path) -> None:
    model = load_model(path, no_alloc=True, load_mode=api.LLAMA_LOAD_MODE_NONE, n_gpu_layers=0)
    if api.llama_model_has_encoder(model) or api.llama_model_is_diffusion(model):
        raise HiveError(f"{path} is not a model that writes text token by token")
    if api.llama_vocab_type(api.llama_model_get_vocab(model)) == api.LLAMA_VOCAB_TYPE_NONE:
        raise HiveError(f"{path} has no tokenizer")
    params = api.llama_context_default_params()
    params.n_ctx = params.n_batch = params.n_ubatch = 256
    if not (context := api.llama_init_from_model(model, params)):
        raise failure(f"llama.cpp cannot run {path}")
    if not api.llama_get_memory(context):
        raise HiveError(f"{path} is an embedding model, and writes no text")


if __name__ == "__main__":
    try:
        _load(Path(sys.argv[1]))
    except HiveError as error:
        sys.stdout.write(str(error))
        sys.exit(1)
