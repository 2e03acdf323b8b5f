"""`hive run`: the bundle, resuming, scoring, and the promise that keys never reach the loop."""

import gc
import hashlib
import json
import re
import signal
import tracemalloc

import pytest
from conftest import until
from PIL import Image
from servers import Raw

from hive.core.errors import EndpointFault, HiveError, TaskError
from hive.offline.scoring import wilson

REPLIES = {
    "right": ["2 + 2 = 4. Final answer: 4"] * 2,
    "silently wrong": ["Final answer: 5"] * 2,
    "mended": ["2 + 2 = 5. Final answer: 5", "Final answer: 4"],
    "rejected though right": ["1 + 1 = 3. Final answer: 4"] * 2,
    "too long": [TaskError("too long")] * 2,
}


def play(request):
    return REPLIES[request.prompt[0]["content"].partition("\n")[0]][len(request.prompt) > 1]


def write_tasks(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def numbers(prompts, key=4):
    return [
        {"id": prompt, "prompt": prompt, "checker": {"type": "number", "expect": key}} for prompt in prompts
    ]


def load(path):
    return json.loads(path.read_text())


@pytest.fixture
def tasks(tmp_path):
    return write_tasks(tmp_path / "tasks.jsonl", numbers(REPLIES))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_run_writes_its_bundle_and_scores_apart_from_it(cli, script, tasks, out):
    script(play)
    code, table, progress = cli("run", tasks, "--out", out, "--score", "--trace")
    assert code == 0 and "40% (12%-77%)" in table and "tasks: 5 of 5" in progress
    report, scores = load(out / "report.json"), load(out / "scores.json")
    assert [(item["id"], item["verdict"]) for item in report["items"]] == list(
        zip(REPLIES, ["accepted", "accepted", "accepted_repaired", "escalated", "error"], strict=True)
    )
    assert (report["summary"]["n"], report["summary"]["served"]) == (5, 3)
    wanted = {
        "n": 5,
        "first_draft_correct": 2,
        "served_correct": 2,
        "catches": 1,
        "false_rejects": 1,
        "false_accepts": 1,
    }
    assert {name: scores[name] for name in wanted} == wanted
    escalation = load(out / "escalation.jsonl")
    assert escalation["task"]["prompt"] == "rejected though right" and len(escalation["attempts"]) == 2
    assert [len(stream["drafts"]) for stream in load(out / "streams.json")["streams"]] == [1, 1, 2, 2, 0]
    assert load(out / "manifest.json")["task_set"]["sha256"] == hashlib.sha256(tasks.read_bytes()).hexdigest()
    assert "served 3 answers" in (out / "MODEL-CARD.md").read_text()
    assert all(load(path)["version"] == 1 for path in out.glob("*.json"))


def test_a_bad_row_is_an_error_and_the_run_goes_on(cli, script, tmp_path, out):
    script(play)
    rows = [{"id": "odd", "prompt": "x", "checker": {"type": "poem"}}, *numbers(["right"])]
    code, _, said = cli("run", write_tasks(tmp_path / "t.jsonl", rows), "--out", out, "--score")
    assert code == 0 and "line 1: kind must be" in said
    assert [item["verdict"] for item in load(out / "report.json")["items"]] == ["error", "accepted"]
    assert load(out / "scores.json")["unscored"] == 1


def test_an_ambiguous_key_changes_nothing_but_the_scores(cli, script, tmp_path, out):
    script(play)
    said = cli("run", write_tasks(tmp_path / "t.jsonl", numbers(["right"], "4,5")), "--out", out, "--score")[
        2
    ]
    assert load(out / "report.json")["items"][0]["verdict"] == "accepted"
    assert load(out / "scores.json")["unscored"] == 1 and "write 1.5 for 1,5" in said


@pytest.mark.parametrize(
    ("checker", "said"),
    [
        ({"type": "number", "expect": "(4)"}, "'(4)', which is not one plain number"),
        ({"type": "number", "expect": "4-"}, "'4-', which is not one plain number"),
        ({"schema": {"type": "array", "items": {"type": "integer"}}, "expect": ["4"]}, "own schema rejects"),
    ],
)
def test_a_key_that_no_answer_could_match_is_named(cli, script, tmp_path, out, checker, said):
    script(lambda _: "[4]")
    tasks = write_tasks(tmp_path / "t.jsonl", [{"id": "odd", "prompt": "?", "checker": checker}])
    assert re.search(
        f"task odd has the key .*{re.escape(said)}", cli("run", tasks, "--out", out, "--score")[2]
    )
    assert load(out / "scores.json")["served_correct"] == 0


def test_keys_that_could_be_read_in_two_ways_are_refused_before_any_model(cli, tmp_path, out):
    (tasks := tmp_path / "t.csv").write_text("prompt;expect\nA?;2,5\nB?;1.250\n")
    code, _, said = cli("run", tasks, "--out", out, "--kind", "number", "--score", "-m", "absent.gguf")
    assert code == 2 and "task 2 has the key '1.250'" in said


def test_a_run_that_finished_nothing_can_start_again_with_other_settings(cli, script, tasks, out):
    script(lambda request: HiveError("no chat template"))
    assert cli("run", tasks, "--out", out)[0] == 2
    script(play)
    assert cli("run", tasks, "--out", out, "--chat-template", "chatml")[0] == 0


def test_samples_repeat_each_task_and_do_not_narrow_the_interval(cli, script, tasks, out):
    [tier] = script(play)
    cli("run", tasks, "--out", out, "--score", "--limit", 2, "--samples", 3, "--seed", 0, "--temperature", 1)
    assert [item["id"] for item in load(out / "report.json")["items"]][:3] == [
        "right#1",
        "right#2",
        "right#3",
    ]
    assert len({request.seed for request in tier.requests}) == 6
    scores = load(out / "scores.json")
    assert (scores["n"], scores["served_correct"]) == (6, 3)
    assert (
        scores["task_macro"]["served_accuracy"]
        == wilson(1, 2)
        == {"rate": 0.5, "low": 0.0945, "high": 0.9055}
    )


@pytest.mark.parametrize(
    ("checker", "right", "wrong"),
    [
        ({"type": "number", "expect": "1,250"}, "$1250.00", "125"),
        ({"type": "number", "expect": 0.00005}, "0.00005", "0.0005"),
        ({"type": "number", "expect": "€18 each"}, "18", "8"),
        ({"type": "number", "expect": 10.0}, "10", "1"),
        ({"type": "boxed", "expect": r"\dfrac{1}{2}"}, r"\boxed{0.5}", r"\boxed{\frac{1}{3}}"),
        ({"type": "choice", "expect": "b"}, "B, surely", "C"),
        ({"type": "json", "expect": {"a": 1}}, '{ "a":1 }', '{"a": 2}'),
        ({"type": "text", "expect": "Paris"}, "paris.", "Rome"),
        ({"type": "text", "expect": "Ni\u0302mes"}, "Nîmes", "Nimes"),
        (
            {"tests": "assert f(2) == 4", "hidden_tests": "assert f(3) == 9"},
            "f = lambda x: x * x",
            "f = lambda x: 4",
        ),
    ],
)
def test_each_kind_is_scored_by_its_meaning(cli, script, tmp_path, out, checker, right, wrong):
    script([right, right, wrong])
    cli(
        "run",
        write_tasks(tmp_path / "t.jsonl", [{"prompt": "?", "checker": checker}] * 3),
        "--out",
        out,
        "--score",
    )
    scores = load(out / "scores.json")
    assert (scores["served_correct"], scores["false_accepts"]) == (2, 1)


def test_a_resumed_run_drops_a_torn_line_and_repeats_no_finished_task(cli, script, tasks, out):
    script(play)
    cli("run", tasks, "--out", out)
    whole, journal = (out / "report.json").read_text(), out / "journal.jsonl"
    *kept, last = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(kept) + last[:20])
    [tier] = script(play)
    assert "4 of 5" in cli("run", tasks, "--out", out, "--score")[2]
    assert {request.prompt[0]["content"].partition("\n")[0] for request in tier.requests} == {
        json.loads(last)["item"]["id"]
    }
    assert (out / "report.json").read_text() == whole


