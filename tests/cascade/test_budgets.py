"""Budgets hold when many requests are in flight, and a run that reaches one keeps its work."""

import asyncio
import json
import threading
import time
from contextlib import suppress

import pytest
from conftest import until
from servers import Raw, completion

import hive
from hive.core.records import Draft


def billing(bill):
    """Bills nearly all that it may, and slowly enough for requests to overlap."""

    def reply(body):
        bill.append(tokens := (len(body["messages"][0]["content"]) + 30, body["max_tokens"] - 1))
        time.sleep(0.02)
        return completion("An answer.", tokens=tokens)

    return reply


@pytest.mark.parametrize("budget", [{"budget_tokens": 5000}, {"budget_usd": 0.005}])
def test_a_budget_is_nearly_used_and_never_passed_by_many_threads(endpoint, budget):
    bill, results = [], []
    with hive.Hive(f"{endpoint(billing(bill)).url}#m,price=1/1", max_tokens=100, **budget) as h:
        threads = [threading.Thread(target=lambda: results.extend(h.map(["Why?"] * 20))) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert 4700 < sum(map(sum, bill)) <= 5000
    assert sum(result.ok for result in results) == len(bill) and len(results) == 80
    assert all("the budget of" in r.error and r.stopped_by == "budget" for r in results if not r.ok)


@pytest.mark.parametrize(
    "reply",
    [
        completion("An answer.", tokens=None),
        completion("An answer.", tokens=(0, 0)),
        completion("Cut")._replace(missing=5),
    ],
)
def test_what_an_endpoint_did_not_count_is_charged_in_full(endpoint, reply):
    with hive.Hive((mock := endpoint(reply)).url, max_tokens=1000, budget_tokens=2500) as h:
        assert list(h.map(["Why?"] * 5))[-1].stopped_by == "budget"
    assert len(mock.bodies) == 2


def test_a_refused_request_costs_nothing(endpoint):
    with hive.Hive(endpoint(Raw(429, {}), Raw(502, {}), "Yes.").url, budget_tokens=800) as h:
        assert h.ask("Why?").ok and h.runtime.budget.spent.tokens == 15


def test_a_cancelled_task_gives_back_its_hold_and_one_that_was_never_sent_costs_nothing(script):
    lower, upper = script(lambda _: Draft(""), lambda _: None)

    async def give_up(h):
        asked = asyncio.gather(*(h.aask("slow") for _ in range(3)))
        await asyncio.to_thread(until, lambda: len(lower.requests) == 3 and upper.requests)
        asked.cancel()
        with suppress(asyncio.CancelledError):
            await asked

    with hive.Hive(max_tokens=1000, budget_tokens=100_000, slots=1, repairs=0) as h:
        asyncio.run(give_up(h))
        until(lambda: not h.runtime.budget._held)
        assert (len(lower.requests), len(upper.requests)) == (3, 1)
        assert h.runtime.budget.spent.tokens == upper.requests[0].most.tokens


def test_near_the_cap_the_tasks_that_have_begun_are_finished_first(endpoint):
    def second_time(body):
        return completion("Fine." if len(body["messages"]) > 1 else "2 + 2 = 5", tokens=(50, 90))

    with hive.Hive(endpoint(second_time).url, max_tokens=100, budget_tokens=5000) as h:
        results = list(h.map(["Why?"] * 100))
    # A task takes 280 tokens. The 520 that 16 leave are enough for two first drafts, and for no repair.
    assert sum(r.ok for r in results) == 16 and sum(bool(r.attempts) and not r.ok for r in results) <= 2


def test_money_that_is_gone_does_not_stop_a_free_tier(endpoint):
    free, paid = endpoint("2 + 2 = 5", "2 + 2 = 5", "Fine."), endpoint("Fine.")
    with hive.Hive(f"{free.url}#price=0/0", f"{paid.url}#price=1/1", budget_usd=0) as h:
        assert [h.ask("a").stopped_by, h.ask("b").verdict, paid.bodies] == ["budget", "accepted", []]


def test_money_needs_a_price(endpoint):
    with pytest.raises(hive.HiveError, match="needs the price"):
        hive.Hive(endpoint().url, budget_usd=1)


def test_the_seconds_end_drafts_in_progress_and_those_not_begun(script):
    script(lambda request: "Yes." if "quick" in str(request.prompt) else None)
    with hive.Hive(budget_seconds=0.5, slots=2) as h:
        results = list(h.map(["quick", *["slow"] * 5]))
    assert [result.stopped_by for result in results] == [None, *["budget"] * 5]


def test_a_run_stops_at_its_budget_and_resumes(endpoint, cli, tmp_path):
    mock, out = endpoint(billing([])), tmp_path / "out"
    (tasks := tmp_path / "tasks.jsonl").write_text("".join(f'{{"prompt": "task {n}"}}\n' for n in range(10)))
    command = "run", tasks, "--out", out, "-m", mock.url, "--max-tokens", 100
    code, _, err = cli(*command, "--budget-tokens", 700)
    items = json.loads((out / "report.json").read_text())["items"]
    assert code == 1 and "Stopped with 4 of 10 tasks done: the budget of 700 tokens" in err
    assert [item["ok"] for item in items] == [True] * 4
    assert cli(*command)[0] == 0 and len(mock.bodies) == 10


def test_a_comparison_does_not_score_a_spent_budget_as_a_wrong_answer(script, cli, tmp_path):
    script(lambda _: "Final answer: 1")
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "a", "kind": "number", "expect": 1}')
    code, _, err = cli("compare", tasks, "--out", tmp_path / "out", "--budget-tokens", 10)
    assert code == 2 and "budget" in err and not (tmp_path / "out/journal.jsonl").read_text()


def test_a_task_too_large_for_the_budget_does_not_hold_up_the_rest(endpoint, cli, tmp_path):
    (tasks := tmp_path / "tasks.jsonl").write_text(
        json.dumps({"prompt": "x" * 9000}) + '\n{"prompt": "a"}' * 200
    )
    code, _, err = cli("run", tasks, "--out", tmp_path, "-m", endpoint("Yes.").url, "--budget-tokens", 8000)
    assert code == 1 and "200 of 201 tasks done" in err
