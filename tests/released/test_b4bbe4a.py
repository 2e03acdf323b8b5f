"""Files that release b4bbe4a wrote still open whole. write_b4bbe4a.py says what is in them."""

import json
import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from conftest import SMOL
from routines import TICKETS, read_table
from test_695f96b import like, read, rows
from write_b4bbe4a import CACHED, adder, answers_of

from hive.core.settings import DEFAULT_ENCODER
from hive.models.embedder import Embedder
from hive.offline import learn
from hive.offline.heads import verify
from hive.runs.review import Review

RUN = "run", "inbox.csv", "--routine", "labels", "--out", "reviewed", "--min-confidence", 0.999
ROUNDING = 0.03  # of a chance, since another processor rounds a model's states otherwise
TIE = 0.005  # what rounding moves a cosine by. Some stored prompts show examples that are 0.0001 apart
THRESHOLD = 0.802  # that of the routine of labels


@pytest.fixture(autouse=True)
def among_copies(tmp_path, monkeypatch, users_cache):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("b4bbe4a"), tmp_path / "released"))


def assert_answers_as_it_did(routine, *model):
    before = rows(f"{routine}.jsonl")
    now = answers_of(routine, [row["text"] for row in before], *model)
    for then, today in zip(before, now, strict=True):
        if abs((then["p_correct"] or 0) - THRESHOLD) < ROUNDING:  # it may fall on either side
            del then["verdict"], then["value"]
        wanted = then | {"p_correct": pytest.approx(then["p_correct"], abs=ROUNDING)}
        assert {name: today[name] for name in then} == wanted


@pytest.mark.parametrize("routine", ["labels", "fields", "generates"])
def test_a_routines_certificate_still_verifies(routine):
    assert verify(routine)["ok"]


def test_a_routine_of_labels_answers_as_it_did():
    assert_answers_as_it_did("labels")


def test_a_routine_of_fields_answers_as_it_did(smol):
    assert_answers_as_it_did("fields", SMOL)


def test_a_routine_that_generates_asks_and_answers_as_it_did(script):
    [model] = script(adder)
    assert_answers_as_it_did("generates", "m")
    prompts, embed = [request.prompt for request in model.requests], Embedder(DEFAULT_ENCODER).embed

    def likenesses(prompt):
        *shown, asked = embed([turn["content"].partition("\n")[0] for turn in prompt[::2]])
        return [float(example @ asked) for example in shown]

    prompts.sort(key=lambda prompt: prompt[-1]["content"])
    for then, today in zip(rows("prompts.jsonl"), prompts, strict=True):
        if today != then:  # only examples that tie may change places
            assert today[-1] == then[-1] and likenesses(today) == pytest.approx(likenesses(then), abs=TIE)
            assert re.sub(r"\d+", "", json.dumps(today)) == re.sub(r"\d+", "", json.dumps(then))


def test_a_reviewed_run_keeps_its_decisions_when_it_is_run_again(cli):
    table, report = read_table("reviewed/results.csv"), read("reviewed/report.json")
    assert [row["id"] for row in table if row["needs_person"] == "yes"] == ["8", "9", "10"]
    for name in ("results.csv", "report.json"):
        Path("reviewed", name).unlink()
    assert cli(*RUN)[0] == 0
    assert read_table("reviewed/results.csv") == table
    assert like(report["items"], read("reviewed/report.json")["items"]) == report["items"]


def test_a_review_goes_on_and_can_undo_what_was_decided_before():
    with closing(Review(Path("reviewed"))) as review:
        assert (review.waiting, review.decided) == (["8", "9", "10"], ["3", "5"])
        review.undo()
    answers = {row["id"]: row["answer"] for row in read_table("reviewed/results.csv")}
    assert (answers["3"], answers["5"]) == ("returns", "")


def test_a_persons_decisions_are_learnt_from():
    assert learn([*read_table(TICKETS)[::4], Path("reviewed")], "again")["examples"]["hard"] == 2


@pytest.mark.parametrize(("prompt", "options", "reply"), CACHED)
def test_a_cache_still_hits(ask, prompt, options, reply):
    cached, _ = ask([], settings={"cache": "cache.db"}, prompt=prompt, **options)
    fresh, _ = ask(lambda _: reply, prompt=prompt, **options)
    assert (cached.cached, cached.ok, cached.value) == (True, True, fresh.value)
