"""Many tasks at once: hive against its peers, through its own server, and from its cache."""

import json
import logging
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import hive
from bench.common import MEDIUM, Cap, Count, Limit, Model, budget, hardware, model_path, percentiles, timed
from bench.race import Answering, Arm, Setup, race
from bench.tasks import read_tasks
from hive.models import machine
from hive.offline.taskset import TaskSet
from hive.runs.wording import is_prose

if TYPE_CHECKING:
    from openai import OpenAI

LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))
WELL_SET = ("-kvu", "--cache-ram", "0")  # llama-server's fastest flags for this work

Server = Annotated[
    str,
    Option(
        envvar="LLAMA_SERVER",
        help="Build it for this CPU from llama-cpp-python's vendor/llama.cpp; a package may lack AVX: "
        "cmake -S vendor/llama.cpp -B build -DCMAKE_BUILD_TYPE=Release -DLLAMA_USE_PREBUILT_UI=OFF "
        "-DLLAMA_OPENSSL=OFF && cmake --build build --target llama-server -j",
    ),
]


def openai_client(address: str) -> "OpenAI":
    from openai import DefaultHttpxClient, OpenAI

    return OpenAI(
        base_url=address, api_key="none", timeout=3600, http_client=DefaultHttpxClient(trust_env=False)
    )


