"""From escalations to training data."""

import json

import pytest

import hive
from hive.offline.harvest import NAMES
from hive.offline.scoring import is_right
from hive.offline.taskset import TaskSet

RIGHT, WRONG = "2 + 2 = 4\nFinal answer: 4", "2 + 2 = 5\nFinal answer: 5"


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def log(ask, tmp_path):
    """A settled task twice over, one that nothing could check, and one that no tier settled."""
    settings = {"log": tmp_path / "escalation.jsonl", "repairs": 0}
    for prompt, last in (("Sum?", RIGHT), ("Sum?", RIGHT), ("Guess?", "Final answer: 9"), ("Hard?", WRONG)):
        ask([WRONG], [last], settings=settings, prompt=prompt, kind="number")
    return settings["log"]


def test_each_consumer_gets_each_settled_answer_once_with_its_origin(cli, log, tmp_path):
    out = tmp_path / "out"
    assert cli("harvest", tmp_path, log, "--out", out)[0] == 0
    summary = json.loads((out / "harvest.json").read_text())
    assert (summary["escalations"], summary["unsettled"], summary["duplicates"]) == (4, 1, 3)

    checked, unchecked = rows(out / "distillation.jsonl")
    assert [message["role"] for message in checked["messages"]] == ["user", "assistant"]
    assert (checked["verified_by"], unchecked["verified_by"]) == ("arithmetic", "nothing")
    assert checked["origin"] == {"file": str(log), "id": "0", "model": "tier1"}

    repair, _ = rows(out / "repairs.jsonl")
    question, draft, finding = (message["content"] for message in repair["prompt"])
    assert question.startswith("Sum?") and draft == WRONG and "2 + 2 = 5 is false" in finding
    assert repair["completion"] == [{"role": "assistant", "content": RIGHT}]

    entry, _ = TaskSet(out / "tasks.jsonl").entries()
    assert not entry.ignored and is_right(entry, RIGHT) and not is_right(entry, WRONG)


def test_a_person_s_copy_wins_and_keys_that_disagree_are_dropped(ask, cli, tmp_path):
    settings = {"log": tmp_path / "escalation.jsonl", "repairs": 0}
    for prompt, number in (("A?", 4), ("B?", 4), ("B?", 6)):
        ask([WRONG], [f"Final answer: {number}"], settings=settings, prompt=prompt, kind="number")
    for prompt, decision in (
        ("A?", hive.Decision("answer", "Final answer: 4")),
        ("C?", hive.Decision("again")),
    ):
        ask(
            [WRONG, RIGHT],
            settings=settings | {"human": lambda _, d=decision: d},
            prompt=prompt,
            kind="number",
        )
    cli("harvest", tmp_path, "--out", out := tmp_path / "out")
    assert [(row["prompt"], row["verified_by"]) for row in rows(out / "tasks.jsonl")] == [("A?", "a person")]
    assert ["C?" in (out / name).read_text() for name in ("repairs.jsonl", "distillation.jsonl")] == [
        True,
        False,
    ]


def test_a_second_harvest_adds_to_the_first_and_keeps_the_user_s_edits(ask, cli, log, tmp_path):
    cli("harvest", log, "--out", out := tmp_path / "out")
    with (out / "distillation.jsonl").open("a") as file:
        file.write('{"messages":  "my own é"}')
    before = {name: (out / name).read_text() for name in NAMES}
    log.unlink()
    settings = {"log": tmp_path / "later.jsonl", "repairs": 0}
    for prompt, last in (("New?", RIGHT), ("Sum?", RIGHT), ("Guess?", "Final answer: 8")):
        ask([WRONG], [last], settings=settings, prompt=prompt, kind="number")
    for _ in range(2):
        assert cli("harvest", settings["log"], "--out", out)[0] == 0
        assert all((out / name).read_text().startswith(before[name]) for name in NAMES)
        keys = [(row["prompt"], row["expect"]) for row in rows(out / "tasks.jsonl")]
        assert keys == [("Sum?", 4), ("Guess?", 9), ("New?", 4)]
    summary = json.loads((out / "harvest.json").read_text())
    assert (summary["from"], summary["conflicts"]) == ([str(log), str(settings["log"])], 1)


def test_a_later_harvest_records_that_a_person_has_confirmed_a_row(ask, cli, log, tmp_path):
    cli("harvest", log, "--out", out := tmp_path / "out")
    person = {"log": tmp_path / "later.jsonl", "human": lambda _: hive.Decision("answer", "Final answer: 9")}
    ask([WRONG, WRONG], settings=person, prompt="Guess?", kind="number")
    cli("harvest", person["log"], "--out", out)
    assert [row["verified_by"] for row in rows(out / "tasks.jsonl")] == ["arithmetic", "a person"]


def test_a_harvest_that_cannot_be_read_is_left_as_it_is(cli, log, tmp_path):
    cli("harvest", log, "--out", out := tmp_path / "out")
    (out / "distillation.jsonl").write_text("{half")
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert "distillation.jsonl, line 1" in cli("harvest", log, "--out", out)[2]
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_a_value_that_the_log_s_writer_misread_is_not_taught(ask, cli, log, tmp_path):
    ask([WRONG], ["The answer is 32"], settings={"log": log, "repairs": 0}, prompt="Power?", kind="number")
    lines = log.read_text()
    assert "32\\n\\nFinal answer: 32" in lines
    log.write_text(lines.replace("Final answer: 32", "Final answer: 2").replace("is 32", "is 2^5"))
    cli("harvest", log, "--out", out := tmp_path / "out")
    assert not any("Power?" in (out / name).read_text() for name in NAMES)


def test_a_job_s_step_says_how_many_tests_it_passed(cli, script, tmp_path):
    script(lambda _: "No.", lambda _: "def f(n): return 1")
    with hive.Hive() as h:
        h.code("Write f.\nACCEPTANCE\nassert f(1) == 1\nassert f(2) == 2", tmp_path)
    cli("harvest", tmp_path, "--out", out := tmp_path / "out")
    assert [row["verified_by"] for row in rows(out / "distillation.jsonl")] == ["1 of a job's 2 tests"]
    assert rows(out / "tasks.jsonl") == []


def test_a_bad_line_or_folder_is_refused_and_nothing_is_lost(cli, log, tmp_path):
    cli("harvest", log, "--out", out := tmp_path / "out")
    before = {path: path.read_bytes() for path in out.iterdir()}
    whole = log.read_text()
    for text, said in ((whole[:-30] + "\n", "line 4"), ("", "nothing to harvest")):
        log.write_text(text)
        assert said in cli("harvest", log, "--out", out)[2]
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    log.write_text(whole[:-30])
    cli("harvest", log, "--out", out)
    assert json.loads((out / "harvest.json").read_text())["cut short"] == 1
    (tmp_path / "tasks.jsonl").write_text("mine")
    assert "another --out" in cli("harvest", log, "--out", tmp_path)[2]
    assert cli("harvest", out, "--out", out)[0] == 2
