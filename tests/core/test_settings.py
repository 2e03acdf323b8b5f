"""Each setting is declared once, and all else follows from that."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Literal, get_origin

import numpy as np
import pytest

import hive
from hive.core.settings import EFFORTS, FIELDS, Settings

ROOT = Path(__file__).parents[2]
GENERATING = ["ask", "run", "plan", "code", "serve", "mcp", "drive", "compare", "heads collect"]
ADDED = """
    patience: Annotated[float, AMOUNT, Use("solving", per_request=True)] = 0.5
    '''How long to bear it.'''
"""


def test_every_setting_says_what_it_is_and_what_it_must_be():
    for name, field in FIELDS.items():
        assert field.description and (field.title or get_origin(field.annotation) is Literal), name
    assert [Settings(effort=level).effort for level in EFFORTS] == list(EFFORTS)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"effort": "most"}, "effort must be one of low, medium, high, not 'most'"),
        ({"slots": 257}, "slots must be a whole number from 1 to 256, not 257"),
        ({"threads": True}, "threads must be a whole number from 1 to 512, not True"),
        ({"timeout": "5"}, "timeout must be a number above 0, up to 1,000,000, not '5'"),
        ({"lambda_": float("nan")}, "lambda must be a number from 0, up to 1,000,000, not nan"),
        ({"thinking": 1}, "thinking must be true or false, not 1"),
        ({"cache": ""}, "cache must be a path, not ''"),
        ({"api": ["me:secret@host"]}, "api must be an http or https URL"),
    ],
)
def test_an_error_names_the_setting_and_what_it_must_be(given, message):
    with pytest.raises(hive.HiveError) as raised:
        hive.Hive(**given)
    assert str(raised.value) == message


def test_values_are_taken_as_users_give_them():
    name = os.fsdecode(b"caf\xe9.db")
    settings = Settings(effort=" High", seed=np.int64(3), lambda_=0, temperature=None, cache=name)
    assert (settings.effort, settings.seed, settings.temperature, settings.cache) == ("high", 3, 0, name)
    assert repr(settings.stored("key")["lambda_"]) == "0"  # as a cache key spells it


@pytest.mark.parametrize("command", GENERATING)
def test_every_command_that_generates_takes_threads(cli, command):
    assert "--threads" in cli(*command.split(), "--help")[1]


def test_a_manifest_is_as_the_released_one(cli, script, tmp_path):
    script(lambda _: "4")
    flags = "--seed", 1, "--timeout", 100, "--threads", 1
    cli("run", ROOT / "tests/released/695f96b/tasks.jsonl", "--out", tmp_path, *flags)
    now = json.loads((tmp_path / "manifest.json").read_text())
    then = json.loads((ROOT / "tests/released/695f96b/half-run/manifest.json").read_text())
    assert json.dumps(now["decode"]) == json.dumps(then["decode"])
    assert now["machine"] == then["machine"] | {"threads": 1}


def test_one_declaration_adds_a_setting_and_spoils_no_stored_file(endpoint, tmp_path):
    source = (ROOT / "hive/core/settings.py").read_text()
    (tmp_path / "later.py").write_text(source.replace("\n    timeout: ", f"{ADDED}    timeout: ", 1))
    (tmp_path / "tasks.jsonl").write_text('{"prompt": "Why?"}')
    mock = endpoint("First.", "Second.")
    later = "import sys, later; sys.modules['hive.core.settings'] = later; "

    def python(code, *words):
        command = [sys.executable, "-c", code, *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    def run(setup, out, *flags):
        words = "run", "tasks.jsonl", "-m", mock.url, "--cache", "cache.db", "--out", out, *flags
        return python(f"{setup}import hive.cli; hive.cli.main()", *words)

    def read(name):
        return json.loads((tmp_path / name).read_text())

    assert run("", "old").returncode == run(later, "same").returncode == 0
    assert read("same/manifest.json") == read("old/manifest.json") and len(mock.bodies) == 1
    assert "patience was 0.5 and is now 1.0" in run(later, "old", "--patience", "1").stderr
    assert run(later, "other", "--patience", "1").returncode == 0
    assert read("other/manifest.json")["decode"]["patience"] == 1 and len(mock.bodies) == 2
    body = json.dumps({"messages": [{"role": "user", "content": "?"}], "hive": {"patience": 2}})
    parse = f"{later}from hive.serve.chat import Chat; print(Chat.parse(sys.argv[1]).settings())"
    assert python(parse, body).stdout == "{'patience': 2.0}\n"
    assert "hive.patience: Input should be" in python(parse, body.replace("2", "-2")).stderr


def test_importing_and_checking_do_without_pydantic():
    code = "import hive, sys; hive.check_many(['x = 1'], tests='assert x'); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "hive.api" in loaded and not loaded & {"pydantic", "numpy"}


def test_asking_imports_neither_pytest_nor_matplotlib(toy):
    code = "import sys, hive.cli\ntry: hive.cli.main()\nfinally: print(*sys.modules)"
    command = [sys.executable, "-c", code, "ask", "Hi", "-m", toy, "--max-tokens", "2"]
    loaded = set(subprocess.run(command, capture_output=True, text=True).stdout.split())
    assert "hive.engine.batcher" in loaded and not loaded & {"pytest", "_pytest", "matplotlib"}
