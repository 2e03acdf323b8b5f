"""The routing replay, on tasks few enough to work out by hand."""

import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import scripted_model

import hive
from heads import believed
from hive.judge.head import Binding, Head, Upper
from hive.offline.heads import load
from hive.offline.heads.examples import Examples
from hive.offline.heads.routing import Replay

# p, then whether the lower draft is right and clean, then the same for the upper, whose bar is 0.5.
TASKS = [
    (0.9, 1, 1, 1, 1),  # kept, rightly
    (0.8, 0, 1, 1, 1),  # a hard task missed
    (0.2, 0, 1, 1, 1),  # mended above
    (0.3, 1, 1, 0, 1),  # broken above
    (0.1, 1, 1, 0, 0),  # the upper draft fails a check, so the lower is served
    (0.7, 0, 0, 1, 1),  # a check sends it up
]


def replay(feature):
    def tier(right, clean, seconds):
        common = {"finished": True, "seconds": seconds, "prefill": 0.25}
        items = [
            {
                "question": str(n),
                "right": task[right],
                "clean": task[clean],
                "difficulty": "ab"[n > 1],
                **common,
            }
            for n, task in enumerate(TASKS)
        ]
        return Examples(items, {}, Binding(), [])

    head = Head((feature,), np.zeros(1), 0, 0, "ON", uppers=(Upper(scripted_model("up"), 0.6, 2),))
    return Replay(head, tier(1, 2, 3.0), tier(3, 4, 6.0), np.array([task[0] for task in TASKS])).report()


def test_judging_afterwards():
    report = replay("mean@1")
    found, oracle = report["all"], report["references"]["oracle"]
    assert (found["accuracy"]["count"], found["cost"]) == (4, round(14 / 6, 3))
    assert (found["recall_on_hard"]["count"], found["false_escalations"]["count"]) == (2, 2)
    assert (oracle["accuracy"]["count"], oracle["cost"]) == (6, 1.5)
    assert found["regret"] == pytest.approx((2 + 0.05 * (14 - 9)) / 6, abs=1e-4)
    assert [group["accuracy"]["count"] for group in report["by_difficulty"].values()] == [1, 3]
    costs = [point["cost"] for point in report["sweep"]]
    assert costs == sorted(costs, reverse=True) and costs[-1] == report["references"]["checks alone"]["cost"]


def test_a_skipped_tier_costs_only_its_prefill_unless_it_is_needed_after_all():
    assert replay("question@1")["all"]["cost"] == round((14 - 2 * 0.75) / 6, 3)


def test_the_upper_tier_is_measured_and_then_decides_escalation(script, cli, tmp_path):
    def solver(every, seconds):
        """Right on one task in `every`, and its states say so."""

        def reply(request):
            first_word = request.prompt[0]["content"].split()[0]  # of hive's own probes, no number
            right = first_word.isdigit() and int(first_word) % every == 0
            draft = believed(0.8 if right else 0.2, f"Final answer: {7 if right else 5}")
            return replace(draft, usage=replace(draft.usage, seconds=seconds))

        return reply

    rows = [{"prompt": f"{n} eggs?", "kind": "number", "expect": 7, "level": n % 3} for n in range(120)]
    (tasks := tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name, reply in (("tier0", solver(2, 1.0)), ("tier1", solver(1, 3.0))):
        script(reply)[0].name = name
        assert cli("heads", "collect", tasks, "--out", tmp_path / name, "--layers", 2)[0] == 0
    options = ["--out", tmp_path / "head", "--upper", tmp_path / "tier1", "--budget", 0.3]
    code, out, _ = cli("heads", "fit", tmp_path / "tier0", *options)
    assert code == 0 and "100.0% right, at 3.00 times the cost" in out
    assert (tmp_path / "head/routing.png").exists() and load(tmp_path / "head").outcome == "ON"
    script(solver(2, 1.0), solver(1, 3.0))
    with hive.Hive(gate=tmp_path / "head", lambda_=0.15) as h:
        assert [h.ask(f"{n} eggs?", kind="number").tier for n in (200, 201)] == [0, 1]
