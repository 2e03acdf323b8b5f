"""llama.cpp's C API. Importing this loads the library and silences its log."""

import ctypes
import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import llama_cpp as api

from hive._native import ffi, lib
from hive.core.errors import HiveError, brief

__all__ = ["api", "callback", "failure", "ggml", "load_model", "tokenize"]

MOST_UNBROKEN = 2000
RUN = re.compile(rf"\S{{1,{MOST_UNBROKEN}}}|\s{{1,{MOST_UNBROKEN}}}")

# A handle of our own, so that the signatures set here stay ours. ggml's symbols resolve through it.
ggml = ctypes.CDLL(api.llama_cpp._lib._name)
ggml.ggml_type_size.restype = ctypes.c_size_t
ggml.ggml_blck_size.restype = ctypes.c_int64
ggml.ggml_type_name.restype = ctypes.c_char_p
ggml.ggml_quantize_chunk.argtypes = [
    ctypes.c_int,
    *[ctypes.c_void_p] * 2,
    *[ctypes.c_int64] * 3,
    ctypes.c_void_p,
]


def callback(name: str, prototype: Any) -> Any:
    """One of our C functions, as the ctypes callback type that llama-cpp-python expects."""
    return prototype(int(ffi.cast("uintptr_t", ffi.addressof(lib, name))))


api.llama_log_set(callback("hive_log", api.llama_log_callback), None)
api.llama_backend_init()


def failure(what: str) -> HiveError:
    """An error that carries llama.cpp's own reason."""
    reason = ffi.string(lib.hive_log_take()).decode(errors="replace").strip().partition("\n")[0]
    return HiveError(f"{what}: {brief(reason) or 'llama.cpp gave no reason'}")


def load_model(path: Path, **options: Any) -> Any:
    params = api.llama_model_default_params()
    for name, value in options.items():
        getattr(params, name)  # ctypes would take a misspelt field silently
        setattr(params, name, value)
    lib.hive_log_take()
    model = api.llama_model_load_from_file(os.fsencode(path), params)
    if not model:
        raise failure(f"llama.cpp cannot load {path}")
    return model


def tokenize(vocab: Any, text: str) -> list[int]:
    """The tokens of plain text: no BOS is added, and no control token is recognised."""
    # Some BPE splitting rules recurse on each character of a word, and overflow the stack on a long one.
    is_bpe = api.llama_vocab_type(vocab) == api.LLAMA_VOCAB_TYPE_BPE
    runs = [run for run in RUN.finditer(text) if len(run[0]) == MOST_UNBROKEN] if is_bpe else []
    cuts = pairwise([0, *(run.end() for run in runs), len(text)])
    return [token for start, end in cuts for token in _tokenize(vocab, text[start:end])]


def _tokenize(vocab: Any, text: str) -> list[int]:
    data = text.encode()
    tokens = (api.llama_token * (len(data) + 8))()
    count = api.llama_tokenize(vocab, data, len(data), tokens, len(tokens), False, False)
    if count < 0:  # a normaliser made more tokens than there were bytes
        tokens = (api.llama_token * -count)()
        count = api.llama_tokenize(vocab, data, len(data), tokens, len(tokens), False, False)
    return list(tokens[:count])
