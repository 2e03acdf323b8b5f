"""Converts Llama-architecture safetensors to a quantised GGUF in one pass, a tensor at a time."""

import math
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from filelock import FileLock
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from hive.core.errors import HiveError
from hive.core.files import replacing
from hive.core.interfaces import Progress
from hive.models import cache, machine
from hive.models.checkpoint import SIDE_FILES, USE_GGUF, require_llama, weight_files
from hive.models.llama import ggml
from hive.models.vocabulary import write_vocabulary

RECIPE = 1  # part of a converted file's name: raise it when the output changes
QUANTS = {
    "F32": Type.F32,
    "F16": Type.F16,
    "Q8_0": Type.Q8_0,
    "Q6_K": Type.Q6_K,
    "Q5_K_M": Type.Q5_K,
    "Q4_K_M": Type.Q4_K,
    "Q4_0": Type.Q4_0,
}
ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Weight:
    file: Path
    key: str
    name: str  # in the GGUF
    shape: tuple[int, ...]


def default_quant(parameters: int) -> str:
    """docs/measurements.md has the comparison behind this choice."""
    return "Q8_0" if parameters < 1e9 else "Q4_0"


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, KeyError, IndexError, TypeError, ValueError) as error:
        raise HiveError(
            f"{folder} is damaged or incomplete ({type(error).__name__}: {error}). Download it again; "
            "in a git clone, run `git lfs pull`."
        ) from error


def convert(folder: Path, quant: str, label: str, progress: Progress) -> Path:
    """The cached GGUF of `folder`, made first if need be. Several processes may call this at once."""
    path, quant = destination(folder, quant, label)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not path.exists():
                with _reading(folder), replacing(path) as partial:
                    _write(folder, quant, partial, label, progress)
    return path


def destination(folder: Path, quant: str, label: str) -> tuple[Path, str]:
    with _reading(folder):
        weights = _list_weights(folder, require_llama(folder))
    quant = quant.upper() or default_quant(sum(math.prod(weight.shape) for weight in weights))
    if quant not in QUANTS:
        raise HiveError(f"hive converts safetensors to {', '.join(QUANTS)}, not to {quant}")
    sources = [path for path in (*weight_files(folder), *(folder / n for n in SIDE_FILES)) if path.is_file()]
    return cache.folder("converted") / f"{label}-{quant}-{cache.stamp(sources, RECIPE)}.gguf", quant


def _list_weights(folder: Path, config: dict[str, Any]) -> list[Weight]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    weights = []
    for file in weight_files(folder):
        with safe_open(file, "np") as tensors:
            for key in tensors.keys():  # noqa: SIM118  (not a dict)
                if key.endswith("rotary_emb.inv_freq"):
                    continue
                if not (name := names.get_name(key, try_suffixes=(".weight", ".bias"))):
                    raise HiveError(f"{file} holds {key}, which is no part of a Llama model. {USE_GGUF}")
                weights.append(Weight(file, key, name, tuple(tensors.get_slice(key).get_shape())))
    if not weights:
        raise HiveError(
            f"{folder} holds no .safetensors file. Name a .gguf file, or a folder of safetensors."
        )
    return sorted(weights, key=lambda weight: weight.name)


def _write(folder: Path, quant: str, path: Path, label: str, progress: Progress) -> None:
    config = require_llama(folder)
    weights = _list_weights(folder, config)
    head = "output.weight" if any(w.name == "output.weight" for w in weights) else "token_embd.weight"
    types = [_type_of(weight, quant, head, config["num_hidden_layers"]) for weight in weights]
    sizes = [
        math.prod(gguf.quant_shape_to_byte_shape(w.shape, t)) for w, t in zip(weights, types, strict=True)
    ]

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(getattr(gguf.LlamaFileType, "ALL_F32" if quant == "F32" else f"MOSTLY_{quant}"))
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    rope_factors = _write_shape(writer, config)
    write_vocabulary(writer, folder, config)
    for weight, kind, size in zip(weights, types, sizes, strict=True):
        writer.add_tensor_info(weight.name, weight.shape, np.dtype(np.float32), size, kind)
    if rope_factors is not None:
        writer.add_tensor_info(
            "rope_freqs.weight", rope_factors.shape, rope_factors.dtype, rope_factors.nbytes
        )
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        with ThreadPoolExecutor(machine.cores()) as pool:
            for done, (weight, kind) in enumerate(zip(weights, types, strict=True), 1):
                writer.write_tensor_data(_quantise(_read(weight, config), kind, pool))
                progress(f"converting {label} to {quant}", sum(sizes[:done]), sum(sizes))
        if rope_factors is not None:
            writer.write_tensor_data(rope_factors)
    finally:
        writer.close()


