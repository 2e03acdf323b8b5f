"""How the files in b4bbe4a/ were made. Never make them again with a later hive.

In an empty folder, with that release installed: PYTHONPATH=ITS_CLONE/tests python write_b4bbe4a.py
The encoder and the model that reads fields are real. The tiers that generate are scripted.
"""

import json
import math
import re
import shutil
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from conftest import SMOL, ScriptedTier
from routines import TICKETS, orders, read_table
from write_695f96b import command, write_rows

import hive
from hive.core.records import Draft
from hive.offline import learn

INBOX = TICKETS.with_name("inbox.csv")
TYPED = "Returns"  # what the person answers, in another letter case than the label's
SCHEMA = {"type": "object", "properties": {"item": {"type": "string"}, "count": {"type": "integer"}}}
CACHED = [
    ("What is 6 * 7?", {"kind": "number"}, "6 * 7 = 42\nFinal answer: 42"),
    ("Name a colour.", {}, "Ochre."),
    ("Write twice(x).", {"tests": "assert twice(2) == 4"}, "```python\ndef twice(x):\n    return 2 * x\n```"),
    ("Read this order.", {"schema": SCHEMA, "source": "Send 12 lamps."}, '{"item": "lamps", "count": 12}'),
    ("I was charged twice.", {"labels": ["bug", "billing"]}, "billing"),
]


def scripted(*scripts):
    tiers = [ScriptedTier(f"tier{n}", script, []) for n, script in enumerate(scripts)]
    return patch("hive.runtime._open_tiers", lambda *_: tiers)


def adder(request):
    """It needs to be shown examples. It is wrong, and less sure, at every fourth sum."""
    n = int(re.search(r"What is (\d+)", request.prompt[-1]["content"])[1])
    pieces = ("Final answer: ", str((n + 1000 + (n % 4 == 0)) * (len(request.prompt) > 1)))
    return Draft("".join(pieces), pieces=pieces, logprobs=(0, math.log(0.7 if n % 4 == 0 else 0.9)))


def answers_of(routine, texts, *model):
    """What a routine says of texts that it has not seen."""
    with hive.Hive(*model, routine=routine) as h:
        return [
            {"text": text, "verdict": r.verdict, "value": r.value, "guess": r.guess, "p_correct": r.p_correct}
            | {"spans": {path: list(field.span) for path, field in r.fields.items() if field.span}}
            for text, r in zip(texts, h.map(texts), strict=True)
        ]


def write_routines():
    shutil.copy(TICKETS, ".")
    learn(TICKETS.name, "labels", 0.9)
    Path(TICKETS.name).unlink()
    write_rows("labels.jsonl", answers_of("labels", [row["text"] for row in read_table(INBOX)]))
    learn(orders(150), "fields", 0.8, model=SMOL)
    write_rows("fields.jsonl", answers_of("fields", [row["text"] for row in orders(6, seed=1)], SMOL))
    with scripted(adder):
        sums = [{"text": f"What is {n} + 1000?", "expect": n + 1000} for n in range(100)]
        learn(sums, "generates", 0.8, model="m", max_tokens=40)
    prompts = []
    with scripted(lambda request: prompts.append(request.prompt) or adder(request)):
        found = answers_of("generates", [f"What is {n} + 1000?" for n in range(100, 106)], "m")
    write_rows("generates.jsonl", found)
    write_rows("prompts.jsonl", prompts)


def write_review():
    from hive.core.records import Decision
    from hive.runs.review import Review, settled

    shutil.copy(INBOX, ".")
    command("run inbox.csv --routine labels --out reviewed --min-confidence 0.999")
    with closing(Review(Path("reviewed"))) as review:
        # A guess is accepted, a label is typed, and a third decision is undone.
        for decision in (Decision("keep"), Decision("answer", TYPED), Decision("answer", "account")):
            name = review.waiting[0]
            review.record(name, settled(*review.case(name), decision))
        review.undo()


def write_cache():
    for prompt, options, reply in CACHED:
        with scripted(lambda _, reply=reply: reply), hive.Hive(cache="cache.db") as h:
            assert h.ask(prompt, **options).ok


if __name__ == "__main__":
    write_routines()
    write_review()
    write_cache()
    assert json.loads(Path("reviewed/report.json").read_bytes())["summary"]["served"] > 1
