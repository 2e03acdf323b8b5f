"""Converts safetensors of the Llama, Qwen and SmolVLM families to a quantised GGUF in one pass."""

import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

from hive.core.errors import HiveError
from hive.core.interfaces import Progress
from hive.models import cache
from hive.models.checkpoint import (
    PREPROCESSOR,
    SIDE_FILES,
    USE_GGUF,
    is_vision_tensor,
    language_config,
    read_json,
    sees,
    weight_files,
)
from hive.models.tensors import (
    Weight,
    encoder_type,
    fitting_type,
    list_weights,
    made_once,
    reading,
    write_tensors,
)
from hive.models.vocabulary import write_vocabulary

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
        data = (
            data.reshape(-1, 2, _head_width(config) // 2, *data.shape[1:]).swapaxes(1, 2).reshape(data.shape)
        )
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
