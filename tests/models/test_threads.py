"""The number of threads follows the cores that are free. The kernel's counts are scripted."""

import os
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from hive.core.settings import Settings
from hive.engine.context import Chunk, Context
from hive.models import threads
from hive.models.store import fetch


@pytest.fixture
def work(monkeypatch):
    """Computes for a second on four cores, and returns the threads that it was given."""
    now, given = SimpleNamespace(at=0, idle=0, waited=0), []
    monkeypatch.setattr("hive.models.machine.cores", lambda: 4)
    monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=lambda: now.at))
    monkeypatch.setattr(threads, "read", lambda: threads.Reading(now.at, now.idle, {"1": now.waited}))
    monkeypatch.setattr(threads.api, "llama_set_n_threads", lambda _, count, __: given.append(count))

    def work(chooser, idle=0, waited=0, after=0):
        now.at, now.waited = now.at + after, now.waited + after
        with chooser.working(None):
            now.at, now.idle, now.waited = now.at + 1, now.idle + idle, now.waited + waited
        return given[-1]

    return work


def test_threads_give_way_to_other_work_and_come_back(work):
    chooser = threads.Threads(None)
    loads = [{"waited": 0.1}, {"waited": 0.5}, {}, {"waited": 9}, {"idle": 1}, {"idle": 9}, {}]
    assert [work(chooser, **load) for load in loads] == [4, 4, 3, 3, 1, 2, 4]


def test_what_the_host_does_between_calls_is_not_counted(work):
    chooser = threads.Threads(None)
    assert [work(chooser, after=10) for _ in range(3)] == [4, 4, 4]


def test_a_number_that_was_asked_for_fixes_them(work):
    chooser = threads.Threads(3)
    assert [work(chooser, waited=2) for _ in range(3)] == [3] * 3


def test_a_seed_does_not_fix_them(work, toy):
    with closing(Context(fetch(toy), Settings(seed=0), repack=False)) as context:
        assert [work(context._threads, waited=2) for _ in range(2)] == [4, 2]


@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_their_number_changes_no_bit_of_the_logits(toys, architecture):
    def logits(count):
        """Past 512 cells, llama.cpp can split a lone token's attention among the threads."""
        with closing(Context(fetch(toys[architecture]), Settings(threads=count), repack=True)) as context:
            context.decode([Chunk(0, 0, list(range(256)) * 2, False)])
            return context.logits(context.decode([Chunk(0, 512, [7], True)])[0].row).tolist()

    assert logits(1) == logits(2)


def test_the_kernel_counts_for_each_thread():
    before, after = threads.read(), threads.read()
    assert str(threading.get_native_id()) in after.waited and after.idle >= before.idle
    assert after.waited[str(os.getpid())] >= before.waited[str(os.getpid())] > 0


def test_no_team_of_threads_outlives_its_work(toy, users_cache, python):
    host = python(
        "import hive, os, sys, time\n"
        "def count(): time.sleep(0.5); return len(os.listdir('/proc/self/task'))\n"
        "def counts(threads):\n"
        "    with hive.Hive(sys.argv[1], threads=threads, max_tokens=2) as h:\n"
        "        return h.ask('hi') and count(), h.embed(['hi']).size and count()\n"
        "counts(1); print(counts(1) == counts(3))",
        toy,
    )
    assert host.communicate() == ("True\n", "")
