"""Carries a checkpoint's tokenizer into a GGUF, and proves that llama.cpp then gives the same ids.

llama.cpp has fixed splitting rules to choose from. Each is tried on a probe text against the source
tokenizer, and the first that agrees is written.
"""

import re
import tempfile
from pathlib import Path
from typing import Any

from gguf import GGUFWriter, TokenType

from hive.core.errors import HiveError
from hive.models.checkpoint import USE_GGUF, read_json
from hive.models.llama import api, load_model, tokenize
from hive.models.tokens import tokenizer_of

BYTE_LEVEL_RULES = ("smollm", "llama-bpe", "gpt-2", "qwen2", "tekken", "deepseek-llm", "deepseek-coder")
SENTENCEPIECE_RULES = ("space-first", "as-it-is")
PROBE = (
    "It's 1234567.89, isn't it? I'VE paid $12,500 (20%) in 2019+1000...\n\n\n  def fooBar(x_1):\r\n"
    "\treturn   x**100  # a/b\n    \n naïve Ünïcode 日本語のテキスト Привет мир 🐝 ½ <b>.\n\nThe 3rd end  "
)


def write_vocabulary(writer: GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    spec = read_json(folder / "tokenizer.json")
    if spec["model"].get("type", "BPE") != "BPE":
        raise HiveError(f"hive converts only BPE tokenizers, and this is {spec['model']['type']}. {USE_GGUF}")
    source = tokenizer_of(spec)
    wanted = list(source.encode(PROBE, add_special_tokens=False).ids)
    rules = SENTENCEPIECE_RULES if spec["model"].get("byte_fallback") else BYTE_LEVEL_RULES
    rule = next((rule for rule in rules if _probe(spec, config["vocab_size"], rule) == wanted), None)
    if rule is None:
        raise HiveError(f"llama.cpp would not give the same token ids as {folder}'s tokenizer. {USE_GGUF}")
    _write_tokens(writer, spec, config["vocab_size"], rule)
    _write_roles(writer, folder, config, source)


def _probe(spec: dict[str, Any], size: int, rule: str) -> list[int]:
    with tempfile.NamedTemporaryFile(suffix=".gguf") as file:
        writer = GGUFWriter(file.name, "llama")
        _write_tokens(writer, spec, size, rule)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        model = load_model(Path(file.name), vocab_only=True)
    try:
        return tokenize(api.llama_model_get_vocab(model), PROBE)
    finally:
        api.llama_model_free(model)


def _write_tokens(writer: GGUFWriter, spec: dict[str, Any], size: int, rule: str) -> None:
    sentencepiece = rule in SENTENCEPIECE_RULES
    entries = [(f"[PAD{index}]", TokenType.UNUSED) for index in range(size)]
    for token, index in spec["model"]["vocab"].items():
        is_byte = sentencepiece and re.fullmatch(r"<0x[0-9A-F]{2}>", token)
        entries[index] = token, TokenType.BYTE if is_byte else TokenType.NORMAL
    for added in spec.get("added_tokens", []):
        token_type = TokenType.CONTROL if added["special"] else TokenType.USER_DEFINED
        entries[added["id"]] = added["content"], token_type
    writer.add_token_list([token for token, _ in entries])
    writer.add_token_types([int(kind) for _, kind in entries])

    merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in spec["model"]["merges"]]
    if sentencepiece:
        # llama.cpp joins the pair with the highest score first, so a score is minus the merge's rank.
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(ranks.get(token, len(merges))) for token, _ in entries])
        writer.add_add_space_prefix(rule == "space-first")
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(rule)
        writer.add_token_merges([" ".join(pair) for pair in merges])


def _write_roles(writer: GGUFWriter, folder: Path, config: dict[str, Any], source: Any) -> None:
    """Which tokens begin and end a text, and the chat template."""
    settings = read_json(folder / "tokenizer_config.json")

    def ids(role: str, *configs: dict[str, Any]) -> list[int]:
        token = settings.get(f"{role}_token") or ""
        named = [source.token_to_id(token["content"] if isinstance(token, dict) else token)]
        for value in (stored.get(f"{role}_token_id") for stored in configs):
            named += value if isinstance(value, list) else [value]
        return list(dict.fromkeys(index for index in named if index is not None))

    generation = folder / "generation_config.json"
    begins = ids("bos", config)
    ends = ids("eos", config, read_json(generation) if generation.is_file() else {})
    if begins:
        writer.add_bos_token_id(begins[0])
    writer.add_add_bos_token(bool(begins) and list(source.encode("").ids[:1]) == begins[:1])
    for role, index in zip(("eos", "eot", "eom"), ends, strict=False):
        writer.add_uint32(f"tokenizer.ggml.{role}_token_id", index)

    jinja = folder / "chat_template.jinja"
    if template := jinja.read_text(encoding="utf-8") if jinja.is_file() else settings.get("chat_template"):
        writer.add_chat_template(template)
