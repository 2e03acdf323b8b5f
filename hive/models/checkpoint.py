"""A folder of safetensors, as transformers or sentence-transformers saves it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from hive.core.errors import HiveError
from hive.core.fingerprint import Fingerprint, wording_of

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

USUAL_TOKENS = 256  # that an encoder reads of a text, where its files do not say
# By their names in a config. Every vector is scaled to length 1, so it does not matter what divides a sum.
POOLINGS = {"cls": "cls", "cls_token": "cls", "lasttoken": "last"}
POOLINGS |= dict.fromkeys(["mean", "mean_tokens", "mean_sqrt_len_tokens"], "mean")
STEPS = ("Transformer", "Pooling", "Normalize")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        raise HiveError(f"{path.parent} has no {path.name}, so it cannot be converted. {USE_GGUF}") from None
    except (ValueError, TypeError) as error:
        raise HiveError(f"{path} is not a JSON object ({error}). Download it again.") from None


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, KeyError, IndexError, TypeError, ValueError) as error:
        raise HiveError(
            f"{folder} is damaged or incomplete ({type(error).__name__}: {error}). Download it again; "
            "in a git clone, run `git lfs pull`."
        ) from error


def weight_files(folder: Path) -> list[Path]:
    if (folder / INDEX).is_file():
        return [folder / name for name in sorted(set(read_json(folder / INDEX)["weight_map"].values()))]
    return sorted(folder.glob("*.safetensors"))


def read_tensor(file: Path, key: str) -> NDArray[Any]:
    # Opened anew for each tensor, so that pages already read leave this process's memory.
    with safe_open(file, "np") as tensors:
        if tensors.get_slice(key).get_dtype() == "BF16":
            import ml_dtypes  # noqa: F401  (teaches numpy that type, and is slow to import)
        return np.asarray(tensors.get_tensor(key))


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


def encoder_key(key: str) -> str | None:
    """A tensor's plain name. None for a pooler's, or that of a task's head."""
    key = key.removeprefix("bert.").removeprefix("roberta.")
    key = key.replace(".gamma", ".weight").replace(".beta", ".bias")
    return key if key.startswith(("embeddings.", "encoder.")) and not key.endswith("_ids") else None


def positions_of(config: dict[str, Any]) -> int:
    """RoBERTa counts its positions from just past its padding token."""
    unused = 0 if config["model_type"] == "bert" else config.get("pad_token_id", 1) + 1
    return int(config["max_position_embeddings"] - unused)


def plain_tokenizer(folder: Path) -> dict[str, Any]:
    return read_json(folder / "tokenizer.json") | {"padding": None, "truncation": None}


def is_encoder(folder: Path) -> bool:
    return read_json(folder / "config.json").get("model_type") in ENCODERS


def _skips_fourth(config: dict[str, Any]) -> bool:
    """llama.cpp takes it for granted that every fourth layer of SmolLM3 has no rotary positions."""
    if rotates := config.get("no_rope_layers"):
        return all(bool(flag) == bool(layer % 4) for layer, flag in enumerate(rotates, 1))
    return bool(config.get("no_rope_layer_interval", 4) == 4)


class Recipe(NamedTuple):
    """How an encoder makes a text's vector, as sentence-transformers saves that beside its weights."""

    pooling: str
    most_tokens: int
    prompt: str = ""  # it goes before every text
    lowers: bool = False


def recipe_of(folder: Path) -> Recipe:
    """Refuses by name whatever hive would not follow."""
    try:
        modules = _modules(folder)
        pooling = read_json(folder / modules["Pooling"] / "config.json") if "Pooling" in modules else {}
        flags = [name.removeprefix("pooling_mode_") for name in pooling if name.startswith("pooling_mode_")]
        modes = pooling.get("pooling_mode") or [f for f in flags if pooling[f"pooling_mode_{f}"]] or "mean"
        mode = modes if isinstance(modes, str) else " and ".join(modes)
        about, sentences = _optional(folder / PROMPTS), _optional(folder / SENTENCES)
        prompt = str(about["prompts"][name] or "") if (name := about.get("default_prompt_name")) else ""
        if (most_tokens := int(sentences.get("max_seq_length") or USUAL_TOKENS)) < 2:
            raise ValueError(f"max_seq_length is {most_tokens}")
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise HiveError(f"the files that describe the encoder {folder} are damaged ({error!r})") from None
    others = [f"a {name} module" for name in modules if name not in STEPS]
    others += [f"{mode} pooling"] * (mode not in POOLINGS)
    others += ["truncate_dim"] * bool(about.get("truncate_dim"))
    if prompt and mode != "lasttoken" and not pooling.get("include_prompt", True):
        others.append("a default prompt that its pooling leaves out (include_prompt)")
    if others:
        raise HiveError(
            f"the encoder {folder} has {' and '.join(others)}, which hive does not support. "
            "Name one that only takes the mean of its tokens, or the first (cls)."
        )
    return Recipe(POOLINGS[mode], most_tokens, prompt, bool(sentences.get("do_lower_case")))


def has_recipe(encoder: Fingerprint) -> bool:
    return encoder.wording != wording_of(None)


def old_recipe(folder: Path) -> Recipe:
    """What hive followed before fingerprints had recipes. A routine of that time fits no other vectors."""
    pooling = "cls" if _optional(folder / POOLING).get("pooling_mode_cls_token") else "mean"
    return Recipe(pooling, _optional(folder / SENTENCES).get("max_seq_length") or USUAL_TOKENS)


def _modules(folder: Path) -> dict[str, str]:
    """The folder of each, by its class. Without a list, they are folders such as 2_Dense."""
    if not (folder / MODULES).exists():
        return {path.name.partition("_")[2]: path.name for path in folder.glob("[0-9]_*/")}
    listed = json.loads((folder / MODULES).read_bytes())
    return {module["type"].rpartition(".")[2]: module["path"] for module in listed}


def _optional(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}