@pytest.mark.parametrize(
    "change", [["--seed", 1], ["--temperature", 0.5], ["--samples", 2], ["--limit", 2], "tasks", "model"]
)
def test_other_settings_are_refused_and_nothing_is_touched(cli, script, tasks, out, change):
    [tier] = script(play)
    cli("run", tasks, "--out", out)
    before = {path: path.read_bytes() for path in out.iterdir()}
    if change == "tasks":
        write_tasks(tasks, numbers(REPLIES, key=5))
    tier.name = "another" if change == "model" else tier.name
    code, _, said = cli("run", tasks, "--out", out, *(change if isinstance(change, list) else []))
    assert code == 2 and "other settings" in said
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize("change", ["shortened", "emptied", "half written", "deleted", "other keys"])
def test_a_run_keeps_the_tasks_that_it_began_with(cli, script, tmp_path, out, change):
    rows = [{"prompt": f"Q{n}", "kind": "number", "expect": 4, "image": "dot.png"} for n in range(20)]
    tasks, image = write_tasks(tmp_path / "t.jsonl", rows), tmp_path / "dot.png"
    Image.new("RGB", (2, 2)).save(image)
    whole = tasks.read_text()
    saved = {"shortened": whole[: whole.index("\n")], "half written": whole[:99], "emptied": ""}

    def reply(request):
        tasks.write_text(saved.get(change, whole.replace(": 4", ": 5")))
        for path in (tasks, image) if change == "deleted" else ():
            path.unlink(missing_ok=True)
        return "Final answer: 4" if request.images else "Final answer: 0"

    [tier] = script(reply)
    tier.has_vision = True
    assert cli("run", tasks, "--out", out, "--score")[0] == 0
    assert [item["id"] for item in load(out / "report.json")["items"]] == list(range(1, 21))
    assert load(out / "scores.json")["served_correct"] == 20


