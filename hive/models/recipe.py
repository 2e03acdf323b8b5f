"""How an encoder makes a text's vector, as sentence-transformers saves that beside its weights."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from hive.core.errors import HiveError
from hive.core.fingerprint import Fingerprint, wording_of
from hive.models.checkpoint import MODULES, POOLING, PROMPTS, SENTENCES, read_json

USUAL_TOKENS = 256
# By their names in a config. Every vector is scaled to length 1, so it does not matter what divides a sum.
POOLINGS = {"cls": "cls", "cls_token": "cls", "lasttoken": "last"}
POOLINGS |= dict.fromkeys(["mean", "mean_tokens", "mean_sqrt_len_tokens"], "mean")
STEPS = ("Transformer", "Pooling", "Normalize")


class Recipe(NamedTuple):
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
