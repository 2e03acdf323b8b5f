"""One answer at a time: an edit, a busy machine, a ladder's memory, a ternary file, and a stream."""

import ast
import json
import os
import re
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import hive
from bench.common import LARGE, MEDIUM, Cap, Count, Limit, Model, hardware, model_path, spread, timed
from bench.race import Arm, Setup, run_round
from bench.serving import LOOPBACK, WELL_SET, Server, llama_server, openai_client, require_server, with_hive
from bench.serving import with_llama_server as with_server
from bench.tasks import WORD_PROBLEMS, read_tasks
from hive.models import machine

EDIT = (
    "Rename `{old}` to `{old}_new` in this function. Reply with the whole function.\n\n```python\n{code}\n```"
)
TOPICS = ("how bees make honey", "why the sky is blue", "what inflation is", "how vaccines work", "the tides")
LOOKUP = ("--spec-type", "ngram-simple")


def edits() -> Iterator[hive.Task]:
    """Of the first function of 38 to 42 lines, most of them code, in each module of the standard library."""
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        source = path.read_text()
        for node in ast.parse(source).body:
            if isinstance(node, ast.FunctionDef) and node.args.args:
                code, about = ast.get_source_segment(source, node), ast.get_docstring(node) or ""
                if 37 <= code.count("\n") <= 41 and about.count("\n") < 10:
                    yield hive.Task(EDIT.format(old=node.args.args[0].arg, code=code))
                    break


def edit(
    model: Model = MEDIUM,
    limit: Count = 6,
    rounds: Count = 1,
    cap: Cap = 640,
    server: Server = "llama-server",
) -> None:
    """An edit of a 40-line function: hive against llama-server, without and with its lookup."""
    require_server(server)
    arms: dict[str, Arm] = {
        "hive": partial(with_hive, first_drafts=True, strategy="reask", repairs=0),
        "llama-server": partial(with_server, server=server, flags=WELL_SET),
        f"llama-server {' '.join(LOOKUP)}": partial(with_server, server=server, flags=(*WELL_SET, *LOOKUP)),
    }
    setup, tasks = Setup(model_path(model), cap, 1), list(edits())[:limit]
    times, answers = zip(*(run_round(arms, setup, tasks, turn=1) for _ in range(rounds)), strict=True)
    print(f"{setup.model.name}, {len(tasks)} edits, {rounds} rounds, {hardware()}")
    for name, texts in answers[0].items():
        same = sum(text == ours for text, ours in zip(texts, answers[0]["hive"], strict=True))
        print(
            f"{name}: {times[0][name]:.1f} s, {spread([took[name] / took['hive'] for took in times])} of "
            f"hive's; {sum(map(len, texts))} characters; {same} replies the same as hive's"
        )


def busy(model: Model = MEDIUM, limit: Count = 3, rounds: Count = 1, cap: Cap = 64) -> None:
    """The default threads against each fixed number, alone and beside one busy process."""

    def show(when: str) -> None:
        times = [run_round(arms, setup, tasks, turn=2)[0] for _ in range(rounds)]
        rates = [min(took[name] for name in arms if name != "default") / took["default"] for took in times]
        seconds = ", ".join(f"{name}: {median(took[name] for took in times):.1f} s" for name in arms)
        print(f"{when}: {spread(rates)} of the best fixed number's rate; {seconds}")

    drafts = partial(with_hive, first_drafts=True, strategy="reask", repairs=0)
    arms = {"default": drafts} | {str(n + 1): partial(drafts, threads=n + 1) for n in range(machine.cores())}
    setup, tasks = Setup(model_path(model), cap, 1), read_tasks(WORD_PROBLEMS, limit)
    print(f"{setup.model.name}, {len(tasks)} tasks, {rounds} rounds, {hardware()}")
    show("alone")
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            show("beside one busy process")
        finally:
            other.kill()


