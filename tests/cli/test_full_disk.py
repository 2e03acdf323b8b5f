"""A disk that fills gives a message, loses nothing, and lets the same command go on once there is room."""

import json
import resource
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from routines import read_table, tickets, write_table

import hive
from hive.core.records import Decision
from hive.offline import learn
from hive.runs import escalations
from hive.runs.queue import settled
from hive.runs.review import Review


@contextmanager
def room_for(size):
    """No file can grow past this, and a write that crosses it is cut short, as on a full disk."""
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


@pytest.fixture(autouse=True)
def examples(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("a.csv", tickets(30))


@pytest.mark.parametrize("size", [10, 1000, 20_000])
def test_learning(cli, size):
    with room_for(size):
        code, _, said = cli("learn", "a.csv", "--out", "r")
    assert code == 2 and said.endswith("Free some space, and try again.\n") and "cannot write r/" in said
    untimed = {"costs": None}
    assert learn("a.csv", "r") | untimed == learn("a.csv", "other") | untimed


@pytest.mark.parametrize("size", [1000, 30_000])
def test_a_run(cli, size):
    learn("a.csv", "r")
    with room_for(size):
        code, _, said = cli(*(command := ("run", "a.csv", "--routine", "r", "--out", "run")))
    assert code == 2 and "Free some space" in said and not list(Path().glob("run/*.part"))
    code, _, said = cli(*command)
    assert code == 0 and "edited" not in said
    assert [row["answer"] for row in read_table("run/results.csv")] == [row["label"] for row in tickets(30)]


def test_a_copy_of_the_tasks_that_outgrows_the_temporary_folder(cli):
    Path("t.jsonl").write_text(f'{{"prompt": "{"long " * 20_000}"}}\n' * 40)
    with room_for(1000):
        code, _, said = cli("run", "t.jsonl", "--out", "run", "-m", "absent.gguf")
    assert code == 2 and "a copy of the tasks in the temporary folder" in said and "Free some space" in said


def test_a_decision_that_is_refused_is_not_stored_later(cli):
    learn("a.csv", "r", 0.99)
    cli("run", "a.csv", "--routine", "r", "--out", "run", "--limit", 2)
    with closing(Review(Path("run"))) as review:
        first, second = (settled(*review.case(name), Decision("keep")) for name in "12")
        with room_for(Path("run/journal.jsonl").stat().st_size + 9), pytest.raises(hive.HiveError):
            review.record("1", first)
        review.record("2", second)
    with closing(Review(Path("run"))) as review:
        assert (review.waiting, review.decided) == (["1"], ["2"])


def test_a_decision_that_is_undone_while_the_files_cannot_be_written_stays_out_of_the_table(cli):
    learn("a.csv", "r", 0.99)
    cli("run", "a.csv", "--routine", "r", "--out", "run")
    review = Review(Path("run"))
    review.record("1", settled(*review.case("1"), Decision("keep")))
    with room_for(Path("run/results.csv").stat().st_size + 99), pytest.raises(hive.HiveError):
        review.write_files()
    review.undo()
    review.journal.close()  # as a kill does
    Review(Path("run")).close()
    assert read_table("run/results.csv")[0]["needs_person"] == "yes"


def test_a_log_is_left_with_no_part_of_a_line():
    escalations.append(log := Path("log.jsonl"), '{"id": 1}\n')
    with room_for(15), pytest.raises(hive.HiveError, match="cannot write"):
        escalations.append(log, '{"id": 2}\n')
    escalations.append(log, '{"id": 3}\n')
    assert [json.loads(line)["id"] for line in log.read_text().splitlines()] == [1, 3]
