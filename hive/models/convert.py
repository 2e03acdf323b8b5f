"""Converts safetensors to a GGUF in one pass, quantising a tensor at a time.

`convert` takes the Llama, Qwen and SmolVLM families.
"""

import math
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from filelock import FileLock
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray
from safetensors import safe_open

from hive.core.errors import HiveError
from hive.core.files import replacing
from hive.core.interfaces import Progress
from hive.models import cache, machine
from hive.models.checkpoint import (
    PREPROCESSOR,
    SIDE_FILES,
    USE_GGUF,
    is_vision_tensor,
    language_config,
    read_json,
    read_tensor,
    reading,
    sees,
    weight_files,
)
from hive.models.llama import ggml
from hive.models.vocabulary import write_vocabulary

ROWS_AT_ONCE = 256

VERSION = 1  # part of a converted file's name: raise it when the output changes
QUANTS = {
    "F32": Type.F32,
    "F16": Type.F16,
    "Q8_0": Type.Q8_0,
    "Q6_K": Type.Q6_K,
    "Q5_K_M": Type.Q5_K,
    "Q4_K_M": Type.Q4_K,
    "Q4_0": Type.Q4_0,
}

# What transformers assumes where a config is silent.
VISION_DEFAULTS = {
    "hidden_size": 1152,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 16,
    "layer_norm_eps": 1e-6,
}


@dataclass(frozen=True)
class Weight:
    name: str  # in the GGUF
    shape: tuple[int, ...]
    read: Callable[[], NDArray[Any]]


def made_once(path: Path, folder: Path, write: Callable[[Path], None]) -> None:
    """Several processes may call this at once."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not path.exists():
                with reading(folder), replacing(path) as unfinished:
                    write(unfinished)


def list_weights(
    folder: Path, architecture: gguf.MODEL_ARCH, layers: int, wanted: Callable[[str], str | None]
) -> list[Weight]:
    """`wanted` gives the key by which that architecture knows a tensor, or None to leave it out."""
    names, weights = gguf.get_tensor_name_map(architecture, layers), []
    for file in weight_files(folder):
        with safe_open(file, "np") as tensors:
            for key in filter(wanted, tensors.keys()):
                if not (name := names.get_name(str(wanted(key)), try_suffixes=(".weight", ".bias"))):
                    kind = architecture.name.title()
                    raise HiveError(f"{file} holds {key}, which is no part of a {kind} model. {USE_GGUF}")
                shape = tuple(tensors.get_slice(key).get_shape())
                weights.append(Weight(name, shape, partial(read_tensor, file, key)))
    if not weights:
        raise HiveError(
            f"{folder} holds no .safetensors file. Name a .gguf file, or a folder of safetensors."
        )
    return sorted(weights, key=lambda weight: weight.name)


def fitting_type(weight: Weight, kind: Type) -> Type:
    """The nearest type that a matrix can take, since a row must be a whole number of blocks."""
    if len(weight.shape) != 2:
        return Type.F32
    return next(t for t in (kind, Type.Q8_0, Type.F16) if weight.shape[-1] % gguf.GGML_QUANT_SIZES[t][0] == 0)


def encoder_type(weight: Weight) -> Type:
    """An encoder's embedding tables stay F32, since llama.cpp adds them and does not multiply by them."""
    return (
        Type.F32 if weight.name.endswith(("embd.weight", "types.weight")) else fitting_type(weight, Type.Q8_0)
    )


def write_tensors(
    writer: gguf.GGUFWriter,
    weights: list[Weight],
    type_of: Callable[[Weight], Type],
    label: str,
    progress: Progress,
) -> None:
    """Writes the whole file, whose metadata `writer` holds already."""
    sizes = [math.prod(gguf.quant_shape_to_byte_shape(weight.shape, type_of(weight))) for weight in weights]
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    for weight, size in zip(weights, sizes, strict=True):
        writer.add_tensor_info(weight.name, weight.shape, np.dtype(np.float32), size, type_of(weight))
    with closing(writer), ThreadPoolExecutor(machine.cores()) as pool:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, weight in enumerate(weights, 1):
            writer.write_tensor_data(_quantise(weight.read(), type_of(weight), pool))
            progress(f"converting {label}", sum(sizes[:done]), sum(sizes))


def _quantise(data: NDArray[Any], kind: Type, pool: ThreadPoolExecutor) -> NDArray[np.uint8]:
    rows = data.reshape(-1, data.shape[-1])
    packed = np.empty(gguf.quant_shape_to_byte_shape(rows.shape, kind), np.uint8)

    def pack(start: int) -> None:
        chunk = np.ascontiguousarray(rows[start : start + ROWS_AT_ONCE], np.float32)
        if not np.isfinite(chunk).all():
            raise ValueError("a weight is not a finite number")
        ggml.ggml_quantize_chunk(kind, chunk.ctypes.data, packed[start:].ctypes.data, 0, *chunk.shape, None)

    list(pool.map(pack, range(0, len(rows), ROWS_AT_ONCE)))
    return packed


