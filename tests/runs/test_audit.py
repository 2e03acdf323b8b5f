"""The audit of a finished run: its sample, its figures, and what its decisions reach."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from routines import learnt_with_words, read_table, tickets, write_table
from scipy.stats import binomtest

from hive.core.records import Decision
from hive.offline import learn
from hive.runs.audit import RunAudit
from hive.runs.precision import Served, is_verbatim, tallied
from hive.runs.review import Review

RELEASED = Path(__file__).parents[1] / "released"


def decide(queue, name, action="keep", text=""):
    queue.record(name, queue.settled(*queue.case(name), Decision(action, text)))


def correct(queue, name):
    label = "account" if queue.case(name)[1]["guess"] != "account" else "billing"
    decide(queue, name, "answer", label)
    return label


def exact(right, n):
    return pytest.approx(tuple(binomtest(right, n).proportion_ci()))


def interval(share):
    return share["low"], share["high"]


@pytest.fixture(scope="module")
def routine(tmp_path_factory):
    return learnt_with_words(tmp_path_factory, tickets(300, vague=0.2), 0.9)[0]


@pytest.fixture
def run(routine, words, cli, tmp_path):
    rows = [{"text": row["text"]} for row in tickets(56, seed=1, vague=0.3)]
    inbox = write_table(tmp_path / "inbox.csv", rows)
    assert cli("run", inbox, "--routine", routine, "--out", tmp_path / "run")[0] == 0
    return tmp_path / "run"


def test_the_sample_is_of_what_hive_served_and_is_the_same_each_time(run):
    items = json.loads((run / "report.json").read_text())["items"]
    served = [str(item["id"]) for item in items if item["ok"]]
    with closing(Review(run)) as review:
        decide(review, review.waiting[0])  # which is then served, but not by hive
    with closing(RunAudit(run, 1000)) as audit:
        order = audit.waiting
        assert sorted(order) == sorted(served) and order != served and len(served) < len(items)
        assert "there are no more" in audit.figures["said"][0] and audit.latest() is None
    with closing(RunAudit(run, 5)) as audit:
        assert audit.waiting == order[:5]
        decide(audit, order[0]), decide(audit, order[1]), correct(audit, order[2])
    with closing(RunAudit(run, 8)) as audit:
        assert audit.waiting == order[3:8] and interval(audit.figures["hive"]) == exact(2, 3)
    with closing(RunAudit(run, 2)) as audit:  # which would leave out the error
        assert not audit.waiting and interval(audit.figures["hive"]) == exact(2, 3)


@pytest.mark.parametrize("is_brief", [False, True])
def test_a_correction_reaches_the_table_and_the_next_fit_until_it_is_undone(
    is_brief, request, monkeypatch, tmp_path
):
    monkeypatch.setattr("hive.runs.bundle.LARGE", 10 if is_brief else 1000)
    run = request.getfixturevalue("run")
    assert ("brief" in json.loads((run / "report.json").read_text())) == is_brief
    before = read_table(run / "results.csv")
    with closing(RunAudit(run, 2)) as audit:
        first, second = audit.waiting
        texts = [audit.case(name)[0].question for name in audit.waiting]
        label = correct(audit, first)
        decide(audit, second, "wrong")
        assert interval(audit.figures["hive"]) == exact(0, 2)
    after = {row["text"]: row for row in read_table(run / "results.csv") if row not in before}
    assert [(after[text]["answer"], after[text]["reason"]) for text in texts] == [
        (label, "a person decided it"),
        ("", "a person found it wrong"),
    ]
    assert len(after) == 2 and learn([*tickets(30), run], tmp_path / "next")["examples"]["hard"] == 1
    with closing(RunAudit(run, 2)) as audit:
        audit.undo(), audit.undo()
        assert audit.waiting == [first, second] and audit.figures["hive"] is None
    assert read_table(run / "results.csv") == before


def test_only_another_routine_draws_another_sample(run, routine, cli, tmp_path):
    learn(tickets(300, vague=0.1), tmp_path / "other", 0.9)
    samples = []
    for name, own in {"run": routine, "again": routine, "new": tmp_path / "other"}.items():
        cli("run", tmp_path / "inbox.csv", "--routine", own, "--out", tmp_path / name)
        with closing(RunAudit(tmp_path / name, 5)) as audit:
            samples.append(set(audit.waiting))
    assert samples[0] == samples[1] and len(samples[0] & samples[2]) < 3


def test_a_skipped_case_widens_the_interval_at_both_ends(run):
    with closing(RunAudit(run, 10)) as audit:
        for number, name in enumerate(audit.waiting):
            audit.put_off(name) if number in (3, 9) else correct(audit, name) if number else decide(
                audit, name
            )
        share, said = audit.figures["hive"], audit.figures["said"]
    assert (share["count"], share["n"], audit.figures["unjudged"]) == (1, 8, 2)
    ends = binomtest(1, 10).proportion_ci().low, binomtest(3, 10).proportion_ci().high
    assert interval(share) == pytest.approx(ends)
    assert said[0].startswith("8 judged and 2 unjudged") and "promise does not hold" in said[-1]


def test_the_promise_is_borne_out_only_by_the_whole_interval(run):
    with closing(RunAudit(run, 36)) as audit:
        for name in audit.waiting[:-1]:
            decide(audit, name)
        assert audit.figures["said"][-1].startswith("So far, the sample is too small to tell whether 90%")
        decide(audit, audit.waiting[0])
        assert audit.figures["said"][-2:] == [
            "The promise is that at least 90% are right.",
            "The sample shows that at least 90% of what hive served is right.",
        ]
    report = json.loads((run / "routine.json").read_text())
    (run / "routine.json").write_text(json.dumps(report | {"teacher": {"model": "large"}}))
    with closing(RunAudit(run, 36)) as audit:
        assert "only that 90% agree with the teacher" in audit.figures["said"][-2]


def test_each_field_is_counted_where_it_was_served_and_its_nulls_apart():
    guess = {"buyer": {"name": "Bo"}, "code": None, "tags": ["a", "b", "c"], "total": 5}
    truths = {
        "kept": (guess | {"tags": ["c", "b", "a"]},),
        "withheld": (guess | {"total": 6, "tags": ["a", "b"]},),
        "wrong": (guess | {"code": "7", "tags": ["a", "c"]},),
    }
    withheld = {"withheld": ("$.total", "$.tags[2]")}
    found = tallied([Served(name, {"hive": guess}, withheld.get(name, ())) for name in truths], truths)
    counts = {field: (own["hive"]["count"], own["hive"]["n"]) for field, own in found["fields"].items()}
    assert counts == {"buyer.name": (3, 3), "code (empty)": (2, 3), "tags": (7, 8), "total": (2, 2)}
    assert interval(found["hive"]) == exact(2, 3) and interval(found["fields"]["total"]["hive"]) == exact(
        2, 2
    )
    assert found["fields"]["tags"]["hive"]["low"] < binomtest(3, 3).proportion_ci().low  # as three texts


def test_any_change_but_of_order_is_a_correction():
    assert is_verbatim({"a": [1, 2], "b": None}, {"a": [2.0, 1], "c": []})
    assert not any(
        is_verbatim(*pair) for pair in [("C#", "C"), (True, 1), (0, None), ([1, 1], [1, 2]), ([1], 1)]
    )


def test_a_run_of_a_model_can_be_audited_and_has_no_promise(script, cli, tmp_path):
    script(lambda _: "Final answer: 4")
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "2 + 2?", "kind": "number"}\n' * 3)
    assert cli("run", tasks, "--out", tmp_path / "run")[0] == 0
    with closing(RunAudit(tmp_path / "run", 3)) as audit:
        for name, text in zip(audit.waiting, ["Final answer: 4", "4.0", "5"], strict=True):
            decide(audit, name, "answer", text)
        assert audit.figures["said"][1:] == [
            "hive is right on 2 of 3, or 66.7% (95% interval: 9.4% to 99.2%)."
        ]


@pytest.mark.parametrize("released", ["695f96b/run", "b4bbe4a/reviewed"])
def test_a_run_whose_journal_lacks_its_tasks_is_refused_with_the_way_out(released, cli, tmp_path):
    run = shutil.copytree(RELEASED / released, tmp_path / "run")
    assert "another --out" in cli("review", run, "--audit", 5, "--port", 0)[2]
    Review(run).close()
