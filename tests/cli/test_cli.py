"""`hive ask`, `hive doctor` and hive.toml; and the smallest real model, end to end."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import hive
from hive.cli import app
from hive.cli.options import Command
from hive.sandbox import pool


def test_an_answer_goes_to_stdout_and_what_was_checked_to_stderr(cli, script):
    script(["2 + 2 = 4"])
    assert cli("ask", "2 + 2?", "--kind", "number") == (
        0,
        "2 + 2 = 4\n\nFinal answer: 4\n",
        "accepted: its equations are true. Whether it is right was not checked\n",
    )


def test_no_answer_exits_1_and_prints_none(cli, script, tmp_path):
    (tests := tmp_path / "tests.py").write_text("\ufeffassert f() == 2")
    script(lambda request: "def f(): return 1")
    code, answer, said = cli("ask", "Write f.", "--tests", tests)
    assert (code, answer) == (1, "") and "got 1" in said
    code, record, _ = cli("ask", "Write f.", "--tests", tests, "--json")
    assert code == 1 and json.loads(record).keys() >= {
        *("id", "verdict", "ok", "answer", "value", "status", "findings"),
        *("checks_run", "attempts", "tier", "p_correct", "usage", "error"),
    }


def test_flags_override_the_config(cli, script, tmp_path):
    (config := tmp_path / "hive.toml").write_text("version = 1\ntemperature = 0.5\nMax-Tokens = 7")
    [tier] = script(["x"])
    cli("ask", "?", "--config", config, "--temperature", 0)
    assert (tier.requests[0].temperature, tier.requests[0].max_tokens) == (0, 7)


@pytest.mark.parametrize(
    ("words", "content", "message"),
    [
        (["ask", "?", "--config"], "temprature = 1", "no option named temprature"),
        (["ask", "?", "--config"], "seed = 'one'", "seed must be"),
        (["ask", "?", "--config"], "version = 2", "version 2"),
        (["ask", "?", "--config"], "max-tokens = 1\nmax_tokens = 2", "sets max_tokens twice"),
        (["ask", "?", "--seed", "1", "--seed=2", "-m"], "", "--seed is given twice"),
        (["ask", "?", "--model", "a", "-m"], "", "--model or -m is given twice"),
        (["ask", "?", "--thinking", "--no-thinking", "-m"], "", "--thinking or --no-thinking is given"),
        (["heads", "fit", "--out", "a", "--out", "b"], "", "--out is given twice"),
        (["ask", "?", "--config"], "= 1", "not valid TOML"),
        (["ask", "?", "--schema"], "{", "not valid JSON"),
        (["ask", "?", "--schema"], '{"type": "Object"}', "file: the schema is not valid JSON Schema"),
        (["ask", "?", "--schema"], "null", "must be a JSON Schema"),
        (["ask", "?", "--config"], "seed =\xa01", "'seed =\\xa01'"),
        (["ask", "?", "-m"], "", "is empty"),
        (["ask", "?", "--kind", "poem", "-m"], "", "kind must be"),
        (["ask", " ", "-m"], "", "prompt is empty"),
        (["ask", "?", "--tests"], "\n", "nothing would be tested"),
        (["ask", "?", "--tests"], None, "cannot read"),
        (["run", "--out", "unused"], None, "cannot read"),
    ],
)
def test_bad_input_exits_2_with_one_line(cli, tmp_path, words, content, message):
    if content is not None:
        (tmp_path / "file").write_text(content)
    code, printed, said = cli(*words, tmp_path / "file")
    assert (code, printed, said.count("\n")) == (2, "", 1) and message in said


def test_no_command_keeps_only_the_last_of_a_flag():
    commands = [*(group := get_command(app)).commands.values(), *group.commands["heads"].commands.values()]
    assert [command.name for command in commands if not isinstance(command, Command)] == ["heads"]


def test_a_prompt_from_windows_is_read_and_answered_in_an_ascii_locale(endpoint):
    mock, locale = endpoint("Très bien"), {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "hive", "ask", "-", "-m", mock.url]
    printed = subprocess.check_output(command, input="\ufeffÇa\r\nva?".encode(), env=os.environ | locale)
    assert (mock.bodies[0]["messages"][0]["content"], printed) == ("Ça\nva?", "Très bien\n".encode())


def test_doctor_passes_and_fails_when_a_part_is_broken(cli, monkeypatch):
    assert cli("doctor")[0] == 0
    pool.close_all()
    monkeypatch.setattr(pool, "LAUNCH", "1 / 0")
    code, table, _ = cli("doctor")
    assert code == 1 and table.splitlines()[-1].split()[:2] == ["sandbox", "FAILED"]


def test_the_real_model_answers_and_the_library_prints_nothing(smol, capfd):
    with hive.Hive(smol[0]) as h:
        city, code = h.map(
            ["What is the capital of France?", hive.Task("Write add(a, b).", tests="assert add(1, 2) == 3")]
        )
    assert "Paris" in city.answer and (code.ok, code.status) == (True, "pass")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["hive", "hive-cascade"])
def test_the_installed_commands_answer(smol, name):
    command = [Path(sys.executable).with_name(name), "ask", "-", "-m", smol[0], "--json"]
    printed = subprocess.check_output(command, input="What is the capital of France?", text=True)
    assert "Paris" in json.loads(printed)["answer"]


def test_a_file_of_answers_may_hold_pairs(cli, tmp_path):
    (path := tmp_path / "a.jsonl").write_text(json.dumps({"answer": "print(input())", "tests": [["a", "a"]]}))
    assert '"pass"' in cli("check", path)[1]


def test_a_table_of_tasks_is_scored_on_its_hidden_pairs(script, cli, tmp_path):
    script(lambda _: "```python\nprint(3)\n```")
    pairs = [["1 2\n", "3\n"], ["5 5", "10"]]
    with (path := tmp_path / "t.csv").open("w", newline="") as file:
        rows = [["Add.", json.dumps(pairs[:1]), json.dumps(hidden)] for hidden in (pairs[:1], pairs)]
        csv.writer(file).writerows([["prompt", "tests", "hidden_tests"], *rows])
    assert cli("run", path, "--out", tmp_path / "run", "--score")[0] == 0
    scores = json.loads((tmp_path / "run/scores.json").read_text())
    assert (scores["served"], scores["served_correct"]) == (2, 1)


def test_a_clone_that_hides_the_install_says_so(tmp_path):
    (tmp_path / "hive").mkdir()
    (tmp_path / "hive/__init__.py").write_text(Path(hive.__file__).read_text())
    child = subprocess.run(
        [sys.executable, "-Sc", "import hive"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "which is not built. Leave that clone" in child.stderr
