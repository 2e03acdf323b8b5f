"""Files that release 695f96b wrote still open whole. write_695f96b.py says what is in them."""

import json
import shutil
from pathlib import Path

import pytest
from write_695f96b import FENCED, TASKS, tier

from hive.core.errors import TaskError
from hive.offline.heads import load, verify
from hive.offline.heads.examples import read_collections
from hive.offline.taskset import TaskSet


@pytest.fixture(autouse=True)
def among_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("695f96b"), tmp_path / "released"))


def read(name):
    return json.loads(Path(name).read_bytes())


def rows(name):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


def like(earlier, now):
    """`now`, without the keys that have been added since."""
    if isinstance(earlier, list):
        return [like(*pair) for pair in zip(earlier, now, strict=True)]
    return {key: like(earlier[key], now[key]) for key in earlier} if isinstance(earlier, dict) else now


def test_a_finished_run_is_reported_and_scored_again_with_no_draft(cli, script):
    names = "report.json", "scores.json", "streams.json", "escalation.jsonl"
    before = {name: read(f"run/{name}") for name in names}
    for name in names:
        Path("run", name).unlink()
    script([], [])
    assert cli("run", "tasks.jsonl", "--out", "run", "--score", "--trace", "--seed", 1)[0] == 0
    for name, earlier in before.items():
        assert like(earlier, read(f"run/{name}")) == earlier, name
    assert [item["value"] for item in read("run/report.json")["items"]] == [4, 42, [1], "Zürich"]
    assert json.loads(cli("hedge", "run", "tasks.jsonl", "--json")[1])["n"] == len(TASKS)


def test_half_a_run_goes_on_and_retries_what_its_endpoint_refused(cli, script):
    first_line = Path("half-run/journal.jsonl").read_bytes().splitlines()[0]
    [model] = script(tier(-1))
    assert cli("run", "tasks.jsonl", "--out", "half-run", "--seed", 1, "--timeout", 100, "--score")[0] == 0
    assert [item["value"] for item in read("half-run/report.json")["items"]] == [4, 42, [1], "Zürich"]
    assert (len(model.requests), read("half-run/scores.json")["served_correct"]) == (3, 3)
    assert Path("half-run/journal.jsonl").read_bytes().startswith(first_line)


def test_a_head_verifies_and_still_reads_its_model(cli, toy):
    assert verify("head") == {"ok": True, "auc": 1, "stored_auc": 1, "n": 8, "problems": []}
    assert (load("head").outcome, load("head").features) == ("ON", ("mean@1",))
    code, out, _ = cli("heads", "verify", "head", "--live", "-m", toy, "--json")
    live = json.loads(out)["live"]
    assert (code, live["n"], live["flags_changed"]) == (0, 8, 0) and live["least_cosine"] > 0.99


def test_collected_states_are_fitted_again(cli):
    examples = read_collections([Path("states")])
    assert (len(examples), examples["right"].sum(), examples.features["mean@1"].shape) == (40, 20, (40, 8))
    code, out, _ = cli(
        "heads", "fit", "states", "--out", "new", "--budget", 0.4, "--confidence", 0.6, "--json"
    )
    report = json.loads(out)
    assert (code, report["auc"], report["splits"]) == (0, 1, read("head/report.json")["splits"])
    assert verify("new")["ok"] and read("new/probes.json")["probes"] == []


def test_a_collection_resumes_with_nothing_read_twice(cli, script):
    before = Path("states/journal.jsonl").read_bytes()
    [model] = script(lambda _: TaskError("only hive's own probes are read"))
    assert cli("heads", "collect", "answers.jsonl", "--out", "states", "--layers", 1)[0] == 0
    assert Path("states/journal.jsonl").read_bytes() == before
    assert not any("fine?" in str(request.prompt) for request in model.requests)


@pytest.mark.parametrize(
    ("prompt", "options", "value"),
    [
        ("What is 6 * 7?", {"kind": "number"}, 42),
        ("what is 6*7", {"kind": "number"}, 42),
        (FENCED, {}, "It prints 2."),
        (f"{FENCED}Reply as a list.", {"schema": {"type": "array"}}, [2]),
    ],
)
def test_a_cache_keeps_what_cannot_be_a_false_hit(ask, prompt, options, value):
    for _ in ("as it was", "once upgraded"):
        result, _ = ask([], settings={"cache": "cache.db"}, prompt=prompt, **options)
        assert (result.cached, result.value) == (True, value)


@pytest.mark.parametrize(
    ("prompt", "kind"),
    [
        ("Is du / var/log safe", "text"),
        ("It has rained.", "text"),
        ("thanks", "text"),
        (FENCED.replace(")\n", ")\t\n"), "text"),
        ("How many paths does ls / srv/www list?", "number"),
        ("What is 9 * 9?", "number"),  # whose stored reply is an apology
    ],
)
def test_a_cache_gives_no_false_hit_from_before(ask, prompt, kind):
    result, _ = ask(["Final answer: 81"], settings={"cache": "cache.db"}, prompt=prompt, kind=kind)
    assert (result.cached, result.answer) == (False, "Final answer: 81")


def test_a_cached_answer_is_read_by_today_s_reader(ask):
    settings, prompt = {"cache": "cache.db"}, "What is two to the tenth?"
    assert ask(["Final answer: 1024"], settings=settings, prompt=prompt, kind="number")[0].value == 1024


def test_a_config_sets_what_it_did(cli, script):
    [model] = script(["6 * 7 = 41"])
    assert cli("ask", "Multiply 6 by 7.", "--kind", "number", "--config", "hive.toml")[0] == 1
    assert [request.max_tokens for request in model.requests] == [64]  # and no repair


def test_a_harvest_is_read_and_added_to(ask, cli):
    [entry] = TaskSet(Path("harvest/tasks.jsonl")).entries()
    assert (entry.task.prompt, entry.expect, entry.ignored) == ("Multiply 6 by 7.", 42, ())
    before = {path: path.read_bytes() for path in Path("harvest").glob("*.jsonl")}
    ask(["1 + 1 = 3"], ["Final answer: 2"], settings={"log": "later.jsonl", "repairs": 0}, kind="number")
    assert cli("harvest", "run", "later.jsonl", "--out", "harvest")[0] == 0
    assert all(path.read_bytes().startswith(earlier) for path, earlier in before.items())
    assert [row["expect"] for row in rows("harvest/tasks.jsonl")] == [42, 2]