@pytest.mark.parametrize("message", ["Your account has no credit left.", "Bad request."])
def test_tasks_that_an_endpoint_refused_are_tried_again_and_scored_anew(
    cli, endpoint, tmp_path, out, message
):
    mock = endpoint(Raw(400, {"error": {"message": message}}))
    command = "run", write_tasks(tmp_path / "t.jsonl", numbers("abc")), "--out", out, "-m", mock.url
    for flags in (["--score"], []):
        code, _, said = cli(*command, *flags)
        assert (code, load(out / "scores.json")["served_correct"]) == (1, 0) and "tries them again" in said
    mock.replies[:] = ["Final answer: 4"]
    code, _, said = cli(*command)
    assert (code, load(out / "scores.json")["served_correct"]) == (0, 3) and "0 of 3 tasks are done" in said
    asked = len(mock.bodies)
    assert cli(*command)[0] == 0 and len(mock.bodies) == asked


def test_tasks_that_ran_out_of_time_are_tried_again_with_more(cli, script, tmp_path, out):
    command = "run", write_tasks(tmp_path / "t.jsonl", numbers("ab")), "--out", out
    script(lambda _: None)
    assert cli(*command, "--timeout", 0.01)[0] == 1
    script(lambda _: "Final answer: 4")
    assert cli(*command, "--timeout", 200)[0] == 0
    assert load(out / "report.json")["summary"]["served"] == 2
    assert load(out / "manifest.json")["decode"]["timeout"] == 200


def test_a_run_in_which_no_task_can_be_done_fails(cli, script, tmp_path, out):
    script(play)
    code, _, said = cli("run", write_tasks(tmp_path / "t.jsonl", numbers(["too long"])), "--out", out)
    assert code == 1 and "No task could be done" in said


