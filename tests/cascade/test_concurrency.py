"""Threads, asyncio, closing, Ctrl-C and time limits."""

import asyncio
import gc
import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import until
from toys import assert_greedy, chat_tokens

import hive
from hive.cascade import scheduler


def echo(request):
    text = request.prompt[0]["content"]
    return None if text == "endless" else text


def test_eight_threads_each_get_their_own_answers(toy):
    prompts = [f"question {n}" for n in range(32)]
    with hive.Hive(toy, max_tokens=4, slots=4) as h, ThreadPoolExecutor(8) as pool:
        for prompt, result in zip(prompts, pool.map(h.ask, prompts), strict=True):
            assert_greedy("llama", chat_tokens(prompt), result.attempts[0].draft.tokens)


def test_close_in_the_middle_of_calls_ends_each_with_an_error_and_leaves_no_thread(toy):
    before = threading.active_count()
    h = hive.Hive(toy, max_tokens=1000)
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(h.ask, f"question {n}") for n in range(8)]
        until(lambda: len(h.runtime.tiers[0]._work) == 8)
        h.close()
    assert all("closed" in str(call.exception()) for call in calls)
    h.close()
    assert threading.active_count() == before
    with pytest.raises(hive.HiveError, match="closed"):
        h.ask("again")


def test_after_ctrl_c_the_hive_still_works_and_exits_without_a_word(toy, python):
    child = python(
        "import hive, signal, sys, time, threading\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # background jobs ignore it
        "h = hive.Hive(sys.argv[1], slots=1)\n"
        "def announce():\n"
        "    while not h.runtime.tiers[0]._work: time.sleep(0.01)\n"
        "    print('writing')\n"
        "threading.Thread(target=announce).start()\n"
        "try: list(h.map(hive.Task(str(n), max_tokens=1000) for n in range(1000)))\n"
        "except KeyboardInterrupt: print(h.ask('next', max_tokens=2).usage.completion_tokens)",
        toy,
    )
    assert child.stdout.readline() == "writing\n"
    child.send_signal(signal.SIGINT)
    assert (*child.communicate(), child.returncode) == ("4\n", "", 0)


def test_map_is_lazy_and_ordered_and_an_abandoned_iterator_frees_its_slots(script):
    [tier] = script(echo)
    pulled = itertools.count()
    with hive.Hive(slots=2) as h:
        results = h.map("endless" if next(pulled) > 2 else f"n{n}" for n in itertools.count())
        assert [(r.id, r.answer) for r in itertools.islice(results, 3)] == [(0, "n0"), (1, "n1"), (2, "n2")]
        assert next(pulled) < 30
        del results
        assert h.ask("after").answer == "after"
        assert tier.waiting == []


def test_an_engine_with_a_capacity_gets_full_batches_whatever_the_slots(script):
    [tier] = script(echo)
    tier.capacity = 100
    with hive.Hive(slots=2) as h:
        assert [r.answer for r in h.map(f"n{n}" for n in range(500))] == [f"n{n}" for n in range(500)]
    assert len(tier.log) == 5


def test_unordered_results_do_not_wait_for_a_slow_task(script):
    script(echo)
    with hive.Hive() as h:
        assert next(h.map(["endless", "quick"], ordered=False)).answer == "quick"


def test_a_forgotten_hive_frees_its_thread(script):
    script(echo)
    before = threading.active_count()
    hive.Hive().ask("x")
    gc.collect()
    assert threading.active_count() == before


def test_async_calls_share_steps_and_cancelling_one_frees_its_slot(script):
    [tier] = script(echo)

    async def tasks():
        for text in ("a", "b"):
            yield text

    async def main():
        async with hive.Hive(slots=2) as h:
            first, second = (asyncio.create_task(h.aask("endless")) for _ in range(2))
            while len(tier.waiting) < 2:
                await asyncio.sleep(0.01)
            first.cancel()
            assert (await h.aask("x")).answer == "x"
            assert [r.answer async for r in h.amap(tasks())] == [r.answer async for r in h.amap(["a", "b"])]
        with pytest.raises(hive.HiveError, match="closed"):
            await second

    asyncio.run(main())


