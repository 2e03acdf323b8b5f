"""A new kind of task is defined in one place, and works everywhere."""

import json
import re

import pytest

import hive
from hive.core.kind import KINDS, Found, Kind
from hive.serve.tools import schemas

WRONG, RIGHT = "Perhaps #12345", "It is #00FF00."


@pytest.fixture(autouse=True)
def colour():
    class Colour(Kind):
        name = "colour"
        instruction = "Answer with a colour such as #a1b2c3."
        is_comparable = True

        def find(self, reply, task):
            return (found := re.search(r"#\w+", reply)) and Found(found[0], reply)

        def check(self, report, reply, task):
            is_whole = len(report.value or "") == 7
            return report.adding("hex", [] if is_whole else [hive.Finding("hex", "it needs six digits")])

        def canonical(self, value):
            return value.lower()

    yield
    del KINDS["colour"]


def test_it_is_asked_for_read_checked_and_repaired(ask):
    result, tier = ask([WRONG, RIGHT], kind="colour")
    assert (result.verdict, result.value, result.checks_run) == ("accepted_repaired", "#00FF00", ["hex"])
    assert tier.requests[0].prompt[-1]["content"].endswith("such as #a1b2c3.")
    assert "six digits" in tier.requests[1].prompt[-1]["content"]


def test_its_answers_vote_by_its_own_sameness(ask):
    result, _ = ask(
        ["#000000", RIGHT, "#00ff00"], kind="colour", settings={"strategy": "vote", "effort": "low"}
    )
    assert result.value == "#00FF00"


def test_it_is_run_and_scored_from_a_file(script, cli, tmp_path):
    script([RIGHT])
    (tmp_path / "tasks.csv").write_text("prompt,kind,expect\nGrass?,Colour,#00ff00\n")
    assert cli("run", tmp_path / "tasks.csv", "--out", tmp_path / "run", "--score")[0] == 0
    assert json.loads((tmp_path / "run/scores.json").read_text())["served_correct"] == 1


def test_it_is_cached(ask, tmp_path):
    results = [
        ask(drafts, kind="colour", settings={"cache": tmp_path / "c.db"})[0] for drafts in ([RIGHT], [])
    ]
    assert [(result.cached, result.value) for result in results] == [(False, "#00FF00"), (True, "#00FF00")]


def test_it_is_served_and_offered_to_agents(serve):
    server = serve([WRONG, RIGHT])
    assert server.chat(hive={"kind": "colour"}).hive["checks_run"] == ["hex"]
    assert server.http.post("/v1/check", json={"answer": WRONG, "kind": "colour"}).json()["status"] == "fail"
    assert '"colour"' in json.dumps(schemas())