@pytest.mark.parametrize("hindrance", ["no scorer", "a crash"])
def test_scores_that_cannot_be_renewed_are_removed(cli, script, monkeypatch, tmp_path, out, hindrance):
    command = "run", write_tasks(tmp_path / "t.jsonl", numbers("ab")), "--out", out
    script(lambda _: EndpointFault("down"))
    cli(*command, "--score")
    assert (out / "scores.json").exists()
    script(["Final answer: 4", "Final answer: 4" if hindrance == "no scorer" else HiveError("broken")])
    monkeypatch.setattr("hive.offline.scoring.has_scorer", lambda: hindrance != "no scorer")
    cli(*command)
    assert load(out / "report.json")["summary"]["served"] and not (out / "scores.json").exists()


def test_someone_elses_report_is_not_overwritten(cli, script, tasks, out):
    script(play)
    out.mkdir()
    (out / "report.json").write_text("mine")
    assert cli("run", tasks, "--out", out)[0] == 2 and (out / "report.json").read_text() == "mine"


def test_kill_9_loses_no_finished_task_and_a_second_writer_is_refused(cli, python, toy, tmp_path, out):
    rows = [{"prompt": f"task {n}", "max_tokens": 1 if n < 3 else 60} for n in range(24)]
    command = ["run", write_tasks(tmp_path / "t.jsonl", rows), "--out", out, "-m", toy]
    child, journal = python("from hive.cli import main; main()", *command), out / "journal.jsonl"
    until(lambda: journal.exists() and journal.read_text().count("\n") >= 3)
    child.send_signal(signal.SIGSTOP)
    assert "another run" in cli(*command)[2]
    child.kill()
    child.wait()
    finished = journal.read_text()
    assert finished.count("\n") < 24 and cli(*command)[0] == 0
    assert journal.read_text().startswith(finished) and journal.read_text().count("\n") == 24
    assert [item["id"] for item in load(out / "report.json")["items"]] == list(range(1, 25))
    assert load(out / "manifest.json")["models"][0]["sha256"] == hashlib.sha256(toy.read_bytes()).hexdigest()


def test_memory_does_not_hold_the_results(cli, script, tmp_path):
    def peak(n):
        [tier] = script(lambda request: tier.requests.clear() or "word " * 2000)
        tasks = write_tasks(tmp_path / f"{n}.jsonl", [{"prompt": "long " * 2000}] * n)
        gc.collect()
        _ = [tuple(range(20)) for _ in range(2000)]  # CPython 3.11 keeps so many of these, and reuses none
        del _
        tracemalloc.start()
        assert cli("run", tasks, "--out", tmp_path / str(n))[0] == 0
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)  # for what is imported on first use
    assert peak(1200) - peak(200) < 1000 * 500  # a task's text would be 20,000 bytes


def test_true_and_false_keys_give_the_same_runtime_files(cli, smol, tmp_path):
    def run(name, key, hidden):
        rows = numbers(["What is 2 + 2?", "What is 12 * 13?", "What is 20 - 16?"], key)
        checker = {"tests": "assert add(1, 2) == 3", "hidden_tests": hidden}
        rows.append({"prompt": "Write add(a, b).", "checker": checker})
        flags = [
            "-m",
            smol[0],
            "--escalate-to",
            smol[0],
            "--seed",
            0,
            "--temperature",
            0.7,
            "--max-tokens",
            24,
            "--threads",
            1,  # more would wait on each other, where other tests hold the cores
        ]
        cli(
            "run",
            write_tasks(tmp_path / f"{name}.jsonl", rows),
            "--out",
            tmp_path / name,
            "--score",
            "--trace",
            *flags,
        )
        task_hash = load(tmp_path / name / "manifest.json")["task_set"]["sha256"]
        times = r'"(seconds|started_at)": (\[.*?\]|[\d.e-]+)|(?<=\[)\d+\.\d+(?=, ")'
        return {
            path.name: re.sub(times, "", path.read_text()).replace(task_hash, "")
            for path in (tmp_path / name).iterdir()
        }

    true, false = run("true", 4, "assert add(2, 2) == 4"), run("false", -77, "assert add(2, 2) == 5")
    for scored in ("scores.json", "precision.svg"):
        assert true.pop(scored) != false.pop(scored)
    assert true == false and len(true) == 6 and true["escalation.jsonl"]