def test_amap_answers_while_its_source_is_waiting(script):
    script(echo)

    async def main():
        queue = asyncio.Queue()

        async def source():
            yield "a"
            while len(text := await queue.get()) < 3:
                yield text + "a"

        async with hive.Hive() as h:
            return [queue.put_nowait(r.answer) or r.answer async for r in h.amap(source())]

    assert asyncio.run(main()) == ["a", "aa", "aaa"]


def test_results_before_a_fault_in_the_source_are_not_lost(script):
    script(echo)
    with hive.Hive() as h:
        results = h.map(map(hive.Task, ["a", "b", 7, "c"]))
        assert [next(results).answer for _ in range(2)] == ["a", "b"]
        with pytest.raises(hive.HiveError, match="prompt must be"):
            next(results)


@pytest.mark.parametrize("bad", [float("nan"), None, b"bytes", {"text": "a"}, [], "\ud800"], ids=ascii)
def test_an_item_that_is_no_prompt_is_its_own_error(script, bad):
    async def awaited():
        return [result async for result in h.amap(["a", bad, "c"])]

    script(echo)
    with hive.Hive() as h:
        for results in (list(h.map(["a", bad, "c"])), asyncio.run(awaited())):
            assert [(r.id, r.answer) for r in results] == [(0, "a"), (1, None), (2, "c")]
            assert results[1].to_dict()["verdict"] == "error" and "prompt" in results[1].error
        with pytest.raises(hive.HiveError, match="prompt"):
            h.ask(bad)


def test_a_task_with_a_time_limit_does_not_wait_out_another_tiers_turn(script, monkeypatch):
    monkeypatch.setattr(scheduler, "TURN", 10**12)
    script(lambda request: echo(request) and "1 + 1 = 3", lambda request: "2")
    with hive.Hive() as h:
        assert next(h.map(["endless", hive.Task("hard", timeout=30)], ordered=False)).answer == "2"


def test_a_time_limit_ends_that_task_alone(script):
    script(echo)
    with hive.Hive(slots=1) as h:
        slow, quick = h.map([hive.Task("endless", timeout=0.2), hive.Task("quick", timeout=0.1)])
    assert slow.verdict == "error" and "0.2 s" in slow.error
    assert quick.answer == "quick"  # its clock did not run while it queued


def test_each_tiers_work_is_grouped(script):
    lower, _ = script(lambda request: "1 + 1 = 3", lambda request: "2")
    with hive.Hive(slots=2) as h:
        assert [r.tier for r in h.map(["?"] * 16)] == [1] * 16
    assert [name for name, _ in itertools.groupby(lower.log)] == ["tier0", "tier1"]


def test_a_busy_tier_cannot_starve_another(script, monkeypatch):
    monkeypatch.setattr(scheduler, "TURN", 5)
    script(lambda request: echo(request) and "1 + 1 = 3", lambda request: "2")
    with hive.Hive() as h:
        assert next(h.map(["endless", "hard"], ordered=False)).tier == 1


def test_a_check_that_calls_its_own_hive_is_answered(script):
    script(echo)
    with hive.Hive() as h:
        assert h.ask("x", checks=[lambda value: h.ask("y").ok]).status == "pass"


def test_a_forked_child_is_told_to_make_its_own_hive(script):
    script(echo)
    with hive.Hive() as h:
        if not (child := os.fork()):
            try:
                h.ask("x")
            except hive.HiveError:
                os._exit(0)
            os._exit(1)
        assert os.waitpid(child, 0)[1] == 0


def test_an_engine_fault_reaches_the_caller_and_the_next_call_works(script):
    [tier] = script(echo)
    step, tier.step = tier.step, lambda: 1 / 0
    with hive.Hive() as h:
        with pytest.raises(ZeroDivisionError):
            h.ask("x")
        tier.step = step
        assert h.ask("y").answer == "y"