def memory(model: Model = MEDIUM, upper: str = LARGE, limit: Limit = 32) -> float:
    """A ladder's peak memory over its weights, where every task reaches both models."""
    paths = model_path(model), model_path(upper)
    script = (
        "import hive, json, sys\n"
        "with hive.Hive(sys.argv[1], escalate_to=sys.argv[2:3], strategy='reask', repairs=0) as h:\n"
        "    tasks = [hive.Task(p, kind='number', checks=[lambda _: False]) for p in json.load(sys.stdin)]\n"
        "    assert all(result.attempts[-1].tier for result in h.map(tasks))\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    prompts = [task.question for task in read_tasks(WORD_PROBLEMS, limit)]
    command = [sys.executable, "-c", script, *paths]
    seconds, kib = timed(subprocess.check_output, command, input=json.dumps(prompts), text=True)
    peak, weights = int(kib) * 1024, sum(path.stat().st_size for path in paths)
    print(f"{len(prompts)} tasks in {seconds:.0f} s, {hardware()}")
    print(f"{peak / 1e9:.2f} GB, {peak / weights:.2f} of the weights")
    return peak / weights


def ternary(model: Model = LARGE, rounds: Count = 3, cap: Cap = 64, server: Server = "llama-server") -> None:
    """Seconds from the start to the end of a first answer, on a TQ2_0 file of this model's shape.

    Rounding to three values leaves its text as nonsense. Cold means that the file is not in the page cache.
    """
    from hive.models.llama import api

    def with_hive_alone() -> int:
        with closing(hive.Hive(path, strategy="reask", repairs=0)) as h:
            return h.ask(task).usage.completion_tokens

    def with_the_server() -> int:
        body = json.dumps({"messages": task.asked, "max_tokens": cap, "temperature": 0}).encode()
        with (
            llama_server(server, Setup(path, cap, 1), (*WELL_SET, "--no-warmup")) as address,
            LOOPBACK.open(f"{address}/chat/completions", body) as reply,
        ):
            return json.load(reply)["usage"]["completion_tokens"]

    def first_answer(arm: str, cold: bool) -> float:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED if cold else os.POSIX_FADV_NORMAL)
        seconds, written[arm] = timed(arms[arm])
        return seconds

    require_server(server)
    task, written = hive.Task("Count from 1 to 100.", max_tokens=cap, extend=False), {}
    arms = {"hive": with_hive_alone, "llama-server": with_the_server}
    with TemporaryDirectory() as folder:
        path, params = Path(folder, "ternary.gguf"), api.llama_model_quantize_default_params()
        params.ftype, params.allow_requantize = api.LLAMA_FTYPE_MOSTLY_TQ2_0, True
        if api.llama_model_quantize(os.fsencode(model_path(model)), os.fsencode(path), params):
            sys.exit(f"{model} has a shape that TQ2_0 cannot hold.")
        print(f"{model} as TQ2_0, {path.stat().st_size / 1e9:.2f} GB, {hardware()}")
        for name, cold in {"cold": True, "warm": False}.items():
            ours, theirs = zip(
                *([first_answer(arm, cold) for arm in arms] for _ in range(rounds)), strict=True
            )
            ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
            print(f"{name}, n={rounds}: hive {spread(ours)} s, {spread(ratios)} of the server's; {written}")


def first_words(model: Model = MEDIUM, cap: Cap = 200) -> None:
    """When the first words of a streamed answer reach a client, as a share of the whole answer's time."""
    command = [sys.executable, "-m", "hive", "serve", "--port", "0", "-m", model_path(model)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            client, shares = openai_client(re.search(r"http://\S+/v1", server.stderr.readline())[0]), []
            for topic in TOPICS:
                messages, start = (
                    [{"role": "user", "content": f"Explain in detail {topic}."}],
                    time.monotonic(),
                )
                chunks = client.chat.completions.create(
                    model="hive", messages=messages, max_tokens=cap, stream=True
                )
                times = [time.monotonic() - start for chunk in chunks if chunk.choices[0].delta.content]
                shares.append(times[0] / times[-1])
        finally:
            server.terminate()
    print(f"{model}, cap {cap}, n={len(shares)}, {hardware()}: {spread(shares)} of the time")
