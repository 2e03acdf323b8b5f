"""Tiny seeded models of four architectures, and a plain forward pass to hold llama.cpp's against."""

from itertools import pairwise

import numpy as np

from hive.models.toy import (
    CONTROLS,
    HEAD_WIDTH,
    HEADS,
    LAYERS,
    WIDTH,
    llama_shapes,
    toy_tokens,
    toy_weights,
    write_toy,
)

ARCHITECTURES = ["llama", "qwen2", "qwen3", "qwen35"]
END_OF_TEXT, START, END = 256, 257, 258
FIRST_ADDED = 14
STATE = 32  # the width of a qwen35 linear-attention head


def is_recurrent(architecture, layer):
    return architecture == "qwen35" and layer % 2 == 0


def weights_of(architecture):
    shapes = llama_shapes()
    for layer in range(LAYERS):
        block = f"blk.{layer}."
        extra = {}
        if architecture == "qwen2":
            extra = {f"attn_{x}.bias": shapes[f"{block}attn_{x}.weight"][:1] for x in "qkv"}
        if architecture in ("qwen3", "qwen35"):
            extra = {"attn_q_norm.weight": (HEAD_WIDTH,), "attn_k_norm.weight": (HEAD_WIDTH,)}
        if architecture == "qwen35":
            shapes[f"{block}post_attention_norm.weight"] = shapes.pop(f"{block}ffn_norm.weight")
            extra["attn_q.weight"] = (2 * WIDTH, WIDTH)  # with its gate
        if is_recurrent(architecture, layer):
            for name in ("q", "k", "v", "output"):
                del shapes[f"{block}attn_{name}.weight"]
            inner = HEADS * STATE
            extra = {
                "attn_qkv.weight": (3 * inner, WIDTH),
                "attn_gate.weight": (inner, WIDTH),
                "ssm_conv1d.weight": (3 * inner, 4),
                "ssm_dt.bias": (HEADS,),
                "ssm_a": (HEADS,),
                "ssm_beta.weight": (HEADS, WIDTH),
                "ssm_alpha.weight": (HEADS, WIDTH),
                "ssm_norm.weight": (STATE,),
                "ssm_out.weight": (WIDTH, inner),
            }
        shapes |= {block + name: shape for name, shape in extra.items()}
    weights = toy_weights(shapes)
    weights["output.weight"][END_OF_TEXT:] = 0  # it never stops, so a test decides the length
    return {name: -abs(w) / 10 if name.endswith("ssm_a") else w for name, w in weights.items()}


def write_architecture(path, architecture):
    def hybrid(writer):
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(HEADS * STATE)
        writer.add_ssm_state_size(STATE)
        writer.add_ssm_time_step_rank(HEADS)
        writer.add_ssm_group_count(HEADS)
        writer.add_full_attention_interval(2)

    adjust = hybrid if architecture == "qwen35" else lambda writer: None
    return write_toy(path, architecture, weights_of(architecture), adjust)


def write_parrot(path, says, adjust=lambda writer: None):
    """A model that answers the bytes `says` after any newline. No byte may occur twice."""
    weights = weights_of("llama")
    for name in weights:
        if name.endswith(("attn_output.weight", "ffn_down.weight")) or name == "output.weight":
            weights[name][:] = 0
    for token, following in pairwise([*b"\n", *says, END]):
        weights["output.weight"][following] = weights["token_embd.weight"][token]
    return write_toy(path, weights=weights, adjust=adjust)


def adding_tokens(texts):
    """For `adjust`. They are user-defined, and take the places of bytes that no test writes."""

    def adjust(writer):
        tokens, last = toy_tokens(), FIRST_ADDED + len(texts)
        tokens[FIRST_ADDED:last] = texts
        writer.add_token_list(tokens)
        writer.add_token_types([4 if text in texts else 3 if text in CONTROLS else 1 for text in tokens])

    return adjust


def chat_tokens(text):
    return [START, *b"user\n", *text.encode(), END, *b"\n", START, *b"assistant\n"]


