"""`hive store`."""

import json
import subprocess
import sys

import pytest
from stores import add_job, judge, new_store

from hive.proxy.records import Status, Template
from hive.proxy.store import BOOK


@pytest.fixture
def store(tmp_path):
    return new_store(tmp_path)


def test_the_jobs_are_listed_with_the_busiest_first(cli, store):
    assert cli("store", store.folder)[:2] == (0, "")
    new, busy = add_job(store, "Is it spam?", status=Status()), add_job(store)
    judge(busy)
    code, table, said = cli("store", store.folder, "--price", "2/10")
    assert f"{busy.name}: Name the intent. Ticket: … Intent?" in said and f"{new.name}: Is it spam?" in said
    assert "with key ann. The routine is proved." in said and "teacher is right on 2 of 3" in said
    assert code == 0 and [" ".join(line.split()) for line in table.splitlines()[1:]] == [
        f"{busy.name} serving 2,000 40%, about 408,000 tokens or $0.88 194 of 200 agree",
        f"{new.name} learning 0 0% -",
    ]


def test_a_jobs_folder_lists_that_job_alone(cli, store):
    book, _ = add_job(store), add_job(store, owner="bob")
    assert [job["name"] for job in json.loads(cli("store", book.folder, "--json")[1])] == [book.name]


def test_without_a_price_it_gives_tokens_and_says_how_to_get_money(cli, store):
    add_job(store)
    _, table, said = cli("store", store.folder)
    assert "40%, about 408,000 tokens" in table and "--price IN/OUT" in said


def test_json_has_the_whole_prompt_and_no_money_without_a_price(cli, store):
    call = {"type": "function_call", "name": "f", "arguments": "{}"}
    example = {"role": "user", "content": [{"type": "input_text", "text": "Oslo?"}]}
    frame = {"model": "m", "instructions": "Sort.", "top_p": 1, "input": [example, call, {"role": "user"}]}
    add_job(store, route="responses", frame=frame, template=Template("<", ">"), schema={"type": "object"})
    [job] = json.loads(cli("store", store.folder, "--json")[1])
    assert job["estimated_saving"] == {"prompt_tokens": 400_000, "completion_tokens": 8000, "usd": None}
    assert job["prompt"] == {
        "route": "responses",
        "messages": [
            {"role": "system", "text": "Sort."},
            {"role": "user", "text": "Oslo?"},
            {"role": "function_call", "text": json.dumps(call)},
        ],
        "before": "<",
        "after": ">",
        "settings": {"top_p": 1},
        "schema": {"type": "object"},
    }


def test_a_job_is_held_released_and_forgotten_alone(cli, store):
    book, other = add_job(store), add_job(store, owner="bob")
    assert cli("store", store.folder, "--hold", book.name)[0] == 0 and book.is_held and not other.is_held
    assert "serving, held" in cli("store", store.folder)[1]
    assert cli("store", store.folder, "--release", book.name)[0] == 0 and not book.is_held
    assert cli("store", store.folder, "--forget", book.name)[0] == 0
    assert not book.folder.exists() and other.exists


def test_a_damaged_job_is_listed_and_can_be_forgotten(cli, store):
    book, sound = add_job(store), add_job(store, owner="bob")
    (book.folder / BOOK).write_text("no database")
    code, table, _ = cli("store", store.folder)
    assert code == 0 and f"{book.name}  damaged" in table and f"{sound.name}  serving" in table
    assert cli("store", store.folder, "--forget", book.name)[0] == 0 and not book.folder.exists()


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_control_characters_do_not_reach_the_terminal(cli, store, flags):
    add_job(store, "a\x1b[2Jb\x9bc\rd\u202ee\x7f[red]", status=Status(why="\x1b[2J"))
    shown = "".join(cli("store", store.folder, *flags)[1:])
    assert "[red]" in shown and shown.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--forget", ""], "there is no job"),
        (["--forget", ".."], "there is no job"),
        (["--hold", "a", "--release", "a"], "only one of"),
        (["--price", "2"], "as 0.15/0.60"),
    ],
)
def test_bad_flags_change_nothing(cli, store, flags, message):
    book = add_job(store)
    code, _, said = cli("store", store.folder, *flags)
    assert code == 2 and message in said and book.exists


def test_it_needs_no_extra(store):
    book = add_job(store)
    hidden = (
        "import sys; sys.modules.update(aiohttp=None, prometheus_client=None, starlette=None, openai=None)"
    )
    command = [sys.executable, "-c", f"{hidden}; from hive.cli import main; main()", "store", store.folder]
    assert book.name in subprocess.check_output(command, text=True)
