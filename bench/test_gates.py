"""The latency gates. Each reference does the same sort of work as its function."""

import asyncio
import csv
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

import hive
from bench.common import LARGE, SMALL, model_path, plain_llama
from bench.doors import READY, instant_hive
from bench.lead import memory
from bench.peers import INT8, MiniLM
from hive.core.settings import DEFAULT_ENCODER
from hive.core.task import plain_task
from hive.runs import bundle as bundles
from hive.runs.manifest import make_manifest
from hive.serve.board import Board
from hive.serve.server import Routes

SOLUTION = """
def primes_below(limit):
    found = []
    for n in range(2, limit):
        if all(n % prime for prime in found):
            found.append(n)
    return found
"""
TESTS = """
assert primes_below(2) == []
assert primes_below(12) == [2, 3, 5, 7, 11]
assert len(primes_below(100)) == 25
"""
FORK_SERVER = """
import collections, os, re, sys, typing
while os.read(0, 1):
    if not os.fork():
        exec(sys.argv[1], {})
        os.write(1, b"1")
        os._exit(0)
    os.wait()
"""
WORKING = """The shop gets 17 crates of 24 eggs, so it has 17 × 24 = 408 eggs.
After 39 break, \\( 408 - 39 = 369 \\) are left.
At $0.25 each, they sell for 369 * $0.25 = $92.25.

Final answer: 92.25"""
ORDER = json.dumps({"lines": [{"item": f"lamp {n}", "quantity": n} for n in range(20)]})
LINE = {"properties": {"item": {"type": "string"}, "quantity": {"type": "integer"}}, "required": ["item"]}
SCHEMA = {"type": "object", "properties": {"lines": {"type": "array", "items": LINE}}}


def passing(answer, **options):
    def check():
        assert hive.check(answer, **options).status == "pass"

    return check


