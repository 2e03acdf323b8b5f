"""What the side-by-side benchmarks share."""

import platform
import re
import statistics
from pathlib import Path
from typing import NamedTuple

from hive.models import machine
from hive.offline.rows import read_rows
from hive.offline.scoring import wilson
from hive.offline.taskset import TaskSet

SMOL = "hf:HuggingFaceTB/SmolLM2"


def hardware():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{named[1] if named else platform.machine()}, {machine.cores()} cores"


def read_tasks(path, limit):
    return list(TaskSet(Path(path), limit).tasks())


class Problem(NamedTuple):
    id: str
    prompt: str
    solution: str
    tests: str

    @property
    def program(self):
        return f"{self.solution}\n{self.tests}"


def humaneval(path):
    return [
        Problem(
            row["task_id"],
            row["prompt"],
            row["prompt"] + row["canonical_solution"],
            f"{row['test']}\ncheck({row['entry_point']})\n",
        )
        for _, row in read_rows(path)
    ]


def messages_of(task):
    """What hive sends for a task, so that every peer reads the same prompt."""
    return task.asked


def plain_llama(path):
    """llama-cpp-python as its README uses it, but on every core: its default is half of them."""
    from llama_cpp import Llama

    cores = machine.cores()
    return Llama(str(path), n_ctx=2048, n_threads=cores, n_threads_batch=cores, verbose=False)


def spread(values, form=".2f"):
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def rate(hits):
    """The share that are true, with its 95% Wilson interval."""
    share, low, high = (100 * one for one in wilson(sum(hits), len(hits)).values())
    return f"{sum(hits):,}/{len(hits):,} = {share:.2f}% ({low:.2f} to {high:.2f})"
