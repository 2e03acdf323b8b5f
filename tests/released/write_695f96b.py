"""How the files in 695f96b/ were made. Never make them again with a later hive.

In an empty folder, with that release installed: PYTHONPATH=ITS_CLONE/tests python write_695f96b.py
"""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from conftest import ScriptedTier
from toys import write_architecture

import hive
from hive.cli import main
from hive.core.errors import TaskError
from hive.core.records import Draft

# Each task's id, its row, and what the two tiers reply
TASKS = [
    ("sum", {"prompt": "Add 2 and 2.", "kind": "number", "expect": 4}, ["2 + 2 = 4\nFinal answer: 4"]),
    (
        "product",
        {"prompt": "Multiply 6 by 7.", "kind": "number", "expect": 42},
        ["6 * 7 = 41\nFinal answer: 41", "6 * 7 = 42\nFinal answer: 42"],
    ),
    ("list", {"prompt": "List 1.", "schema": {"type": "array"}, "expect": [1]}, ["[1]"]),
    ("city", {"prompt": "Where is the Zytglogge?", "expect": "Bern"}, ["Zürich"]),
]
FENCED = "What does this print?\n```python\nprint(1 + 1)\n```\n"
CACHED = [
    ("What is 6 * 7?", {"kind": "number"}, "6 * 7 = 42\nFinal answer: 42"),
    (FENCED, {}, "It prints 2."),
    (f"{FENCED}Reply as a list.", {"schema": {"type": "array"}}, "[2]"),
    ("Is du /var/log safe", {}, "Yes."),
    ("It has rained?", {}, "So it seems."),
    ("Thanks!", {}, "You are welcome."),
    ("How many paths does ls /srv/www list?", {"kind": "number"}, "1"),
    ("How many bytes has a kibibyte?", {"kind": "number"}, "Final answer: 2^10"),
    ("What is two to the tenth?", {"kind": "number"}, "Final answer: 2^10"),
    ("What is 9 * 9?", {"kind": "number"}, "I am overloaded. Try again in 5 minutes."),
]


def scripted(*scripts):
    tiers = [ScriptedTier(f"tier{n}", script, []) for n, script in enumerate(scripts)]
    return patch("hive.api._open_tiers", lambda *_: tiers)


def command(words):
    with patch.object(sys, "argv", ["hive", *words.split()]), suppress(SystemExit):
        main()


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def tier(place):
    def reply(request):
        said = next(said for _, row, said in TASKS if row["prompt"] in request.prompt[0]["content"])
        return said[place]

    return reply


def write_runs():
    write_rows("tasks.jsonl", [{"id": name} | row for name, row, _ in TASKS])
    with scripted(tier(0), tier(1)):
        command("run tasks.jsonl --out run --score --trace --seed 1")
        command("harvest run --out harvest")
        command("compare tasks.jsonl --out compared --arm hive --seeds 1 --max-tokens 64")
    shutil.move("compared/hive.toml", ".")
    shutil.rmtree("compared")
    remote = ScriptedTier("tier0", [], []).describe() | {"architecture": "remote"}
    replies = [TASKS[0][2][0], TaskError("400: no credit is left"), "[1]", "Bern"]
    with scripted(replies), patch.object(ScriptedTier, "describe", lambda _: remote):
        command("run tasks.jsonl --out half-run --seed 1 --timeout 100")
    # As `kill -9` leaves it: two results and part of a third, and no reports.
    for path in Path("half-run").iterdir():
        if path.name not in ("manifest.json", "journal.jsonl"):
            path.unlink()
    lines = Path("half-run/journal.jsonl").read_text().splitlines(keepends=True)
    Path("half-run/journal.jsonl").write_text("".join(lines[:2]) + lines[2][:50])


def write_cache():
    with scripted([reply for *_, reply in CACHED]), hive.Hive(cache="cache.db") as h:
        assert all(h.ask(prompt, **options).ok for prompt, options, _ in CACHED)


def write_heads():
    def read(request):
        """Eight numbers to a state, where a real model's would make the collection large."""
        states = noise.normal(3 * ("good" in f"{request.prompt}{request.dictated}"), 1, (2, 1, 8))
        return Draft(
            request.dictated, False, tokens=(1,), states=states.astype("f4"), logprobs=(-1,), pieces="x"
        )

    noise = np.random.default_rng(0)
    rows = [
        {"prompt": f"Is {n} fine?", "answer": "good" if n % 2 else "BAD!", "correct": n % 2}
        for n in range(40)
    ]
    write_rows("answers.jsonl", rows)
    with scripted(read):
        command("heads collect answers.jsonl --out states --layers 1")
    write_architecture(Path("toy.gguf"), "llama")
    command("heads collect answers.jsonl --out toy-states --layers 1 -m toy.gguf")
    command("heads fit toy-states --out head --budget 0.4 --confidence 0.6")
    shutil.rmtree("toy-states")
    Path("toy.gguf").unlink()


if __name__ == "__main__":
    write_runs()
    write_cache()
    write_heads()
