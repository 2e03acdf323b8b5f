"""`Hive.embed`, and the states of every token of a prompt."""

import json
import shutil

import numpy as np
import pytest

import hive
from hive.core.interfaces import single
from hive.core.records import Request
from hive.core.settings import DEFAULT_ENCODER
from hive.models import hub

WEATHER = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]


@pytest.fixture(scope="module")
def embed():
    with hive.Hive(encoder=DEFAULT_ENCODER) as h:
        yield h.embed


@pytest.fixture
def copy(embed, tmp_path):
    embed([""])
    return shutil.copytree(hub.on_disk(DEFAULT_ENCODER.removeprefix("hf:")), tmp_path / "encoder")


def test_the_vectors_have_the_similarities_that_the_encoders_makers_publish(embed):
    a, b, c = vectors = embed(iter(WEATHER))
    assert (vectors.dtype, vectors.shape, embed([]).shape) == (np.float32, (3, 384), (0, 384))
    assert [a @ a, a @ b, a @ c, b @ c] == pytest.approx([1, 0.6660, 0.1046, 0.1411], abs=0.01)


def test_a_vector_does_not_depend_on_its_batch_or_on_text_past_the_limit(embed):
    texts = [f"order {n} " * (n % 7) + "is late" for n in range(70)] + ["", "long " * 5000]
    alone = np.concatenate([embed([text]) for text in [*texts[:-1], "long " * 300]])
    assert (embed(texts) * alone).sum(1) == pytest.approx(1, abs=1e-3)


def test_a_hive_that_names_only_an_encoder_opens_no_language_model(monkeypatch):
    monkeypatch.setattr("hive.runtime._open_tiers", lambda *_: pytest.fail("a model was opened"))
    with hive.Hive(encoder=DEFAULT_ENCODER) as h:
        assert len(h.embed(["a"])) == 1
    for use in (lambda: h.embed(["a"]), lambda: h.ask("a")):
        with pytest.raises(hive.HiveError, match="closed"):
            use()


@pytest.mark.parametrize("texts", ["one text", [1], [None], ["\ud800"]])
def test_only_a_list_of_texts_is_embedded(embed, texts):
    with pytest.raises(hive.HiveError, match="text"):
        embed(texts)


def test_an_encoder_in_a_folder_is_pooled_as_it_was_trained(embed, copy):
    assert hive.Hive(encoder=copy).embed(WEATHER) == pytest.approx(embed(WEATHER), abs=1e-4)
    (copy / "1_Pooling").mkdir(exist_ok=True)
    (copy / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    assert (hive.Hive(encoder=copy).embed(WEATHER) * embed(WEATHER)).sum(1).max() < 0.9


def test_what_is_no_bert_is_refused_by_name(copy, tmp_path):
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"model_type": "mpnet"}))
    for spec, cause in ((copy, "this is mpnet"), (tmp_path / "none", "there is no encoder")):
        with pytest.raises(hive.HiveError, match=cause):
            hive.Hive(encoder=spec).embed(["a"])


@pytest.mark.parametrize("layers", [(0, 2), (1,)])
def test_the_state_of_each_token_is_that_of_the_text_up_to_it(toy, layers):
    texts = ["ab é" * 150, "ab éc", "xyz"]  # the first takes two batches
    with hive.Hive(toy) as h:
        jobs = ((single(0, Request(text, layers=layers, every=True)), None) for text in texts * 2)
        for text, draft in zip(texts * 2, h.runtime.window().results(jobs), strict=True):
            whole = "".join(draft.pieces)
            assert whole.endswith(text) and len(draft.states) == len(draft.pieces)
            for token in (len(draft.pieces) - 1, len(draft.pieces) - len(text.encode()) + 1):
                so_far = "".join(draft.pieces[: token + 1])[len(whole) - len(text) :]
                expected = h.states([so_far], layers)[0]
                assert np.linalg.norm(draft.states[token] - expected) < 0.02 * np.linalg.norm(expected)
