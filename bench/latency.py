"""One `ask` against Llama(), the tap's cost, and loading. Each pair is timed in turn, in one run."""

import argparse
import os
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from common import SMOL, hardware, messages_of, plain_llama, read_tasks, spread

import hive
from hive.core.settings import Settings
from hive.engine.context import Chunk, Context
from hive.engine.tap import Tap
from hive.models.llama import api
from hive.models.store import fetch

TASKS = Path(__file__).parents[1] / "examples/word-problems.jsonl"
CAP = 32


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def ratios(ours, theirs, inputs):
    """Ours over theirs for each input. Who goes first alternates, so that drift cancels."""
    found = []
    for number, one in enumerate(inputs):
        seconds = {work: timed(work, one) for work in ((ours, theirs) if number % 2 else (theirs, ours))}
        found.append(seconds[ours] / seconds[theirs])
    return found


def ask(model, rounds):
    with hive.Hive(model.path, strategy="reask", repairs=0) as h, closing(plain_llama(model.path)) as llama:
        found = ratios(
            lambda task: h.ask(replace(task, max_tokens=CAP // 2)),  # which hive doubles
            lambda task: llama.create_chat_completion(messages_of(task), max_tokens=CAP, temperature=0),
            read_tasks(TASKS, rounds + 1),
        )[1:]
    print(f"ask, time over Llama()'s, cap {CAP}, n={len(found)}: {spread(found)}")


def tap(model, rounds):
    tapped = Context(model, Settings(), repack=True)
    with patch.object(Tap, "install"):  # no callback at all
        plain = Context(model, Settings(), repack=True)
    layers = (tapped.n_layers // 2, tapped.n_layers * 3 // 4, "final")

    def prefill(context, layers):
        api.llama_memory_clear(context.memory, False)
        context.decode([Chunk(0, 0, list(range(100, 164)), True, layers)])

    found = ratios(lambda _: prefill(tapped, layers), lambda _: prefill(plain, ()), range(4 * rounds + 1))[1:]
    print(f"64-token prefill reading 3 layers, time over no callback, n={len(found)}: {spread(found, '.3f')}")
    tapped.close()
    plain.close()


def load(model, rounds):
    def first_token(repack, cold):
        for shard in model.header.shards if cold else []:
            with shard.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        start = time.perf_counter()
        with hive.Hive(model.path, repack=repack) as h:
            h.states(["a"])
            return time.perf_counter() - start

    n = max(rounds // 4, 1)
    for repack in (False, True):
        pairs = [(first_token(repack, cold=True), first_token(repack, cold=False)) for _ in range(n)]
        cold, warm = (spread(seconds) for seconds in zip(*pairs, strict=True))
        print(f"seconds to load and decode a token, repack={repack}, n={n}: cold {cold}, warm {warm}")


def main():
    parts = {"ask": ask, "tap": tap, "load": load}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", default=f"{SMOL}-360M-Instruct")
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    model = fetch(args.model)
    print(f"{model.path.name}, {hardware()}; median (range)")
    for name in args.only:
        parts[name](model, args.rounds)


if __name__ == "__main__":
    main()
