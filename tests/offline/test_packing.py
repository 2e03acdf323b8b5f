"""`hive pack`: a routine with its models, for a machine that has no cache and no network."""

import json
import shutil
from pathlib import Path

import pytest
from routines import tickets

from hive import Hive, HiveError
from hive.core.settings import DEFAULT_ENCODER
from hive.models import hub
from hive.offline import learn
from hive.routine.packed import MODELS

LABELS = Path(__file__).parents[1] / "released/b4bbe4a/labels"
TEXT = "I can't remember my password."


@pytest.fixture
def cut_off(users_cache, tmp_path, monkeypatch):
    """Call it, and nothing is on disk or can be downloaded."""
    monkeypatch.chdir(tmp_path)

    def cut():
        monkeypatch.setenv("HIVE_CACHE", str(tmp_path / "empty"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
        monkeypatch.setattr(hub, "_listed", lambda *_: pytest.fail("a download was started"))

    return cut


def asked(routine):
    with Hive(routine=routine) as h:
        result = h.ask(TEXT)
        return result.guess, result.confidence, [Path(model.name) for model in h.runtime.models]


def test_a_packed_routine_answers_and_verifies_wherever_it_is_moved(cut_off, cli):
    guess, confidence, _ = asked(shutil.copytree(LABELS, "routine"))
    Path("routine/private.csv").touch()
    assert cli("pack", "routine", "--out", "packed")[0] == 0
    cut_off()
    Path("packed").rename("moved")
    assert asked("moved")[:2] == asked("moved/head.safetensors")[:2] == (guess, pytest.approx(confidence))
    assert cli("heads", "verify", "moved")[0] == 0
    assert {path.name for path in Path("moved").iterdir()} == {
        MODELS,
        *(path.name for path in LABELS.iterdir()),
    }


def test_local_tiers_are_packed_from_where_they_are_now_and_endpoints_are_not(cut_off, cli, toy, endpoint):
    url, model = endpoint("billing").url, shutil.copy(toy, "tier.gguf")
    learn(tickets(6), "routine", escalate_to=[model, url], threads=1)
    Path(model).rename("blob")
    code, _, said = cli("pack", "routine", "--out", "packed")
    assert code == 2 and "tier.gguf" in said and not list(Path().glob("packed*"))
    code, _, said = cli("pack", "routine", "--out", "packed", "-m", "blob")
    assert code == 0 and f"The endpoint {url}" in said
    Path("blob").unlink()
    with pytest.warns(UserWarning, match="without its endpoint"):
        _, _, models = asked("packed")
    assert len(models) == 2 and all(model.is_relative_to(Path("packed").absolute()) for model in models)


def test_a_packed_routine_reads_no_model_outside_its_folder(cut_off, cli):
    cli("pack", LABELS / "head.safetensors", "--out", "packed")
    [encoder], real = Path("packed", MODELS).iterdir(), hub.on_disk(DEFAULT_ENCODER.removeprefix("hf:"))
    cut_off()
    (weights := encoder / "model.safetensors").unlink()
    weights.symlink_to(real / weights.name)
    with pytest.raises(HiveError, match="leads out of the packed routine"):
        asked("packed")
    (encoder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"w": "../../../other"}}))
    with pytest.raises(HiveError, match="other leads out of the packed routine"):
        asked("packed")
    shutil.rmtree(encoder)
    with pytest.raises(HiveError, match="Copy the whole of packed"):
        asked("packed")


def test_packing_overwrites_nothing(cut_off, cli):
    Path("taken").mkdir()
    Path("taken/notes.txt").touch()
    code, _, said = cli("pack", LABELS, "--out", "taken")
    assert code == 2 and "Name a new folder" in said and len(list(Path("taken").iterdir())) == 1