def forward(architecture, tokens, weights=None, halves=None, frequencies=None):
    """Every token's state after each layer and after the last norm, and its logits."""
    weights = weights or weights_of(architecture)
    halves = architecture != "llama" if halves is None else halves
    if frequencies is None:
        frequencies = 10_000.0 ** -(np.arange(0, HEAD_WIDTH, 2) / HEAD_WIDTH)
    x, states = weights["token_embd.weight"][tokens], {}
    for layer in range(LAYERS):
        prefix = f"blk.{layer}."
        w = {
            n.removeprefix(prefix).removesuffix(".weight"): t
            for n, t in weights.items()
            if n.startswith(prefix)
        }
        h, rotates = norm(x, w["attn_norm"]), architecture != "smollm3" or layer % 4 < 3
        x = x + (
            delta_net(h, w)
            if is_recurrent(architecture, layer)
            else attention(h, w, halves, frequencies * rotates)
        )
        h = norm(x, w.get("ffn_norm", w.get("post_attention_norm")))
        states[layer] = x = x + (silu(h @ w["ffn_gate"].T) * (h @ w["ffn_up"].T)) @ w["ffn_down"].T
    states["final"] = norm(x, weights["output_norm.weight"])
    return states, states["final"] @ weights["output.weight"].T


def norm(x, scale):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def silu(x):
    return x * sigmoid(x)


def attention(h, w, halves, frequencies):
    n = len(h)
    q, k, v = ((h @ w[f"attn_{x}"].T + w.get(f"attn_{x}.bias", 0)).reshape(n, -1, HEAD_WIDTH) for x in "qkv")
    q, gate = (q[:, 0::2], sigmoid(q[:, 1::2])) if q.shape[1] > HEADS else (q, 1)
    if "attn_q_norm" in w:
        q, k = norm(q, w["attn_q_norm"]), norm(k, w["attn_k_norm"])
    turn = np.exp(1j * np.arange(n)[:, None, None] * frequencies)

    def rotate(x):
        a, b = np.split(x, 2, -1) if halves else (x[..., 0::2], x[..., 1::2])
        turned = (a + 1j * b) * turn
        return np.concatenate([turned.real, turned.imag], -1)

    q, k, v = (x.repeat(HEADS // x.shape[1], 1).swapaxes(0, 1) for x in (rotate(q), rotate(k), v))
    odds = np.tril(np.exp(q @ k.swapaxes(1, 2) / HEAD_WIDTH**0.5))
    mixed = (odds / odds.sum(-1, keepdims=True) @ v).swapaxes(0, 1)
    return (mixed * gate).reshape(n, -1) @ w["attn_output"].T


def delta_net(h, w):
    n = len(h)
    padded = np.pad(h @ w["attn_qkv"].T, [(3, 0), (0, 0)])
    mixed = silu(sum(padded[i : i + n] * w["ssm_conv1d"][:, i] for i in range(4)))
    q, k, v = mixed.reshape(n, 3, HEADS, STATE).swapaxes(0, 1)
    q, k = (x / np.linalg.norm(x, axis=-1, keepdims=True) for x in (q, k))
    beta = sigmoid(h @ w["ssm_beta"].T)
    decay = np.exp(w["ssm_a"] * np.logaddexp(0, h @ w["ssm_alpha"].T + w["ssm_dt.bias"]))
    memory, out = np.zeros((HEADS, STATE, STATE)), np.zeros_like(v)
    for t in range(n):
        memory *= decay[t, :, None, None]
        surprise = beta[t, :, None] * (v[t] - np.einsum("hk,hkv->hv", k[t], memory))
        memory += np.einsum("hk,hv->hkv", k[t], surprise)
        out[t] = np.einsum("hk,hkv->hv", q[t], memory) / STATE**0.5
    return (norm(out, w["ssm_norm"]).reshape(n, -1) * silu(h @ w["attn_gate"].T)) @ w["ssm_out"].T


def distance(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


def assert_greedy(architecture, prompt, written):
    """Each written token is the reference's best, to within the rounding of a 16-bit KV cache."""
    logits = forward(architecture, [*prompt, *written])[1][len(prompt) - 1 : -1]
    assert len(written) > 0
    assert (logits.max(1) - logits[np.arange(len(written)), list(written)]).max() < 0.03
