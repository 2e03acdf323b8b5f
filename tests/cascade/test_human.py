"""The human gate: as a callback, and at a real terminal."""

import asyncio
import json
import os
import pty
import select
import subprocess
import sys
import threading

import pytest
from servers import Raw

import hive
from heads import believed, scripted_head
from hive import Decision

RIGHT, WRONG = "2 + 2 = 4\nFinal answer: 4", "2 + 2 = 5\nFinal answer: 5"


@pytest.fixture
def decide(endpoint):
    """Asks one task of a mock, with a person who makes these decisions."""

    def run(replies, *decisions, **settings):
        mock, cases, left = endpoint(*replies), [], iter(decisions)
        with hive.Hive(
            mock.url, human=lambda case: cases.append(case) or next(left), repairs=0, **settings
        ) as h:
            return h.ask("What is 2 + 2?", kind="number"), cases, mock

    return run


def test_no_one_is_asked_about_a_clean_answer_or_one_that_could_not_be_written(decide):
    assert decide([RIGHT])[1] == decide([Raw(400, {})])[1] == []


def test_solving_again_samples_afresh(decide):
    result, [case], mock = decide([WRONG, RIGHT], Decision("again"))
    assert (case.draft, case.findings[0].check, case.choices) == (
        WRONG,
        "arithmetic",
        ("again", "keep", "answer"),
    )
    assert (result.verdict, result.value, result.served) == ("escalated", 4, 1)
    assert [body["temperature"] for body in mock.bodies] == [0, 0.7]


def test_a_kept_draft_is_served_and_still_shows_that_it_failed(decide):
    result, *_ = decide([WRONG], Decision("keep"))
    assert (result.verdict, result.ok, result.value, result.status) == ("escalated", True, 5, "fail")
    assert result.findings[0].check == "arithmetic"


def test_a_typed_answer_is_checked_like_any_other(decide):
    result, cases, _ = decide([WRONG], Decision("answer", "1 + 2 = 4"), Decision("answer", "4"))
    assert "1 + 2 = 4 is false" in cases[1].findings[0].message
    assert (result.verdict, result.value, result.attempts[-1].stage) == ("escalated", 4, "human")


def test_the_api_gets_a_task_only_when_the_person_says_so(decide, endpoint):
    api = endpoint(Raw(403, {}), RIGHT)
    assert not decide([WRONG], None, api=api.url)[0].ok and not api.bodies
    result, cases, _ = decide([WRONG], Decision("api"), Decision("api"), api=api.url)
    assert "403" in cases[1].findings[-1].message
    assert (result.value, result.tier, result.attempts[-1].model) == (4, 1, api.url)
    with pytest.raises(hive.HiveError, match="escalate"):
        hive.Hive(api.url, api=api.url)


def test_a_person_can_settle_what_an_endpoint_failed_to(decide, endpoint):
    result, *_ = decide([WRONG], Decision("answer", "4"), escalate_to=endpoint(Raw(500, {})).url)
    assert (result.value, result.error, result.stopped_by) == (4, None, None)  # so a resumed run keeps it


def test_a_new_answer_takes_the_place_of_one_that_a_head_doubts(script, tmp_path):
    script([believed(0.1), believed(0.9, "Final answer: 8")])
    with hive.Hive(gate=scripted_head(tmp_path), human=lambda _: Decision("again")) as h:
        result = h.ask("How many?", kind="number")
    assert (result.value, result.findings) == (8, [])


@pytest.mark.parametrize("bad", ["keep", Decision("api"), Decision("answer", 4)])
def test_a_callback_at_fault_is_that_tasks_error(decide, bad):
    result, *_ = decide([WRONG], bad)
    assert result.verdict == "error" and "the human callback failed" in result.error


def test_a_callback_cannot_go_round_for_ever(decide):
    assert len(decide([WRONG], *[Decision("again")] * 99)[1]) == 10


def test_other_tasks_go_on_and_silence_times_out(script, tmp_path):
    script(lambda request: WRONG if "hard" in str(request.prompt) else RIGHT)
    gone, log = threading.Event(), tmp_path / "escalation.jsonl"
    with hive.Hive(human=lambda _: gone.wait(60), human_timeout=1, slots=1, log=log) as h:
        results = list(h.map(["hard", "hard", "easy", "easy"], ordered=False))
    gone.set()
    assert [result.id for result in results[:2]] == [2, 3]
    assert [(result.ok, result.decisions) for result in results[2:]] == [(False, [Decision("timeout")])] * 2
    resolutions = [json.loads(line)["resolution"] for line in log.read_text().splitlines()]
    assert [resolution["decisions"] for resolution in resolutions] == [
        [{"action": "timeout", "text": ""}]
    ] * 2


def test_a_case_does_not_time_out_while_the_person_is_busy_with_others(script):
    script(lambda _: WRONG)
    turn = asyncio.Lock()

    async def person(case):
        async with turn:
            return await asyncio.sleep(0.2, Decision("keep"))

    with hive.Hive(human=person, human_timeout=1) as h:
        assert all(result.ok for result in h.map(["hard"] * 8))


def command_for(mock, tmp_path):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "First?"}\n{"prompt": "Second?"}\n')
    return [sys.executable, "-m", "hive", "run", tasks, "--out", tmp_path, "-m", mock.url, "--human"]


def decisions_in(folder):
    lines = (folder / "escalation.jsonl").read_text().splitlines()
    return sorted(
        decision["action"] for line in lines for decision in json.loads(line)["resolution"]["decisions"]
    )


def test_a_run_with_no_terminal_asks_no_one(endpoint, tmp_path):
    with subprocess.Popen(command_for(endpoint(WRONG), tmp_path), stdin=subprocess.PIPE) as child:
        assert child.wait(60) == 0
    assert decisions_in(tmp_path) == ["skip", "skip"]


def test_a_terminal_gets_the_first_case_in_full_and_the_next_briefly(endpoint, tmp_path):
    def read_until(prompt):
        text = ""
        while not text.endswith(prompt):
            assert select.select([ours], [], [], 60)[0], text
            text += os.read(ours, 4096).decode()
        return text

    ours, theirs = pty.openpty()
    command = command_for(endpoint(f"\x1b[2J\n{WRONG}"), tmp_path)
    with subprocess.Popen(command, stdin=theirs, stderr=theirs) as child:
        try:
            first = read_until("> ")
            os.write(ours, b"K\n")
            second = read_until("> ")
            os.write(ours, b"t\n")
            read_until("answer> ")
            os.write(ours, b"Four.\n")
            assert child.wait(60) == 0
        finally:
            child.kill()
            os.close(ours)
            os.close(theirs)
    assert "The draft:" in first and "You can:" in first and "\x1b" not in first
    assert "The draft:" not in second and "Final answer: 5 | 2 + 2 = 5 is false" in second
    assert decisions_in(tmp_path) == ["answer", "keep"]