def default_quant(parameters: int) -> str:
    """docs/measurements.md has the comparison behind this choice."""
    return "Q8_0" if parameters < 1e9 else "Q4_0"


def convert(folder: Path, quant: str, label: str, progress: Progress) -> Path:
    """The cached GGUF of `folder`, made first if need be."""
    path, quant = destination(folder, quant, label)
    made_once(path, folder, partial(_write_model, folder, quant, label, progress))
    if sees(folder):
        projector = path.with_name(f"mmproj-{path.name}")
        made_once(projector, folder, partial(_write_projector, folder, label, progress))
    return path


def destination(folder: Path, quant: str, label: str) -> tuple[Path, str]:
    with reading(folder):
        weights = _language_weights(folder, language_config(folder))
    quant = quant.upper() or default_quant(sum(math.prod(weight.shape) for weight in weights))
    if quant not in QUANTS:
        raise HiveError(f"hive converts safetensors to {', '.join(QUANTS)}, not to {quant}")
    sources = [path for path in (*weight_files(folder), *(folder / n for n in SIDE_FILES)) if path.is_file()]
    return cache.folder("converted") / f"{label}-{quant}-{cache.stamp(sources, VERSION)}.gguf", quant


def _language_weights(folder: Path, config: dict[str, Any]) -> list[Weight]:
    def wanted(key: str) -> str | None:
        is_unused = key.endswith("rotary_emb.inv_freq") or is_vision_tensor(key)
        return None if is_unused else key.replace("text_model.", "")

    weights = list_weights(
        folder, gguf.MODEL_ARCH[config["model_type"].upper()], config["num_hidden_layers"], wanted
    )
    if config["model_type"].startswith("qwen"):  # llama.cpp rotates these as transformers does
        return weights
    return [replace(weight, read=partial(_reordered, weight, config)) for weight in weights]


def _write_model(folder: Path, quant: str, label: str, progress: Progress, path: Path) -> None:
    config = language_config(folder)
    weights = _language_weights(folder, config)
    head = "output.weight" if any(w.name == "output.weight" for w in weights) else "token_embd.weight"
    writer = gguf.GGUFWriter(path, config["model_type"])
    writer.add_file_type(getattr(gguf.LlamaFileType, "ALL_F32" if quant == "F32" else f"MOSTLY_{quant}"))
    if (factors := _write_shape(writer, config)) is not None:
        weights.append(Weight("rope_freqs.weight", factors.shape, lambda: factors))
    write_vocabulary(writer, folder, config)
    type_of = partial(_type_of, quant=quant, head=head, layers=config["num_hidden_layers"])
    write_tensors(writer, weights, type_of, f"{label} to {quant}", progress)


def _write_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> NDArray[np.float32] | None:
    """Writes the model's dimensions, and returns Llama 3's frequency factors if it has them."""
    heads = config["num_attention_heads"]
    head_width = _head_width(config)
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


def _head_width(config: dict[str, Any]) -> Any:
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def _type_of(weight: Weight, quant: str, head: str, layers: int) -> Type:
    """As in llama.cpp's own mixes, the output head and some sensitive tensors get more bits."""
    kind = QUANTS[quant]
    if weight.name == head and quant.startswith(("Q4", "Q5")):
        kind = Type.Q6_K
    sensitive = re.fullmatch(r"blk\.(\d+)\.(attn_v|ffn_down)\.weight", weight.name)
    if sensitive and quant.endswith("_M"):
        layer, edge = int(sensitive[1]), layers // 8
        if layer < edge or layer >= 7 * layers // 8 or (layer - edge) % 3 == 2:
            kind = Type.Q6_K
    return fitting_type(weight, kind)


def _reordered(weight: Weight, config: dict[str, Any]) -> NDArray[Any]:
    data = weight.read()
    if ".attn_q." in weight.name or ".attn_k." in weight.name:
        # transformers rotates the two halves of a head; llama.cpp rotates neighbouring pairs.
        halves = data.reshape(-1, 2, _head_width(config) // 2, *data.shape[1:])
        return halves.swapaxes(1, 2).reshape(data.shape)
    return data


def _write_projector(folder: Path, label: str, progress: Progress, path: Path) -> None:
    """The vision encoder of a SmolVLM checkpoint, as the mmproj file that llama.cpp reads."""
    config, preparing = read_json(folder / "config.json"), read_json(folder / PREPROCESSOR)
    vision = VISION_DEFAULTS | config["vision_config"]
    layers = vision["num_hidden_layers"]
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_block_count(layers)
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_feed_forward_length(vision["intermediate_size"])
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_size(vision["image_size"])
    writer.add_vision_patch_size(vision["patch_size"])
    writer.add_vision_projector_scale_factor(config.get("scale_factor", 2))
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    # With no longest edge set, llama.cpp does not blow a small image up into 16 tiles.
    writer.add_vision_image_mean(preparing["image_mean"])
    writer.add_vision_image_std(preparing["image_std"])
    weights = list_weights(
        folder, gguf.MODEL_ARCH.MMPROJ, layers, lambda k: k if is_vision_tensor(k) else None
    )
    write_tensors(writer, weights, encoder_type, f"the vision of {label}", progress)
