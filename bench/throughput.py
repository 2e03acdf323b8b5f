"""Tasks per second for first drafts: hive with its checks on, a plain Llama() loop, and llama-server.

Every arm gets the same GGUF, messages, threads and token cap, and decodes greedily. Each round
starts each arm afresh, so none has a prompt cached from an earlier round. Loading is not timed.

A shared machine's speed drifts by tens of percent over minutes. So the arms are processes that take
turns of about a second while the others are stopped, and each is charged for its own turns.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

from common import SMOL, hardware, messages_of, plain_llama, read_tasks, spread

import hive
from hive.models import machine
from hive.models.store import fetch

PLAIN = "Llama() loop"
PROCESSES = multiprocessing.get_context("spawn")
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def with_hive(path):
    with hive.Hive(path, repairs=0) as h:
        # hive doubles a budget that runs out, so half the cap comes to the same cap.
        yield lambda tasks, cap: sum(
            result.usage.completion_tokens for result in h.map(replace(t, max_tokens=cap // 2) for t in tasks)
        )


@contextmanager
def with_plain_loop(path):
    def answer(task, cap):
        reply = llama.create_chat_completion(messages_of(task), max_tokens=cap, temperature=0)
        return reply["usage"]["completion_tokens"]

    with closing(plain_llama(path)) as llama:
        yield lambda tasks, cap: sum(answer(task, cap) for task in tasks)


@contextmanager
def with_server(path, program, slots):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = {
        "-m": path,
        "-np": slots,
        "-c": 8192,
        "-t": machine.cores(),
        "--host": "127.0.0.1",
        "--port": port,
    }
    command = [program, *(str(word) for flag in flags.items() for word in flag)]

    def answer(task, cap):
        body = json.dumps({"messages": messages_of(task), "max_tokens": cap, "temperature": 0}).encode()
        with LOOPBACK.open(f"http://127.0.0.1:{port}/v1/chat/completions", body, timeout=3600) as reply:
            return json.load(reply)["usage"]["completion_tokens"]

    def wait_until_ready():
        for _ in range(600):
            if server.poll() is not None:
                break
            with suppress(OSError), LOOPBACK.open(f"http://127.0.0.1:{port}/health", timeout=5):
                return
            time.sleep(0.2)
        raise SystemExit(f"llama-server did not start: {' '.join(command)}")

    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_until_ready()
        with ThreadPoolExecutor(slots) as clients:
            yield lambda tasks, cap: sum(clients.map(lambda task: answer(task, cap), tasks))
    finally:
        server.kill()
        server.wait()


def work(arm, tasks, cap, pipe):
    os.setpgrp()  # so that a server stops and starts with its client
    with arm() as answer:
        answer([hive.Task("Say hello.")], 8)
        pipe.send("ready")
        pipe.recv()
        pipe.send(answer(tasks, cap))


def race(arms, tasks, cap):
    """Each arm's seconds and generated tokens."""
    workers, pipes, seconds, tokens = {}, {}, dict.fromkeys(arms, 0.0), {}
    try:
        for name, arm in arms.items():
            pipes[name], theirs = PROCESSES.Pipe()
            workers[name] = PROCESSES.Process(target=work, args=(arm, tasks, cap, theirs))
            workers[name].start()
            theirs.close()
            pipes[name].recv()
            os.killpg(workers[name].pid, signal.SIGSTOP)
            pipes[name].send("go")
        while running := [name for name in arms if name not in tokens]:
            for name in running:
                start = time.perf_counter()
                os.killpg(workers[name].pid, signal.SIGCONT)
                done = pipes[name].poll(2 if name == PLAIN else 1)  # so that all end at about the same time
                seconds[name] += time.perf_counter() - start
                if done:
                    tokens[name] = pipes[name].recv()
                    workers[name].join()
                else:
                    os.killpg(workers[name].pid, signal.SIGSTOP)
    finally:
        for worker in workers.values():
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
    return {name: (seconds[name], tokens[name]) for name in arms}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks")
    parser.add_argument("-m", "--model", default=f"{SMOL}-360M-Instruct")
    parser.add_argument("--limit", type=int, default=32)
    parser.add_argument("--cap", type=int, default=160)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--server", default=os.environ.get("LLAMA_SERVER", "llama-server"))
    parser.add_argument("--server-slots", type=int, nargs="*", default=[8, 16])
    args = parser.parse_args()

    path, tasks = fetch(args.model).path, read_tasks(args.tasks, args.limit)
    arms = {"hive": partial(with_hive, path), PLAIN: partial(with_plain_loop, path)}
    if program := shutil.which(args.server):
        arms |= {f"llama-server -np {n}": partial(with_server, path, program, n) for n in args.server_slots}
    else:
        print(f"{args.server} was not found, so it is left out. docs/measurements.md says how to build it.")
    print(f"{path.name}, {len(tasks)} tasks, cap {args.cap}, {args.rounds} rounds, {hardware()}")

    seconds, tokens = {name: [] for name in arms}, {name: [] for name in arms}
    for _ in range(args.rounds):
        for name, (took, wrote) in race(arms, tasks, args.cap).items():
            seconds[name].append(took)
            tokens[name].append(wrote)
            print(f"  {name}: {took:.1f} s, {wrote} tokens", flush=True)

    print("\nmedian (range)\n| arm | tasks/s | tokens/s | hive's tasks/s over this arm's, by round |")
    for name in arms:
        rate = spread([len(tasks) / s for s in seconds[name]], ".3f")
        speed = spread([n / s for n, s in zip(tokens[name], seconds[name], strict=True)], ".1f")
        ratio = spread([theirs / ours for theirs, ours in zip(seconds[name], seconds["hive"], strict=True)])
        print(f"| {name} | {rate} | {speed} | {ratio} |")


if __name__ == "__main__":
    main()
