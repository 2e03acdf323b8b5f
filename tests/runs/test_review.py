"""A person's decisions on a finished run, and on the gate's cases: what is stored, and undone."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from conftest import until
from routines import read_table, tickets, write_table

import hive
from hive.core.records import Draft
from hive.offline import learn
from hive.runs.review import Review

WRONG = "2 + 2 = 5\nFinal answer: 5"


def post(server, path, **body):
    return server.http.post(f"/cascade/{path}", json=body)


def decide(server, action, text=""):
    return post(server, "decide", id=post(server, "case").json()["case"]["id"], action=action, text=text)


def reports(run):
    texts = [(run / name).read_text() for name in ("results.csv", "escalation.jsonl")]
    return texts, json.loads((run / "report.json").read_text())


@pytest.fixture
def run(words, cli, tmp_path):
    """Of a routine that has too few examples to serve anything."""
    learn(tickets(30), tmp_path / "triage", 0.99)
    inbox = write_table(
        tmp_path / "inbox.csv", [{"text": row["text"], "from": "é"} for row in tickets(3, seed=1)]
    )
    assert cli("run", inbox, "--routine", tmp_path / "triage", "--out", tmp_path / "run", "--trace")[0] == 0
    return tmp_path / "run"


def test_decisions_fill_in_the_results_and_can_be_learnt_from(run, serve, cli):
    before = read_table(run / "results.csv")
    with closing(Review(run)) as review:
        server = serve([], review=review)
        [best, *rivals] = [
            (case := post(server, "case").json()["case"])["fields"]["$"],
            *case["fields"]["$"]["rivals"],
        ]
        assert len(rivals) == 2 and best["confidence"] >= rivals[0]["confidence"] >= rivals[1]["confidence"]
        assert (
            decide(server, "answer", "shipping").status_code
            == decide(server, "answer", " ").status_code
            == 400
        )
        decide(server, "keep"), decide(server, "skip")
        assert decide(server, "answer", "Account").json()["waiting"] == 1
    after = read_table(run / "results.csv")
    assert [(row["answer"], row["needs_person"]) for row in after] == [
        (best["value"], "no"),
        ("", "yes"),
        ("account", "no"),
    ]
    assert after[1] == before[1] and after[2]["from"] == "é"
    assert json.loads((run / "report.json").read_text())["summary"]["served"] == 2
    assert learn([*tickets(30), run], run.parent / "better")["examples"]["hard"] == 2
    # The run's own command writes the same files again.
    files = reports(run)
    assert (
        cli("run", run.parent / "inbox.csv", "--routine", run.parent / "triage", "--out", run, "--trace")[0]
        == 0
    )
    assert files == reports(run)


def test_a_decision_survives_a_crash_and_can_then_be_undone(run, serve, monkeypatch):
    monkeypatch.setattr("hive.serve.console_routes.WRITE_DELAY", 600)
    files = reports(run)
    with closing(Review(run)) as review:
        decide(serve([], review=review), "answer", "account")
        crashed = shutil.copytree(run, run.parent / "crashed")
    with closing(Review(crashed)) as review:
        assert len(review.waiting) == 2
    assert read_table(crashed / "results.csv")[0]["answer"] == "account"
    with closing(Review(crashed)) as review:
        server = serve([], review=review)
        state = post(server, "undo").json()
        assert (state["waiting"], state["can_undo"], post(server, "undo").status_code) == (3, False, 404)
    assert files == reports(crashed)


def test_the_reviewer_is_told_that_an_edited_row_stays(run, serve, monkeypatch):
    monkeypatch.setattr("hive.serve.console_routes.WRITE_DELAY", 0)
    server = serve([], review=(review := Review(run)))
    first, *others = read_table(run / "results.csv")
    edited = write_table(run / "results.csv", [first | {"answer": "mine"}, *others]).read_text()
    assert decide(server, "keep").is_success
    until(lambda: "has been edited" in post(server, "case").json()["problem"])
    review.close()
    assert (run / "results.csv").read_text() == edited and reports(run)[1]["summary"]["served"] == 1


def test_a_draft_that_was_cut_off_cannot_be_kept(script, cli, serve, tmp_path):
    script(lambda _: Draft("It was a dark and", truncated=True))
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "Tell a story."}')
    cli("run", tasks, "--out", tmp_path / "run")
    with closing(Review(tmp_path / "run")) as review:
        assert "cut off" in decide(server := serve([], review=review), "keep").text
        assert decide(server, "answer", "It was dark.").json()["waiting"] == 0


def test_a_guess_that_a_person_accepts_ends_as_any_answer_does(serve):
    server = serve(lambda _: "bug", human=True)
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(server.chat, hive={"labels": ["bug", "billing"], "min_confidence": 0.9})
        until(lambda: post(server, "case").json()["case"])
        decide(server, "keep")
        assert (asked.result().choices[0].message.content, asked.result().choices[0].finish_reason) == (
            "bug",
            "stop",
        )


def test_a_case_is_decided_once(run, serve):
    with closing(Review(run)) as review:
        name = post(server := serve([], review=review), "case").json()["case"]["id"]
        with ThreadPoolExecutor() as pool:
            replies = pool.map(lambda _: post(server, "decide", id=name, action="keep"), range(4))
            assert sorted(reply.status_code for reply in replies) == [200, 404, 404, 404]


def test_a_folder_that_is_no_run_or_is_in_use_is_refused(run, cli):
    assert "not the folder of a finished" in cli("review", run.parent, "--port", 0)[2]
    with closing(Review(run)), pytest.raises(hive.HiveError, match="another run"):
        Review(run)


def test_a_decision_of_the_gate_is_logged_before_the_next_case_and_an_undo_takes_it_back(serve, tmp_path):
    def logged():
        return [
            json.loads(line)["resolution"]["answer"] for line in log.read_text().splitlines() if line.strip()
        ]

    server = serve(lambda _: WRONG, human=True, log=(log := tmp_path / "escalation.jsonl"))
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(server.chat)
        until(lambda: post(server, "case").json()["case"])
        assert decide(server, "answer", "Four.").json()["can_undo"] and logged() == ["Four."]
        assert asked.result().choices[0].message.content == "Four."
    assert post(server, "undo").json()["case"]["text"] == WRONG and logged() == [None]
    assert decide(server, "answer", "4").json()["waiting"] == 0 and logged() == ["4"]
