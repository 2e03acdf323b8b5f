"""Tiny checkpoints, laid out as transformers saves them."""

import json
from functools import cache

import ml_dtypes
from safetensors.numpy import save_file
from tokenizers import Tokenizer
from toys import weights_of

from hive.models.toy import TEMPLATE, toy_tokens, toy_weights

NAMES = {
    "blk.": "model.layers.",
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "attn_output": "self_attn.o_proj",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    **{f"attn_{x}_norm": f"self_attn.{x}_norm" for x in "qk"},
    **{f"attn_{x}": f"self_attn.{x}_proj" for x in "qkv"},
    **{f"ffn_{x}": f"mlp.{x}_proj" for x in ("gate", "up", "down")},
}
LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def tokenizer_spec(style):
    """Every byte, the control tokens and a few merges."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    spec = {"version": "1.0", "normalizer": None, "pre_tokenizer": byte_level, "post_processor": None}
    if style == "sentencepiece":
        tokens = [f"<0x{byte:02X}>" for byte in range(256)]
        merges, singles = [["h", "e"], ["▁", "t"], ["▁t", "he"], ["▁", "h"]], ["▁", "h", "e", "t"]
        steps = [
            {"type": "Prepend", "prepend": "▁"},
            {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        ]
        spec |= {"normalizer": {"type": "Sequence", "normalizers": steps}, "pre_tokenizer": None}
    else:
        tokens, merges, singles = (
            toy_tokens()[:256],
            [["h", "e"], ["Ġ", "h"], ["3", "4"], ["4", "5"], [",", "Ċ"]],
            [],
        )
    if style == "llama3":
        split = {"type": "Split", "pattern": {"Regex": LLAMA3_SPLIT}, "behavior": "Isolated", "invert": False}
        spec["pre_tokenizer"] = {
            "type": "Sequence",
            "pretokenizers": [split, byte_level | {"use_regex": False}],
        }
    controls = {"<|endoftext|>": 256, "<|im_start|>": 257, "<|im_end|>": 258}
    if style != "gpt2":
        bos, text = (
            {"SpecialToken": {"id": "<|endoftext|>", "type_id": 0}},
            {"Sequence": {"id": "A", "type_id": 0}},
        )
        special = {"<|endoftext|>": {"id": "<|endoftext|>", "ids": [256], "tokens": ["<|endoftext|>"]}}
        spec["post_processor"] = {
            "type": "TemplateProcessing",
            "single": [bos, text],
            "pair": [bos, text, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": special,
        }
    extra = singles + ["".join(pair) for pair in merges]
    vocab = {token: index for index, token in enumerate([*tokens, *controls, *extra])}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    return spec | {
        "model": {"type": "BPE", "vocab": vocab, "merges": merges, "byte_fallback": style == "sentencepiece"},
        "added_tokens": [{"id": index, "content": token, **flags} for token, index in controls.items()],
    }


def checkpoint_weights(architecture="llama"):
    """The toy's, with room for more tokens, and exact in bfloat16."""
    weights = weights_of(architecture) | toy_weights(
        {"token_embd.weight": (280, 256), "output.weight": (280, 256)}
    )
    return {name: w.astype(ml_dtypes.bfloat16).astype("float32") for name, w in weights.items()}


def save_checkpoint(folder, style="gpt2", shards=1, **config):
    tensors = {}
    for name, weight in checkpoint_weights(config.get("model_type", "llama")).items():
        for ours, theirs in NAMES.items():
            name = name.replace(ours, theirs)
        tensors[name] = weight.astype(ml_dtypes.bfloat16)
    files = (
        [f"model-{n + 1:05}-of-{shards:05}.safetensors" for n in range(shards)]
        if shards > 1
        else ["model.safetensors"]
    )
    places = {name: files[n % shards] for n, name in enumerate(tensors)}
    for file in files:
        save_file({name: tensors[name] for name in tensors if places[name] == file}, folder / file)
    shape = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4, "num_key_value_heads": 2}
    shape |= {
        "num_hidden_layers": 4,
        "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-5,
        "vocab_size": 280,
    }
    documents = {
        "config.json": {"model_type": "llama", **shape, **config},
        "tokenizer.json": tokenizer_spec(style),
        "tokenizer_config.json": {
            "bos_token": "<|endoftext|>",
            "eos_token": "<|im_end|>",
            "chat_template": TEMPLATE,
        },
    }
    if shards > 1:
        documents["model.safetensors.index.json"] = {"weight_map": places}
    for name, document in documents.items():
        (folder / name).write_text(json.dumps(document))


@cache
def _tokenizer(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def source_ids(folder, text):
    return list(_tokenizer(folder).encode(text).ids)