def test_a_code_check_over_an_unconfined_fork(latency_gate):
    """In bursts, or the forks that a check leaves to the background would fall on the reference's turn."""
    check, burst = passing(SOLUTION, tests=TESTS), range(20)
    command = [sys.executable, "-I", "-S", "-c", FORK_SERVER, SOLUTION + TESTS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as server:
        latency_gate(
            lambda: [check() for _ in burst],
            reference=lambda: [server.stdin.write(b"1") and server.stdout.read(1) for _ in burst],
        )


def test_a_prepared_check_over_one_with_new_tests(latency_gate):
    """Its workers wait while the reference runs."""
    numbers, prepared = count(), hive.prepare(TESTS * 30)
    latency_gate(
        passing(SOLUTION, tests=prepared),
        reference=lambda: passing(SOLUTION, tests=f"{prepared}# {next(numbers)}")(),
    )


def test_an_arithmetic_check_over_summing_fractions(latency_gate):
    numbers = ["17", "24", "408", "39", "369", "0.25", "92.25"]
    latency_gate(passing(WORKING, kind="number"), reference=lambda: sum(map(Fraction, numbers)))


def test_a_json_check_over_parsing_and_writing(latency_gate):
    latency_gate(passing(ORDER, schema=SCHEMA), reference=lambda: json.dumps(json.loads(ORDER)))


@pytest.fixture(scope="module")
def path():
    return model_path(SMALL)


def test_a_batch_of_first_drafts_over_plain_llama(latency_gate, path):
    numbers = count()  # so that no prompt is in either cache

    def tasks():
        return [
            hive.Task(f"Count up from {next(numbers)} by ones, for ever.", max_tokens=4) for _ in range(8)
        ]

    with hive.Hive(path) as h, closing(plain_llama(path)) as llama:
        answer = partial(llama.create_chat_completion, max_tokens=8, temperature=0)
        latency_gate(lambda: list(h.map(tasks())), reference=lambda: [answer(task.asked) for task in tasks()])


def test_a_draft_and_two_forks_over_three_plain_samples(latency_gate, path):
    numbers = count()

    def task():
        return hive.Task(f"Write riddle {next(numbers)} as a function.", tests="assert not f", max_tokens=2)

    def resample(messages):
        return [llama.create_chat_completion(messages, max_tokens=4, temperature=1) for _ in range(3)]

    with hive.Hive(path, effort="low") as h, closing(plain_llama(path)) as llama:
        assert len(h.ask(task()).attempts) == 3
        latency_gate(lambda: h.ask(task()), reference=lambda: resample(task().asked))


def test_an_ask_over_plain_llama(latency_gate, path):
    task = hive.Task("Count from 1 to 100.", max_tokens=8)  # which hive doubles
    with hive.Hive(path) as h, closing(plain_llama(path)) as llama:
        assert h.ask(task).usage.completion_tokens == 16
        latency_gate(
            lambda: h.ask(task),
            reference=lambda: llama.create_chat_completion(task.asked, max_tokens=16, temperature=0),
        )


def test_a_copy_over_plain_llama(latency_gate, path):
    task = hive.Task(f"Repeat this exactly:\n```python{SOLUTION}```", max_tokens=48, extend=False)
    with hive.Hive(path, strategy="reask", repairs=0) as h, closing(plain_llama(path)) as llama:
        assert "for n in range(2, limit):" in h.ask(task).attempts[0].text
        latency_gate(
            lambda: h.ask(task),
            reference=lambda: llama.create_chat_completion(task.asked, max_tokens=48, temperature=0),
        )


def test_three_drafts_of_4_bit_weights_over_four(latency_gate):
    """A tile of three costs more than a full one, unless a guess fills it. A tiny model hides that."""
    tasks = [hive.Task(f"Tell a long story about {n} cats.", max_tokens=8, extend=False) for n in range(2, 6)]
    with hive.Hive(f"{LARGE}:Q4_0", strategy="reask", repairs=0) as h:
        latency_gate(lambda: list(h.map(tasks[:3])), reference=lambda: list(h.map(tasks)))


def test_a_ladders_peak_memory_over_its_weights():
    assert memory() <= 2


def test_an_ask_beside_a_busy_process_over_one_thread(latency_gate, path):
    task = hive.Task("Count from 1 to 100.", max_tokens=16)
    with (
        hive.Hive(path) as default,
        hive.Hive(path, threads=1) as single,
        subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other,
    ):
        try:
            latency_gate(lambda: default.ask(task), reference=lambda: single.ask(task))
        finally:
            other.kill()


def test_a_tasks_steps_with_an_instant_solver_over_plain_python(latency_gate):
    """They are taken here, since a hand-over to the scheduler's thread is far noisier than they are."""

    def answer():
        steps = h.runtime.budget.metering(h.runtime.service.answering(plain_task("text"), []))
        next(steps)
        try:
            steps.send([READY.draft])
        except StopIteration as stop:
            return stop.value.ok

    with instant_hive() as h:
        assert answer()
        latency_gate(answer)


def test_storing_a_large_run_over_writing_its_results_once(latency_gate, tmp_path):
    tasks = [hive.Task(f"text {n}", id=n, labels=list("abcde")) for n in range(bundles.LARGE)]
    with instant_hive() as h:
        results = list(h.map(tasks))
    items = [result.to_dict() for result in results]
    setup = {"models": [], "decode": {}, "gates": [{"routine": "none", "examples": 1, "sha256": ""}]}
    manifest, folders = make_manifest(setup, {"n": len(tasks), "samples": 1}, False), count()

    def store():
        with bundles.Bundle(tmp_path / str(next(folders)), dict(manifest)) as bundle:
            for task, result in zip(tasks, results, strict=True):
                bundle.add(task, result)
            bundle.write_reports(((task, ()) for task in tasks), True, lambda _: None)

    with patch("os.fsync"):  # the disk's time is not hive's
        latency_gate(store, reference=lambda: [json.dumps(item) for item in items])


def test_a_chat_request_over_an_echo_by_starlette(latency_gate):
    body = json.dumps({"messages": [{"role": "user", "content": "Where is my parcel?"}]}).encode()
    scope = {
        "type": "http",
        "method": "POST",
        "path": "/v1/chat/completions",
        "headers": [(b"host", b"localhost")],
    }

    async def request(app):
        (received := asyncio.Queue()).put_nowait({"type": "http.request", "body": body})
        await app(dict(scope), received.get, (sent := asyncio.Queue()).put)
        assert sent.get_nowait()["status"] == 200

    async def burst(app):
        for _ in range(20):
            await request(app)

    async def echo(request):
        return JSONResponse(await asyncio.to_thread(json.loads, await request.body()))

    plain = Starlette(routes=[Route(scope["path"], echo, methods=["POST"])])
    with instant_hive() as h, asyncio.Runner() as runner:
        ours = Routes({"instant": h}, Board(), "", 1).app
        latency_gate(lambda: runner.run(burst(ours)), reference=lambda: runner.run(burst(plain)))


@pytest.mark.parametrize(("texts", "words"), [(50, 12), (4, 120), (1, 12)])
def test_the_encoder_over_a_plain_int8_graph(latency_gate, texts, words):
    batch = ["my card is late " * ((words + n % 9) // 4) + "?" * (n % 4) for n in range(texts)]
    peer = MiniLM(INT8)
    with hive.Hive(encoder=DEFAULT_ENCODER, threads=1) as h:
        latency_gate(lambda: h.embed(batch), reference=lambda: peer.embed(batch))


def test_a_routines_map_over_a_plain_int8_encoder(latency_gate, tmp_path):
    """Its n-grams answer some of the texts, and its encoder the rest. Both sides work on another thread."""
    from hive.offline import learn

    with (Path(__file__).parents[1] / "examples/tickets.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    report = learn(rows[:150], tmp_path, 0.8, threads=1)
    assert all(stage["served"]["count"] for stage in report["stages"]["each"])
    texts, peer = [row["text"] for row in rows[150:]], MiniLM(INT8)
    with hive.Hive(routine=tmp_path, threads=1) as h, ThreadPoolExecutor(1) as other:
        latency_gate(
            lambda: [result.value for result in h.map(texts)],
            reference=lambda: other.submit(peer.embed, texts).result(),
        )
