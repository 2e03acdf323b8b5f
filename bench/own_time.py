"""The share of a run's time that is spent outside llama.cpp's decoding and sampling."""

import argparse
import time
from collections import Counter
from unittest.mock import patch

from common import SMOL, hardware, read_tasks

import hive
from hive.kinds import code
from hive.models.llama import api

SECONDS = Counter()


def timing(owner, name):
    def timed(*arguments):
        start = time.perf_counter()
        try:
            return function(*arguments)
        finally:
            SECONDS[name] += time.perf_counter() - start

    function = getattr(owner, name)
    return patch.object(owner, name, timed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks")
    parser.add_argument("-m", "--model", default=f"{SMOL}-360M-Instruct")
    parser.add_argument("--limit", type=int, default=32)
    given = parser.parse_args()
    tasks = read_tasks(given.tasks, given.limit)
    with (
        hive.Hive(given.model, max_tokens=128) as h,
        timing(api, "llama_decode"),
        timing(api, "llama_sampler_sample"),
        timing(code, "check_code"),
    ):
        start = time.perf_counter()
        list(h.map(tasks))
        whole = time.perf_counter() - start
    print(f"{len(tasks)} tasks in {whole:.1f} s, {hardware()}")
    for name, seconds in (SECONDS | {"the rest": whole - SECONDS.total()}).items():
        print(f"{name}: {seconds / whole:.1%}")


if __name__ == "__main__":
    main()
