"""Converts the vision encoder of a SmolVLM checkpoint into the mmproj file that llama.cpp reads."""

from pathlib import Path

import gguf

from hive.core.interfaces import Progress
from hive.models.checkpoint import PREPROCESSOR, is_vision_tensor, read_json
from hive.models.tensors import encoder_type, list_weights, write_tensors

# What transformers assumes where a config is silent.
DEFAULTS = {
    "hidden_size": 1152,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 16,
    "layer_norm_eps": 1e-6,
}


def write_projector(folder: Path, label: str, progress: Progress, path: Path) -> None:
    config, preparing = read_json(folder / "config.json"), read_json(folder / PREPROCESSOR)
    vision = DEFAULTS | config["vision_config"]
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