@contextmanager
def llama_server(server: str, setup: Setup, flags: Sequence[str] = ()) -> Iterator[str]:
    """Its address, once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    sizes = f"-np {setup.slots} -c {2048 * setup.slots} -t {machine.cores()}"
    command = [server, "-m", str(setup.model), *f"--host 127.0.0.1 --port {port} {sizes}".split(), *flags]

    def is_ready() -> bool:
        with suppress(OSError), LOOPBACK.open(f"http://127.0.0.1:{port}/health", timeout=5):
            return True
        return False

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 120
            while not is_ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"llama-server did not start: {' '.join(command)}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


@contextmanager
def with_hive(setup: Setup, first_drafts: bool = False, **settings: Any) -> Iterator[Answering]:
    with hive.Hive(setup.model, max_tokens=budget(setup.cap), slots=setup.slots, **settings) as h:
        yield lambda tasks: [r.attempts[0].text if first_drafts else r.answer for r in h.map(tasks)]


@contextmanager
def with_llama_server(setup: Setup, server: str, flags: Sequence[str] = ()) -> Iterator[Answering]:
    def answer(task: hive.Task) -> str:
        asked = {"messages": task.asked, "max_tokens": setup.cap, "temperature": 0}
        body = json.dumps(asked | {"chat_template_kwargs": {"enable_thinking": False}}).encode()
        with LOOPBACK.open(f"{address}/chat/completions", body, timeout=3600) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]

    with llama_server(server, setup, flags) as address, ThreadPoolExecutor(setup.slots) as clients:
        yield lambda tasks: list(clients.map(answer, tasks))


@contextmanager
def with_instructor(setup: Setup, server: str, reasons: bool) -> Iterator[Answering]:
    import instructor
    from instructor.core import IncompleteOutputException, InstructorRetryException
    from pydantic import AfterValidator, create_model

    def passing(tests: str, code: str) -> str:
        if findings := hive.check(code, tests=tests).findings:
            raise ValueError(findings[0].message)
        return code

    def answer(task: hive.Task) -> str | None:
        question = task.question
        if task.tests:
            question += f"\n\nThe code must pass these tests:\n{task.tests}"
            shape = create_model(
                "Solution", code=Annotated[str, AfterValidator(partial(passing, task.tests))]
            )
        elif reasons:
            shape = create_model("Reasoned", reasoning=str, answer=float)
        else:
            shape = create_model("Bare", answer=float)
        try:
            reply = client.create(
                model="local",
                messages=[{"role": "user", "content": question}],
                response_model=shape,
                max_retries=2,
                max_tokens=setup.cap,
                temperature=0,
            )
        except (InstructorRetryException, IncompleteOutputException) as error:
            failures[type(error.__cause__ or error).__name__] += 1
            return None
        return reply.code if task.tests else f"Final answer: {reply.answer}"

    failures: Counter[str] = Counter()
    logging.disable()
    with llama_server(server, setup) as address, ThreadPoolExecutor(setup.slots) as clients:
        client = instructor.from_openai(openai_client(address), mode=instructor.Mode.JSON_SCHEMA)
        yield lambda tasks: list(clients.map(answer, tasks))
    print(f"Instructor gave no answer for these causes: {dict(failures)}", flush=True)


@contextmanager
def with_hive_serve(setup: Setup, n_clients: int) -> Iterator[Answering]:
    def answer(task: hive.Task) -> str | None:
        extension = {"hive": {"kind": task.kind, "tests": task.tests, "prelude": task.prelude}}
        reply = client.chat.completions.create(model="hive", messages=task.messages, extra_body=extension)
        return reply.choices[0].message.content

    with TemporaryDirectory() as folder, ThreadPoolExecutor(n_clients) as clients:
        config = Path(folder, "hive.toml")
        config.write_text(f"slots = {setup.slots}\nmax_tokens = {budget(setup.cap)}")
        command = [
            sys.executable,
            "-m",
            "hive",
            "serve",
            "--port",
            "0",
            "-m",
            setup.model,
            "--config",
            config,
        ]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                client = openai_client(re.search(r"http://\S+/v1", server.stderr.readline())[0])
                yield lambda tasks: list(clients.map(answer, tasks))
            finally:
                server.terminate()


def require_server(server: str) -> None:
    if not shutil.which(server):
        sys.exit(
            f"{server} was not found. Name it with --server or LLAMA_SERVER; --help says how to build it."
        )


def throughput(
    tasks: Path,
    model: Model = MEDIUM,
    limit: Limit = 32,
    cap: Cap = 256,
    slots: Count = 16,
    rounds: Count = 3,
    server: Server = "llama-server",
) -> None:
    """First drafts: hive against llama-server.

    Every arm gets the same GGUF, threads, slots and cap, and hive's checks are on. All but hive at low
    effort get the same messages too, and decode greedily.
    """
    require_server(server)
    arms: dict[str, Arm] = {
        "hive, the same messages": partial(with_hive, first_drafts=True, strategy="reask", repairs=0),
        "hive, effort low": partial(with_hive, effort="low"),
        "llama-server": partial(with_llama_server, server=server),
        f"llama-server {' '.join(WELL_SET)}": partial(with_llama_server, server=server, flags=WELL_SET),
    }
    race(arms, Setup(model_path(model), cap, slots), TaskSet(tasks, limit), rounds)


def peer(
    tasks: Path,
    model: Model = MEDIUM,
    limit: Limit = 50,
    cap: Cap = 256,
    slots: Count = 16,
    rounds: Count = 1,
    server: Server = "llama-server",
) -> None:
    """hive against Instructor over llama-server.

    The server holds Instructor's replies to their schema. Code is validated by the visible test, in
    hive's sandbox, and a failure is quoted back twice at most.
    """
    require_server(server)
    arms: dict[str, Arm] = {
        "hive": with_hive,
        "hive, effort low": partial(with_hive, effort="low"),
        "Instructor": partial(with_instructor, server=server, reasons=True),
    }
    if not read_tasks(tasks, 1)[0].tests:
        arms["Instructor, the number alone"] = partial(with_instructor, server=server, reasons=False)
    # Long turns, since a stopped arm's sandbox runs on, and an endless loop there lasts five seconds.
    race(arms, Setup(model_path(model), cap, slots), TaskSet(tasks, limit), rounds, turn=20)


def serve(
    tasks: Path,
    model: Model = MEDIUM,
    limit: Limit = 48,
    cap: Cap = 256,
    slots: Count = 16,
    rounds: Count = 3,
    clients: Count = 8,
) -> None:
    """hive serve against the map that hive run uses."""
    arms = {
        "hive run": with_hive,
        f"hive serve, {clients} clients": partial(with_hive_serve, n_clients=clients),
    }
    race(arms, Setup(model_path(model), cap, slots), TaskSet(tasks, limit), rounds)


def cache(
    tasks: Path, model: Model = MEDIUM, limit: Limit = 10, cap: Cap = 1024, entries: Count = 100_000
) -> None:
    """An ask that hits a full cache.

    The model answers each task, random entries are added, and each task is asked 100 times, retyped.
    """
    with TemporaryDirectory() as folder, hive.Hive(model, max_tokens=budget(cap), cache=f"{folder}/c") as h:
        misses = [(task, *timed(h.ask, task)) for task in read_tasks(tasks, limit)]
        with closing(sqlite3.connect(f"{folder}/c")) as db, db:
            others = ((os.urandom(32), "x" * 300) for _ in range(entries))
            db.executemany("INSERT INTO answers (key, text, seal) VALUES (?, ?, randomblob(16))", others)
        served = [task for task, _, result in misses if result.ok and not result.findings]
        if not (stored := [task for task in served if is_prose(task.question)]):
            sys.exit("No word problem was served, so none can be hit. Raise --limit or --cap.")
        retyped = [hive.Task(task.question.replace(" ", "  ").rstrip("?"), kind=task.kind) for task in stored]
        times, hits = zip(*(timed(h.ask, task) for task in retyped * 100), strict=True)
    assert all(result.attempts[0].stage == "cache" for result in hits)
    missed = median(seconds for _, seconds, _ in misses)
    print(f"{hardware()}, {entries:,} entries, {len(hits)} hits on {len(stored)} tasks")
    print(f"a hit: {percentiles(times)}")
    print(f"a miss: median {missed * 1000:.0f} ms, {missed / median(times):,.0f} times as long")
