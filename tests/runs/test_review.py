"""A person's decisions on a finished run, and on the gate's cases: what is stored, and undone."""

import errno
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from conftest import until
from routines import read_table, tickets, write_table

import hive
from hive.core.records import Draft
from hive.offline import learn
from hive.offline.harvest import harvest
from hive.runs import escalations
from hive.runs.queue import settled
from hive.runs.review import Review

WRONG = "2 + 2 = 5\nFinal answer: 5"


def post(server, path, **body):
    return server.http.post(f"/cascade/{path}", json=body)


def decide(server, action, text=""):
    return post(server, "decide", id=post(server, "case").json()["case"]["id"], action=action, text=text)


def reports(run):
    texts = [(run / name).read_text() for name in ("results.csv", "escalation.jsonl")]
    return texts, json.loads((run / "report.json").read_text()) | {"journal_lines": None}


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
    monkeypatch.setattr(Review, "is_due", False)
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


def test_the_reviewer_is_told_that_an_edited_row_stays(run, serve):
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
    with waiting(server, hive={"labels": ["bug", "billing"], "min_confidence": 0.9}) as [reply]:
        decide(server, "keep")
        assert (said(reply), reply.result().choices[0].finish_reason) == ("bug", "stop")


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


def logged(log):
    return [json.loads(line)["resolution"]["answer"] for line in log.read_text().splitlines() if line.strip()]


@contextmanager
def waiting(server, n=1, **options):
    """The replies that n clients will get, once each has a case."""
    with ThreadPoolExecutor() as pool:
        replies = []
        for number in range(n):
            replies.append(pool.submit(server.chat, f"Question {number}", **options))
            until(lambda: len(server.board.queue) == len(replies))
        try:
            yield replies
        finally:
            server.board.queue.stop()


def said(reply):
    return reply.result().choices[0].message.content


@pytest.fixture
def gate(serve, tmp_path):
    """Starts a server whose model is always wrong. Each has the same log."""
    return lambda: serve(lambda _: WRONG, human=True, log=tmp_path / "log.jsonl")


def test_a_decision_at_the_gate_is_logged_and_can_be_undone_after_a_restart(gate, tmp_path):
    log = tmp_path / "log.jsonl"
    with waiting(server := gate()) as [reply]:
        assert decide(server, "answer", "Four.").json()["can_undo"] and logged(log) == ["Four."]
        assert said(reply) == "Four."
    state = post(gate(), "undo").json()
    assert (state["case"]["text"], state["done"]) == (WRONG, "Undid “Four.” for “Question 0”.")
    until(lambda: logged(log) == [None])
    assert decide(gate(), "answer", "4").json()["waiting"] == 0
    until(lambda: logged(log) == ["4"])


def test_at_the_gate_a_skipped_or_refused_answer_leaves_its_client_waiting(gate):
    with waiting(server := gate(), 2) as [first, second]:
        case = post(server, "case").json()["case"]
        assert "is false" in decide(server, "answer", "1 + 1 = 3").text
        assert post(server, "case").json()["case"] | {"seconds_left": 0} == case | {"seconds_left": 0}
        assert decide(server, "skip").json()["waiting"] == 2
        decide(server, "refuse"), decide(server, "answer", "4")
        assert (said(first), said(second)) == ("4", None)


@pytest.mark.parametrize("is_decided", [False, True])
def test_a_client_that_leaves_while_the_model_is_busy_stops_no_other_decision(serve, tmp_path, is_decided):
    def model(request):
        if "Slow" in str(request.prompt):
            busy.set(), free.wait(60)
        return WRONG

    def answer():
        return server.http.post("/cascade/decide", json=body, timeout=5).status_code

    busy, free, log = threading.Event(), threading.Event(), tmp_path / "log.jsonl"
    server = serve(model, human=True, log=log)
    leaving = server.begin("Soon gone")
    until(lambda: len(server.gate))
    body = {"id": server.gate.waiting[0], "action": "answer", "text": "Gone."}
    with server.begin("Slow"), ThreadPoolExecutor() as pool:
        busy.wait(60)
        if is_decided:
            reply = pool.submit(answer)
            until(lambda: server.gate.decided)
        leaving.close()
        until(lambda: any(task["stopped"] for task in server.board.tasks()))
        try:
            assert (reply.result() if is_decided else answer()) == (200 if is_decided else 404)
        finally:
            free.set()
        until(lambda: len(server.gate))
        assert decide(server, "answer", "Four.").is_success
    until(lambda: logged(log) == ["Gone."] * is_decided + ["Four."])


def test_an_answer_that_was_undone_is_not_served_from_the_cache(serve, tmp_path):
    server = serve(lambda _: WRONG, human=True, cache=tmp_path / "cache")
    with waiting(server, 2):
        decide(server, "answer", "Four."), decide(server, "answer", "Five.")
    assert server.chat("Question 1").choices[0].message.content == "Five."
    post(server, "undo")
    assert [server.chat(f"Question {n}").choices[0].message.content for n in (0, 1)] == ["Four.", None]


def test_after_solving_again_the_guess_that_is_shown_is_the_one_that_is_kept(serve):
    drafts = [Draft(label, pieces=(label,), logprobs=(lp,)) for label, lp in (("bug", -0.3), ("billing", -2))]
    server = serve(lambda request: drafts[bool(request.temperature)], human=True, effort="low")
    with waiting(server, hive={"labels": ["bug", "billing"], "min_confidence": 0.99}) as [reply]:
        decide(server, "again")
        until(lambda: len(server.board.queue))
        case = post(server, "case").json()["case"]
        decide(server, "keep")
        assert case["guess"] == case["text"] == said(reply)


