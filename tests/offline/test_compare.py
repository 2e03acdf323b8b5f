"""`hive compare`, on scripted tiers whose every answer is known, and once on a real model."""

import json
import random
import re
import tomllib

import numpy as np
import pytest
from toys import write_parrot

import hive
from heads import NUMBERS, save
from hive.core.errors import TaskError
from hive.judge.features import LOGPROB_WIDTH
from hive.judge.head import Binding, Head
from hive.judge.prompts import SUFFIX
from hive.models.toy import TEMPLATE
from hive.offline.compare.figures import difference

# What the first tier says to each task, greedily, when sampled and when corrected. Every key is 12.
RIGHT, SLIP, MISREAD = "3 * 4 = 12", "3 * 4 = 11", "3 + 4 = 7"
SAYS = {
    "easy": (RIGHT, RIGHT, None),
    "slip": (SLIP, RIGHT, RIGHT),
    "stuck": (SLIP, MISREAD, SLIP),
    "unseen": (MISREAD, MISREAD, None),
    "lucky": ("2 + 2 = 5, but 3 * 4 = 12", MISREAD, MISREAD),
}


def lower(request):
    greedy, sampled, corrected = SAYS[request.prompt[0]["content"].split()[0]]
    return corrected if len(request.prompt) > 1 else sampled if request.temperature else greedy


def upper(request):
    return RIGHT


