"""A routine, a judge and an encoder are checked whole when they load."""

import json
import shutil
from pathlib import Path

import pytest
from routines import tickets
from safetensors.numpy import load_file, save_file

import hive
from heads import scripted_head
from hive.core.settings import DEFAULT_ENCODER
from hive.judge.head import FILE, read_head
from hive.models import hub
from hive.offline import learn
from hive.routine.file import read_routine

RELEASED = Path(__file__).parents[1] / "released"
MATRIX = "encoder.layer.3.output.dense.weight"


def zero_half(path):
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))


def flip_last_weight(path):
    whole = bytearray(path.read_bytes())
    whole[-40] ^= 1
    path.write_bytes(whole)


def test_a_judge_is_refused_if_any_byte_of_it_has_changed_in_meaning(tmp_path):
    path = scripted_head(tmp_path) / FILE
    whole, sha256 = path.read_bytes(), read_head(path).sha256()
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            assert read_head(path).sha256() == sha256
        except hive.HiveError as error:
            assert "damaged" in str(error)


def test_a_released_judge_is_held_to_the_hash_in_its_folder(tmp_path):
    folder = shutil.copytree(RELEASED / "695f96b/head", tmp_path / "head")
    assert read_head(folder).sha256() == json.loads((folder / "report.json").read_text())["sha256"][FILE]
    flip_last_weight(folder / FILE)
    for path in (folder, folder / FILE):
        with pytest.raises(hive.HiveError, match="has changed since it was written"):
            read_head(path)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """A routine on the real encoder."""
    learn(tickets(12), folder := tmp_path_factory.mktemp("real") / "routine")
    return folder


@pytest.fixture
def encoder(real, tmp_path, monkeypatch):
    """A copy of it, which is converted into a cache of its own."""
    copy = shutil.copytree(hub.on_disk(DEFAULT_ENCODER.removeprefix("hf:")), tmp_path / "encoder")
    monkeypatch.setenv("HIVE_CACHE", str(tmp_path / "cache"))
    return copy


def edit_json(path, change):
    change(about := json.loads(path.read_text()))
    path.write_text(json.dumps(about))


def edit_weights(folder, name, change):
    change((weights := load_file(folder / "model.safetensors"))[name])
    save_file(weights, folder / "model.safetensors")


def test_an_encoder_may_be_copied_and_saved_again_but_not_changed(real, encoder):
    def refused(name, change):
        before = (encoder / name).read_bytes()
        edit_json(encoder / name, change)
        with pytest.raises(hive.HiveError, match="changed since the routine was learnt"):
            hive.Hive(routine=real, encoder=encoder)
        (encoder / name).write_bytes(before)

    edit_weights(encoder, MATRIX, lambda _: None)
    edit_json(encoder / "tokenizer.json", lambda about: about.update(padding=None))
    hive.Hive(routine=real, encoder=encoder).close()
    refused("sentence_bert_config.json", lambda about: about.update(max_seq_length=16))
    refused("1_Pooling/config.json", lambda about: about.update(pooling_mode="cls"))
    refused("tokenizer.json", lambda about: about["normalizer"].update(lowercase=False))
    refused("config.json", lambda about: about.update(num_attention_heads=6))
    edit_weights(encoder, MATRIX, lambda matrix: matrix[-1].fill(0))
    refused("config.json", lambda _: None)


def test_a_released_routine_refuses_an_encoder_with_one_other_matrix_pooling_or_length(encoder, tmp_path):
    def refused(routine):
        with pytest.raises(hive.HiveError, match="changed since the routine was learnt"):
            hive.Hive(routine=routine, encoder=encoder)

    labels, pooling = RELEASED / "b4bbe4a/labels", encoder / "1_Pooling/config.json"
    edit_json(pooling, lambda about: about.update(pooling_mode_cls_token=True))
    refused(labels)
    edit_json(pooling, lambda about: about.update(pooling_mode_cls_token=False))
    edit_json(encoder / "sentence_bert_config.json", lambda about: about.update(max_seq_length=16))
    refused(labels)
    edit_json(encoder / "sentence_bert_config.json", lambda about: about.update(max_seq_length=256))
    hive.Hive(routine=labels, encoder=encoder).close()
    edit_weights(encoder, MATRIX, lambda matrix: matrix[1:].fill(0))  # its sample stays as it was
    refused(labels)


@pytest.mark.parametrize("damage", [zero_half, flip_last_weight])
def test_a_damaged_routine_is_refused_with_or_without_its_folder(real, tmp_path, damage):
    folder = shutil.copytree(real, tmp_path / "routine")
    alone = shutil.copy(folder / FILE, tmp_path / "alone.safetensors")
    assert read_routine(alone).fields == read_routine(folder).fields
    for path in (folder / FILE, alone):
        damage(path)
    for path in (folder, alone):
        with pytest.raises(hive.HiveError, match="damaged"):
            hive.Hive(routine=path)


@pytest.mark.parametrize("name", ["labels", "fields", "generates"])
def test_a_released_routine_is_held_to_its_folders_hash_and_alone_must_have_no_gaps(name, tmp_path):
    folder = shutil.copytree(RELEASED / "b4bbe4a" / name, tmp_path / name)
    alone = shutil.copy(folder / FILE, tmp_path / FILE)
    assert read_routine(alone).fields
    flip_last_weight(folder / FILE)
    zero_half(alone)
    for path in (folder, alone):
        with pytest.raises(hive.HiveError, match="damaged"):
            read_routine(path)
