"""`Hive.embed`, and the states of every token of a prompt."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from routines import tickets

import hive
from hive.core.interfaces import single
from hive.core.records import Request
from hive.core.settings import DEFAULT_ENCODER
from hive.models import hub
from hive.models.checkpoint import recipe_of
from hive.models.embedder import Embedder
from hive.offline import learn

WEATHER = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
PROMPTED = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
DENSE = [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}]


@pytest.fixture(scope="module")
def embed():
    with hive.Hive(encoder=DEFAULT_ENCODER) as h:
        yield h.embed


@pytest.fixture(scope="module")
def embedder():
    return Embedder(DEFAULT_ENCODER, threads=1)


@pytest.fixture
def copy(embed, tmp_path):
    embed([""])
    return shutil.copytree(hub.on_disk(DEFAULT_ENCODER.removeprefix("hf:")), tmp_path / "encoder")


def test_the_vectors_have_the_similarities_that_the_encoders_makers_publish(embed):
    a, b, c = vectors = embed(iter(WEATHER))
    assert (vectors.dtype, vectors.shape, embed([]).shape) == (np.float32, (3, 384), (0, 384))
    assert [a @ a, a @ b, a @ c, b @ c] == pytest.approx([1, 0.6660, 0.1046, 0.1411], abs=0.01)


@pytest.mark.filterwarnings("error")
def test_a_vector_does_not_depend_on_its_batch_or_on_text_past_the_limit(embed):
    texts = [f"order {n} " * (n % 7) + "is late" for n in range(70)] + ["", "long " * 5000]
    alone = np.concatenate([embed([text]) for text in [*texts[:-1], "long " * 254]])
    with pytest.warns(UserWarning, match="1 of 72 texts were cut: the encoder reads only 256 tokens"):
        assert embed(texts) == pytest.approx(alone, abs=1e-6)


def test_many_threads_give_the_vectors_that_one_does(embedder):
    texts = [f"order {n} " * n for n in range(24)]
    with ThreadPoolExecutor(3) as callers:
        for vectors in callers.map(Embedder(DEFAULT_ENCODER, threads=2).embed, [texts] * 3):
            assert (vectors == embedder.embed(texts)).all()


def test_a_text_in_windows_is_the_mean_of_them_weighted_by_their_tokens(embedder):
    parts = ["the sun is out today", "my parcel is very late", "thanks"]  # each word is one token
    text, (first, second, third) = " ".join(parts), embedder.embed(parts)
    for windows, total in ((1, first), (2, first + second), (9, 7 * first + 7 * second + 3 * third)):
        vectors = embedder.embed([text, "thanks"], window=7, windows=windows)
        assert vectors == pytest.approx(np.stack([total / np.linalg.norm(total), third]), abs=5e-3)
    assert embedder.embed(["long " * 600], window=999) == pytest.approx(embedder.embed(["long " * 254]))


def test_lengths_tell_which_texts_are_cut(embedder):
    most = embedder.capacity(window=7, windows=2)
    texts = ["", "word " * 10, "word " * 11, "word " * 10**6, " " * 999 + "word"]
    assert (most, embedder.capacity()) == (12, 256)
    assert embedder.lengths(texts, most).tolist() == [2, 12, 13, 13, 13]


def test_token_states_cover_the_whole_text_and_say_where_each_token_lies(embedder):
    texts = ["Zoë's  unbelievable\n東京 (🐝), ok", "", "the sun is out " * 100]
    short, empty, long = embedder.states(texts, [0, -1])
    pieces = ["Zoë", "'", "s", "unbelievable", "東", "京", "(", "🐝", ")", ",", "ok"]
    assert [texts[0][start:end] for start, end in short.offsets] == pieces
    assert [part.states.shape for part in (short, empty, long)] == [(11, 2, 384), (0, 2, 384), (400, 2, 384)]
    assert long.offsets[-1].tolist() == [1496, 1499]
    mean = long.states[:254, 1].mean(0)
    assert mean @ embedder.embed(texts[2:])[0] / np.linalg.norm(mean) > 0.999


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


def described(folder, **files):
    names = {"pooling": "1_Pooling/config.json", "modules": "modules.json"}
    names["sentences"] = "sentence_bert_config.json"
    for name, about in files.items():
        path = folder / names.get(name, "config_sentence_transformers.json")
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(about))
    return folder


def test_an_encoder_in_a_folder_is_pooled_as_it_was_trained(embed, copy):
    assert Embedder(copy).embed(WEATHER) == pytest.approx(embed(WEATHER), abs=1e-4)
    first, by_flag, last = (
        Embedder(described(copy, pooling=pooling)).embed(WEATHER)
        for pooling in (
            {"pooling_mode": "cls"},
            {"pooling_mode_cls_token": True},
            {"pooling_mode": ["lasttoken"]},
        )
    )
    assert first == pytest.approx(by_flag, abs=1e-4)
    assert max((a * b).sum(1).max() for a, b in combinations([first, last, embed(WEATHER)], 2)) < 0.9


def test_a_default_prompt_goes_before_every_text(embed, copy):
    prompted = Embedder(described(copy, prompts=PROMPTED)).embed(WEATHER)
    assert prompted == pytest.approx(embed([f"query: {text}" for text in WEATHER]), abs=1e-4)


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"pooling": {"pooling_mode": "max"}}, "max pooling"),
        (
            {"pooling": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}},
            "cls_token and mean",
        ),
        ({"pooling": {"pooling_mode_weightedmean_tokens": True}}, "weightedmean"),
        ({"modules": DENSE}, "a Dense module"),
        ({"pooling": {"include_prompt": False}, "prompts": PROMPTED}, "include_prompt"),
        ({"prompts": {"default_prompt_name": "lost"}}, "damaged"),
        ({"modules": {"a": 1}}, "damaged"),
        ({"sentences": {"max_seq_length": "long"}}, "damaged"),
        ({"sentences": {"max_seq_length": -1}}, "max_seq_length is -1"),
    ],
)
def test_a_recipe_that_hive_would_not_follow_is_refused_by_name(tmp_path, files, named):
    with pytest.raises(hive.HiveError, match=named):
        recipe_of(described(tmp_path, **files))


def test_a_length_may_be_saved_as_text(tmp_path):
    assert recipe_of(described(tmp_path, sentences={"max_seq_length": "128"})).most_tokens == 128


def test_a_routine_keeps_the_reading_that_it_was_learnt_with(copy, tmp_path):
    def chance(routine, text="Where is my parcel?"):
        with hive.Hive(routine=routine, encoder=copy) as h:
            return h.ask(text).attempts[0].p_correct

    released = Path(__file__).parents[1] / "released/b4bbe4a/labels"
    learn(tickets(30), tmp_path / "new", encoder=copy)
    before = chance(released)
    assert chance(tmp_path / "new", tickets(1, seed=1)[0]["text"]) and before
    described(copy, pooling={"pooling_mode": "cls"}, prompts=PROMPTED)
    with pytest.raises(hive.HiveError, match="pooling, prompt or length"):
        chance(tmp_path / "new")
    described(copy, modules=DENSE)
    assert chance(released) == pytest.approx(before)


def test_an_encoder_that_was_downloaded_without_its_list_of_modules_gets_that_list(
    copy, monkeypatch, tmp_path
):
    monkeypatch.setenv("HIVE_CACHE", str(tmp_path))
    (folder := tmp_path / "hub/org/encoder").parent.mkdir(parents=True)
    (copy.rename(folder) / "modules.json").unlink(missing_ok=True)
    monkeypatch.setattr(hub, "download_side_files", lambda _: described(folder, modules=DENSE))
    with pytest.raises(hive.HiveError, match="Dense"):
        Embedder("hf:org/encoder")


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