@pytest.fixture
def compare(tmp_path, cli, script):
    def run(*flags, rows=None, scripts=(lower, upper), name="tasks.jsonl"):
        rows = rows or [{"id": one, "prompt": one, "kind": "number", "expect": 12} for one in SAYS]
        (path := tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        run.tiers = script(*scripts)
        code, run.out, run.err = cli("compare", path, "--out", tmp_path / "out", *flags)
        return json.loads((tmp_path / "out/compare.json").read_text()) if code == 0 else code

    return run


def test_every_arm_is_scored_on_the_same_tasks(compare):
    summary = compare("--seeds", 2)
    arms = summary["arms"]
    assert (summary["n"], summary["seeds"]) == (5, 2)
    assert {name: arm["served_correct"]["rate"] for name, arm in arms.items()} == {
        "greedy": 0.4,
        "sampled": 0.4,
        "checks": 0.2,
        "repair": 0.4,
        "vote": 0.4,
        "hive": 0.4,
        "ladder": 0.6,
        "top": 1,
        "top-hive": 1,
        "oracle": 1,
    }
    checks = arms["checks"]
    assert [checks[name] for name in ("precision", "coverage", "catches", "false_rejects")] == [
        0.5,
        0.4,
        4,
        2,
    ]
    assert arms["ladder"]["changes"] == {
        "repair": {"mended": 2, "broken": 2},
        "tier 1": {"mended": 2, "broken": 0},
    }
    assert arms["ladder"]["against"]["greedy"]["lead"] == 0.2
    assert re.search(r"ladder .*\+20\.0 .*within noise", compare.out)


def test_a_shared_draft_is_written_once_and_charged_to_every_arm(compare):
    arms = compare("--seeds", 3, "--arm", "Checks, repair")["arms"]
    assert list(arms) == ["greedy", "checks", "repair"]
    assert len(compare.tiers[0].requests) == 5 + 3
    assert [arm["tokens_written"] for arm in arms.values()] == [3, 3, 4.8]
    assert all(arm["seconds"] >= 0.5 * arm["drafts"] for arm in arms.values())


def test_seeds_vary_the_samples(compare):
    compare("--seeds", 3, "--arm", "sampled")
    assert len({request.seed for request in compare.tiers[0].requests if request.temperature}) == 15


def test_it_resumes_and_grows_without_writing_a_draft_again(compare):
    compare("--limit", 3, "--arm", "repair")
    grown = compare("--arm", "repair,checks")
    assert grown["n"] == 5 and "Resuming" in compare.err
    assert {request.prompt[0]["content"].split()[0] for request in compare.tiers[0].requests} == {
        "unseen",
        "lucky",
    }
    assert compare("--arm", "repair,checks") == grown and compare.tiers[0].requests == []
    assert compare("--max-tokens", 99) == 2 and "max_tokens" in compare.err


def test_code_is_scored_only_by_tests_that_the_loop_never_saw(compare):
    task = {"prompt": "Double it.", "tests": "assert f(2) == 4"}
    rows = [task | {"hidden_tests": "assert f(5) == 10"}, task]
    code = "```python\ndef f(x):\n    return x * x\n```"
    summary = compare("--seeds", 1, "--arm", "hive", rows=rows, scripts=[lambda request: code])
    arm = summary["arms"]["hive"]
    assert (summary["n"], arm["passed_tests_but_wrong"], arm["served_correct"]["rate"]) == (1, 1, 0)
    assert "1 of 2 tasks are left out" in compare.err
    assert not any("f(5)" in repr(request.prompt) for request in compare.tiers[0].requests)


def test_the_page_stands_alone_and_keeps_text_as_text(compare, tmp_path):
    compare(name="<img src=x>.jsonl")
    page = (tmp_path / "out/compare.html").read_text()
    assert "<svg" in page and "&lt;img src=x&gt;" in page
    assert not re.search(r'<(img|script|link)|href="[^#]', page)


def test_the_best_arm_is_written_as_a_config_that_hive_reads(compare, tmp_path, cli, script):
    rows = [{"id": n, "prompt": f"slip {n}", "kind": "number", "expect": 12} for n in range(12)]
    assert compare("--arm", "repair,vote", "--max-tokens", 77, rows=rows)["best"] == "repair"
    config = tmp_path / "out/hive.toml"
    written = tomllib.loads(config.read_text())
    assert written == {
        "version": 1,
        "model": "tier0",
        "escalate_to": [],
        "strategy": "reask",
        "max_tokens": 77,
    }
    [tier] = script(lower)
    code, out, _ = cli("ask", "slip", "--kind", "number", "--config", config)
    assert code == 0 and "12" in out and tier.requests[0].max_tokens == 77


def test_a_task_that_cannot_be_done_counts_as_wrong(compare):
    summary = compare("--arm", "hive", scripts=[lambda request: TaskError("too long")])
    assert summary["arms"]["hive"]["errors"] == 15 and "ended in an error" in compare.out


@pytest.mark.parametrize(
    ("flags", "rows", "says"),
    [
        (["--arm", "best"], None, "one of greedy"),
        (["--arm", "ladder"], None, "needs --escalate-to"),
        (["--arm", "gate"], None, "needs a judge"),
        ([], [{"prompt": "easy"}], "has a key"),
    ],
)
def test_what_cannot_be_compared_is_refused(compare, flags, rows, says):
    assert compare(*flags, rows=rows, scripts=[lower]) == 2 and says in compare.err


def test_the_paired_interval_covers_the_true_lead_and_is_never_certain():
    rng, covered = random.Random(0), 0
    for _ in range(1000):
        ours, theirs = zip(*rng.choices([(1, 0), (0, 1), (1, 1), (0, 0)], [15, 5, 30, 50], k=60), strict=True)
        lead = difference(ours, theirs)
        covered += lead["low"] <= 0.1 <= lead["high"]
    assert 930 <= covered <= 975
    assert difference([1, 1], [0, 0])["within_noise"] and not difference([1] * 9, [0] * 9)["within_noise"]


def test_an_arm_is_charged_the_same_whether_or_not_it_wrote_its_first_draft(cli, tmp_path):
    parrot, tasks = write_parrot(tmp_path / "p.gguf", b"1+2=4"), tmp_path / "tasks.jsonl"
    rows = ({"prompt": f"{n} " * 30, "kind": "number", "expect": 3} for n in range(40))
    tasks.write_text("\n".join(map(json.dumps, rows)))
    read = []
    for name, arms in {"alone": "vote", "after": "repair,vote"}.items():
        assert (
            cli("compare", tasks, "-m", parrot, "--seeds", 1, "--arm", arms, "--out", tmp_path / name)[0] == 0
        )
        read.append(json.loads((tmp_path / name / "compare.json").read_text())["arms"]["vote"]["tokens_read"])
    assert read[1] == pytest.approx(read[0], rel=0.05)


def test_a_judge_reads_on_from_a_shared_draft_though_its_prompt_has_another_date(cli, tmp_path, monkeypatch):
    def dated(writer):
        writer.add_chat_template("{{ strftime_now('%d %B %Y') }}" + TEMPLATE)

    parrot, tasks = write_parrot(tmp_path / "p.gguf", b"1+2=3", dated), tmp_path / "tasks.jsonl"
    tasks.write_text(json.dumps({"prompt": "Sum? " * 40, "kind": "number", "expect": 3}))
    with hive.Hive(parrot) as h:
        [model] = h.runtime.models
    weights, binding = np.zeros(model.width + LOGPROB_WIDTH), Binding(None, model, SUFFIX, NUMBERS)
    save(tmp_path / "shipped/ours", Head(("judge@1", "logprob"), weights, 2.0, 0.1, "ON", binding))
    monkeypatch.setattr("hive.judge.registry.SHIPPED", tmp_path / "shipped")
    assert cli("compare", tasks, "-m", parrot, "--seeds", 1, "--arm", "hive", "--out", tmp_path / "c")[0] == 0
    arms = json.loads((tmp_path / "c/compare.json").read_text())["arms"]
    suffix = len(SUFFIX.template[0]["content"])
    assert arms["hive"]["tokens_written"] == arms["greedy"]["tokens_written"]
    assert suffix < arms["hive"]["tokens_read"] - arms["greedy"]["tokens_read"] < 2 * suffix


def test_a_draft_that_hive_stops_is_cut_from_the_whole_one_and_costs_its_share(cli, tmp_path):
    parrot, tasks = write_parrot(tmp_path / "p.gguf", b"1+2=4\nSo."), tmp_path / "tasks.jsonl"
    tasks.write_text(json.dumps({"prompt": "Sum?", "kind": "number", "expect": 3}))
    (config := tmp_path / "hive.toml").write_text("repairs = 0")
    flags = "-m", parrot, "--config", config, "--effort", "low", "--out"
    assert cli("compare", tasks, "--seeds", 1, "--arm", "hive", *flags, tmp_path / "both")[0] == 0
    assert cli("run", tasks, *flags, tmp_path / "alone")[0] == 0
    arms = json.loads((tmp_path / "both/compare.json").read_text())["arms"]
    alone = json.loads((tmp_path / "alone/report.json").read_text())["summary"]["usage"]
    assert arms["greedy"]["tokens_written"] > arms["hive"]["tokens_written"] == alone["completion_tokens"]
    assert len((tmp_path / "both/drafts.jsonl").read_text().splitlines()) == 2  # greedy, and its extension


def test_a_real_model_is_compared(smol, cli, tmp_path):
    (tasks := tmp_path / "tasks.csv").write_text(
        "Question;Answer\nAnn has 31 pens. She gives away 12. How many are left?;19\n"
    )
    flags = "--kind", "number", "--seeds", 1, "--max-tokens", 16, "--effort", "low", "--out", tmp_path / "out"
    assert cli("compare", tasks, "-m", smol[0], *flags)[0] == 0
    arms = json.loads((tmp_path / "out/compare.json").read_text())["arms"]
    assert arms["greedy"]["tokens_written"] == arms["checks"]["tokens_written"] > 0
    assert arms["vote"]["seconds"] > arms["greedy"]["seconds"] > 0
