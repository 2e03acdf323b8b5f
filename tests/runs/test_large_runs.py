"""A routine's large run is stored briefly, and loses nothing by that."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from routines import learnt_with_words, read_table, tickets, write_table

from hive.core.records import Attempt, Decision, Draft, Field, Finding, Report, Score, Usage
from hive.core.result import Result
from hive.core.task import Task
from hive.offline import learn
from hive.runs.escalations import record_of
from hive.runs.queue import settled
from hive.runs.review import Review
from hive.runs.short import ShortForm, usual_of

JOURNAL = Path("run/journal.jsonl")
ROWS = [*(row["text"] for row in tickets(20, seed=1)), "basalt basalt basalt", "cello cello cello", ""]


@pytest.fixture(scope="module")
def routine(tmp_path_factory):
    return learnt_with_words(tmp_path_factory, tickets(200), 0.9)[0]


@pytest.fixture
def run(routine, words, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("in.csv", [{"text": text, "note": "mine"} for text in ROWS])

    def start(*flags, out="run", large=10):
        monkeypatch.setattr("hive.runs.bundle.LARGE", large)
        code, _, said = cli("run", "in.csv", "--routine", routine, "--out", out, *flags)
        assert code == 0
        return said

    return start


def report_of(folder):
    """With its numbers rounded, and without its times."""
    text = Path(folder, "report.json").read_text()
    return json.loads(text, parse_float=lambda x: round(round(float(x), 6), 4), object_hook=untimed)


def untimed(members):
    return members | {"seconds": None} if "seconds" in members else members


def test_its_files_are_brief_and_the_full_report_is_that_of_a_small_run(run):
    run(), run(out="small", large=100)
    brief, full = report_of("run"), report_of("small")
    assert brief["brief"] and brief["summary"] == full["summary"]
    assert brief["items"] == [{name: item[name] for name in brief["items"][0]} for item in full["items"]]
    assert read_table("run/results.csv") == read_table("small/results.csv")
    assert not Path("run/escalation.jsonl").read_text()
    journal = JOURNAL.read_bytes()
    run("--full-report")
    assert report_of("run") == full and JOURNAL.read_bytes() == journal
    assert Path("run/escalation.jsonl").read_text().count("\n") == 2


def test_a_row_takes_under_600_bytes(run):
    write_table("in.csv", [{"text": row["text"]} for row in tickets(300, seed=1)])
    run()
    growing = "journal.jsonl", "report.json", "results.csv", "escalation.jsonl"
    assert sum(Path("run", name).stat().st_size for name in growing) < 300 * 600


def test_it_resumes_after_a_kill_even_without_its_first_lines(run):
    run()
    table, lines = read_table("run/results.csv"), JOURNAL.read_text().splitlines(keepends=True)
    JOURNAL.write_text("".join(lines[2:12]) + lines[12][:30])
    for name in ("results.csv", "report.json"):
        Path("run", name).unlink()
    assert "10 of 23" in run()
    assert read_table("run/results.csv") == table and JOURNAL.read_text().count("\n") == len(ROWS)


def test_it_is_reviewed_learnt_from_and_scored(run):
    write_table("in.csv", [{"text": text, "label": "account"} for text in ROWS[:-1]])
    run()
    with closing(Review(Path("run"))) as review:
        assert review.waiting == ["21", "22"] and list(review.case("21")[0].labels) == sorted(
            {row["label"] for row in tickets(30)}
        )
        for name in ("21", "22"):
            review.record(name, settled(*review.case(name), Decision("answer", "account")))
        review.write_files(), review.undo()
    assert [row["answer"] for row in read_table("run/results.csv")[20:]] == ["account", ""]
    assert report_of("run")["brief"] and report_of("run")["items"][20]["value"] == "account"
    assert learn([*tickets(30), Path("run")], "better")["examples"]["hard"] == 1
    run("--score")
    right = sum(row["answer"] == "account" for row in read_table("run/results.csv"))
    assert json.loads(Path("run/scores.json").read_text())["served_correct"] == right > 1


def attempt_of(value, leaves, tier=0, **report):
    draft = Draft(str(value), usage=Usage(3, seconds=0.25))
    return Attempt(
        "solve", tier, f"m{tier}", draft, Report(draft.text, value, leaves=leaves, **report), leads=True
    )


LABEL = attempt_of("a", {(): Field("a", None, 0.5, rivals=(("b", 0.25), (["a", 0], 0.125), (1, 0.0)))})
FIELDS = attempt_of({"x": None}, {("x",): Field("y", (0, 1), 0.5, withheld=True)}, 1, guess={"x": "y"})
FAILED = attempt_of(True, {}, findings=[Finding("own", "no")])


@pytest.mark.parametrize(
    "task", [Task("t", labels=["a", "b"]), Task("t", labels=["b", "c"], system="s"), Task("", source="y")]
)
@pytest.mark.parametrize(
    "result",
    [
        Result(1, [LABEL]),
        Result("1", [LABEL], min_confidence=0.9),
        Result(1, [LABEL, FIELDS], path="P3", forecasts=[Score(0, 0.5)]),
        Result(1, [FIELDS]),
        Result(1, [FAILED]),
        Result(1, [], "it is late", stopped_by="time"),
    ],
)
def test_a_short_line_gives_back_its_record(task, result):
    usual = None
    for attempt in (FIELDS, LABEL):
        usual = usual_of(record_of(Task("u", labels=["a", "b"]), Result(0, [attempt]).to_dict()), usual)
    form, record = ShortForm(usual), record_of(task, result.to_dict())
    whole = form.whole(json.loads(json.dumps(form.shortened(record))))
    assert json.dumps(whole, sort_keys=True) == json.dumps(record, sort_keys=True)
