"""The encoder's 8-bit forward pass, held to a plain one in float64 on small random checkpoints."""

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import erf, softmax

import hive
from hive.models import products
from hive.models.bert import Bert

WINDOWS = [[1, 5, 9, 2], [1, 7, 3, 2], [1, 2], list(range(30)), [4]]


def checkpoint(folder, model_type="bert", width=64, inner=96, heads=4, dtype=np.float32):
    config = {"model_type": model_type, "hidden_size": width, "intermediate_size": inner, "vocab_size": 30}
    config |= {"num_attention_heads": heads, "num_hidden_layers": 2, "layer_norm_eps": 1e-5}
    config |= {"max_position_embeddings": 32, "type_vocab_size": 2}
    shapes = {"embeddings.LayerNorm": (width,)}
    for n in range(2):
        squares = ["self.query", "self.key", "self.value", "output.dense"]
        layer = {f"attention.{name}": (width, width) for name in squares}
        layer |= {"intermediate.dense": (inner, width), "output.dense": (width, inner)}
        layer |= {"attention.output.LayerNorm": (width,), "output.LayerNorm": (width,)}
        shapes |= {f"encoder.layer.{n}.{name}": shape for name, shape in layer.items()}
    normal, weights = np.random.default_rng(0).normal, {}
    for name, rows in (("word", 30), ("position", 32), ("token_type", 2)):
        weights[f"embeddings.{name}_embeddings.weight"] = normal(size=(rows, width))
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = normal(len(shape) == 1, shape[-1] ** -0.5, shape)
        weights[f"{name}.bias"] = normal(0, 0.3, shape[0])
    weights = {name: values.astype(dtype) for name, values in weights.items()}
    prefix = "bert" if model_type == "bert" else "roberta"
    save_file({f"{prefix}.{name}": values for name, values in weights.items()}, folder / "model.safetensors")
    return config, {name: values.astype(float) for name, values in weights.items()}


def plain(config, weights, ids):
    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + config["layer_norm_eps"])
        return x * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    words, positions, types = (
        weights[f"embeddings.{n}_embeddings.weight"] for n in ("word", "position", "token_type")
    )
    first = 0 if config["model_type"] == "bert" else 2
    x, states = norm(words[ids] + positions[first:][: len(ids)] + types[0], "embeddings"), []
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        parts = (linear(x, f"{layer}.attention.self.{part}") for part in ("query", "key", "value"))
        q, k, v = (part.reshape(len(ids), config["num_attention_heads"], -1) for part in parts)
        shares = softmax(np.einsum("ihd,jhd->hij", q, k) / np.sqrt(q.shape[2]), axis=2)
        mixed = np.einsum("hij,jhd->ihd", shares, v).reshape(x.shape)
        x = norm(x + linear(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        wide = linear(x, f"{layer}.intermediate.dense")
        x = norm(x + linear(wide * (1 + erf(wide / 2**0.5)) / 2, f"{layer}.output.dense"), f"{layer}.output")
        states.append(x)
    return np.stack(states, 1)


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"model_type": "roberta", "dtype": ml_dtypes.bfloat16},
        {"model_type": "xlm-roberta", "width": 52, "inner": 75, "heads": 2, "dtype": np.float16},
    ],
)
def test_the_states_are_those_of_a_plain_forward_pass(tmp_path, shape):
    config, weights = checkpoint(tmp_path, **shape)
    for ids, states in zip(WINDOWS, Bert(tmp_path, config).states(WINDOWS, [0, -1]), strict=True):
        wanted = plain(config, weights, ids)
        assert np.linalg.norm(states - wanted) < 0.02 * np.linalg.norm(wanted)


@pytest.mark.parametrize("allows_signed", [True, False])
def test_products_of_the_largest_bytes_are_exact(monkeypatch, allows_signed):
    if not allows_signed:  # as on x86 without VNNI
        monkeypatch.setattr(products, "_is_signed_exact", lambda: False)
    x, weights = np.random.default_rng(0).choice(np.array([1, 255], np.uint8), (2, 20, 96))
    assert (products.times(weights)(x) == (x - 128.0) @ (weights - 128.0).T).all()


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        ({"intermediate_size": 128}, "intermediate.dense.weight is"),
        ({"num_attention_heads": 5}, "cannot have 5 heads"),
        ({"num_hidden_layers": 3}, "encoder.layer.2"),
        ({"intermediate_size": 10**6}, "over 16,384 wide"),
    ],
)
def test_a_config_that_does_not_fit_the_weights_is_refused(tmp_path, changed, named):
    with pytest.raises(hive.HiveError, match=named):
        Bert(tmp_path, checkpoint(tmp_path)[0] | changed)


def test_a_token_that_the_weights_lack_is_refused(tmp_path):
    with pytest.raises(hive.HiveError, match="tokenizer"):
        Bert(tmp_path, checkpoint(tmp_path)[0]).states([[1, 30]], [-1])


def test_the_runtime_is_imported_with_its_telemetry_off(python):
    host = python(
        "import os, sys\n"
        "os.environ.pop('ORT_DISABLE_TELEMETRY', None)\n"
        "def seen(event, about):\n"
        "    if event == 'import' and about[0] == 'onnxruntime':\n"
        "        print(os.environ.get('ORT_DISABLE_TELEMETRY'), flush=True)\n"
        "        os._exit(0)\n"
        "sys.addaudithook(seen)\n"
        "import hive.models.embedder"
    )
    assert host.communicate() == ("1\n", "")