@pytest.mark.parametrize("call", ["write", "fsync"])
def test_at_the_gate_a_decision_that_the_disk_refuses_is_not_applied(gate, monkeypatch, tmp_path, call):
    def full(descriptor, *more):
        if descriptor == server.gate.journal._file.fileno():
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(descriptor, *more)

    real = getattr(os, call)
    with waiting(server := gate()) as [reply]:
        with monkeypatch.context() as patch:
            patch.setattr(os, call, full)
            assert "Free some space" in decide(server, "answer", "Refused.").text
        assert decide(server, "skip").json()["waiting"] == 1 and not gate().gate.decided
        decide(server, "answer", "Four.")
        assert said(reply) == "Four." and logged(tmp_path / "log.jsonl") == ["Four."]


@pytest.mark.filterwarnings("ignore:cannot write to the log")
def test_a_decision_that_only_the_journal_has_is_served_read_and_then_logged(gate, monkeypatch, tmp_path):
    def full(*_):
        raise hive.HiveError("cannot write to the log")

    log = tmp_path / "log.jsonl"
    with waiting(server := gate()) as [reply], monkeypatch.context() as patch:
        patch.setattr(escalations, "append", full)
        decide(server, "answer", "Four.")
        assert said(reply) == "Four." and logged(log) == []
    assert harvest([log], tmp_path / "harvest")["distillation.jsonl"] == 1
    gate(), gate()
    assert logged(log) == ["Four."]


def test_a_log_whose_correction_was_cut_short_counts_each_task_once(gate, tmp_path):
    log = tmp_path / "log.jsonl"
    with waiting(server := gate()):
        decide(server, "answer", "Four.")
    outdated = log.read_text()
    post(server, "undo")
    until(lambda: logged(log) == [None])
    log.write_text(outdated + log.read_text())
    [line] = filter(bytes.strip, escalations.current_lines(log))
    gate()
    assert json.loads(line)["resolution"]["answer"] is None and logged(log) == [None]


def test_an_undo_is_of_ones_own_decision_or_of_a_reviewer_who_has_not_come_back(run, serve):
    def undone(reviewer):
        return post(server, "undo", reviewer=reviewer).json().get("case", {}).get("id")

    with closing(Review(run)) as review:
        server = serve([], review=review)
        for name, reviewer in zip("123", "abc", strict=True):
            post(server, "decide", id=name, action="keep", reviewer=reviewer)
        assert [undone("new"), undone("a"), undone("a")] == [None, "1", None]
        post(server, "decide", id="1", action="keep", reviewer="a")
    with closing(Review(run)) as review:
        server = serve([], review=review)
        post(server, "case", reviewer="c")
        assert [undone("a"), undone("a"), undone("new"), undone("new")] == ["1", None, "2", None]


@pytest.mark.parametrize("lacks", ["nothing", "escalation.jsonl"])
def test_decisions_and_undoing_are_read_from_the_journal_after_a_kill(run, lacks):
    def read(folder):
        found = learn([*tickets(30), folder], folder / "better")["examples"]["hard"]
        return found, harvest([folder], folder / "harvest")["tasks.jsonl"]

    def record(name):
        review.record(name, settled(*review.case(name), hive.Decision("answer", "account")))

    with closing(Review(run)) as review:
        record("1"), review.write_files(), review.undo(), record("2"), record("3")
        killed = shutil.copytree(run, run.parent / "killed", ignore=shutil.ignore_patterns(lacks))
    assert read(killed) == read(run) == (2, 2)


def test_in_a_larger_run_the_other_files_follow_after_more_decisions(run, serve, monkeypatch):
    def n_served():
        return reports(run)[1]["summary"]["served"]

    monkeypatch.setattr("hive.runs.review.TASKS_PER_DECISION", 2)
    with closing(Review(run)) as review:
        server = serve([], review=review)
        assert decide(server, "keep").json()["unwritten"] == 1 and not n_served()
        decide(server, "keep")
        until(lambda: n_served() == 2)
        decide(server, "keep")  # the last
        until(lambda: n_served() == 3)
    written = {path: path.stat().st_mtime_ns for path in run.iterdir()}
    Review(run).close()
    assert written == {path: path.stat().st_mtime_ns for path in run.iterdir()}


def test_a_runs_routine_has_its_page_from_any_folder(run, serve, monkeypatch, tmp_path):
    (tmp_path / "triage").rename(tmp_path / "moved")
    older = shutil.copytree(Path(__file__).parents[1] / "released/b4bbe4a", tmp_path / "older")
    for folder, name in ((run, "triage"), (older / "reviewed", "labels")):
        monkeypatch.chdir(folder)
        with closing(Review(Path())) as review:
            assert serve([], review=review).http.get("/cascade/about").json()["routines"][name]["outcome"]


def test_a_run_of_the_first_release_opens_and_is_left_as_it_is(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "released/695f96b/run", tmp_path / "run")
    before = {path: path.read_bytes() for path in run.iterdir()}
    with closing(Review(run)) as review:
        assert (len(review.journal), review.waiting) == (4, [])
    assert before == {path: path.read_bytes() for path in run.iterdir()}
