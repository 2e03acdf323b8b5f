"""Safetensors to GGUF: the same function, the same token ids, and a safe cache."""

import json

import numpy as np
import pytest
from checkpoints import checkpoint_weights, save_checkpoint, source_ids
from hypothesis import given
from hypothesis import strategies as st
from toys import distance, forward

import hive
from hive.models import cache
from hive.models.llama import api, load_model, tokenize
from hive.models.store import fetch

TEXT = "The bee's 12345 cells hold honey,\n  and the hive hums on. " * 3
FREQUENCIES = 10_000.0 ** -(np.arange(0, 64, 2) / 64)


def llama3_frequency(frequency):
    wavelength = 2 * np.pi / frequency
    if wavelength < 64 / 4 or wavelength > 64 / 1:
        return frequency if wavelength < 16 else frequency / 8
    smooth = (64 / wavelength - 1) / (4 - 1)
    return (1 - smooth) * frequency / 8 + smooth * frequency


LLAMA3 = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}


@pytest.mark.parametrize(
    ("options", "frequencies"),
    [
        ({}, FREQUENCIES),
        ({"shards": 3}, FREQUENCIES),
        *(({"model_type": name}, FREQUENCIES) for name in ("smollm3", "qwen2", "qwen3")),
        ({"rope_scaling": {"type": "linear", "factor": 4.0}}, FREQUENCIES / 4),
        (
            {"rope_parameters": LLAMA3 | {"original_max_position_embeddings": 64}},
            np.array([llama3_frequency(f) for f in FREQUENCIES]),
        ),
    ],
)
def test_a_converted_model_computes_what_its_source_does(tmp_path, options, frequencies):
    save_checkpoint(tmp_path, **options)
    with hive.Hive(f"{tmp_path}:F16") as h:
        [[state]] = h.states([TEXT])
    weights = checkpoint_weights(architecture := options.get("model_type", "llama"))
    wanted, _ = forward(
        architecture, source_ids(tmp_path, TEXT), weights, halves=True, frequencies=frequencies
    )
    assert distance(state, wanted["final"][-1]) < 0.01


@pytest.mark.parametrize(
    ("quant", "kind", "most"), [("", "Q8_0", 0.05), ("q4_0", "Q4_0", 0.4), ("Q4_K_M", "Q4_K", 0.4)]
)
def test_quantised_models_stay_near_the_source(tmp_path, quant, kind, most):
    save_checkpoint(tmp_path)
    with hive.Hive(f"{tmp_path}:F32") as exact, hive.Hive(f"{tmp_path}:{quant}") as rounded:
        assert 0 < distance(rounded.states([TEXT]), exact.states([TEXT])) < most
    assert fetch(f"{tmp_path}:{quant}").header.main_type == kind


@pytest.mark.parametrize("style", ["gpt2", "llama3", "sentencepiece"])
def test_token_ids_and_bos_equal_the_source_tokenizers(tmp_path, style):
    save_checkpoint(tmp_path, style=style)
    with hive.Hive(tmp_path) as h:
        assert h.runtime.tiers[0].load().chat.plain(TEXT) == source_ids(tmp_path, TEXT)


def test_a_tokenizer_that_llama_cpp_cannot_match_is_refused(tmp_path):
    save_checkpoint(tmp_path)
    spec = json.loads((tmp_path / "tokenizer.json").read_text()) | {"normalizer": {"type": "Lowercase"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    with pytest.raises(hive.HiveError, match="same token ids"):
        fetch(tmp_path)
    assert not list(cache.folder("converted").glob("*.part"))


@pytest.fixture(scope="module")
def smol_vocab(smol):
    model = load_model(smol[0], vocab_only=True)
    yield api.llama_model_get_vocab(model)
    api.llama_model_free(model)


@given(st.text(st.sampled_from([*"abet ABC'sdlm019.,-+$%_(\n\t\r", "é", "ß", "日", "я", "🐝", "½", "\xa0"])))
def test_the_real_models_token_ids_equal_its_source_tokenizers(smol, smol_vocab, text):
    assert tokenize(smol_vocab, text) == source_ids(smol[1], text)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: save_checkpoint(folder, model_type="gemma"), "this is gemma. Name a GGUF"),
        (lambda folder: save_checkpoint(folder, model_type="qwen2", use_sliding_window=True), "not attend"),
        (lambda folder: save_checkpoint(folder, model_type="smollm3", no_rope_layers=[1] * 4), "not attend"),
        (lambda folder: save_checkpoint(folder, rope_scaling={"type": "yarn"}), "yarn"),
        (lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs"), "git lfs pull"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no .safetensors"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "not a JSON object"),
    ],
)
def test_a_folder_that_cannot_be_converted_says_why(tmp_path, damage, message):
    save_checkpoint(tmp_path)
    damage(tmp_path)
    with pytest.raises(hive.HiveError, match=message):
        fetch(tmp_path)


def test_two_processes_convert_at_once_and_one_does_the_work(tmp_path, python):
    save_checkpoint(tmp_path)
    code = (
        "import sys, time, hive.models.convert; from hive.models.store import fetch\n"
        "print(); input(); steps = []\n"
        "model = fetch(sys.argv[1], lambda *step: steps.append(time.sleep(0.02)))\n"
        "print(bool(steps), model.path)"
    )
    children = [python(code, tmp_path) for _ in range(2)]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.write("\n")
        child.stdin.flush()
    outputs = sorted(child.stdout.readline().split() for child in children)
    path = str(fetch(tmp_path).path)
    assert outputs == [["False", path], ["True", path]]


def test_an_interrupted_conversion_leaves_nothing_and_changed_weights_are_converted_anew(tmp_path):
    def interrupt(label, done, total):
        raise KeyboardInterrupt

    save_checkpoint(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        fetch(tmp_path, interrupt)
    assert [
        path for path in cache.folder("converted").glob(f"{tmp_path.name}*") if path.suffix != ".lock"
    ] == []
    first = fetch(tmp_path).path
    save_checkpoint(tmp_path)
    assert fetch(tmp_path).path != first