def _write_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> NDArray[np.float32] | None:
    """Writes the model's dimensions, and returns Llama 3's frequency factors if it has them."""
    heads = config["num_attention_heads"]
    head_width = config.get("head_dim") or config["hidden_size"] // heads
    rope = {"rope_theta": config.get("rope_theta", 1e4)}
    rope |= config.get("rope_parameters") or config.get("rope_scaling") or {}
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(head_width)
    writer.add_value_length(head_width)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_width)
    writer.add_rope_freq_base(rope["rope_theta"])

    scaling = rope.get("rope_type") or rope.get("type") or "default"
    if scaling == "llama3":
        # Fast frequencies stay, slow ones are slowed by the factor, and those between are blended.
        frequencies = rope["rope_theta"] ** -(np.arange(0, head_width, 2) / head_width)
        turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
        kept = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [0, 1])
        return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)
    if scaling == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    elif scaling != "default":
        raise HiveError(f"hive does not convert {scaling} RoPE scaling. {USE_GGUF}")
    return None


def _type_of(weight: Weight, quant: str, head: str, layers: int) -> Type:
    """As in llama.cpp's own mixes, the output head and some sensitive tensors get more bits."""
    if len(weight.shape) == 1:
        return Type.F32
    kind = QUANTS[quant]
    if weight.name == head and quant.startswith(("Q4", "Q5")):
        kind = Type.Q6_K
    if quant.endswith("_M") and (
        match := re.fullmatch(r"blk\.(\d+)\.(attn_v|ffn_down)\.weight", weight.name)
    ):
        layer, edge = int(match[1]), layers // 8
        if layer < edge or layer >= 7 * layers // 8 or (layer - edge) % 3 == 2:
            kind = Type.Q6_K
    # A row must be a whole number of blocks.
    return next(t for t in (kind, Type.Q8_0, Type.F16) if weight.shape[-1] % gguf.GGML_QUANT_SIZES[t][0] == 0)


def _read(weight: Weight, config: dict[str, Any]) -> NDArray[Any]:
    # Opened anew for each tensor, so that pages already read leave this process's memory.
    with safe_open(weight.file, "np") as tensors:
        data: NDArray[Any] = tensors.get_tensor(weight.key)
    if ".attn_q." in weight.name or ".attn_k." in weight.name:
        # transformers rotates the two halves of a head; llama.cpp rotates neighbouring pairs.
        head_width = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
        data = data.reshape(-1, 2, head_width // 2, *data.shape[1:]).swapaxes(1, 2).reshape(data.shape)
    return data


def _quantise(data: NDArray[Any], kind: Type, pool: ThreadPoolExecutor) -> NDArray[np.uint8]:
    rows = np.atleast_2d(data)
    packed = np.empty(gguf.quant_shape_to_byte_shape(rows.shape, kind), np.uint8)

    def pack(start: int) -> None:
        chunk = np.ascontiguousarray(rows[start : start + ROWS_AT_ONCE], np.float32)
        if not np.isfinite(chunk).all():
            raise ValueError("a weight is not a finite number")
        ggml.ggml_quantize_chunk(kind, chunk.ctypes.data, packed[start:].ctypes.data, 0, *chunk.shape, None)

    list(pool.map(pack, range(0, len(rows), ROWS_AT_ONCE)))
    return packed
