"""What a head adds to a draft's time. Two engines write the same drafts, and take turns step by step."""

import argparse
import time
from collections import Counter
from pathlib import Path

from common import SMOL, hardware, messages_of, read_tasks

from hive.core.records import Request
from hive.core.settings import Settings
from hive.engine.local import LocalTier
from hive.judge.gate import HeadGate
from hive.judge.prompts import SUFFIX
from hive.judge.registry import load
from hive.models.store import fetch

TASKS = Path(__file__).parents[1] / "examples/word-problems.jsonl"
CAP = 256


def timed(seconds, name, work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    seconds[name] += time.perf_counter() - start
    return result


def finish(tier, requests):
    for request in requests:
        tier.submit(request)
    left = len(requests)
    while left:
        left -= len(tier.step())


def batch(tiers, gate, tasks, seconds):
    asked = {}
    for task in tasks:
        tiers["plain"].submit(request := Request(messages_of(task), CAP))
        tiers["traced"].submit(request := gate.prepare(request))
        asked[request] = task
    ended, turns = {name: [] for name in tiers}, list(tiers)
    while len(ended["traced"]) < len(tasks):
        turns.reverse()
        for name in turns:
            ended[name] += timed(seconds, name, tiers[name].step)
    assert [draft.text for _, draft in ended["plain"]] == [draft.text for _, draft in ended["traced"]]

    suffixes = []
    for request, draft in ended["traced"]:
        timed(seconds, "readout", list, gate.score(asked[request], request.prompt, draft))
        suffixes.append(SUFFIX.request(request.prompt, "", draft.text, request.layers))
    timed(seconds, "suffix", finish, tiers["plain"], suffixes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--model", default=f"{SMOL}-360M-Instruct")
    parser.add_argument("--gate", default="smollm2-360m-arithmetic")
    parser.add_argument("--tasks", type=int, default=8)
    parser.add_argument("--together", type=int, nargs="+", default=[1, 8])
    args = parser.parse_args()
    model, tasks = fetch(args.model), read_tasks(TASKS, args.tasks)
    gate = HeadGate(args.gate, load(args.gate), 0, 0, 0, 0)
    print(f"{model.path.name}, {hardware()}; {len(tasks)} drafts; shares of the plain drafts' time")
    for size in args.together:
        tiers, seconds = {name: LocalTier(model, Settings(), True) for name in ("plain", "traced")}, Counter()
        for start in range(0, len(tasks), size):
            batch(tiers, gate, tasks[start : start + size], seconds)
        tracing, readout, suffix = (
            seconds[name] / seconds["plain"] for name in ("traced", "readout", "suffix")
        )
        print(
            f"{size} together: tracing {tracing - 1:+.2%}, readout {readout:.3%}; a judge suffix {suffix:.1%}"
        )
        for tier in tiers.values():
            tier.close()


if __name__ == "__main__":
    main()
