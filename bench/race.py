"""Races ways of answering the same tasks, and scores their answers.

A shared machine's speed drifts by tens of percent over minutes. So the arms are processes that take
turns while the others are stopped, and each is charged for its own turns. Each round starts
each arm afresh, so none has a prompt cached from an earlier round. Loading is not timed.

An arm is a context manager. It gives a function from tasks to their answers, with None for no answer.
"""

import argparse
import multiprocessing
import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from statistics import median

from common import SMOL, hardware, rate, spread

import hive
from hive.models import machine
from hive.offline.scoring import is_right
from hive.offline.taskset import TaskSet

PROCESSES = multiprocessing.get_context("spawn")
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def parser_for(about, limit, rounds, turn):
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("-m", "--model", default=f"{SMOL}-360M-Instruct")
    parser.add_argument("--limit", type=int, default=limit)
    parser.add_argument("--cap", type=int, default=256, help="tokens in a draft")
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--turn", type=float, default=turn, help="seconds")
    parser.add_argument("--server", default=os.environ.get("LLAMA_SERVER", "llama-server"))
    parser.add_argument("--slots", type=int, default=16, help="for hive and the server alike")
    return parser


@contextmanager
def with_hive(path, given, read=attrgetter("answer"), **settings):
    # hive doubles a budget that runs out, so half the cap comes to the same cap.
    with hive.Hive(path, max_tokens=given.cap // 2, slots=given.slots, **settings) as h:
        yield lambda tasks: list(map(read, h.map(tasks)))


@contextmanager
def llama_server(path, given, *more):
    """Its address, once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = {"-m": path, "-np": given.slots, "-c": 2048 * given.slots, "-t": machine.cores(), "--port": port}
    command = [
        given.server,
        "--host",
        "127.0.0.1",
        *more,
        *(str(word) for flag in flags.items() for word in flag),
    ]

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
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def work(arm, tasks, pipe):
    os.setpgrp()  # so that a server stops and starts with its client
    with arm() as answer:
        answer([hive.Task("What is 1 + 1?", kind="number")])
        pipe.send("ready")
        pipe.recv()
        pipe.send(answer(tasks))


def race(arms, tasks, turn):
    """Each arm's seconds and answers."""
    workers, pipes, seconds, answers = {}, {}, dict.fromkeys(arms, 0.0), {}
    try:
        for name, arm in arms.items():
            pipes[name], theirs = PROCESSES.Pipe()
            workers[name] = PROCESSES.Process(target=work, args=(arm, tasks, theirs))
            workers[name].start()
            theirs.close()
            pipes[name].recv()
            os.killpg(workers[name].pid, signal.SIGSTOP)
            pipes[name].send("go")
        while running := [name for name in arms if name not in answers]:
            for name in running:
                start = time.perf_counter()
                os.killpg(workers[name].pid, signal.SIGCONT)
                done = pipes[name].poll(turn)
                seconds[name] += time.perf_counter() - start
                if done:
                    answers[name] = pipes[name].recv()
                    workers[name].join()
                else:
                    os.killpg(workers[name].pid, signal.SIGSTOP)
    finally:
        for worker in workers.values():
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
    return {name: (seconds[name], answers[name]) for name in arms}


def run(arms, given):
    entries = list(TaskSet(given.tasks, given.limit).entries())
    print(f"{given.model}, {len(entries)} tasks, cap {given.cap}, {given.rounds} rounds, {hardware()}")
    rounds = [race(arms, [entry.task for entry in entries], given.turn) for _ in range(given.rounds)]
    print(
        "median (range)\n| arm | right in the first round | tasks/s | right/s | time over the first arm's |"
    )
    for name in arms:
        answers = zip(entries, rounds[0][name][1], strict=True)
        hits = [answer is not None and is_right(entry, answer) for entry, answer in answers]
        seconds = median(one[name][0] for one in rounds)
        ratios = spread([one[name][0] / one[next(iter(arms))][0] for one in rounds])
        print(f"| {name} | {rate(hits)} | {len(hits) / seconds:.3f} | {sum(hits) / seconds:.3f} | {ratios} |")
