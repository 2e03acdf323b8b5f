"""A folder of safetensors, as transformers saves it."""

import json
from pathlib import Path
from typing import Any

from hive.core.errors import HiveError

INDEX, PREPROCESSOR = "model.safetensors.index.json", "preprocessor_config.json"
REQUIRED = ("config.json", "tokenizer.json", "tokenizer_config.json")
# How sentence-transformers makes a vector of an encoder's states.
MODULES, PROMPTS = "modules.json", "config_sentence_transformers.json"
POOLING, SENTENCES = "1_Pooling/config.json", "sentence_bert_config.json"
SIDE_FILES = (
    *(*REQUIRED, "generation_config.json", "chat_template.jinja"),
    *(INDEX, PREPROCESSOR, POOLING, SENTENCES, MODULES, PROMPTS),
)
VISION_TYPES = ("idefics3", "smolvlm")  # SmolVLM: a Llama, with a vision encoder before it
ARCHITECTURES = ("llama", "smollm3", "qwen2", "qwen3")  # as transformers and llama.cpp both name them
ENCODERS = ("bert", "roberta", "xlm-roberta")
USE_GGUF = "Name a GGUF of this model instead, such as hf:org/repo-GGUF:Q4_K_M."


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        raise HiveError(f"{path.parent} has no {path.name}, so it cannot be converted. {USE_GGUF}") from None
    except (ValueError, TypeError) as error:
        raise HiveError(f"{path} is not a JSON object ({error}). Download it again.") from None


def weight_files(folder: Path) -> list[Path]:
    if (folder / INDEX).is_file():
        return [folder / name for name in sorted(set(read_json(folder / INDEX)["weight_map"].values()))]
    return sorted(folder.glob("*.safetensors"))


def is_complete(folder: Path) -> bool:
    weights = weight_files(folder)
    return bool(weights) and all(path.is_file() for path in [*weights, *(folder / name for name in REQUIRED)])


def sees(folder: Path) -> bool:
    return read_json(folder / "config.json").get("model_type") in VISION_TYPES


def is_vision_tensor(key: str) -> bool:
    return key.startswith(("model.vision_model.", "model.connector."))


def language_config(folder: Path) -> dict[str, Any]:
    """The config of the folder's language model, if hive can convert it."""
    config = read_json(folder / "config.json")
    if sees(folder):
        config |= {"model_type": "llama"} | config.get("text_config", {})
    if config.get("model_type") not in ARCHITECTURES or config.get("hidden_act", "silu") != "silu":
        known = ", ".join(ARCHITECTURES)
        raise HiveError(f"hive converts only {known}, and this is {config.get('model_type')}. {USE_GGUF}")
    if config.get("use_sliding_window") or (config["model_type"] == "smollm3" and not _skips_fourth(config)):
        raise HiveError(f"llama.cpp would not attend as this {config['model_type']} model does. {USE_GGUF}")
    if "quantization_config" in config:
        raise HiveError(f"hive does not convert safetensors that are already quantised. {USE_GGUF}")
    return config


def encoder_config(folder: Path) -> dict[str, Any]:
    config = read_json(folder / "config.json")
    is_plain = config.get("position_embedding_type", "absolute") == "absolute"
    if config.get("model_type") not in ENCODERS or not is_plain or "gelu" not in config.get("hidden_act", ""):
        raise HiveError(
            f"an encoder must be a plain {', '.join(ENCODERS)}, and this is {config.get('model_type')}. "
            "Try hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
        )
    return config


def is_encoder(folder: Path) -> bool:
    return read_json(folder / "config.json").get("model_type") in ENCODERS


def _skips_fourth(config: dict[str, Any]) -> bool:
    """llama.cpp takes it for granted that every fourth layer of SmolLM3 has no rotary positions."""
    if rotates := config.get("no_rope_layers"):
        return all(bool(flag) == bool(layer % 4) for layer, flag in enumerate(rotates, 1))
    return bool(config.get("no_rope_layer_interval", 4) == 4)
