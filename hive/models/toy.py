"""Writes a tiny model of seeded random weights, so that the engine can be tested with no download."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

WIDTH, HEADS, HEAD_WIDTH, KV_HEADS, LAYERS = 256, 4, 64, 2, 4
CONTROLS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{{ '<|im_start|>assistant\n' }}"
)

Weights = dict[str, NDArray[Any]]


def toy_weights(shapes: dict[str, tuple[int, ...]], seed: int = 0) -> Weights:
    random = np.random.default_rng(seed)

    def draw(name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        noise = random.standard_normal(shape, np.float32)
        return 1 + noise / 10 if "norm" in name else noise / np.float32(shape[-1] ** 0.5)

    return {name: draw(name, shape) for name, shape in shapes.items()}


def llama_shapes() -> dict[str, tuple[int, ...]]:
    square, narrow, n_tokens = (WIDTH, WIDTH), (KV_HEADS * HEAD_WIDTH, WIDTH), len(toy_tokens())
    block = {
        "attn_norm": (WIDTH,),
        "attn_q": square,
        "attn_k": narrow,
        "attn_v": narrow,
        "attn_output": square,
    }
    block |= {"ffn_norm": (WIDTH,), "ffn_gate": square, "ffn_up": square, "ffn_down": square}
    shapes = {"token_embd": (n_tokens, WIDTH), "output_norm": (WIDTH,), "output": (n_tokens, WIDTH)}
    shapes |= {f"blk.{layer}.{name}": shape for layer in range(LAYERS) for name, shape in block.items()}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def toy_tokens() -> list[str]:
    """Token n is byte n, in byte-level BPE's printable spelling. Then come the controls and one merge."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    spellings = [chr(byte if byte in printable else 256 + others.index(byte)) for byte in range(256)]
    return [*spellings, *CONTROLS, "ĀĀ"]


def write_toy(
    path: Path,
    architecture: str = "llama",
    weights: Weights | None = None,
    adjust: Callable[[gguf.GGUFWriter], object] = lambda writer: None,
    **writer_options: Any,
) -> Path:
    """`adjust` may change the metadata and tensors before they are written."""
    writer = gguf.GGUFWriter(path, architecture, **writer_options)
    writer.add_block_count(LAYERS)
    writer.add_context_length(2048)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(toy_tokens())
    writer.add_token_types([3 if token in CONTROLS else 1 for token in toy_tokens()])
    writer.add_token_merges(["Ā Ā"])
    writer.add_bos_token_id(256)
    writer.add_eos_token_id(258)
    writer.add_chat_template(TEMPLATE)
    for name, tensor in (toy_weights(llama_shapes()) if weights is None else weights).items():
        writer.add_tensor(name, tensor)
    adjust(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
